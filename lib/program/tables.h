/* NAME_program: all that the runtime reads of a program. It is data, the same whether it goes into
 * an object file or is loaded where it was compiled. */
#pragma once

#include "program/image.h"
#include "program/program.h"

#include <hlo2ptx/runtime.h>

/* Adds the program to an image and returns a reference to it, or NULL on error. Puts a reference to
 * each entry in `entries`. */
const hlo2ptx_program *describe_program(image *out, const host_program *program,
                                        const hlo2ptx_entry **entries, diagnostic *error);

/* The program for `hlo2ptx_load` in this process, or NULL on error. It points into `program`, and
 * its weights are external. `find` gives the functions of its custom calls, and may be NULL. */
const hlo2ptx_program *program_as_data(arena *memory, const host_program *program,
                                       function_finder *find, void *context, diagnostic *error);
