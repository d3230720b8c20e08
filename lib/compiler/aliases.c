#include "compiler/aliases.h"

#include <string.h>

/* Names are compared as identifiers, so that cache['k'], cache.k and cache_k are one. This gives
 * what follows `name` in the array's field or path: "" for the array itself, "_k" for one below it,
 * and otherwise NULL. */
static const char *keys_after(arena *memory, const signature_array *array, const char *name)
{
    const char *spellings[] = {array->field, array->path};
    const size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(spellings) && spellings[i]; i++) {
        const char *own = identifier_from(memory, spellings[i]);
        if (strncmp(own, name, length) == 0 && (!own[length] || own[length] == '_'))
            return own + length;
    }
    return NULL;
}

/* The first array from `first` up to `limit` that has just this name, or -1. */
static int find_array(arena *memory, const signature *interface, int first, int limit,
                      const char *name)
{
    for (int i = first; i < limit; i++) {
        const char *keys = keys_after(memory, &interface->arrays.items[i], name);
        if (keys && !*keys)
            return i;
    }
    return -1;
}

static bool pair(arena *memory, const char *request, signature *interface, int parameter,
                 const char *result_name, diagnostic *error)
{
    const int result = find_array(memory, interface, interface->parameter_count,
                                  interface->arrays.count, result_name);
    signature_array *arrays = interface->arrays.items;
    if (result < 0)
        return diagnose(error, NOWHERE,
                        "--alias %s: there is no result %s for %s; see --list-parameters", request,
                        result_name, arrays[parameter].field);
    if (!hlo_shape_equal(arrays[parameter].shape, arrays[result].shape))
        return diagnose(error, NOWHERE, "--alias %s: %s is %s, but %s is %s", request,
                        arrays[parameter].field, hlo_shape_string(memory, arrays[parameter].shape),
                        arrays[result].field, hlo_shape_string(memory, arrays[result].shape));
    signature_unpair(interface, parameter);
    signature_unpair(interface, result);
    arrays[parameter].alias = result;
    arrays[result].alias = parameter;
    return true;
}

bool apply_alias(arena *memory, const char *request, const char *entry_name, signature *interface,
                 bool *is_used, diagnostic *error)
{
    const char *sides = request + strcspn(request, ":=[");
    if (*sides != ':')
        sides = request;
    else if (strcmp(arena_string(memory, request, (size_t)(sides++ - request)), entry_name) != 0)
        return true;
    const char *sign = strchr(sides, '=');
    const char *parameter =
        identifier_from(memory, arena_string(memory, sides, (size_t)(sign - sides)));
    const char *result = identifier_from(memory, sign + 1);

    const int exact = find_array(memory, interface, 0, interface->parameter_count, parameter);
    for (int i = 0; i < interface->parameter_count; i++) {
        const char *keys = keys_after(memory, &interface->arrays.items[i], parameter);
        if (!keys || (exact >= 0 && i != exact))
            continue;
        *is_used = true;
        TRY(pair(memory, request, interface, i, arena_format(memory, "%s%s", result, keys), error));
    }
    return true;
}
