/* Gives convolutions their features last, which is how tiles of them can be copied whole.
 *
 * A convolution in another order becomes one between transposes. The transpose after it then sinks
 * through whatever treats dimensions alike, until it meets the next convolution and goes away. So a
 * network in NCHW is transposed only at its two ends, where fusion mostly hides that too. */
#include "fusion/fusion.h"
#include "hlo/visitor.h"
#include "kernel/gemm/match.h"

typedef struct {
    map sinking; /* the transposes made here after a convolution */
    map rising;  /* from an array to the last transpose made of it before one */
} layout_state;

/* For x = transpose(y), `order` lists the dimensions of x in y's order. */
static bool find_order(const layout_state *state, const hlo_instruction *x, hlo_list *order)
{
    REQUIRE(MAP_GET(&state->sinking, x));
    *order = hlo_list_inverse(state->sinking.memory, x->attributes->dimensions);
    return true;
}

static hlo_instruction *turned(layout_state *state, hlo_builder *builder, hlo_instruction *x,
                               hlo_list order)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_list own;
    if (find_order(state, x, &own) && hlo_list_equal(own, order))
        return hlo_operand(x, 0);
    if (x->opcode == HLO_BROADCAST && hlo_rank(hlo_operand(x, 0)) <= 1)
        return hlo_broadcast(
            builder, hlo_operand(x, 0), hlo_list_pick(memory, hlo_sizes(x), order),
            hlo_list_pick(memory, hlo_list_inverse(memory, order), x->attributes->dimensions));
    hlo_instruction *made = MAP_GET(&state->rising, x);
    if (!made || !made->parent || !hlo_list_equal(made->attributes->dimensions, order))
        made = hlo_transpose(builder, x, order);
    if (made != x)
        *MAP_SLOT(&state->rising, x) = made;
    return made;
}

static hlo_instruction *turned_back(layout_state *state, hlo_builder *builder, hlo_instruction *x,
                                    hlo_list order)
{
    hlo_instruction *result =
        hlo_transpose(builder, x, hlo_list_inverse(hlo_builder_memory(builder), order));
    if (result != x)
        *MAP_SLOT(&state->sinking, result) = result;
    return result;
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

static void relabel(arena *memory, hlo_convolution_labels *labels, hlo_list order)
{
    const hlo_list places = hlo_list_inverse(memory, order);
    *labels = (hlo_convolution_labels){places.items[labels->batch], places.items[labels->feature],
                                       hlo_list_pick(memory, places, labels->spatial)};
}

/* The rows of a kernel's gradient have to run along the images' features, which are its batch. */
static hlo_list with_window_first(arena *memory, const hlo_convolution_labels *labels)
{
    const int rank = labels->spatial.count + 2;
    if (labels->batch == rank - 1 || (labels->batch == rank - 2 && labels->feature == rank - 1))
        return hlo_list_range(memory, 0, rank);
    return hlo_list_join(memory, labels->spatial, HLO_LIST(labels->batch, labels->feature));
}

static hlo_list best_order(arena *memory, const hlo_convolution_labels *labels, int array,
                           bool makes_images)
{
    if (makes_images)
        return with_last(memory, &labels[array], labels[array].feature);
    return array == 2 ? with_window_first(memory, &labels[2])
                      : with_last(memory, &labels[array], labels[array].batch);
}

/* The gradient of a kernel has a window as large as its images. What follows it keeps its order. */
static hlo_instruction *turn_convolution(void *context, hlo_builder *builder,
                                         hlo_instruction *convolution)
{
    layout_state *state = context;
    arena *memory = hlo_builder_memory(builder);
    hlo_request request = {HLO_CONVOLUTION, HLO_OPERANDS(NULL, NULL), .shape = convolution->shape,
                           .attributes = *convolution->attributes};
    hlo_convolution_labels *labels = request.attributes.labels;
    index_matrix matrix;
    hlo_list orders[3];
    const bool makes_images =
        hlo_list_product(hlo_list_pick(memory, hlo_sizes(convolution), labels[2].spatial)) >=
        hlo_list_product(request.attributes.window.sizes);
    const bool turns = is_worth_tiling(memory, convolution, &matrix) ||
                       find_order(state, hlo_operand(convolution, 0), orders);
    bool changes = false;
    for (int i = 0; i < 3; i++) {
        if (i == 2 || !find_order(state, hlo_operand(convolution, i), &orders[i]))
            orders[i] = turns ? best_order(memory, labels, i, makes_images)
                              : hlo_list_range(memory, 0, hlo_rank(convolution));
        relabel(memory, &labels[i], orders[i]);
        changes |= !hlo_list_is_range(orders[i], 0);
    }
    if (!changes)
        return NULL;
    for (int i = 0; i < 2; i++)
        request.operands.items[i] = turned(state, builder, hlo_operand(convolution, i), orders[i]);
    hlo_instruction *made = hlo_build(builder, &request);
    return makes_images ? turned_back(state, builder, made, orders[2])
                        : hlo_transpose(builder, made, hlo_list_inverse(memory, orders[2]));
}

/* What a transpose sinks through */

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
                         &attributes->padding_interior};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (lists[i]->count)
            *lists[i] = hlo_list_pick(memory, *lists[i], order);
    attributes->dimensions =
        hlo_list_pick(memory, hlo_list_inverse(memory, order), attributes->dimensions);
}

/* The order of a reduce's result: what is left of `order`, numbered anew. */
static hlo_list order_of_rest(arena *memory, hlo_list order, hlo_list reduced)
{
    const hlo_list kept = hlo_list_others(memory, order.count, reduced);
    hlo_list rest = {0};
    FOR_EACH (dimension, &order)
        if (hlo_list_find(kept, *dimension) >= 0)
            rest = hlo_list_join(memory, rest, HLO_LIST(hlo_list_find(kept, *dimension)));
    return rest;
}

static hlo_instruction *sink_transposes(void *context, hlo_builder *builder, hlo_instruction *x)
{
    layout_state *state = context;
    arena *memory = hlo_builder_memory(builder);
    const hlo_opcode opcode = x->opcode;
    hlo_list order = {0};
    for (int i = 0; i < x->operands.count && !order.count; i++)
        find_order(state, hlo_operand(x, i), &order);
    if (!order.count || hlo_is_tuple(x->shape) ||
        !(hlo_opcode_is(opcode, HLO_ELEMENTWISE) || opcode == HLO_REDUCE ||
          opcode == HLO_REDUCE_WINDOW || opcode == HLO_CONCATENATE || opcode == HLO_PAD ||
          opcode == HLO_SLICE || opcode == HLO_REVERSE))
        return NULL;

    hlo_request request = {opcode, {0}, x->called, x->shape, *x->attributes};
    permute_lists(memory, &request.attributes, order);
    FOR_EACH (operand, &x->operands)
        PUSH(memory, &request.operands,
             hlo_rank(*operand) ? turned(state, builder, *operand, order) : *operand);
    if (opcode == HLO_REDUCE)
        order = order_of_rest(memory, order, x->attributes->dimensions);
    return turned_back(state, builder, hlo_build(builder, &request), order);
}

bool choose_layouts(pass_context *pass)
{
    static const hlo_rewriter rules = {.on = {[HLO_CONVOLUTION] = turn_convolution},
                                       .otherwise = sink_transposes};
    layout_state state = {{.memory = pass->scratch}, {.memory = pass->scratch}};
    return hlo_rewrite_module(pass->module, &rules, &state, &pass->changed, pass->error);
}
