#include "weights/layout.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "index/map.h"
#include "weights/rewrites.h"

enum { MOST_WISHED_RANK = 64 };

static uint64_t bit(int64_t dimension)
{
    return UINT64_C(1) << dimension;
}

static uint64_t bits_of(hlo_list dimensions)
{
    uint64_t bits = 0;
    FOR_EACH (dimension, &dimensions)
        bits |= bit(*dimension);
    return bits;
}

/* With the depth last, a matrix-vector product sums each row within a warp. The tensor cores
 * transpose operands as they load them only if those have 16 bits, though mma.sync reads f32 well
 * in either order. And matrices can be stacked where they lie. */
static bool wants_depth_last(arena *memory, const hlo_instruction *dot, int side,
                             const pass_options *options)
{
    enum { LEAST_DEPTH = 64 };
    REQUIRE(index_depth(dot) >= LEAST_DEPTH);
    const int bytes = hlo_type_bytes(hlo_type_of(hlo_operand(dot, side)));
    index_matrix matrix;
    return !is_worth_tiling(memory, dot, &matrix) || bytes == 1 ||
           (bytes == 4 && target_has(options->target, FEATURE_WGMMA)) ||
           (side == 1 && has_stackable_sibling(dot));
}

/* The dimensions of a reshape's operand that make up some of its result's. False if one of them is
 * only partly among those. */
static bool undo_reshape(const hlo_instruction *reshape, uint64_t minor, uint64_t *before)
{
    const hlo_list from = hlo_sizes(hlo_operand(reshape, 0)), to = hlo_sizes(reshape);
    *before = 0;
    int64_t stride = 1;
    for (int i = from.count - 1; i >= 0; stride *= from.items[i--]) {
        bool is_in = false, is_out = false;
        int64_t other = 1;
        for (int j = to.count - 1; j >= 0; other *= to.items[j--])
            if (maximum(stride, other) < minimum(stride * from.items[i], other * to.items[j]))
                *(minor & bit(j) ? &is_in : &is_out) = true;
        REQUIRE(!is_in || !is_out);
        *before |= is_in ? bit(i) : 0;
    }
    return true;
}

static int64_t row_length(const hlo_instruction *array)
{
    return hlo_rank(array) ? hlo_size(array, hlo_rank(array) - 1) : 1;
}

static layout_wish through_reshape(const hlo_instruction *reshape, layout_wish wish)
{
    uint64_t minor;
    return (layout_wish){.minor = undo_reshape(reshape, wish.minor, &minor) ? minor : 0,
                         .aligned_rows = wish.aligned_rows &&
                                         row_length(reshape) == row_length(hlo_operand(reshape, 0)),
                         .as_written = wish.as_written};
}

static layout_wish through_transpose(const hlo_instruction *transpose, layout_wish wish)
{
    layout_wish before = {.aligned_rows = wish.aligned_rows};
    for (int i = 0; i < hlo_rank(transpose); i++)
        before.minor |= wish.minor & bit(i) ? bit(transpose->attributes->dimensions.items[i]) : 0;
    return before;
}

/* A gather of lines, as from a table of embeddings, wishes each of them to lie together. */
static layout_wish through_gather(arena *memory, const hlo_instruction *gather, layout_wish wish)
{
    const hlo_indexing *indexing = &gather->attributes->indexing;
    const hlo_list kept =
        hlo_list_others(memory, hlo_rank(hlo_operand(gather, 0)),
                        hlo_list_join(memory, indexing->collapsed, indexing->operand_batching));
    uint64_t wished = 0, spanned = 0;
    for (int i = 0; i < kept.count; i++) {
        wished |= wish.minor & bit(indexing->window.items[i]) ? bit(kept.items[i]) : 0;
        spanned |= hlo_size(gather, indexing->window.items[i]) > 1 ? bit(kept.items[i]) : 0;
    }
    return __builtin_popcountll(spanned) == 1
               ? (layout_wish){.minor = spanned}
               : (layout_wish){.minor = wished, .aligned_rows = wish.aligned_rows};
}

/* Two whole arrays that meet are best left in one order. */
static bool is_only_whole_operand(const hlo_instruction *elementwise, int position)
{
    for (int i = 0; i < elementwise->operands.count; i++) {
        const hlo_instruction *other = hlo_operand(elementwise, i);
        while (other->opcode == HLO_RESHAPE)
            other = hlo_operand(other, 0);
        REQUIRE(i == position || other->opcode == HLO_BROADCAST);
    }
    return true;
}

layout_wish wish_for_operand(arena *memory, const hlo_instruction *user, int position,
                             layout_wish own, const pass_options *options)
{
    const hlo_instruction *operand = hlo_operand(user, position);
    const layout_wish none = {0}, passed = {.minor = own.minor, .aligned_rows = own.aligned_rows};
    if (hlo_rank(operand) == 0 || maximum(hlo_rank(operand), hlo_rank(user)) > MOST_WISHED_RANK)
        return none;
    switch (user->opcode) {
    case HLO_DOT:
        return (layout_wish){.minor = wants_depth_last(memory, user, position, options)
                                          ? bits_of(user->attributes->contracting[position])
                                          : 0,
                             .aligned_rows = true};
    case HLO_CONVOLUTION:
        return (layout_wish){.minor = bit(hlo_rank(operand) - 1), .as_written = true};
    case HLO_RESHAPE: return through_reshape(user, own);
    case HLO_TRANSPOSE: return through_transpose(user, own);
    case HLO_GATHER: return position == 0 ? through_gather(memory, user, own) : none;
    case HLO_SLICE: return own;
    case HLO_DYNAMIC_SLICE: return passed;
    default:
        return hlo_opcode_is(user->opcode, HLO_ELEMENTWISE) && is_only_whole_operand(user, position)
                   ? passed
                   : none;
    }
}

void add_wish(layout_wish *wishes, layout_wish more)
{
    wishes->minor = wishes->minor ? wishes->minor : more.minor;
    wishes->aligned_rows |= more.aligned_rows;
    wishes->as_written |= more.as_written;
}

/* Is the last dimension that has several elements among those that should vary fastest? */
static bool is_granted(const hlo_instruction *array, uint64_t minor)
{
    int last = hlo_rank(array) - 1;
    while (last > 0 && hlo_size(array, last) == 1)
        last--;
    return !minor || minor & bit(last);
}

bool is_view(const hlo_instruction *instruction, layout_wish wish)
{
    switch (instruction->opcode) {
    case HLO_TRANSPOSE: return !wish.as_written;
    case HLO_SLICE: return hlo_list_all_are(instruction->attributes->strides, 1);
    case HLO_RESHAPE:
        return is_granted(instruction, wish.minor) ||
               undo_reshape(instruction, wish.minor, &(uint64_t){0});
    default: return false;
    }
}

/* What lies in a stack stays as it is. Rows are padded only if they are so long that this adds at
 * most an eighth. */
void choose_form(weight_graph *graph, weight_node *node)
{
    enum { FEWEST_UNITS = 8 };
    const int rank = hlo_rank(node->value);
    const layout_wish wish = node->stack ? (layout_wish){0} : node->wish;
    hlo_list last = {0};
    for (int i = 0; i < rank && !is_granted(node->value, wish.minor); i++)
        if (wish.minor & bit(i))
            last = hlo_list_join(graph->memory, last, HLO_LIST(i));
    node->order = hlo_list_join(graph->memory, hlo_list_others(graph->memory, rank, last), last);
    node->form = last.count ? transposed_node(graph, node, node->order) : node;

    const hlo_instruction *array = node->form->value;
    const int64_t unit = PIECE_ALIGNMENT / hlo_type_bytes(hlo_type_of(array));
    const int64_t length = row_length(array);
    if (wish.aligned_rows && length % unit && length >= FEWEST_UNITS * unit &&
        hlo_element_count(array->shape) > length)
        node->form = padded_node(graph, node->form, round_up(length, unit));
}

hlo_instruction *build_view(hlo_builder *builder, const weight_node *node, hlo_instruction *form)
{
    const int last = node->order.count - 1;
    if (last >= 0)
        form =
            hlo_slice_along(builder, form, last, 0, hlo_size(node->value, node->order.items[last]));
    return hlo_transpose(builder, form, hlo_list_inverse(hlo_builder_memory(builder), node->order));
}
