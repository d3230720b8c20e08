/* As much JSON as a checkpoint has. The runtime links nothing but libc, so it reads that itself.
 *
 * Strings are decoded where they lie. Each function passes over white space first, and returns
 * false or NULL if the text is not what it reads. */
#pragma once

#include "runtime/error.h"

#include <stdbool.h>

/* The text ends in NUL. */
typedef struct {
    char *at;
} json_cursor;

INTERNAL bool hlo2ptx_json_accept(json_cursor *text, char character);
INTERNAL char *hlo2ptx_json_string(json_cursor *text);

/* An array of at most `capacity` whole numbers that are not negative. */
INTERNAL bool hlo2ptx_json_sizes(json_cursor *text, int64_t *sizes, int capacity, int *count);

/* Any value. It must be balanced, and is not checked further. */
INTERNAL bool hlo2ptx_json_skip(json_cursor *text);

/* Gives each key of an object to `read_value`, which must read what follows the colon. */
typedef bool json_member_reader(void *context, const char *key, json_cursor *text);
INTERNAL bool hlo2ptx_json_object(json_cursor *text, json_member_reader *read_value, void *context);
