/* What an instruction holds besides its operands. One structure serves all opcodes, each using a
 * few fields and leaving the rest zero, so that copying, comparing, parsing and printing are each
 * written once. Fields are named as the text spells them, less abbreviations. */
#pragma once

#include "hlo/literal.h"
#include "hlo/opcode.h"

typedef enum { HLO_EQ, HLO_NE, HLO_LT, HLO_LE, HLO_GT, HLO_GE } hlo_direction;
typedef enum { HLO_FFT_FORWARD, HLO_FFT_INVERSE, HLO_FFT_REAL, HLO_FFT_INVERSE_REAL } hlo_fft_type;
typedef enum { HLO_AS_GIVEN, HLO_TRANSPOSED, HLO_ADJOINT } hlo_transposition;
typedef enum {
    HLO_LOOP_FUSION,
    HLO_INPUT_FUSION,
    HLO_OUTPUT_FUSION,
    HLO_CUSTOM_FUSION
} hlo_fusion_kind;
typedef enum { HLO_PRECISION_DEFAULT, HLO_PRECISION_HIGH, HLO_PRECISION_HIGHEST } hlo_precision;
typedef enum { HLO_UNIFORM, HLO_NORMAL } hlo_distribution;

/* What a pass has found out about an instruction, for later passes and for the kernels. A mark is
 * printed as `mark=NAME` and read back, but the pipeline starts by dropping those of its input. */
/* clang-format off */
#define HLO_MARKS(X) /* id, name */                                                                 \
    X(UNMARKED, "none")                                                                             \
                                                                                                    \
    /* A small reduce that each block of a product's kernel can take by itself, before all else.    \
     * Its steps then have the same order in every such kernel, so it may be copied into several. */\
    X(MARK_PROLOGUE, "prologue")                                                                    \
                                                                                                    \
    /* It belongs at the end of the product or norm before it, and is not fused into its users. */  \
    X(MARK_ENDS_EPILOGUE, "ends_epilogue")                                                          \
                                                                                                    \
    /* It ends the elementwise work that must be in the kernel of the product before it. */         \
    X(MARK_STAYS_WITH_PRODUCT, "stays_with_product")                                                \
                                                                                                    \
    /* Its users would make each of its elements many times, so it is not fused into them. */       \
    X(MARK_MADE_ONCE, "made_once")                                                                  \
                                                                                                    \
    /* It is not copied into its users, but one of them may make it, as a further output. */        \
    X(MARK_STORED, "stored")                                                                        \
                                                                                                    \
    /* A while whose body is one trip of the program's loop and then, if that goes on, another. */  \
    X(MARK_DOUBLE_BUFFERED, "double_buffered")                                                      \
                                                                                                    \
    /* A conditional whose last branch is always right, and whose others only save time. */         \
    X(MARK_SHORTCUT, "shortcut")                                                                    \
                                                                                                    \
    /* In one part of a loop: an `or` that takes in the same value of all the other parts too. */   \
    X(MARK_VOTES, "votes")                                                                          \
                                                                                                    \
    /* A reduce in a loop whose only matrices are weights that its threads keep in registers. */    \
    X(MARK_KEEPS_TERMS, "keeps_terms")                                                              \
                                                                                                    \
    /* A reduce in the form of kernel/pairs/match.h, and its pad. */                                \
    X(MARK_SUMS_STRIPS, "sums_strips")                                                              \
    X(MARK_FILLS_STRIP, "fills_strip")                                                              \
                                                                                                    \
    /* A dynamic-update-slice that fills a loop's stacked output, and must not read the rest. */    \
    X(MARK_STACKS, "stacks")                                                                        \
                                                                                                    \
    /* A dynamic-slice that takes the next slice, or the one before, on each trip of its loop. */   \
    X(MARK_SCANS_FORWARD, "scans_forward")                                                          \
    X(MARK_SCANS_BACKWARD, "scans_backward")                                                        \
                                                                                                    \
    /* A gather from an array that ends where the sizes of the run say. Nothing else may read it. */ \
    X(MARK_READS_DENSE, "reads_dense")                                                              \
                                                                                                    \
    /* Custom calls of passes/traps.c. The first traps if its operand is true. */                   \
    X(MARK_TRAP, "trap")                                                                            \
    X(MARK_READS_TRAP_WORD, "reads_trap_word")                                                      \
    X(MARK_WRITES_TRAP_WORD, "writes_trap_word")                                                    \
                                                                                                    \
    /* A dot in the form of kernel/matrix/scaled.h, or its read of the codes or the scales. */      \
    X(MARK_BLOCK_SCALED, "block_scaled")                                                            \
                                                                                                    \
    /* The dots of fused attention. The rows of its scores are the queries or the keys. */          \
    X(MARK_SCORES_BY_QUERY, "scores_by_query")                                                      \
    X(MARK_SCORES_BY_KEY, "scores_by_key")                                                          \
    X(MARK_WEIGHTED_VALUES, "weighted_values")                                                      \
                                                                                                    \
    /* An exponential that follows a softmax's maximum, and so may be approximated as the softmax's \
     * own is. One that helps to make the scores has to give the same bits in every kernel. */      \
    X(MARK_SOFTMAX_WEIGHTS, "softmax_weights")                                                      \
                                                                                                    \
    /* A tanh that caps attention's scores. Only its absolute error counts. */                      \
    X(MARK_SOFT_CAP, "soft_cap")
/* clang-format on */

typedef enum {
#define X(id, name) HLO_##id,
    HLO_MARKS(X)
#undef X
} hlo_mark;

/* The elements whose position i along a dimension has (i / stride) % period below the run-size
 * whose number is `size`. An attribute lists these four for one limit after another. */
typedef struct {
    int64_t dimension, stride, period, size;
} hlo_limit;

static inline int hlo_limit_count(hlo_list limits)
{
    return limits.count / 4;
}
static inline hlo_limit hlo_limit_at(hlo_list limits, int number)
{
    const int64_t *own = limits.items + (ptrdiff_t)4 * number;
    return (hlo_limit){own[0], own[1], own[2], own[3]};
}

/* Each list has an item for every dimension of the window. Strides and dilations are 1 or more. */
typedef struct {
    hlo_list sizes, strides, padding_low, padding_high, base_dilations, window_dilations, reversals;
} hlo_window;

/* Which dimension of one of a convolution's arrays plays which part. For the kernel, `batch` is
 * the output feature and `feature` the input feature. */
typedef struct {
    int64_t batch, feature;
    hlo_list spatial;
} hlo_convolution_labels;

/* Gather and scatter index an array in the same way, under different names. */
typedef struct {
    hlo_list window;           /* offset_dims, update_window_dims */
    hlo_list collapsed;        /* collapsed_slice_dims, inserted_window_dims */
    hlo_list start_index_map;  /* start_index_map, scatter_dims_to_operand_dims */
    hlo_list operand_batching; /* operand_batching_dims, input_batching_dims */
    hlo_list indices_batching; /* start_indices_batching_dims, scatter_indices_batching_dims */
    int64_t index_vector_dimension;
    bool indices_are_sorted, unique_indices;
} hlo_indexing;

/* Lists of devices: the members of each in turn. */
typedef struct {
    hlo_list sizes, members;
} hlo_groups;

typedef struct {
    int64_t number; /* parameter(N); `index` of get-tuple-element; iota_dimension; feature_index */
    const hlo_literal *literal;
    hlo_list dimensions;
    hlo_list starts, limits, strides;                     /* slice; the shifts of a shuffle */
    hlo_list slice_sizes;                                 /* dynamic-slice, gather */
    hlo_list padding_low, padding_high, padding_interior; /* pad */
    hlo_window window;
    hlo_indexing indexing;

    hlo_list batch[2], contracting[2]; /* dot, ragged-dot: of the left and the right operand */
    hlo_list ragged, groups;           /* lhs_ragged_dims, rhs_group_dims */
    hlo_convolution_labels labels[3];  /* input, kernel, result */
    int64_t feature_group_count, batch_group_count; /* 1 or more in a convolution */
    hlo_precision precision[2];
    const char *algorithm; /* of a dot or of rng-bit-generator, as spelled; or NULL */

    hlo_direction direction;
    bool total_order;
    bool weak_order; /* the zeros are equal, and so are the NaNs, which come last; a shorthand */
    int64_t exponent_bits, mantissa_bits;
    const char *result_accuracy; /* as spelled, such as "{mode=HIGHEST}"; or NULL */
    bool excess_precision;       /* ours: a narrow float that need not be rounded to its type */

    int64_t k;
    bool largest, is_stable;
    int64_t segment_length, sorted_length; /* argsort */
    int64_t carry_count;                   /* scan */
    bool is_reverse;
    double epsilon;
    hlo_fft_type fft_type;
    hlo_list fft_length;
    bool left_side, lower, unit_diagonal;
    hlo_transposition transpose_a;
    hlo_distribution distribution;
    hlo_fusion_kind kind;
    hlo_mark mark;     /* ours */
    int64_t placement; /* ours: the row that says where a loop runs, in a table beside the module */

    /* Ours: the trips of a while that are known when it is compiled. */
    bool is_counted;
    int64_t trip_count;

    /* Ours: limits on the elements that can reach a result. For a scatter or a
     * dynamic-update-slice, they are elements of its updates. XLA's sort has them from the padder.
     */
    hlo_list needed;

    /* Ours, of a dot or convolution: limits on its steps, as on an array of one dimension. The
     * terms outside them count as zero. Their factors are zeros in each run of `index_term_granule`
     * steps that has a live term, and may be anything elsewhere. */
    hlo_list live_terms;

    hlo_groups replica_groups; /* or source_target_pairs */
    int64_t channel;
    bool use_global_device_ids;
    bool has_dynamic_root; /* the last operand has a root for each of the others; a shorthand */

    const char *custom_call_target;
    const char *backend_config; /* as spelled, or NULL */
    bool has_side_effect;

    /* Attributes that the compiler keeps but does not interpret, such as api_version, as
     * spelled: ", name=value" for each. NULL if there are none. */
    const char *others;
} hlo_attributes;

extern const hlo_attributes hlo_no_attributes;

/* Those of a parameter or of a tuple's element. The first few are shared, since they are many. */
const hlo_attributes *hlo_numbered(arena *memory, int64_t number);

/* Copies the lists and strings too, but not the literal. */
const hlo_attributes *hlo_attributes_copy(arena *memory, const hlo_attributes *attributes);

bool hlo_attributes_equal(const hlo_attributes *a, const hlo_attributes *b);
uint64_t hlo_attributes_hash(const hlo_attributes *attributes);

/* Fills in the strides, dilations, padding and group counts that were left empty or zero. The
 * builder and the parser do this, so that readers need no special cases. */
void hlo_fill_defaults(arena *memory, hlo_opcode opcode, hlo_attributes *attributes);
