/* The attention kind, and the canonical form that `find_attention` puts a sweep in:
 *
 *     scores   dot([batch, row, feature], [batch, column, feature]), one or two of them
 *     ...      elementwise on [batch, row, column], with any other operands
 *     sinks    reductions over the columns, dots with [batch, column, feature], and outputs
 *
 * The rows are the queries, or in the gradient of keys and values the keys. There may be a softmax:
 * one maximum over the columns, and exp(x - maximum(x)), in which all that follows is linear. The
 * sinks are then scaled down whenever the maximum so far grows. That is an online softmax. With an
 * attention sink it subtracts maximum(maximum(x), least), and the maximum so far starts from that.
 *
 * A sweep with no softmax may have one sink that sums across tiles. One block then visits all of
 * those in turn, so the sum has a fixed order and no block waits for another:
 *
 *     a dot over the rows, of another product's weights and a score's own rows
 *     reduce(reshape(x)[outer, addend, inner, row, column]) over the addends, and no other sink
 */
#pragma once

#include "kernel/attention/mask.h"
#include "kernel/attention/openings.h"
#include "kernel/attention/staged.h"
#include "kernel/matrix/engine.h"
#include "kernel/matrix/outputs.h"
#include "kernel/matrix/raw.h"

enum { MAX_SWEPT_SCORES = 2, MAX_SWEPT_PRODUCTS = 2, MAX_SWEPT_REDUCTIONS = 4 };

/* The features that a warp has accumulators for, and the longest key: that of latent attention. */
enum { WARP_FEATURES = 256, LONGEST_KEY_BYTES = 2 * 576 };

struct attention_findings {
    int64_t batch_count, row_count, column_count;
    bool rows_are_queries;

    hlo_instructions scores, products;
    hlo_instructions reductions;                 /* but for the softmax's maximum */
    VECTOR(int) stored;                          /* the outputs that have the shape of the scores */
    hlo_instruction *maximum, *exponential;      /* of the softmax, or NULL */
    hlo_instruction *least_maximum;              /* [batch, row], or NULL */
    hlo_instruction *column_product, *batch_sum; /* those sinks, or NULL */
    int column_weights, column_score; /* the product and the score whose operands the first has */
    hlo_instructions swept;           /* all from the scores to the sinks, producers first */
    hlo_instructions sinks;
    bool *is_swept, *is_late; /* by instruction id: is it made from the scores; from a sink? */
    bool *is_scaled;          /* likewise: is it linear in `exponential`? */
    bool *is_guarded;         /* likewise: and by way of a select, which may remove it? */
    bool scales_by_scores; /* is anything linear in `exponential` also made from them otherwise? */
    hlo_instructions by_query; /* other operands that are the same for every key */

    /* Each score's two operands, and the right one of each product. */
    matrix_operand own[MAX_SWEPT_SCORES], keys[MAX_SWEPT_SCORES], values[MAX_SWEPT_PRODUCTS];

    /* The forms of a quantised cache, in which it can reach the warps as it is stored; or NULL. */
    const raw_operand *raw_keys[MAX_SWEPT_SCORES], *raw_values[MAX_SWEPT_PRODUCTS];
    int lenders[MAX_SWEPT_PRODUCTS]; /* the score whose panel of keys also holds the values, or -1
                                      */
    matrix_outputs outputs[MAX_SWEPT_PRODUCTS], column_outputs;
    matrix_outputs row_outputs; /* of the reductions, or of the sum over the batch */
    attention_mask mask;
    mask_openings openings;
    staged_operands staged;

    matrix_engine score_engines[MAX_SWEPT_SCORES],
        product_engines[MAX_SWEPT_PRODUCTS]; /* for mma */

    /* Weights in f32 meet values in bf16 as two parts of that type, which is more accurate than
     * tf32, and leaves the values as they are. Other weights are one part. */
    int weight_parts[MAX_SWEPT_PRODUCTS];

    element_work computing;     /* for all the keys and values that are not copied, once */
    element_work computing_own; /* the same for the blocks' own rows */
};

static inline int count_weight_parts(const attention_findings *found)
{
    return found->weight_parts[0] + found->weight_parts[1];
}

/* Has one warp too few registers for the accumulators of all the products? */
static inline bool has_wide_products(const attention_findings *found)
{
    int64_t features = 0;
    FOR_EACH (product, &found->products)
        features += hlo_size(*product, 2);
    return features > WARP_FEATURES;
}

/* The members of the batch that go into one sum, and how far apart they are. */
static inline int64_t count_addends(const attention_findings *found)
{
    return found->batch_sum ? hlo_size(hlo_operand(found->batch_sum, 0), 1) : 1;
}

static inline int64_t addend_stride(const attention_findings *found)
{
    return hlo_size(found->batch_sum, 1);
}

static inline hlo_instruction *batch_terms(const attention_findings *found)
{
    return hlo_operand(hlo_operand(found->batch_sum, 0), 0);
}

/* Fills in the findings from `batch_count` to `scales_by_scores` (form.c). */
bool has_canonical_form(const kind_search *search, attention_findings *found);

bool is_score_dot(const hlo_instruction *dot);
bool is_attention_dot(const hlo_instruction *dot);

/* Add, maximum or minimum. */
hlo_opcode reducer_of(const hlo_instruction *reduce);

/* Why a dot with this many features cannot be one of a sweep; or NULL. */
const char *why_unfit_for_attention(const hlo_instruction *dot, int64_t features,
                                    const kernel_scope *scope);

static inline bool suits_attention(const hlo_instruction *dot, int64_t features,
                                   const kernel_scope *scope)
{
    return !why_unfit_for_attention(dot, features, scope);
}

/* Is it a sum, a maximum or a minimum of floats from the identity, and if so which? */
bool is_plain_float_reduce(const hlo_instruction *reduce, hlo_opcode *opcode);

/* Would scaling an operand scale an elementwise instruction's result alike? */
bool is_linear_in(const hlo_instruction *instruction, int position);
