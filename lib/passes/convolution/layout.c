/* Gives convolutions their features last, which is how tiles of them can be copied whole.
 *
 * A convolution in another order becomes one between transposes. The transpose after it then sinks
 * through whatever can work in any order, until it meets the next convolution and goes away. It
 * passes reshapes, as in a group norm, and joins the program's own transposes, as around a layer
 * norm. So a network in NCHW is transposed only at its ends, where fusion mostly hides that too. */
#include "base/map.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "index/map.h"
#include "passes/convolution/arrangement.h"
#include "passes/convolution/parts.h"
#include "passes/passes.h"
#include "passes/support.h"

typedef struct {
    arena *memory;
    map sinking; /* the transposes that are on their way down */
    map wishes;  /* from an array that leads to a convolution to the stride of its features */
} layout_state;

/* Arrays and their arrangements */

/* False if x has no transpose to sink, and so is row-major. */
static bool find_arrangement(const layout_state *state, hlo_instruction *x, arrangement *digits)
{
    x = hlo_before_reshapes(x);
    REQUIRE(MAP_GET(&state->sinking, x));
    *digits = arrange_dimensions(state->memory, hlo_sizes(x),
                                 hlo_list_inverse(state->memory, x->attributes->dimensions));
    return true;
}

static hlo_instruction *arranged(layout_state *state, hlo_builder *builder, hlo_instruction *x,
                                 arrangement digits);

/* `cut` is by the broadcast's dimensions. */
static hlo_instruction *arranged_broadcast(layout_state *state, hlo_builder *builder,
                                           const hlo_instruction *broadcast, arrangement cut)
{
    arena *memory = state->memory;
    const hlo_list dimensions = broadcast->attributes->dimensions;
    hlo_list places = {0};
    for (int i = 0; i < cut.count; i++)
        if (hlo_list_find(dimensions, cut.items[i].dimension) >= 0)
            places = hlo_list_join(memory, places, HLO_LIST(i));
    hlo_instruction *source =
        arranged(state, builder, hlo_operand(broadcast, 0),
                 pick_dimensions(memory, cut, hlo_sizes(broadcast), dimensions));
    return hlo_broadcast(builder, source, digit_sizes(memory, cut), places);
}

/* Does a broadcast only add dimensions, and stretch none? */
static bool is_plain_broadcast(arena *memory, const hlo_instruction *x)
{
    return x->opcode == HLO_BROADCAST &&
           hlo_list_equal(hlo_sizes(hlo_operand(x, 0)),
                          hlo_list_pick(memory, hlo_sizes(x), x->attributes->dimensions));
}

/* The elements of x, as an array that has a dimension for each digit. */
static hlo_instruction *arranged(layout_state *state, hlo_builder *builder, hlo_instruction *x,
                                 arrangement digits)
{
    arena *memory = state->memory;
    const hlo_list sizes = digit_sizes(memory, digits), order = row_major_order(memory, digits);
    arrangement own;
    x = hlo_before_reshapes(x);
    if (find_arrangement(state, x, &own) && same_arrangement(memory, own, digits))
        return hlo_reshape(builder, hlo_operand(x, 0), sizes);
    if (is_plain_broadcast(memory, x) && cut_by_dimensions(memory, digits, hlo_sizes(x), &own))
        return hlo_reshape(builder, arranged_broadcast(state, builder, x, own), sizes);
    x = hlo_reshape(builder, x, hlo_list_pick(memory, sizes, order));
    return hlo_transpose(builder, x, hlo_list_inverse(memory, order));
}

/* The inverse: what stands for `original`, with a transpose that is to sink further. */
static hlo_instruction *restored(layout_state *state, hlo_builder *builder, hlo_instruction *x,
                                 arrangement digits, const hlo_instruction *original)
{
    if (fewest_digits(state->memory, digits).count > 1) {
        x = hlo_transpose(builder, x, row_major_order(state->memory, digits));
        *MAP_SLOT(&state->sinking, x) = x;
    }
    return hlo_reshape(builder, x, hlo_sizes(original));
}

/* Convolutions */

/* Either of the two that are not spatial will do, if it is last already. */
static hlo_list with_last(arena *memory, const hlo_convolution_labels *labels, int64_t dimension)
{
    const int rank = labels->spatial.count + 2;
    if (labels->feature == rank - 1 || labels->batch == rank - 1)
        return hlo_list_range(memory, 0, rank);
    return hlo_list_join(memory, hlo_list_others(memory, rank, HLO_LIST(dimension)),
                         HLO_LIST(dimension));
}

/* The rows of a kernel's gradient have to run along the images' features, which are its batch. */
static hlo_list with_window_first(arena *memory, const hlo_convolution_labels *labels)
{
    const int rank = labels->spatial.count + 2;
    if (labels->batch == rank - 1 || (labels->batch == rank - 2 && labels->feature == rank - 1))
        return hlo_list_range(memory, 0, rank);
    return hlo_list_join(memory, labels->spatial, HLO_LIST(labels->batch, labels->feature));
}

/* If not, it is the gradient of a kernel, whose window is as large as its images. */
static bool makes_images(arena *memory, const hlo_instruction *convolution)
{
    const hlo_attributes *attributes = convolution->attributes;
    return hlo_list_product(
               hlo_list_pick(memory, hlo_sizes(convolution), attributes->labels[2].spatial)) >=
           hlo_list_product(attributes->window.sizes);
}

/* For an operand, or for the result, which is number 2. A depthwise kernel is read along its output
 * features, as the images are. */
static hlo_list best_order(arena *memory, const hlo_instruction *convolution, int array)
{
    const hlo_convolution_labels *labels = &convolution->attributes->labels[array];
    if (array == 1 && makes_images(memory, convolution) && inputs_of_group(convolution) == 1)
        return with_last(memory, labels, labels->batch);
    if (makes_images(memory, convolution))
        return with_last(memory, labels, labels->feature);
    return array == 2 ? with_window_first(memory, labels)
                      : with_last(memory, labels, labels->batch);
}

/* The gradient of a kernel has long sums, and so takes tiles even for one output feature. */
static bool makes_tiles(arena *memory, const hlo_instruction *convolution)
{
    enum { MANY_ROWS = 64 };
    index_matrix matrix;
    return is_worth_tiling(memory, convolution, &matrix) ||
           (!makes_images(memory, convolution) && index_as_matrix(memory, convolution, &matrix) &&
            matrix.batch_count == 1 && matrix.row_count >= MANY_ROWS &&
            hlo_size(convolution, convolution->attributes->labels[2].batch) > SHORT_DEPTH);
}

/* One that makes no tiles is as good in any order, and turns only if an operand has. What follows
 * the gradient of a kernel keeps its order. */
static hlo_instruction *turn_convolution(void *context, hlo_builder *builder,
                                         hlo_instruction *convolution)
{
    layout_state *state = context;
    arena *memory = state->memory;
    hlo_request request = {HLO_CONVOLUTION, HLO_OPERANDS(NULL, NULL), .shape = convolution->shape,
                           .attributes = *convolution->attributes};
    hlo_list orders[3];
    bool changes = false, turns = makes_tiles(memory, convolution);
    for (int i = 0; i < 3; i++) {
        orders[i] = best_order(memory, convolution, i);
        relabel(memory, &request.attributes.labels[i], orders[i]);
        changes |= !hlo_list_is_range(orders[i], 0);
        turns |= i < 2 && find_arrangement(state, hlo_operand(convolution, i), &(arrangement){0});
    }
    if (!changes || !turns)
        return NULL;
    for (int i = 0; i < 2; i++) {
        hlo_instruction *operand = hlo_operand(convolution, i);
        request.operands.items[i] = arranged(
            state, builder, operand, arrange_dimensions(memory, hlo_sizes(operand), orders[i]));
    }
    hlo_instruction *made = hlo_build(builder, &request);
    if (!makes_images(memory, convolution))
        return hlo_transpose(builder, made, hlo_list_inverse(memory, orders[2]));
    return restored(state, builder, made,
                    arrange_dimensions(memory, hlo_sizes(convolution), orders[2]), convolution);
}

/* What a transpose sinks through */

/* Is it a gather of whole slices along one dimension, by a vector of positions? */
static bool takes_along(const hlo_instruction *x)
{
    REQUIRE(x->opcode == HLO_GATHER && hlo_rank(hlo_operand(x, 1)) == 1 &&
            hlo_rank(x) == hlo_rank(hlo_operand(x, 0)));
    const hlo_indexing *indexing = &x->attributes->indexing;
    return indexing->index_vector_dimension == 1 && indexing->collapsed.count == 1 &&
           hlo_list_equal(indexing->collapsed, indexing->start_index_map) &&
           indexing->window.count == hlo_rank(x) - 1 &&
           hlo_list_find(indexing->window, indexing->collapsed.items[0]) < 0;
}

static bool takes_each_dimension_alone(const hlo_instruction *x)
{
    const hlo_opcode opcode = x->opcode;
    return opcode == HLO_REDUCE_WINDOW || opcode == HLO_CONCATENATE || opcode == HLO_PAD ||
           opcode == HLO_SLICE || opcode == HLO_REVERSE || takes_along(x);
}

static void permute_lists(arena *memory, hlo_attributes *attributes, hlo_list order)
{
    hlo_window *window = &attributes->window;
    hlo_list *lists[] = {&window->sizes,
                         &window->strides,
                         &window->padding_low,
                         &window->padding_high,
                         &window->base_dilations,
                         &window->window_dilations,
                         &window->reversals,
                         &attributes->starts,
                         &attributes->limits,
                         &attributes->strides,
                         &attributes->padding_low,
                         &attributes->padding_high,
                         &attributes->padding_interior,
                         &attributes->slice_sizes};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (lists[i]->count)
            *lists[i] = hlo_list_pick(memory, *lists[i], order);
    const hlo_list places = hlo_list_inverse(memory, order);
    attributes->dimensions = hlo_list_pick(memory, places, attributes->dimensions);
    hlo_indexing *indexing = &attributes->indexing;
    if (indexing->collapsed.count) {
        indexing->collapsed = hlo_list_pick(memory, places, indexing->collapsed);
        indexing->start_index_map = indexing->collapsed;
        indexing->window = hlo_list_others(memory, order.count, indexing->collapsed);
    }
}

/* `order` is of whole dimensions. */
static hlo_instruction *in_order(layout_state *state, hlo_builder *builder,
                                 const hlo_instruction *x, hlo_list order)
{
    arena *memory = state->memory;
    hlo_request request = {x->opcode, {0}, x->called, x->shape, *x->attributes};
    permute_lists(memory, &request.attributes, order);
    FOR_EACH (operand, &x->operands)
        PUSH(memory, &request.operands,
             hlo_rank(*operand) == order.count
                 ? arranged(state, builder, *operand,
                            arrange_dimensions(memory, hlo_sizes(*operand), order))
                 : *operand);
    return restored(state, builder, hlo_build(builder, &request),
                    arrange_dimensions(memory, hlo_sizes(x), order), x);
}

/* For an elementwise operation or a reduce. `cut` is by its operands' dimensions. */
static hlo_instruction *on_digits(layout_state *state, hlo_builder *builder,
                                  const hlo_instruction *x, arrangement cut, hlo_list sizes)
{
    arena *memory = state->memory;
    const hlo_list reduced = x->attributes->dimensions;
    hlo_request request = {x->opcode, {0}, x->called, x->shape, *x->attributes};
    hlo_list *places = &request.attributes.dimensions;
    *places = HLO_NO_LIST;
    for (int i = 0; i < cut.count; i++)
        if (hlo_list_find(reduced, cut.items[i].dimension) >= 0)
            *places = hlo_list_join(memory, *places, HLO_LIST(i));
    FOR_EACH (operand, &x->operands)
        PUSH(memory, &request.operands,
             hlo_rank(*operand) ? arranged(state, builder, *operand, cut) : *operand);
    const hlo_list kept = hlo_list_others(memory, sizes.count, reduced);
    return restored(state, builder, hlo_build(builder, &request),
                    pick_dimensions(memory, cut, sizes, kept), x);
}

static hlo_instruction *sink_transposes(void *context, hlo_builder *builder, hlo_instruction *x)
{
    layout_state *state = context;
    const bool takes_digits = hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) || x->opcode == HLO_REDUCE;
    if (hlo_is_tuple(x->shape) || !(takes_digits || takes_each_dimension_alone(x)))
        return NULL;
    FOR_EACH (operand, &x->operands) {
        const hlo_list sizes = hlo_sizes(*operand);
        arrangement own, cut;
        if (!find_arrangement(state, *operand, &own) ||
            !cut_by_dimensions(state->memory, own, sizes, &cut))
            continue;
        if (takes_digits)
            return on_digits(state, builder, x, cut, sizes);
        if (cut.count == sizes.count && cut.count == hlo_rank(x))
            return in_order(state, builder, x, digit_dimensions(state->memory, cut));
    }
    return NULL;
}

/* The program's own transpose goes away if it undoes the one that meets it. Otherwise it sinks too,
 * where that leaves last the features that a convolution will want there. */
static hlo_instruction *join_transpose(void *context, hlo_builder *builder,
                                       hlo_instruction *transpose)
{
    layout_state *state = context;
    arena *memory = state->memory;
    hlo_instruction *x = hlo_operand(transpose, 0);
    const int64_t *wish = MAP_GET(&state->wishes, transpose);
    arrangement own =
        arrange_dimensions(memory, hlo_sizes(x), hlo_list_range(memory, 0, hlo_rank(x)));
    arrangement cut;
    const bool is_met = find_arrangement(state, x, &own);
    if ((!is_met && !wish) || !cut_by_dimensions(memory, own, hlo_sizes(x), &cut))
        return NULL;
    const arrangement turned =
        pick_dimensions(memory, cut, hlo_sizes(x), transpose->attributes->dimensions);
    const arrangement fewest = fewest_digits(memory, turned);
    if (fewest.count > 1 && !(wish && LAST(&fewest).stride == *wish))
        return NULL;
    return restored(state, builder, arranged(state, builder, x, cut), turned, transpose);
}

/* Wishes */

static void add_wish(layout_state *state, const hlo_instruction *x, int64_t stride)
{
    if (!MAP_GET(&state->wishes, x))
        *MAP_SLOT(&state->wishes, x) = COPY_ARRAY(state->memory, &stride, 1);
}

static void pass_wish_back(layout_state *state, const hlo_instruction *x, int64_t stride)
{
    FOR_EACH (operand, &x->operands) {
        if (x->opcode == HLO_RESHAPE || hlo_opcode_is(x->opcode, HLO_ELEMENTWISE))
            add_wish(state, *operand, stride);
        if (!takes_each_dimension_alone(x) || hlo_is_tuple(x->shape))
            continue;
        for (int i = 0; i < hlo_rank(*operand); i++)
            if (hlo_size(x, i) > 1 && stride_of_dimension(hlo_sizes(x), i) == stride)
                add_wish(state, *operand, stride_of_dimension(hlo_sizes(*operand), i));
    }
}

/* Only images have wishes: a kernel is left to be prepared. */
static void find_wishes(layout_state *state, const hlo_computation *computation)
{
    arena *memory = state->memory;
    for (hlo_instructions order = hlo_post_order(memory, computation); order.count;) {
        const hlo_instruction *x = POP(&order);
        const int64_t *wish = MAP_GET(&state->wishes, x);
        if (wish)
            pass_wish_back(state, x, *wish);
        for (int i = 0; x->opcode == HLO_CONVOLUTION && i < 2 - makes_images(memory, x); i++) {
            const hlo_list best = best_order(memory, x, i);
            const hlo_instruction *images = hlo_operand(x, i);
            if (!hlo_list_is_range(best, 0))
                add_wish(state, images, stride_of_dimension(hlo_sizes(images), LAST(&best)));
        }
    }
}

/* Equal moves were made once for each user, and the later passes expect the canonical form. */
bool choose_layouts(pass_context *pass)
{
    static const hlo_rewriter rules = {
        .on = {[HLO_CONVOLUTION] = turn_convolution, [HLO_TRANSPOSE] = join_transpose},
        .otherwise = sink_transposes};
    arena *memory = pass->scratch;
    layout_state state = {memory, {.memory = memory}, {.memory = memory}};
    const hlo_computations computations = hlo_reachable_computations(memory, pass->module);
    FOR_EACH (computation, &computations) {
        bool changed = false;
        if (!hlo_may_hold(*computation, HLO_CONVOLUTION))
            continue;
        find_wishes(&state, *computation);
        TRY(hlo_rewrite(*computation, &rules, &state, &changed, pass->error));
        if (!changed)
            continue;
        pass->changed = true;
        TRY(simplify_computation(pass, *computation) &&
            merge_common_subexpressions_in(pass, *computation));
        remove_dead_code_in(pass, *computation);
    }
    return true;
}
