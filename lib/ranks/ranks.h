/* From a module for several devices to the one program that each rank runs. */
#pragma once

#include "hlo/pass.h"

/* Afterwards every array is a rank's own, and the module's `boxes` say where the entry's lie in the
 * whole ones. All ranks are replicas, so replica-id is the rank. No collective starts and finishes
 * apart, and each lists its groups. A module in which no rank would differ from another has one.
 *
 * This changes the entry's shapes, so it comes before the signature is taken; a second call does
 * nothing. `notes` may be NULL, or else gets lines about what runs replicated. */
bool localise_module(hlo_module *module, text *notes, diagnostic *error);
pass_function localise_ranks;

/* Leaves only the collectives that NCCL has. Each has one real operand, whose parts lie one after
 * another, and one that reduces does so by a single opcode on a type that NCCL has. */
pass_function lower_collectives;
