/* The passes in order, and the one runner that gives each of them verification and dumps.
 *
 * The pipeline lowers any module to "core HLO", fuses that, and hands it to the planner. In core
 * HLO:
 * - Every array is row-major and real. There are no tokens, and no control dependencies.
 * - The entry has one parameter for each array of the original parameters, and its root is a flat
 *   tuple with one element for each array of the original result. Each is the array as it lies in
 *   memory: a complex array has a last dimension of 2, packed elements are u8, a token is pred[0].
 *   Aliases are renumbered to match.
 * - The state of a while, and the argument and result of a conditional's branch, are flat tuples.
 *   They are made by `tuple` instructions, and used only by get-tuple-element, as are the results
 *   of a variadic reduce, reduce-window or scatter. A conditional chooses by an s32.
 * - A custom call is one of the application's functions, and its result is such a flat tuple too.
 * - A collective is one that NCCL has, on one array, and replica-id is the rank: see ranks/ranks.h.
 * - An array with no elements is an entry parameter with no use, or a constant that only the
 *   entry's root and custom calls use.
 * - A `domain` of one array stands between exact instructions and others, until fusion is done.
 *   So does an opt-barrier of one array, in the entry, before what is to be recomputed.
 * - Where sizes are chosen at run time, shapes are their bounds, and the leaf `run-size` gives a
 *   size's value. See passes/sizes/boundary.c for the entry's arrays.
 * - The other opcodes are: the elementwise ones, less copy, real, imag, complex, logistic and
 *   stochastic-convert; constant, iota, broadcast, reshape, transpose, reverse, slice, pad,
 *   concatenate, dynamic-slice, dynamic-update-slice, gather, scatter, reduce, reduce-window, dot,
 *   convolution; and those of hlo/lines.h. Operands of clamp and select have the result's sizes,
 * bitcast-convert keeps its width, and the computations of reductions and scatters hold only
 * elementwise scalars. */
#pragma once

#include "hlo/pass.h"
#include "schedule/placement.h"

typedef struct {
    pass_options passes;
    bool verify_each;

    /* If set, receives the module's text before the first pass, and after each that changes it. */
    bool (*dump)(void *context, const char *name, const char *contents, diagnostic *error);
    void (*times)(void *context, const char *lines); /* if set, receives the time of each pass */
    void *dump_context;                              /* for both */
} pipeline_options;

/* The pipeline up to core HLO. It needs no device in its options unless `lowering_needs_device`
 * says so, and its result then serves for all devices. */
bool lowering_needs_device(const hlo_module *module);
bool lower_module(hlo_module *module, const pipeline_options *options, diagnostic *error);

/* The rest, in three parts, between which the work on weights is split off. It is first split off
 * before loops are placed, in a table that starts empty and whose rows live in the module's arena;
 * and again when products and convolutions have their forms, and so their operands. */
typedef enum { BEFORE_PLACEMENT, PLACEMENT_AND_FORMS, FUSION_ITSELF } fusion_part;

bool run_fusion_part(hlo_module *module, fusion_part part, const pipeline_options *options,
                     placement_table *placements, diagnostic *error);

/* Runs a comma-separated list of passes; "lower" is all before fusion, and "all" the pipeline. */
bool run_passes(hlo_module *module, const char *names, const pipeline_options *options,
                diagnostic *error);

/* The same, for a caller that wants the placements of the loops too. */
bool run_passes_placing(hlo_module *module, const char *names, const pipeline_options *options,
                        placement_table *placements, diagnostic *error);

/* Each pass's name and what it does, a line each. */
void describe_passes(text *out);
