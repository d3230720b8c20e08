/* --input: which array is for which parameter. */
#pragma once

#include "base/observer.h"
#include "parse/options.h"
#include "program/program.h"
#include "tools/archive.h"

/* An array for each parameter of the entry's interface, or NULL for a token or one left out; or
 * NULL on error. Each request is NAME=FILE, an archive whose arrays have such names, or a file for
 * the next parameter that none names. `whole` has all the module's arrays, with the weights. */
const stored_array **assign_inputs(arena *memory, word_list requests, const signature *whole,
                                   const host_entry *entry, bool are_optional,
                                   const observer *listener, diagnostic *error);

/* The value of each free size that the files give. One that has no file is at its greatest. */
bool sizes_of_inputs(arena *memory, const signature *interface, const stored_array **given,
                     hlo_list *sizes, diagnostic *error);
