/* From a command line to what the compiler takes. */
#pragma once

#include "compiler/compile.h"
#include "tools/command.h"

/* What a command line asks for, with the default architectures if it names none. Reads libdevice
 * and the weights. */
bool compile_options_of(arena *memory, const command_line *line, compile_options *options,
                        diagnostic *error);

/* All of --list-parameters. */
bool print_parameters(arena *memory, const source_file *sources, const compile_options *options,
                      diagnostic *error);
