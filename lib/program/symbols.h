/* The linker's names for what an object exports. Each ends in a digest of the program's signature,
 * so that code which was compiled with one header does not link with another's object. */
#pragma once

#include "program/program.h"

/* What follows the C name. It changes with anything in the header that a caller relies on and the
 * runtime cannot check, and with nothing else. */
const char *symbol_suffix(arena *memory, const host_program *program);
