/* Folds constants with the reference evaluator.
 *
 * A constant costs a load, where a broadcast or an iota costs nothing and tells the index maps what
 * it holds. So these are folded only into something that already reads a constant array of the same
 * size, or to spare each element a costly function. Positions that turn out to be evenly spaced
 * become an iota again. */
#include "base/integer.h"
#include "eval/evaluator.h"
#include "hlo/query.h"
#include "passes/rules.h"

enum {
    MAX_STEPS = 1 << 14,       /* elements that the evaluator may work on for one instruction */
    MAX_TABLE_BYTES = 1 << 12, /* of a constant that is larger than those it is made from */
    MAX_FORMULA_DEPTH = 5,     /* of cheap operations on iotas, under what is folded */
    MAX_SCATTER_DEPTH = 24,    /* likewise, under a scatter, which would be a launch of its own */
    MAX_POSITION_STEPS = 1 << 22, /* these are for positions */
    MAX_POSITION_DEPTH = 12,
    FEWEST_POSITIONS = 128,
};

/* What lies under an instruction that is to be folded. */
typedef struct {
    int most_depth;
    int64_t most_steps, steps;
    int64_t constant_elements, constant_bytes;
} folding_cost;

static bool is_foldable_opcode(hlo_opcode opcode)
{
    return hlo_opcode_is(opcode, HLO_ELEMENTWISE | HLO_MOVES) && opcode != HLO_BITCAST;
}

/* A value `is_shared` if something besides the folded instruction depends on it. A kernel will then
 * compute it too, and might not round it as the evaluator does. */
static bool is_known(const hlo_instruction *instruction, int depth, bool is_shared,
                     folding_cost *cost)
{
    if (!hlo_is_array(instruction->shape))
        return false;
    is_shared |= depth > 0 && instruction->users.count + hlo_is_root(instruction) > 1;
    if (is_shared && hlo_opcode_is(instruction->opcode, HLO_ROUNDS) &&
        hlo_is_float(hlo_real_type(hlo_type_of(instruction))))
        return false;
    const int64_t count = hlo_element_count(instruction->shape);
    cost->steps += count;
    if (cost->steps > cost->most_steps)
        return false;
    if (instruction->opcode == HLO_CONSTANT) {
        cost->constant_elements += count;
        cost->constant_bytes += hlo_shape_bytes(instruction->shape);
        return true;
    }
    if (instruction->opcode == HLO_IOTA)
        return true;

    const hlo_opcode opcode = instruction->opcode;
    const bool is_wanted =
        depth == 0 ? opcode == HLO_REDUCE || opcode == HLO_SCATTER
                   : opcode == HLO_REDUCE_WINDOW && cost->most_depth == MAX_SCATTER_DEPTH;
    if (opcode == HLO_REDUCE_WINDOW)
        cost->steps +=
            count * minimum(hlo_list_product(instruction->attributes->window.sizes), MAX_STEPS);
    const bool is_plain_reduce = is_wanted &&
                                 instruction->called.items[0]->instruction_count <= 8 &&
                                 is_scalar_formula(instruction->called.items[0]);
    if (depth > cost->most_depth || !(is_foldable_opcode(opcode) || is_plain_reduce))
        return false;
    FOR_EACH (operand, &instruction->operands)
        REQUIRE(is_known(*operand, depth + 1, is_shared, cost));
    return true;
}

static bool pays(const hlo_instruction *instruction, const folding_cost *cost)
{
    const int64_t count = hlo_element_count(instruction->shape);
    if (hlo_shape_bytes(instruction->shape) > maximum(cost->constant_bytes, MAX_TABLE_BYTES))
        return false;
    if (count == 1 || instruction->opcode == HLO_REDUCE || instruction->opcode == HLO_SCATTER ||
        (hlo_opcode_is(instruction->opcode, HLO_COSTLY) &&
         !hlo_is_integer(hlo_type_of(instruction))))
        return true;
    FOR_EACH (operand, &instruction->operands)
        if ((*operand)->opcode == HLO_CONSTANT && hlo_rank(*operand) > 0)
            return count <= cost->constant_elements;
    return false;
}

static const hlo_literal *value_of(arena *memory, const hlo_instruction *instruction,
                                   diagnostic *error)
{
    if (instruction->opcode == HLO_CONSTANT)
        return instruction->attributes->literal;
    const hlo_literal **operands =
        NEW_ARRAY(memory, const hlo_literal *, instruction->operands.count);
    for (int i = 0; i < instruction->operands.count; i++)
        if (!(operands[i] = value_of(memory, hlo_operand(instruction, i), error)))
            return NULL;
    return evaluate_instruction(memory, instruction, operands, error);
}

/* Are these integers known, and each `step` more than the one before it in memory? */
static bool is_evenly_spaced(const hlo_instruction *x, int64_t *first, int64_t *step)
{
    folding_cost cost = {MAX_POSITION_DEPTH, MAX_POSITION_STEPS};
    const int64_t count = hlo_element_count(x->shape);
    REQUIRE((hlo_type_of(x) == HLO_S32 || hlo_type_of(x) == HLO_S64) && count > 1 &&
            is_known(x, 0, false, &cost) &&
            (x->opcode == HLO_CONSTANT || cost.constant_bytes <= MAX_TABLE_BYTES));
    arena *scratch = arena_create();
    const hlo_literal *value = value_of(scratch, x, &(diagnostic){0});
    bool is_even = value != NULL;
    for (int64_t i = 0; is_even && i < count; i++) {
        const int64_t element = hlo_literal_integer(value, i);
        is_even = element >= INT32_MIN / 2 && element <= INT32_MAX / 2;
        *first = i == 0 ? element : *first;
        *step = is_even && i == 1 ? element - *first : *step;
        is_even &= element == *first + i * *step;
    }
    arena_destroy(scratch);
    return is_even;
}

/* gather(iota, iota) or {0, 1, 2, ...} => iota * step + first, and a running sum of zeros => 0.
 * That is how a model's positions, and the numbers of its packed sequences, are written where
 * nothing is packed. */
static hlo_instruction *fold_positions(hlo_builder *builder, const hlo_instruction *x)
{
    int64_t first = 0, step = 0;
    hlo_opcode reducer;
    if (x->opcode == HLO_REDUCE_WINDOW && x->operands.count == 2 &&
        hlo_simple_reducer(x->called.items[0], &reducer) && reducer == HLO_ADD &&
        hlo_splat_value(hlo_operand(x, 1)) == 0 &&
        is_evenly_spaced(hlo_operand(x, 0), &first, &step) && first == 0 && step == 0)
        return hlo_splat_like(builder, x, 0);
    const bool is_table = x->opcode == HLO_CONSTANT && hlo_is_array(x->shape) &&
                          hlo_element_count(x->shape) >= FEWEST_POSITIONS;
    if ((x->opcode != HLO_GATHER && !is_table) || !is_evenly_spaced(x, &first, &step))
        return NULL;
    hlo_instruction *made =
        hlo_iota(builder, hlo_type_of(x), HLO_LIST(hlo_element_count(x->shape)), 0);
    made = hlo_multiply(builder, made, hlo_splat_like(builder, made, (double)step));
    made = hlo_add(builder, made, hlo_splat_like(builder, made, (double)first));
    return hlo_reshape(builder, made, hlo_sizes(x));
}

hlo_instruction *fold_instruction(hlo_builder *builder, hlo_instruction *instruction)
{
    hlo_instruction *positions = fold_positions(builder, instruction);
    if (positions)
        return positions;
    folding_cost cost = {instruction->opcode == HLO_SCATTER ? MAX_SCATTER_DEPTH : MAX_FORMULA_DEPTH,
                         MAX_STEPS};
    if (instruction->operands.count == 0 || instruction->opcode == HLO_BROADCAST ||
        !is_known(instruction, 0, false, &cost) || !pays(instruction, &cost))
        return NULL;

    arena *scratch = arena_create();
    diagnostic ignored = {0}; /* what cannot be folded is computed at run time */
    const hlo_literal *value = value_of(scratch, instruction, &ignored);
    hlo_instruction *constant =
        value ? hlo_constant(builder, &(hlo_literal){instruction->shape, value->data}) : NULL;
    arena_destroy(scratch);
    return constant;
}
