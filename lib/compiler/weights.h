/* Which parameters are weights, and the tensor of each. A tensor is bound by the parameter's path,
 * and never by position, since a framework drops unused arguments and sorts keys. */
#pragma once

#include "base/map.h"
#include "parse/options.h"
#include "program/program.h"
#include "runtime/checkpoint/checkpoint.h"

/* It is closed with the arena. NULL on error. */
const checkpoint *open_checkpoint(arena *memory, word_list paths, diagnostic *error);

/* With patterns, the weights are the parameters that match one. Without, they are those that have a
 * tensor in the checkpoint. */
typedef struct {
    const checkpoint *tensors; /* or NULL */
    word_list patterns;
    word_list renames; /* pairs PATTERN=NAME */
} weight_options;

/* What is known as the entries are bound, one by one. */
typedef struct {
    arena *memory;
    weight_options options;
    host_program *program;
    diagnostic *error;
    map weights; /* by a key that tells them apart */
    bool *pattern_is_used, *rename_is_used;
    text notes; /* on what is left over */
} weight_binder;

bool begin_binding(weight_binder *self, arena *memory, weight_options options,
                   host_program *program, diagnostic *error);

/* Fills in the entry's `weight_of`, and takes the bound parameters out of its `interface`. `whole`
 * has all the module's arrays; a weight is never written, so it loses any alias there. */
bool bind_weights(weight_binder *self, const char *module_name, signature *whole,
                  host_entry *entry);

/* Numbers the program's weights. Fails if an option has had no effect. */
bool finish_binding(weight_binder *self, const source_file *modules);

/* All of a weight that has a tensor, as its parameter's type, and packed. */
bool read_weight(arena *memory, const host_weight *weight, byte_span *data, diagnostic *error);

/* --list-parameters: a line for each array, with its name, shape, path, and alias or tensor. */
void list_arrays(const signature *whole, const host_entry *entry, text *out);
