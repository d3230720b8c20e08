/* The reference evaluator: slow, plain, and independent of the expanders and emitters, so that it
 * can judge them. It also folds constants. Results are made in `memory`, and may share storage with
 * arguments and constants; NULL is an error. */
#pragma once

#include "hlo/module.h"

const hlo_literal *evaluate_computation(arena *memory, const hlo_computation *computation,
                                        const hlo_literal *const *arguments, diagnostic *error);

const hlo_literal *evaluate_instruction(arena *memory, const hlo_instruction *instruction,
                                        const hlo_literal *const *operands, diagnostic *error);

/* Sees each value that an instruction computes, at any depth, and may change it. */
typedef struct {
    void (*see)(void *context, const hlo_instruction *instruction,
                const hlo_literal *const *operands, hlo_literal *value);
    void *context;
} eval_watcher;

/* As `evaluate_instruction`, but every product is rounded, so that the watcher sees it. */
const hlo_literal *evaluate_watched(arena *memory, const hlo_instruction *instruction,
                                    const hlo_literal *const *operands, const eval_watcher *watcher,
                                    diagnostic *error);

/* Every rank of a module, which `localise_module` must have been through if it has several. Each
 * has its arguments in turn, and gets one result. */
bool evaluate_module(arena *memory, const hlo_module *module, const hlo_literal *const *arguments,
                     const hlo_literal **results, diagnostic *error);
