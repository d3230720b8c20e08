#include "base/json.h"

#include "base/recovery.h"

static void release(void *value)
{
    json_decref(value);
}

json_t *owned_json(arena *memory, json_t *value)
{
    if (!value)
        throw_out_of_memory();
    arena_on_destroy(memory, release, value);
    return value;
}

json_t *put_member(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        throw_out_of_memory();
    return value;
}

json_t *put_item(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) != 0)
        throw_out_of_memory();
    return value;
}

static int append(const char *characters, size_t length, void *out)
{
    text_append_bytes(out, characters, length);
    return 0;
}

void print_json(const json_t *value, size_t flags, text *out)
{
    if (json_dump_callback(value, append, out, flags) != 0)
        throw_out_of_memory();
    text_append(out, "\n");
}

json_t *parse_json(arena *memory, const source_file *source, diagnostic *error)
{
    json_error_t fault;
    json_t *value = json_loadb(source->characters, source->length,
                               JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &fault);
    if (value)
        return owned_json(memory, value);
    const location where = {source, fault.position > 0 ? (size_t)fault.position - 1 : 0};
    diagnose(error, where, "this is not valid JSON: %s", fault.text);
    return NULL;
}
