#include "weights/rewrites.h"

#include "hlo/query.h"
#include "hlo/visitor.h"

/* Narrowing */

static bool picks_elements(const hlo_instruction *instruction)
{
    const hlo_opcode opcode = instruction->opcode;
    return opcode == HLO_RESHAPE || opcode == HLO_TRANSPOSE || opcode == HLO_SLICE ||
           opcode == HLO_DYNAMIC_SLICE || opcode == HLO_GATHER;
}

static hlo_instruction *pick_from_narrowed(hlo_builder *builder, hlo_instruction *picked,
                                           const hlo_instruction *array, hlo_type type)
{
    if (picked == array)
        return hlo_convert(builder, picked, type);
    hlo_instructions operands = picked->operands;
    operands.items = COPY_ARRAY(hlo_builder_memory(builder), operands.items, operands.count);
    operands.items[0] = pick_from_narrowed(builder, operands.items[0], array, type);
    return hlo_build_like(builder, picked, operands);
}

static hlo_instruction *narrow_first(void *context, hlo_builder *builder, hlo_instruction *convert)
{
    const region *self = context;
    hlo_instruction *picked = hlo_operand(convert, 0);
    const int bits = hlo_type_bits(hlo_type_of(convert));
    if (node_in(self, picked) || bits < 8 || bits >= hlo_type_bits(hlo_type_of(picked)))
        return NULL;
    const hlo_instruction *array = picked;
    while (!node_in(self, array) && picks_elements(array) && array->users.count == 1)
        array = hlo_operand(array, 0);
    return depends_on_weights(node_in(self, array))
               ? pick_from_narrowed(builder, picked, array, hlo_type_of(convert))
               : NULL;
}

void narrow_before_slicing(weight_graph *graph, const region *self)
{
    static const hlo_rewriter rules = {.on = {[HLO_CONVERT] = narrow_first}};
    hlo_rewrite(self->computation, &rules, (void *)self, &(bool){false}, graph->builder.error);
}

/* Stacking */

/* A product that has an epilogue would lose it behind a slice. Attention, which is a fusion by now,
 * reads a slice as it would the whole. */
static bool only_feeds_attention(const hlo_instruction *value)
{
    FOR_EACH (user, &value->users)
        REQUIRE((*user)->opcode == HLO_RESHAPE || (*user)->opcode == HLO_TRANSPOSE
                    ? only_feeds_attention(*user)
                    : (*user)->opcode == HLO_FUSION);
    return value->users.count > 0;
}

static bool is_stackable(const hlo_instruction *dot)
{
    return dot->opcode == HLO_DOT && hlo_rank(hlo_operand(dot, 1)) == 2 &&
           dot->attributes->contracting[1].count == 1 && dot->attributes->batch[1].count == 0 &&
           only_feeds_attention(dot);
}

static bool are_siblings(const hlo_instruction *dot, const hlo_instruction *other)
{
    return is_stackable(other) && hlo_operand(other, 0) == hlo_operand(dot, 0) &&
           hlo_type_of(other) == hlo_type_of(dot) &&
           hlo_type_of(hlo_operand(other, 1)) == hlo_type_of(hlo_operand(dot, 1)) &&
           hlo_attributes_equal(other->attributes, dot->attributes);
}

bool has_stackable_sibling(const hlo_instruction *dot)
{
    REQUIRE(is_stackable(dot));
    FOR_EACH (other, &hlo_operand(dot, 0)->users)
        if (*other != dot && are_siblings(dot, *other))
            return true;
    return false;
}

/* The prepared array that is a dot's right operand, if it has the depth last; or NULL. */
static hlo_instruction *matrix_of(const region *self, const hlo_instruction *dot)
{
    hlo_instruction *array = hlo_operand(dot, 1);
    int64_t depth = dot->attributes->contracting[1].items[0];
    for (; array->opcode == HLO_TRANSPOSE; array = hlo_operand(array, 0))
        depth = array->attributes->dimensions.items[depth];
    const bool is_given = array->opcode == HLO_PARAMETER || array->opcode == HLO_GET_TUPLE_ELEMENT;
    return depth == 1 && is_given && depends_on_weights(node_in(self, array)) &&
                   hlo_size(array, 1) * hlo_type_bytes(hlo_type_of(array)) % PIECE_ALIGNMENT == 0
               ? array
               : NULL;
}

typedef struct {
    hlo_instructions dots, arrays;
    weight_nodes nodes;
} stack;

/* In the order of the graph's nodes, so that all the entries make the same stack. */
static stack find_stack(arena *memory, const region *self, const hlo_instruction *dot)
{
    stack found = {0};
    for (int previous = -1;;) {
        hlo_instruction *next = NULL;
        int least = INT32_MAX;
        FOR_EACH (other, &hlo_operand(dot, 0)->users) {
            const hlo_instruction *array =
                are_siblings(dot, *other) ? matrix_of(self, *other) : NULL;
            const int id = array ? node_in(self, array)->value->id : -1;
            if (id > previous && id < least) {
                next = *other;
                least = id;
            }
        }
        if (!next)
            return found;
        previous = least;
        PUSH(memory, &found.dots, next);
        PUSH(memory, &found.arrays, matrix_of(self, next));
        PUSH(memory, &found.nodes, node_in(self, LAST(&found.arrays)));
    }
}

static bool stack_siblings(weight_graph *graph, const region *self, const hlo_instruction *dot)
{
    const stack found = find_stack(graph->memory, self, dot);
    REQUIRE(found.dots.count > 1 && commit_to_stack(graph, found.nodes));
    hlo_builder builder = hlo_builder_at(dot, graph->builder.error);
    hlo_request request = {
        .opcode = HLO_DOT,
        .operands = HLO_OPERANDS(hlo_operand(dot, 0), hlo_concatenate(&builder, found.arrays, 0)),
        .shape = dot->shape,
        .attributes = *dot->attributes};
    request.attributes.contracting[1] = HLO_LIST(1);
    hlo_instruction *product = hlo_build(&builder, &request);
    int64_t start = 0;
    for (int i = 0; i < found.dots.count; i++) {
        const int64_t end = start + hlo_size(found.arrays.items[i], 0);
        hlo_replace_uses(found.dots.items[i],
                         hlo_slice_along(&builder, product, hlo_rank(product) - 1, start, end));
        hlo_remove_if_dead(found.dots.items[i]);
        start = end;
    }
    return true;
}

bool stack_products(weight_graph *graph, const region *self)
{
    bool changed = false;
    FOR_EACH (each, &self->order)
        if ((*each)->parent && has_stackable_sibling(*each))
            changed |= stack_siblings(graph, self, *each);
    return changed;
}
