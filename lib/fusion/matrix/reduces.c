/* Cuts a long reduce of a product's results in two, so that the first part fits in the product's
 * epilogue (kernel/matrix/runs.h):
 *
 *     reduce(x[m, n], n)  =>  reduce(reduce(x[m, n / 64, 64], 2), 1)
 *     reduce(x[m, n], m)  =>  reduce(reduce(x[m / 16, 16, n], 1), 0)
 *
 * That is of use only if no kernel would have x in registers anyway, as a softmax's or a norm's
 * does. The first form is an argmin over distances, and the second the gradient of a bias. Where x
 * is stored as well, the first form gives its rows' statistics: see statistics.h. */
#include "base/integer.h"
#include "fusion/matrix/statistics.h"
#include "fusion/shaping/rules.h"
#include "hlo/query.h"
#include "kernel/gemm/match.h"
#include "kernel/matrix/runs.h"
#include "passes/support.h"

enum { MOST_VISITS = 64, FEWEST_RUNS = 4 };

/* Follows so many elementwise instructions back, at most. */
static reduce_origin find_dot_within(hlo_instruction *x, int steps, int *visits)
{
    reduce_origin found = {x->opcode == HLO_DOT ? x : NULL};
    const bool goes_on =
        steps > 0 && hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) && ++*visits <= MOST_VISITS;
    for (int i = 0; goes_on && !found.dot && i < x->operands.count; i++)
        found = find_dot_within(hlo_operand(x, i), steps - 1, visits);
    if (found.dot && (x->users.count > 1 || hlo_is_root(x)))
        found.stored = x;
    return found;
}

/* A near one comes first, since a residual leads back to all the earlier layers'. */
static reduce_origin find_dot(hlo_instruction *x)
{
    reduce_origin found = {0};
    for (int steps = 1; !found.dot && steps <= MOST_VISITS; steps += 1 + steps / 4)
        found = find_dot_within(x, steps, &(int){0});
    return found;
}

/* Might another reduce's kernel have some of what is made from x in its registers? */
static bool meets_other_reduce(const hlo_instruction *x, const hlo_instruction *reduce, map *seen,
                               int *visits)
{
    FOR_EACH (each, &x->users) {
        const hlo_instruction *user = *each;
        if (user == reduce || MAP_GET(seen, user))
            continue;
        *MAP_SLOT(seen, user) = *each;
        if (user->opcode == HLO_REDUCE || ++*visits > MOST_VISITS ||
            (hlo_opcode_is(user->opcode, HLO_ELEMENTWISE | HLO_MOVES) &&
             meets_other_reduce(user, reduce, seen, visits)))
            return true;
    }
    return false;
}

/* Is a result spread over an array of some size again? */
static bool is_spread_over(const hlo_instruction *x, int64_t elements, int *visits)
{
    FOR_EACH (each, &x->users) {
        const hlo_instruction *user = *each;
        if (!hlo_opcode_is(user->opcode, HLO_ELEMENTWISE | HLO_MOVES) || ++*visits > MOST_VISITS)
            continue;
        if (hlo_element_count(user->shape) >= elements || is_spread_over(user, elements, visits))
            return true;
    }
    return false;
}

/* A plain reducer's initial value is applied once, and may be anything. */
static bool may_start_twice(const hlo_instruction *reduce)
{
    hlo_opcode opcode;
    uint64_t identity;
    if (!hlo_simple_reducer(reduce->called.items[0], &opcode))
        return true;
    const hlo_instruction *initial = hlo_operand(reduce, 1);
    const hlo_literal *literal = hlo_splat_literal(initial);
    return literal && ((opcode == HLO_ADD && hlo_splat_value(initial) == 0) ||
                       (hlo_identity_bits(opcode, hlo_type_of(reduce), &identity) &&
                        identity == hlo_literal_bits(literal, 0)));
}

static hlo_instruction *reduce_like(hlo_builder *builder, const hlo_instruction *reduce,
                                    hlo_instructions arrays, int64_t dimension)
{
    hlo_request request = {HLO_REDUCE, arrays, reduce->called, .attributes = *reduce->attributes};
    request.attributes.dimensions = HLO_LIST(dimension);
    for (int i = hlo_result_count(reduce); i < reduce->operands.count; i++)
        PUSH(hlo_builder_memory(builder), &request.operands, hlo_operand(reduce, i));
    return hlo_build(builder, &request);
}

/* A sum of narrow floats is rounded only once, so its parts are f32. */
static hlo_instruction *in_two_wide_parts(hlo_builder *builder, const hlo_instruction *reduce,
                                          hlo_opcode opcode, hlo_list sizes, int run)
{
    hlo_instruction *terms = hlo_convert(builder, hlo_operand(reduce, 0), HLO_F32);
    hlo_instruction *first =
        hlo_reduce(builder, opcode, hlo_reshape(builder, terms, sizes), HLO_LIST(run));
    editable_attributes(first)->mark = HLO_MARK_ENDS_EPILOGUE;
    return hlo_convert(builder, hlo_reduce(builder, opcode, first, HLO_LIST(run - 1)),
                       hlo_type_of(reduce));
}

/* The operands are seen with `sizes`, whose dimension `run` is reduced first, and the one before it
 * second. */
static hlo_instruction *in_two_parts(hlo_builder *builder, const hlo_instruction *reduce,
                                     hlo_list sizes, int run)
{
    arena *memory = hlo_builder_memory(builder);
    const int count = hlo_result_count(reduce);
    hlo_opcode opcode;
    if (hlo_simple_reducer(reduce->called.items[0], &opcode) &&
        hlo_is_narrow_float(hlo_type_of(reduce)))
        return in_two_wide_parts(builder, reduce, opcode, sizes, run);
    hlo_instructions terms = {0}, parts = {0};
    for (int i = 0; i < count; i++)
        PUSH(memory, &terms, hlo_reshape(builder, hlo_operand(reduce, i), sizes));
    hlo_instruction *first = reduce_like(builder, reduce, terms, run);
    editable_attributes(first)->mark = HLO_MARK_ENDS_EPILOGUE;
    for (int i = 0; i < count; i++)
        PUSH(memory, &parts, count > 1 ? hlo_element(builder, first, i) : first);
    return reduce_like(builder, reduce, parts, run - 1);
}

static hlo_instruction *cut_columns(const shaping *shaper, hlo_builder *builder,
                                    hlo_instruction *reduce, reduce_origin from)
{
    const hlo_instruction *x = hlo_operand(reduce, 0);
    const int last = hlo_rank(x) - 1;
    const int64_t columns = hlo_size(x, last), run = common_divisor(columns, LONGEST_COLUMN_RUN);
    if (run < SHORTEST_COLUMN_RUN || columns / run < FEWEST_RUNS ||
        (from.stored && are_terms_at_hand(shaper->memory, reduce, from)))
        return NULL;
    const hlo_list sizes =
        hlo_list_join(hlo_builder_memory(builder), (hlo_list){hlo_sizes(x).items, last},
                      HLO_LIST(columns / run, run));
    hlo_instruction *cut = in_two_parts(builder, reduce, sizes, last + 1);
    if (!from.stored || is_cheaper_in_epilogue(reduce, cut, from, shaper->scope))
        return cut;
    hlo_remove_if_dead(cut);
    return NULL;
}

hlo_instruction *cut_reduce_of_product(void *context, hlo_builder *builder, hlo_instruction *reduce)
{
    const shaping *shaper = context;
    hlo_instruction *x = hlo_operand(reduce, 0);
    const reduce_origin from = find_dot(x);
    const int rank = hlo_rank(x);
    const int64_t elements = hlo_element_count(x->shape);
    index_matrix matrix;
    if (!from.dot || hlo_is_exact(reduce) || scope_is_nested(shaper->scope) ||
        rank == HLO_MAX_RANK || reduce->attributes->mark != HLO_UNMARKED ||
        from.dot->attributes->mark != HLO_UNMARKED ||
        !is_worth_tiling(shaper->memory, from.dot, &matrix) ||
        (double)hlo_shape_bytes(x->shape) / byte_rate(shaper->scope) <
            2 * start_seconds(shaper->scope->level, shaper->scope->target) ||
        matrix.column_count != hlo_size(x, rank - 1) || !may_start_twice(reduce))
        return NULL;

    const hlo_list reduced = reduce->attributes->dimensions;
    const int64_t columns = matrix.column_count;
    const bool has_columns = hlo_list_find(reduced, rank - 1) >= 0;
    if (has_columns && reduced.count == 1)
        return cut_columns(shaper, builder, reduce, from);
    if (!has_columns && reduced.count == rank - 1 && matrix.row_count % FRAGMENT_ROWS == 0 &&
        matrix.row_count / FRAGMENT_ROWS >= FEWEST_RUNS && columns % 4 == 0 &&
        !is_spread_over(reduce, elements, &(int){0}) &&
        !meets_other_reduce(from.dot, reduce, &(map){.memory = shaper->memory}, &(int){0}))
        return in_two_parts(builder, reduce,
                            HLO_LIST(elements / columns / FRAGMENT_ROWS, FRAGMENT_ROWS, columns),
                            1);
    return NULL;
}
