/* Files of several arrays with names: NumPy's .npz, and .safetensors. */
#pragma once

#include "hlo/literal.h"
#include "runtime/checkpoint/checkpoint.h"
#include "tools/zip.h"

/* An array that has not been read yet: a .npy file, or a part of an archive. */
typedef struct {
    const char *name; /* in its archive */
    const char *path; /* for messages */
    byte_span npy;
    const zip_member *member;
    const checkpoint_tensor *tensor;
} stored_array;

typedef VECTOR(stored_array) stored_arrays;

/* Goes by the contents. */
bool is_archive(byte_span file);
bool list_archive(arena *memory, byte_span file, const char *path, stored_arrays *arrays,
                  diagnostic *error);

/* As `npy_decode` does. */
const hlo_literal *read_stored(arena *memory, const stored_array *array, const hlo_shape *shape,
                               const char *purpose, diagnostic *error);

bool stored_sizes(arena *memory, const stored_array *array, hlo_list *sizes, diagnostic *error);

typedef struct {
    const char *name;
    const hlo_shape *shape;
    const void *data; /* as a literal's */
} named_array;

typedef VECTOR(named_array) named_arrays;

/* An output's format goes by its name. Can it hold arrays of these shapes? */
bool is_archive_name(const char *path);
bool check_archive(const char *path, named_arrays arrays, diagnostic *error);

/* The parts of the file to write, which share the arrays' data. */
byte_spans archive_parts(arena *memory, const char *path, named_arrays arrays);
