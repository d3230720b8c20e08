/* --cubin: machine code from the CUDA toolkit's assembler, so that a load needs no JIT. */
#pragma once

#include "base/diagnostic.h"
#include "base/span.h"

/* Runs the ptxas that is on PATH, or else the toolkit's. */
bool assemble_cubin(arena *memory, const text *ptx, const char *architecture, byte_span *cubin,
                    diagnostic *error);

/* A file of the CUDA toolkit, which is where CUDA_HOME says or in its usual place. */
const char *toolkit_file(arena *memory, const char *name);
