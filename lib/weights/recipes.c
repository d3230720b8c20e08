#include "weights/recipes.h"

#include "hlo/query.h"
#include "hlo/visitor.h"

/* Does it leave the elements in the order in which its operand has them in memory? */
static bool moves_nothing(const hlo_instruction *value)
{
    if (value->opcode != HLO_TRANSPOSE)
        return value->opcode == HLO_RESHAPE;
    int64_t previous = -1;
    FOR_EACH (dimension, &value->attributes->dimensions)
        if (hlo_size(hlo_operand(value, 0), *dimension) > 1) {
            REQUIRE(*dimension > previous);
            previous = *dimension;
        }
    return true;
}

static bool pads_along(const hlo_attributes *pad, int64_t dimension)
{
    return pad->padding_low.items[dimension] || pad->padding_high.items[dimension] ||
           pad->padding_interior.items[dimension];
}

/* The parts that a node is the concatenation of, or none:
 *     f(concatenate(a, b))  =>  concatenate(f(a), f(b)) */
static weight_nodes parts_of(weight_graph *graph, const weight_node *node, int64_t *dimension)
{
    const hlo_instruction *value = node->value;
    if (value->opcode == HLO_CONCATENATE) {
        *dimension = value->attributes->dimensions.items[0];
        return node->operands;
    }
    weight_nodes parts = {0};
    if (value->opcode != HLO_TRANSPOSE && value->opcode != HLO_PAD && value->opcode != HLO_CONVERT)
        return parts;
    const weight_nodes inner = parts_of(graph, node->operands.items[0], dimension);
    if (inner.count == 0 || (value->opcode == HLO_PAD && pads_along(value->attributes, *dimension)))
        return parts;
    if (value->opcode == HLO_TRANSPOSE)
        *dimension = hlo_list_find(value->attributes->dimensions, *dimension);
    FOR_EACH (part, &inner) {
        weight_node *operands[] = {*part, LAST(&node->operands)};
        PUSH(graph->memory, &parts,
             node_like(graph, value, (weight_nodes){operands, node->operands.count}, true));
    }
    return parts;
}

/* Parts that lie one after the other in memory, and can each be a piece; or none. */
static weight_nodes stacked_parts(weight_graph *graph, const weight_node *node)
{
    int64_t dimension = 0;
    const weight_nodes parts = parts_of(graph, node, &dimension);
    bool are_pieces = hlo_list_all_are((hlo_list){hlo_sizes(node->value).items, (int)dimension}, 1);
    FOR_EACH (part, &parts)
        are_pieces &= (*part)->sources.count && node_bytes(*part) % PIECE_ALIGNMENT == 0;
    return are_pieces ? parts : (weight_nodes){0};
}

typedef struct {
    const weight_graph *graph;
    hlo_builder builder;
    map copies; /* from an instruction of the graph */
    hlo_list ingredients;
} recipe_writer;

static int64_t number_of_weight(const weight_graph *graph, const hlo_instruction *parameter)
{
    return ((const weight_node *)MAP_GET(&graph->by_parameter, parameter))->sources.items[0];
}

static bool copy_into_recipe(void *context, const hlo_instruction *value)
{
    recipe_writer *self = context;
    arena *memory = self->graph->memory;
    hlo_instructions operands = {0};
    FOR_EACH (operand, &value->operands)
        PUSH(memory, &operands, MAP_GET(&self->copies, *operand));
    hlo_instruction *copy;
    if (value->opcode == HLO_PARAMETER) {
        copy = hlo_parameter(&self->builder, value->shape);
        self->ingredients = hlo_list_join(memory, self->ingredients,
                                          HLO_LIST(number_of_weight(self->graph, value)));
    } else {
        copy = hlo_clone_instruction(self->builder.computation, value, operands.items);
        copy->origin = (hlo_origin){.where = value->origin.where};
    }
    hlo_opcode combiner;
    if (value->called.count && hlo_simple_reducer(value->called.items[0], &combiner))
        copy->called.items[0] = hlo_reducer(&self->builder, combiner, hlo_type_of(value));
    self->builder.computation->root = *MAP_SLOT(&self->copies, value) = copy;
    return true;
}

/* Recipes are written in one order, so equal ones have equal instructions in equal places. */
static bool are_equal(const hlo_computation *left, const hlo_computation *right)
{
    REQUIRE(left->instruction_count == right->instruction_count);
    for (const hlo_instruction *a = left->first, *b = right->first; a; a = a->next, b = b->next) {
        REQUIRE(a->opcode == b->opcode && a->operands.count == b->operands.count &&
                hlo_shape_equal(a->shape, b->shape) &&
                hlo_attributes_equal(a->attributes, b->attributes));
        for (int i = 0; i < a->operands.count; i++)
            REQUIRE(hlo_operand(a, i)->id == hlo_operand(b, i)->id);
        REQUIRE(!a->called.count || are_equal(a->called.items[0], b->called.items[0]));
    }
    return true;
}

static weight_piece piece_by_recipe(const weight_graph *graph, const weight_node *node,
                                    int64_t offset, preparation *result)
{
    static const hlo_visitor copier = {.otherwise = copy_into_recipe};
    hlo_module *recipe = hlo_module_create("recipe");
    recipe->entry = hlo_computation_create(recipe, "recipe");
    recipe_writer writer = {.graph = graph,
                            .builder = {recipe->entry, graph->builder.error},
                            .copies = {.memory = graph->memory}};
    hlo_visit_from(node->value, &copier, &writer, graph->builder.error);

    weight_piece piece = {.offset = offset, .ingredients = writer.ingredients};
    while (piece.recipe < result->recipes.count &&
           !are_equal(result->recipes.items[piece.recipe]->entry, recipe->entry))
        piece.recipe++;
    if (piece.recipe == result->recipes.count)
        PUSH(graph->memory, &result->recipes, recipe);
    else
        hlo_module_destroy(recipe);
    return piece;
}

void add_pieces(weight_graph *graph, weight_node *array, int64_t offset, preparation *result)
{
    while (moves_nothing(array->value))
        array = array->operands.items[0];
    const weight_nodes parts = stacked_parts(graph, array);
    FOR_EACH (part, &parts) {
        add_pieces(graph, *part, offset, result);
        offset += node_bytes(*part);
    }
    if (parts.count == 0)
        PUSH(graph->memory, &result->pieces,
             is_weight(array)
                 ? (weight_piece){.offset = offset, .recipe = -1, .ingredients = array->sources}
                 : piece_by_recipe(graph, array, offset, result));
}
