/* As much of the zip format as NumPy's .npz uses: files that are stored or deflated, of any size.
 */
#pragma once

#include "base/diagnostic.h"
#include "base/span.h"
#include "base/vector.h"

#include <stdint.h>

typedef VECTOR(byte_span) byte_spans;

typedef struct {
    const char *name;
    byte_span stored;
    uint64_t method, size, checksum;
} zip_member;

typedef VECTOR(zip_member) zip_members;

bool is_zip(byte_span file);

/* Errors name the file by `path`. The contents share its bytes, unless they were deflated. */
bool zip_list(arena *memory, byte_span file, const char *path, zip_members *members,
              diagnostic *error);
bool zip_extract(arena *memory, const zip_member *member, const char *path, byte_span *contents,
                 diagnostic *error);

/* A file in the making, as the parts to write. Start it as {.memory = memory}. */
typedef struct {
    arena *memory;
    byte_spans parts;
    text directory;
    uint64_t size, count;
} zip_writer;

/* The member is these two parts, which are not copied. */
void zip_add(zip_writer *self, const char *name, byte_span head, byte_span rest);
byte_spans zip_finish(zip_writer *self, const char *comment);
