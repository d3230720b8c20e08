#include "weights/graph.h"

#include "base/integer.h"
#include "hlo/query.h"

static hlo_list merge_sources(arena *memory, hlo_list left, hlo_list right)
{
    if (left.count == 0 || right.count == 0 || hlo_list_equal(left, right))
        return left.count ? left : right;
    int64_t *items = NEW_ARRAY(memory, int64_t, left.count + right.count);
    int count = 0;
    for (int i = 0, j = 0; i < left.count || j < right.count; count++) {
        items[count] = minimum(i < left.count ? left.items[i] : INT64_MAX,
                               j < right.count ? right.items[j] : INT64_MAX);
        i += i < left.count && left.items[i] == items[count];
        j += j < right.count && right.items[j] == items[count];
    }
    return (hlo_list){items, count};
}

/* Fusion hides it, or all but. */
static bool is_cheap(const hlo_instruction *value)
{
    return hlo_is_free_move(value) || value->opcode == HLO_SLICE ||
           (hlo_opcode_is(value->opcode, HLO_ELEMENTWISE) &&
            !hlo_opcode_is(value->opcode, HLO_COSTLY));
}

static bool takes_fields(const hlo_instruction *x)
{
    return hlo_is_integer(hlo_type_of(x)) &&
           (x->opcode == HLO_AND || x->opcode == HLO_SHIFT_LEFT ||
            x->opcode == HLO_SHIFT_RIGHT_ARITHMETIC || x->opcode == HLO_SHIFT_RIGHT_LOGICAL);
}

static weight_node *add_node(weight_graph *graph, hlo_instruction *value, weight_nodes operands)
{
    weight_node *node = NEW(graph->memory, weight_node);
    node->value = value;
    FOR_EACH (operand, &operands) {
        PUSH(graph->memory, &node->operands, *operand);
        if ((*operand)->sources.count == 0)
            continue;
        node->sources = merge_sources(graph->memory, node->sources, (*operand)->sources);
        node->depth = (int)maximum(node->depth, (*operand)->depth + 1);
        node->does_work |= (*operand)->does_work || !is_cheap(value);
        node->unpacks |= (*operand)->unpacks || takes_fields(value);
    }
    PUSH(graph->memory, &graph->nodes, node);
    return node;
}

weight_node *weight_node_of(weight_graph *graph, int number, const char *name,
                            const hlo_shape *shape)
{
    while (graph->weights.count <= number)
        PUSH(graph->memory, &graph->weights, NULL);
    weight_node **node = &graph->weights.items[number];
    if (!*node) {
        *node = add_node(graph, hlo_parameter(&graph->builder, shape), (weight_nodes){0});
        (*node)->value->name = name;
        (*node)->is_committed = true;
        *MAP_SLOT(&graph->by_parameter, (*node)->value) = *node;
        (*node)->sources = hlo_list_copy(graph->memory, HLO_LIST(number));
        graph->largest_weight_bytes = maximum(graph->largest_weight_bytes, node_bytes(*node));
    }
    return *node;
}

/* The opcode by which a reduce combines, or else the instruction's own. */
static hlo_opcode combining_opcode(const hlo_instruction *instruction)
{
    hlo_opcode opcode;
    return instruction->opcode == HLO_REDUCE &&
                   hlo_simple_reducer(instruction->called.items[0], &opcode)
               ? opcode
               : instruction->opcode;
}

bool can_be_prepared(const hlo_instruction *instruction)
{
    const hlo_opcode opcode = instruction->opcode;
    REQUIRE(hlo_is_array(instruction->shape));
    return hlo_opcode_is(opcode, HLO_ELEMENTWISE | HLO_MOVES) || opcode == HLO_CONSTANT ||
           opcode == HLO_IOTA || opcode == HLO_DOT || opcode == HLO_CONVOLUTION ||
           combining_opcode(instruction) != opcode;
}

static bool are_alike(const weight_node *node, const hlo_instruction *value, weight_nodes operands)
{
    REQUIRE(node->value->opcode == value->opcode && node->operands.count == operands.count);
    for (int i = 0; i < operands.count; i++)
        REQUIRE(node->operands.items[i] == operands.items[i]);
    return combining_opcode(node->value) == combining_opcode(value) &&
           hlo_shape_equal(node->value->shape, value->shape) &&
           hlo_attributes_equal(node->value->attributes, value->attributes);
}

/* The node of a value that was just made, or of an equal one that was there before. */
static weight_node *intern(weight_graph *graph, hlo_instruction *value, weight_nodes operands)
{
    uint64_t hash = hlo_attributes_hash(value->attributes) + value->opcode;
    FOR_EACH (operand, &operands)
        hash = hash_bytes(hash, &(*operand)->value->id, sizeof(int));
    weight_node *const first = MAP_GET(&graph->by_hash, hash);
    for (weight_node *node = first; node; node = node->next_alike)
        if (are_alike(node, value, operands))
            return node;
    weight_node *node = add_node(graph, value, operands);
    node->next_alike = first;
    return *MAP_SLOT(&graph->by_hash, hash) = node;
}

static weight_node *intern_on(weight_graph *graph, hlo_instruction *value, weight_node *operand)
{
    return value == operand->value ? operand : intern(graph, value, (weight_nodes){&operand, 1});
}

weight_node *transposed_node(weight_graph *graph, weight_node *node, hlo_list order)
{
    if (node->value->opcode == HLO_TRANSPOSE) {
        order = hlo_list_pick(graph->memory, node->value->attributes->dimensions, order);
        node = node->operands.items[0];
    }
    return intern_on(graph, hlo_transpose(&graph->builder, node->value, order), node);
}

weight_node *node_like(weight_graph *graph, const hlo_instruction *model, weight_nodes operands,
                       bool resizes)
{
    if (model->opcode == HLO_TRANSPOSE)
        return transposed_node(graph, operands.items[0], model->attributes->dimensions);
    hlo_instructions values = {0};
    FOR_EACH (operand, &operands)
        PUSH(graph->memory, &values, (*operand)->value);
    hlo_instruction *value =
        resizes ? hlo_build_like(&graph->builder, model, values)
                : hlo_clone_instruction(graph->builder.computation, model, values.items);
    return intern(graph, value, operands);
}

weight_node *padded_node(weight_graph *graph, weight_node *node, int64_t row_length)
{
    hlo_instruction *value = node->value;
    const int last = hlo_rank(value) - 1;
    weight_node *zero =
        intern(graph, hlo_scalar_bits(&graph->builder, hlo_type_of(value), 0), (weight_nodes){0});
    value = hlo_pad_along(&graph->builder, value, zero->value, last, 0,
                          row_length - hlo_size(value, last));
    return intern(graph, value, (weight_nodes){(weight_node *[]){node, zero}, 2});
}

bool commit_to_stack(weight_graph *graph, weight_nodes parts)
{
    hlo_instructions values = {0};
    FOR_EACH (part, &parts)
        PUSH(graph->memory, &values, (*part)->value);
    weight_node *stack = intern(graph, hlo_concatenate(&graph->builder, values, 0), parts);
    FOR_EACH (part, &parts)
        REQUIRE(!(*part)->stack || (*part)->stack == stack);
    FOR_EACH (part, &parts)
        (*part)->stack = stack;
    return stack->is_committed = true;
}

/* A node may be an eighth larger than its sources, as by padding. A small one may be any amount
 * larger if that saves work, unless it is of quantised weights, of which a model may wholly
 * consist. And the load must not have to hold many weights at once for the sake of one result. */
bool is_storable(const weight_graph *graph, const weight_node *node)
{
    enum { MOST_HELD = 4 };
    if (node->is_committed)
        return true;
    REQUIRE(node->sources.count && !node->is_banned && node->value->opcode != HLO_BROADCAST &&
            hlo_type_bits(hlo_type_of(node->value)) >= 8);
    int64_t source_bytes = 0;
    bool is_quantised = false;
    FOR_EACH (number, &node->sources) {
        const weight_node *source = graph->weights.items[*number];
        const hlo_type type = hlo_type_of(source->value);
        source_bytes += node_bytes(source);
        is_quantised |= !hlo_is_float(type) || hlo_type_bits(type) < 16;
    }
    const int64_t bytes = node_bytes(node);
    REQUIRE(source_bytes <= MOST_HELD * maximum(bytes, graph->largest_weight_bytes));
    return bytes <= source_bytes + source_bytes / 8 ||
           (bytes <= SMALL_ARRAY_BYTES && node->does_work && !is_quantised);
}

static void print_within(const weight_node *node, int depth, text *out)
{
    enum { MOST_OPERANDS = 3 };
    while (node->value->opcode == HLO_RESHAPE || node->value->opcode == HLO_BROADCAST)
        node = node->operands.items[0];
    if (node->sources.count == 0 || is_weight(node)) {
        text_append(out, is_weight(node) ? node->value->name : "constant");
        return;
    }
    text_format(out, "%s(", hlo_opcode_name(node->value->opcode));
    const int count = node->operands.count;
    const int shown = depth == 0 ? 0 : count > MOST_OPERANDS ? 1 : count;
    for (int i = 0; i < shown; i++) {
        text_append(out, i ? ", " : "");
        print_within(node->operands.items[i], depth - 1, out);
    }
    text_append(out, shown == count ? ")" : shown ? ", ...)" : "...)");
}

void print_node(const weight_node *node, text *out)
{
    enum { DEEPEST = 5 };
    print_within(node, DEEPEST, out);
}
