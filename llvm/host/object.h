/* The host side of the back end: a program as an object file for the linker. It holds the
 * program's tables, and no code but for entry points that pass them to the runtime. */
#pragma once

#include "program/program.h"

/* An object that exports NAME_program and NAME_load, and ENTRY_run and ENTRY_run_host for each
 * entry, under the names of program/symbols.h; the first has its plain name too, for bindings. It
 * needs only the runtime, and is made in `memory`. If `llvm_text` is not NULL, it receives the IR.
 */
bool emit_object(arena *memory, const host_program *program, byte_span *object, text *llvm_text,
                 diagnostic *error);

/* LLVM calls this where it would otherwise abort. The handler must not return. */
void set_llvm_fatal_handler(void (*handler)(const char *reason));
