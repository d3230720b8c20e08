/* --input: which file is for which parameter. */
#pragma once

#include "parse/options.h"
#include "program/program.h"

/* A path for each parameter of the entry's interface, or NULL for a token or one left out; or NULL
 * on error. Each request is NAME=FILE, or a file for the next parameter that none names. `whole`
 * has all the module's arrays, with the weights. */
const char **assign_inputs(arena *memory, word_list requests, const signature *whole,
                           const host_entry *entry, bool are_optional, diagnostic *error);
