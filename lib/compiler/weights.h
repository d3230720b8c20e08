/* --weights: binds tensors to parameters by path, and never by position, since a framework drops
 * unused arguments and sorts keys.
 *
 * params['layers'][0]['w'] matches layers.0.w and layers/0/w, with or without params in front. */
#pragma once

#include "compiler/safetensors.h"

/* Fills in the entry's `weight_of`, and takes the bound parameters out of its `interface`. `whole`
 * has all the module's arrays; a weight is never written, so it loses any alias there. */
bool bind_weights(arena *memory, const weights_file *file, const char *module_name,
                  signature *whole, host_entry *entry, diagnostic *error);

/* Lists in the program the tensors that its entries use, and gives each its place. Fails if there
 * is none. `notes` receives the tensors and the parameters that are left over. */
bool gather_weights(arena *memory, weights_file *file, const source_file *modules,
                    host_program *program, text *notes, diagnostic *error);

/* --list-parameters: a line for each array, with its name, shape, path, and alias or tensor. */
void list_arrays(const signature *whole, const host_entry *entry, text *out);
