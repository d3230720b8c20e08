/* Jansson in the project's terms: values belong to an arena, errors have a place, and running out
 * of memory is thrown as an arena's is. */
#pragma once

#include "base/diagnostic.h"

#include <jansson.h>

/* Hands a new value over to an arena, and returns it. */
json_t *owned_json(arena *memory, json_t *value);

/* These take over `value`, which may be the NULL of a failed constructor, and return it. */
json_t *put_member(json_t *object, const char *key, json_t *value);
json_t *put_item(json_t *array, json_t *value);

/* With Jansson's flags, and a newline at the end. */
void print_json(const json_t *value, size_t flags, text *out);

/* NULL on error. A key that an object has twice is one. */
json_t *parse_json(arena *memory, const source_file *source, diagnostic *error);
