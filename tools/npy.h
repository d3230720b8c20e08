/* NumPy's .npy files. They hold logical values, whatever a shape's layout; a type that NumPy lacks
 * is stored as raw elements, with a byte for each of under 8 bits. */
#pragma once

#include "hlo/literal.h"
#include "tools/files.h"

/* The array in `file`, which must have the sizes of `shape`, and values that its type can hold. It
 * shares the file's bytes unless they need converting. Errors name the file by `path`, and the
 * array by `purpose`. */
const hlo_literal *npy_decode(arena *memory, byte_span file, const char *path,
                              const hlo_shape *shape, const char *purpose, diagnostic *error);

/* The sizes of the array in `file`. */
bool npy_sizes(arena *memory, byte_span file, const char *path, hlo_list *sizes, diagnostic *error);

/* What precedes a literal's data in its file. */
byte_span npy_header(arena *memory, const hlo_shape *shape);
