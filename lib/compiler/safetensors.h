/* Reads the table of a .safetensors file: eight bytes of length, a JSON header, and the data. */
#pragma once

#include "program/program.h"

typedef struct {
    const char *path;
    byte_span contents;

    /* In the header's order, with their data still in `contents`. One of a type that HLO lacks has
     * no shape. */
    VECTOR(host_weight) tensors;
} weights_file;

bool safetensors_decode(arena *memory, byte_span contents, const char *path, weights_file *file,
                        diagnostic *error);
