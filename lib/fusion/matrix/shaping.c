/* Recasts products so that they make good kernels. Where that adds a copy of an operand, fusion is
 * left to weigh the copy against doing without it. */
#include "base/integer.h"
#include "fusion/matrix/thin.h"
#include "fusion/shaping/rules.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"
#include "passes/support.h"

/* Layouts */

/* A copy can pay only if each element is used this often, in an operand of this size. */
enum { FEWEST_USES_FOR_COPY = 256, SMALLEST_COPIED = 1 << 16 };

/* x => slice(pad(x)), with rows that start on 16 bytes. The pad may also join x's producer. */
static hlo_instruction *with_aligned_rows(hlo_builder *builder, hlo_instruction *x)
{
    if (x->opcode == HLO_TRANSPOSE) {
        hlo_instruction *inner = with_aligned_rows(builder, hlo_operand(x, 0));
        return inner == hlo_operand(x, 0) ? x : hlo_build_like(builder, x, HLO_OPERANDS(inner));
    }
    const int last = hlo_rank(x) - 1, unit = WIDEST_ACCESS_BYTES / hlo_type_bytes(hlo_type_of(x));
    const int64_t length = hlo_size(x, last);
    const bool is_padded = x->opcode == HLO_SLICE && x->attributes->starts.items[last] == 0 &&
                           x->attributes->strides.items[last] == 1 &&
                           hlo_operand(x, 0)->opcode == HLO_PARAMETER &&
                           hlo_size(hlo_operand(x, 0), last) % unit == 0;
    if (length % unit == 0 || length < 4 * unit || is_padded)
        return x;
    x = hlo_pad_along(builder, x, hlo_scalar_bits(builder, hlo_type_of(x), 0), last, 0,
                      unit - length % unit);
    return hlo_slice_along(builder, x, last, 0, length);
}

/* Tensor cores take 8-bit operands only with the depth minor. */
static hlo_instruction *with_depth_last(hlo_builder *builder, hlo_instruction *x,
                                        hlo_attributes *dot, int side)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_list depth = dot->contracting[side];
    if (hlo_list_find(depth, hlo_rank(x) - 1) >= 0)
        return x;
    const hlo_list order =
        hlo_list_join(memory, hlo_list_others(memory, hlo_rank(x), depth), depth);
    const hlo_list places = hlo_list_inverse(memory, order);
    dot->contracting[side] = hlo_list_pick(memory, places, depth);
    dot->batch[side] = hlo_list_pick(memory, places, dot->batch[side]);
    return hlo_transpose(builder, x, order);
}

static hlo_instruction *offer_copies(hlo_builder *builder, hlo_instruction *dot,
                                     const index_matrix *matrix, const kernel_scope *scope)
{
    matrix_engine engine;
    if (!find_tensor_engine(dot, scope_has(scope, FEATURE_WGMMA) ? UNIT_WGMMA : UNIT_MMA, scope,
                            &engine))
        return NULL;
    hlo_request request = {HLO_DOT, HLO_OPERANDS(hlo_operand(dot, 0), hlo_operand(dot, 1)),
                           .shape = dot->shape, .attributes = *dot->attributes};
    bool changed = false;
    for (int side = 0; side < 2; side++) {
        hlo_instruction **x = &request.operands.items[side];
        if ((side ? matrix->row_count : matrix->column_count) < FEWEST_USES_FOR_COPY ||
            hlo_element_count((*x)->shape) < SMALLEST_COPIED)
            continue;
        if (hlo_type_bytes(engine.types[side]) == 1)
            *x = with_depth_last(builder, *x, &request.attributes, side);
        *x = with_aligned_rows(builder, *x);
        changed |= *x != hlo_operand(dot, side);
    }
    return changed ? hlo_build(builder, &request) : NULL;
}

/* Deep products with too few tiles to fill the device. Pieces of the depth become a batch, and a
 * reduce then adds them in a fixed order. */

enum { PIECE_ALIGNMENT = 128 };

static bool is_stored_as_is(const hlo_instruction *x)
{
    while (hlo_opcode_is(x->opcode, HLO_MOVES))
        x = hlo_operand(x, 0);
    return !hlo_opcode_is(x->opcode, HLO_ELEMENTWISE);
}

/* Smaller tiles make up for a factor of three. A few rows against a large matrix are bound by
 * reading it, which takes several blocks on each multiprocessor if they have to compute it too. */
static int64_t wanted_pieces(const hlo_instruction *product, const index_matrix *matrix,
                             const kernel_scope *scope)
{
    enum { TILE = 128, FEW_ROWS = 32, SHORTEST_PIECE = 512, FEWEST_PIECES = 4 };
    const int64_t tiles = matrix->batch_count * ceiling_divide(matrix->row_count, TILE) *
                          ceiling_divide(matrix->column_count, TILE);
    const bool streams_computed =
        minimum(matrix->row_count, matrix->column_count) <= FEW_ROWS &&
        !is_stored_as_is(hlo_operand(product, matrix->column_count > matrix->row_count));
    const int64_t pieces = minimum(scope->multiprocessors * (streams_computed ? 4 : 1) / tiles,
                                   index_depth(product) / SHORTEST_PIECE);
    return pieces >= (streams_computed ? 2 : FEWEST_PIECES) ? pieces : 1;
}

/* The greatest divisor of a count that is at most `limit`. */
static int64_t divisor_up_to(int64_t count, int64_t limit)
{
    while (count % limit)
        limit--;
    return limit;
}

static hlo_list with_split(arena *memory, hlo_list sizes, int position, int64_t pieces)
{
    const hlo_list before = {sizes.items, position};
    const hlo_list after = {sizes.items + position + 1, sizes.count - position - 1};
    return hlo_list_join(
        memory, hlo_list_join(memory, before, HLO_LIST(pieces, sizes.items[position] / pieces)),
        after);
}

static hlo_instruction *sum_pieces(hlo_builder *builder, const hlo_instruction *product,
                                   hlo_request *request, hlo_list sizes, int64_t dimension)
{
    request->shape = hlo_shape_with_type(hlo_builder_memory(builder), product->shape,
                                         hlo_accumulator_type(product));
    hlo_instruction *pieces = hlo_reshape(builder, hlo_build(builder, request), sizes);
    hlo_instruction *sum = hlo_reduce(builder, HLO_ADD, pieces, HLO_LIST(dimension));
    return hlo_convert(builder, hlo_reshape(builder, sum, hlo_sizes(product)),
                       hlo_type_of(product));
}

/* Makes an operand [batch, lines, piece, depth], or [batch, piece, depth, lines] if that is nearer
 * to how it lies. */
static hlo_instruction *cut_operand(hlo_builder *builder, const hlo_instruction *dot, int side,
                                    int64_t pieces, int64_t length, hlo_attributes *cut)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_instruction *x = hlo_operand(dot, side);
    const hlo_list batch = dot->attributes->batch[side],
                   summed = dot->attributes->contracting[side];
    const hlo_list free_dimensions = hlo_dot_free_dimensions(memory, dot, side);
    const int64_t batches = hlo_list_product(hlo_list_pick(memory, hlo_sizes(x), batch));
    const int64_t lines = hlo_list_product(hlo_list_pick(memory, hlo_sizes(x), free_dimensions));
    const int64_t depth = index_depth(dot);
    const bool is_last = hlo_list_find(summed, hlo_rank(x) - 1) >= 0;

    const hlo_list rest = is_last ? hlo_list_join(memory, free_dimensions, summed)
                                  : hlo_list_join(memory, summed, free_dimensions);
    x = hlo_transpose(builder, x, hlo_list_join(memory, batch, rest));
    x = hlo_reshape(builder, x,
                    is_last ? HLO_LIST(batches, lines, depth) : HLO_LIST(batches, depth, lines));
    if (pieces * length > depth)
        x = hlo_pad_along(builder, x, hlo_scalar_bits(builder, hlo_type_of(x), 0), 1 + is_last, 0,
                          pieces * length - depth);
    cut->batch[side] = hlo_list_copy(memory, HLO_LIST(1 + is_last, 0));
    cut->contracting[side] = hlo_list_copy(memory, HLO_LIST(2 + is_last));
    return hlo_reshape(builder, x, with_split(memory, hlo_sizes(x), 1 + is_last, pieces));
}

static hlo_instruction *split_dot(hlo_builder *builder, const hlo_instruction *dot, int64_t wanted)
{
    const int64_t units = ceiling_divide(index_depth(dot), PIECE_ALIGNMENT);
    const int64_t even = divisor_up_to(units, wanted);
    const int64_t length =
        ceiling_divide(units, 3 * even > 2 * wanted ? even : wanted) * PIECE_ALIGNMENT;
    const int64_t pieces = ceiling_divide(index_depth(dot), length);
    hlo_request request = {HLO_DOT, HLO_OPERANDS(NULL, NULL), .attributes = *dot->attributes};
    for (int side = 0; side < 2; side++)
        request.operands.items[side] =
            cut_operand(builder, dot, side, pieces, length, &request.attributes);
    return sum_pieces(builder, dot, &request, HLO_LIST(pieces, hlo_element_count(dot->shape)), 0);
}

/* The pieces of a convolution are groups of its input features. In the gradient of a kernel, which
 * is where convolutions are deep, those are the images of the batch. */
hlo_instruction *shape_convolution(void *context, hlo_builder *builder,
                                   hlo_instruction *convolution)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_convolution_labels *labels = convolution->attributes->labels;
    hlo_instruction *kernel = hlo_operand(convolution, 1);
    index_matrix matrix;
    if (!is_worth_tiling(memory, convolution, &matrix) || matrix.batch_count > 1 ||
        hlo_rank(convolution) == HLO_MAX_RANK)
        return NULL;
    const int input = (int)labels[1].feature, output = (int)labels[1].batch;
    const int64_t channels = hlo_size(kernel, input);
    const int64_t pieces = divisor_up_to(channels, wanted_pieces(convolution, &matrix, context));
    if (pieces == 1 || hlo_list_product(convolution->attributes->window.sizes) < channels)
        return NULL;

    /* The piece moves from before the input features to before the output features. */
    const hlo_list sizes =
        hlo_list_with(memory, hlo_list_with(memory, hlo_sizes(kernel), input, channels / pieces),
                      output, pieces * matrix.column_count);
    int64_t order[HLO_MAX_RANK];
    for (int i = 0, count = 0; i < hlo_rank(kernel); i++) {
        if (i == output)
            order[count++] = input;
        order[count++] = i + (i >= input);
    }
    kernel = hlo_reshape(builder, kernel, with_split(memory, hlo_sizes(kernel), input, pieces));
    kernel = hlo_transpose(builder, kernel, (hlo_list){order, hlo_rank(kernel)});
    hlo_request request = {
        HLO_CONVOLUTION,
        HLO_OPERANDS(hlo_operand(convolution, 0), hlo_reshape(builder, kernel, sizes)),
        .attributes = *convolution->attributes};
    request.attributes.feature_group_count = pieces;
    const int feature = (int)labels[2].feature;
    const hlo_list widened =
        hlo_list_with(memory, hlo_sizes(convolution), feature, pieces * matrix.column_count);
    return sum_pieces(builder, convolution, &request, with_split(memory, widened, feature, pieces),
                      feature);
}

hlo_instruction *shape_dot(void *context, hlo_builder *builder, hlo_instruction *dot)
{
    if (is_attention_dot(dot) || index_depth(dot) <= SHORT_DEPTH)
        return NULL;
    index_matrix matrix;
    if (!is_worth_tiling(hlo_builder_memory(builder), dot, &matrix))
        return dot_as_reduce(builder, dot);
    const int64_t pieces = wanted_pieces(dot, &matrix, context);
    return pieces > 1 ? split_dot(builder, dot, pieces)
                      : offer_copies(builder, dot, &matrix, context);
}
