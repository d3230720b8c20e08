/* Makes weights of some of a test's parameters. */
#pragma once

#include "compiler/compile.h"

/* The module again, with a name that `options` chooses for each parameter whose bit is set, modulo
 * 64, and that can be a weight. NULL if it cannot be parsed. */
const char *with_weights(arena *memory, const char *hlo, uint64_t chosen, compile_options *options,
                         diagnostic *error);

/* A checkpoint in memory, as the load's `weights_files`; or NULL if the entry has no weights.
 * `arrays` has the whole of each of the module's parameters. */
const char *const *checkpoint_for(arena *memory, const host_entry *entry,
                                  const hlo_literal *const *arrays);
