#include "compiler/weight_names.h"

#include "runtime/checkpoint/checkpoint.h"

#include <string.h>

const char *keys_of(arena *memory, const char *name)
{
    text keys = {.memory = memory};
    while (*(name += strspn(name, KEY_PUNCTUATION))) {
        const size_t length = strcspn(name, KEY_PUNCTUATION);
        text_append(&keys, keys.length ? "." : "");
        text_append_bytes(&keys, name, length);
        name += length;
    }
    return text_string(&keys);
}

/* Adds what each star stood for to `stars`. Each but the last takes as little as it can, which
 * finds a match if there is one. */
static bool match(arena *memory, const char *pattern, const char *name, word_list *stars)
{
    size_t length = strcspn(pattern, "*");
    REQUIRE(strncmp(pattern, name, length) == 0);
    for (name += length, pattern += length; *pattern++ == '*'; pattern += length) {
        length = strcspn(pattern, "*");
        const size_t left = strlen(name), first = pattern[length] ? 0 : left - length;
        const char *found =
            length <= left ? memmem(name + first, left - first, pattern, length) : NULL;
        REQUIRE(found);
        PUSH(memory, stars, arena_string(memory, name, (size_t)(found - name)));
        name = found + length;
    }
    return !*name;
}

bool path_matches(arena *memory, const char *pattern, const char *path)
{
    return match(memory, pattern, path, &(word_list){0}) ||
           match(memory, pattern, keys_of(memory, path), &(word_list){0});
}

/* NULL if the pair's pattern does not match. */
static const char *renamed(arena *memory, const char *pair, const char *name)
{
    const char *sign = strchr(pair, '=');
    word_list stars = {0};
    if (!match(memory, keys_of(memory, arena_string(memory, pair, (size_t)(sign - pair))), name,
               &stars))
        return NULL;
    text out = {.memory = memory};
    for (const char *at = sign + 1, **star = stars.items; *at; at++)
        if (*at == '*')
            text_append(&out, *star++);
        else
            text_append_bytes(&out, at, 1);
    return keys_of(memory, text_string(&out));
}

tensor_name name_for_path(arena *memory, const char *path, word_list renames, bool *is_used)
{
    const char *whole = keys_of(memory, path), *dot = strchr(whole, '.');
    const char *argument = dot ? arena_string(memory, whole, (size_t)(dot + 1 - whole)) : "";
    tensor_name name = {.whole = whole, .inner = dot ? dot + 1 : whole};
    for (int i = 0; i < renames.count; i++) {
        const char *inner = renamed(memory, renames.items[i], name.inner);
        if (!inner && (inner = renamed(memory, renames.items[i], name.whole)))
            argument = "";
        if (!inner)
            continue;
        is_used[i] = true;
        name = (tensor_name){.whole = arena_format(memory, "%s%s", argument, inner),
                             .inner = inner,
                             .is_renamed = true};
    }
    return name;
}

bool check_renames(word_list renames, diagnostic *error)
{
    FOR_EACH (pair, &renames) {
        const char *sign = strchr(*pair, '=');
        int spare_stars = 0;
        for (const char *at = *pair; *at; at++)
            spare_stars += *at != '*' ? 0 : at < sign ? 1 : -1;
        if (spare_stars < 0)
            return diagnose(error, NOWHERE, "--rename %s: the name has more stars than the pattern",
                            *pair);
    }
    return true;
}

/* Flax NNX keeps each array in a variable's `.value`, which its checkpoints leave out. */
const char *const *spellings_of(arena *memory, tensor_name name)
{
    const char *names[] = {name.whole, name.inner, NULL, NULL, NULL};
    for (int i = 0; i < 2; i++) {
        const char *last = strrchr(names[i], '.');
        if (last && strcmp(last, ".value") == 0)
            names[2 + i] = arena_string(memory, names[i], (size_t)(last - names[i]));
    }
    return COPY_ARRAY(memory, names, COUNT_OF(names));
}
