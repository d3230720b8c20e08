/* Shape inference for products, convolutions, Fourier transforms and linear algebra. */
#include "hlo/infer_rules.h"

#include "hlo/query.h"

#include <inttypes.h>

/* The operands may be of different types, and the result of a third: by default the wider. */
static bool result_is_product(inference *state, hlo_list sizes)
{
    const hlo_type left = operand_shape(state, 0)->type, right = operand_shape(state, 1)->type;
    hlo_type type = hlo_type_bits(right) > hlo_type_bits(left) ? right : left;
    if (state->given) {
        TRY(require_given_array(state));
        type = state->given->type;
    }
    MUST_HOLD(hlo_is_complex(type) || (!hlo_is_complex(left) && !hlo_is_complex(right)),
              "the product of %s and %s cannot be of type %s", hlo_type_name(left),
              hlo_type_name(right), hlo_type_name(type));
    return result_is_array(state, type, sizes);
}

static bool require_paired(const inference *state, const char *what, const hlo_list dimensions[2])
{
    const hlo_shape *left = operand_shape(state, 0), *right = operand_shape(state, 1);
    MUST_HOLD(hlo_list_equal(hlo_list_pick(state->memory, left->sizes, dimensions[0]),
                             hlo_list_pick(state->memory, right->sizes, dimensions[1])),
              "the %s dimensions %s of %s and %s of %s differ in size", what,
              LIST_TEXT(dimensions[0]), SHAPE_TEXT(left), LIST_TEXT(dimensions[1]),
              SHAPE_TEXT(right));
    return true;
}

/* Batch sizes, then the left's free sizes, then the right's less any in `groups`. */
static bool infer_dot_sizes(const inference *state, hlo_list groups, hlo_list *sizes)
{
    static const char *const names[] = {"lhs batch and contracting dimensions",
                                        "rhs batch and contracting dimensions"};
    arena *memory = state->memory;
    const hlo_attributes *dot = state->attributes;
    hlo_list free_sizes[2];
    for (int side = 0; side < 2; side++) {
        const hlo_list all = operand_shape(state, side)->sizes;
        hlo_list taken = hlo_list_join(memory, dot->batch[side], dot->contracting[side]);
        taken = hlo_list_join(memory, taken, side ? groups : HLO_NO_LIST);
        TRY(require_dimensions(state, names[side], taken, all.count));
        free_sizes[side] = hlo_list_pick(memory, all, hlo_list_others(memory, all.count, taken));
    }
    TRY(require_paired(state, "batch", dot->batch));
    TRY(require_paired(state, "contracting", dot->contracting));
    *sizes =
        hlo_list_join(memory, hlo_list_pick(memory, operand_shape(state, 0)->sizes, dot->batch[0]),
                      hlo_list_join(memory, free_sizes[0], free_sizes[1]));
    return true;
}

bool infer_dot(inference *state)
{
    hlo_list sizes;
    return infer_dot_sizes(state, HLO_NO_LIST, &sizes) && result_is_product(state, sizes);
}

/* The left's dimensions along which group sizes may vary: the batch dimensions and those of the
 * ragged dimension's own kind, as far as it. */
static hlo_list dimensions_before_ragged(const inference *state, int64_t ragged)
{
    const hlo_attributes *dot = state->attributes;
    const hlo_list own_kind = hlo_list_find(dot->contracting[0], ragged) >= 0
                                  ? dot->contracting[0]
                                  : hlo_dot_free_dimensions(state->memory, state->instruction, 0);
    const hlo_list all = hlo_list_join(state->memory, dot->batch[0], own_kind);
    return (hlo_list){all.items, hlo_list_find(all, ragged)};
}

bool infer_ragged_dot(inference *state)
{
    const hlo_attributes *dot = state->attributes;
    const hlo_shape *left = operand_shape(state, 0), *groups = operand_shape(state, 2);
    hlo_list sizes;
    TRY(infer_dot_sizes(state, dot->groups, &sizes));
    TRY(require_one_each(state, "lhs_ragged_dims", dot->ragged, 1));
    TRY(require_dimensions(state, "lhs_ragged_dims", dot->ragged, left->sizes.count));
    const int64_t ragged = dot->ragged.items[0];
    const bool contracts = hlo_list_find(dot->contracting[0], ragged) >= 0;
    const bool is_free = !contracts && hlo_list_find(dot->batch[0], ragged) < 0;
    TRY(require_one_each(state, "rhs_group_dims", dot->groups, is_free));

    const hlo_list leading = {groups->sizes.items, groups->sizes.count - 1};
    const hlo_list before =
        hlo_list_pick(state->memory, left->sizes, dimensions_before_ragged(state, ragged));
    MUST_HOLD(hlo_is_integer(groups->type) && (!leading.count || hlo_list_equal(leading, before)),
              "the group sizes cannot be %s", SHAPE_TEXT(groups));
    const int64_t group_count = groups->sizes.items[leading.count];
    MUST_HOLD(!is_free || operand_shape(state, 1)->sizes.items[dot->groups.items[0]] == group_count,
              "%s does not have %" PRId64 " groups", SHAPE_TEXT(operand_shape(state, 1)),
              group_count);
    if (contracts)
        sizes = hlo_list_join(state->memory, HLO_LIST(group_count), sizes);
    return result_is_product(state, sizes);
}

static bool require_labels(const inference *state)
{
    const int rank = operand_shape(state, 0)->sizes.count;
    MUST_HOLD(operand_shape(state, 1)->sizes.count == rank, "operands %s and %s differ in rank",
              SHAPE_TEXT(operand_shape(state, 0)), SHAPE_TEXT(operand_shape(state, 1)));
    for (int i = 0; i < 3; i++) {
        const hlo_convolution_labels *labels = &state->attributes->labels[i];
        const hlo_list all =
            hlo_list_join(state->memory, HLO_LIST(labels->batch, labels->feature), labels->spatial);
        TRY(require_one_each(state, "dim_labels", all, rank));
        TRY(require_dimensions(state, "dim_labels", all, rank));
    }
    return true;
}

static bool require_groups(const inference *state, int64_t batch, int64_t features,
                           int64_t kernel_inputs, int64_t kernel_outputs)
{
    const int64_t feature_groups = state->attributes->feature_group_count;
    const int64_t batch_groups = state->attributes->batch_group_count;
    MUST_HOLD(
        minimum(feature_groups, batch_groups) == 1 &&
            maximum(feature_groups, batch_groups) <= HLO_MAX_ELEMENTS,
        "of feature_group_count and batch_group_count, one must be 1 and the other from 1 to 2^48");
    MUST_HOLD(features % feature_groups == 0 && features / feature_groups == kernel_inputs,
              "the input has %" PRId64 " features in %" PRId64
              " groups, but the kernel takes %" PRId64 " from each",
              features, feature_groups, kernel_inputs);
    MUST_HOLD(batch % batch_groups == 0, "a batch of %" PRId64 " does not make %" PRId64 " groups",
              batch, batch_groups);
    MUST_HOLD(kernel_outputs % (feature_groups * batch_groups) == 0,
              "%" PRId64 " output features do not make %" PRId64 " groups", kernel_outputs,
              feature_groups * batch_groups);
    return true;
}

bool infer_convolution(inference *state)
{
    TRY(require_labels(state));
    const hlo_attributes *attributes = state->attributes;
    const hlo_convolution_labels *labels = attributes->labels;
    const hlo_list input = operand_shape(state, 0)->sizes, kernel = operand_shape(state, 1)->sizes;
    const int64_t batch = input.items[labels[0].batch], outputs = kernel.items[labels[1].batch];
    TRY(require_groups(state, batch, input.items[labels[0].feature],
                       kernel.items[labels[1].feature], outputs));
    const hlo_list taps = hlo_list_pick(state->memory, kernel, labels[1].spatial);
    MUST_HOLD(hlo_list_equal(taps, attributes->window.sizes),
              "the window's size %s is not the kernel's, %s", LIST_TEXT(attributes->window.sizes),
              LIST_TEXT(taps));
    hlo_list places;
    TRY(infer_window_places(state, hlo_list_pick(state->memory, input, labels[0].spatial),
                            &places));

    int64_t sizes[HLO_MAX_RANK];
    sizes[labels[2].batch] = batch / attributes->batch_group_count;
    sizes[labels[2].feature] = outputs;
    for (int i = 0; i < places.count; i++)
        sizes[labels[2].spatial.items[i]] = places.items[i];
    return result_is_product(state, (hlo_list){sizes, input.count});
}

bool infer_fft(inference *state)
{
    const hlo_shape *x = operand_shape(state, 0);
    const hlo_fft_type kind = state->attributes->fft_type;
    const hlo_list lengths = state->attributes->fft_length;
    const int rank = x->sizes.count;
    MUST_HOLD(lengths.count >= 1 && lengths.count <= minimum(rank, 3) &&
                  hlo_sizes_are_valid(lengths),
              "fft_length %s must be the sizes of 1 to 3 dimensions of %s", LIST_TEXT(lengths),
              SHAPE_TEXT(x));
    MUST_HOLD(kind == HLO_FFT_REAL ? x->type == HLO_F32 || x->type == HLO_F64
                                   : hlo_is_complex(x->type),
              "this fft_type cannot take %s", SHAPE_TEXT(x));

    /* Of a real signal's spectrum, only the first half of the last dimension is kept. */
    const int64_t whole = lengths.items[lengths.count - 1], half = whole ? whole / 2 + 1 : 0;
    const hlo_list expected = hlo_list_with(state->memory, lengths, lengths.count - 1,
                                            kind == HLO_FFT_INVERSE_REAL ? half : whole);
    MUST_HOLD(
        hlo_list_equal((hlo_list){x->sizes.items + rank - lengths.count, lengths.count}, expected),
        "for fft_length %s, %s must end in sizes %s", LIST_TEXT(lengths), SHAPE_TEXT(x),
        LIST_TEXT(expected));
    const hlo_type real = hlo_real_type(x->type), spectrum = real == HLO_F32 ? HLO_C64 : HLO_C128;
    return result_is_array(
        state, kind == HLO_FFT_INVERSE_REAL ? real : spectrum,
        hlo_list_with(state->memory, x->sizes, rank - 1, kind == HLO_FFT_REAL ? half : whole));
}

static bool require_square_matrices(const inference *state, const hlo_shape *a)
{
    const int rank = a->sizes.count;
    MUST_HOLD((hlo_is_float(a->type) || hlo_is_complex(a->type)) && rank >= 2 &&
                  a->sizes.items[rank - 1] == a->sizes.items[rank - 2],
              "needs square matrices of floats or complex numbers, not %s", SHAPE_TEXT(a));
    return true;
}

bool infer_cholesky(inference *state)
{
    const hlo_shape *a = operand_shape(state, 0);
    return require_square_matrices(state, a) && result_is_array(state, a->type, a->sizes);
}

bool infer_triangular_solve(inference *state)
{
    const hlo_shape *a = operand_shape(state, 0), *b = operand_shape(state, 1);
    TRY(require_square_matrices(state, a));
    const int rank = a->sizes.count, open = state->attributes->left_side ? rank - 1 : rank - 2;
    MUST_HOLD(b->type == a->type && b->sizes.count == rank &&
                  hlo_list_equal(hlo_list_with(state->memory, a->sizes, open, b->sizes.items[open]),
                                 b->sizes),
              "%s on the %s does not fit %s", SHAPE_TEXT(a),
              state->attributes->left_side ? "left" : "right", SHAPE_TEXT(b));
    return result_is_array(state, b->type, b->sizes);
}
