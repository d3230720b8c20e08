/* Weights inside an object file. LLVM would copy them three times, so it is given a section of one
 * byte, and the section's header is then pointed past the end of what LLVM wrote. The weights go
 * there as the file is written. */
#pragma once

#include "llvm/host/object.h"

/* The name makes it large data, which a linker for x86-64 puts where it keeps nothing else from
 * being reached. */
#define WEIGHTS_SECTION ".lrodata.hlo2ptx"

typedef VECTOR(byte_span) file_parts;

/* What to write, in order, for the file of an object that `emit_object` made. */
file_parts object_file_parts(arena *memory, const host_program *program, byte_span object);
