/* HLO text, StableHLO text, its bytecode or a serialised JAX export, to a verified module. */
#pragma once

#include "hlo/module.h"
#include "parse/options.h"

/* Tells the format from the content. The module keeps a copy of the text, for later errors.
 * Returns NULL on error; otherwise the caller destroys the module. */
hlo_module *parse_module_with(const source_file *source, const parse_options *options,
                              diagnostic *error);

/* The same with no options. */
hlo_module *parse_module(const char *file_name, const char *characters, size_t length,
                         diagnostic *error);
