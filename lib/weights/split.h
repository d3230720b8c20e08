/* Splits off all that depends only on weights, for the load to do once.
 *
 *     run:  dot(x, transpose(convert(w)))   =>   load: p = convert(w)
 *                                                run:  dot(x, transpose(p))
 *
 * It works on all the entries of a program at once, for they share the prepared arrays. It also
 * chooses how each of those lies in memory, and the entries read it through a view (a transpose, a
 * slice), which costs nothing once it is fused. Weights never become much larger, so widening and
 * dequantisation stay in the run, and so does any work that would leave two forms of one weight.
 *
 * The modules are core HLO, before fusion. What is behind the border of an exact region stays. */
#pragma once

#include "hlo/pass.h"

/* An entry. It gains a parameter for each prepared array that it reads, after its own, and no
 * longer reads those that are weights. */
typedef struct {
    hlo_module *module;
    hlo_list weights; /* for each of its own parameters: a weight's number, or -1 */
} weight_reader;

typedef VECTOR(weight_reader) weight_readers;

/* What the load makes in one go. A stack of weights is a piece for each, so that the load never
 * holds all of them twice. */
typedef struct {
    int64_t offset;
    int recipe;           /* or -1 for a weight as it stands */
    hlo_list ingredients; /* the numbers of the weights that the recipe takes, or of that one */
} weight_piece;

typedef struct {
    int64_t bytes;
    VECTOR(hlo_list) offsets; /* for each entry: where the parameters that it gained are in those */
    VECTOR(weight_piece) pieces;

    /* Modules with one result, and no two alike. Compile them as exact, so that a value which two
     * of them compute is the same in both. */
    VECTOR(hlo_module *) recipes;

    /* The bytes, and a line for each array that is no weight as it stands. */
    const char *explanation;
} preparation;

typedef struct weight_splitter weight_splitter;

/* `names` has one for each weight. `graph` is an empty module, which must last as long as the
 * entries and the recipes. */
weight_splitter *begin_split(arena *memory, hlo_module *graph, weight_readers readers,
                             const char *const *names, const pass_options *options,
                             diagnostic *error);

/* Splits off what there is so far. Passes may then add more, for the next call or for the last. */
bool split_off_weights(weight_splitter *self);

/* The caller destroys the recipes, even if this fails. */
bool finish_split(weight_splitter *self, preparation *result);
