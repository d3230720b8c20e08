/* Finds a program's weights in a .safetensors file: eight bytes of length, a JSON header of that
 * length, and the data. The runtime links no JSON library, and needs none for a header whose
 * tensors it already knows. */
#pragma once

#include "runtime/abi.h"
#include "runtime/error.h"

typedef struct {
    const char *name; /* for messages */
    const char *bytes;
    size_t size;
} safetensors_bytes;

/* Points each of `tensors`, which start as NULL, at the whole of one weight. Each must be there
 * once, with the type and sizes that were compiled for. Other tensors are ignored. */
INTERNAL hlo2ptx_status hlo2ptx_find_tensors(const hlo2ptx_program *program, safetensors_bytes file,
                                             const void **tensors);
