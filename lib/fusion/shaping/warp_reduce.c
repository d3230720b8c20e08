/* A model that decodes one token normalises a short vector, and then multiplies a large matrix by
 * it. The norm's reduce would be a launch of one block. It is cheaper for every warp of the product
 * to take that reduce by itself, which needs no barrier and gives the same bits in each. */
#include "fusion/shaping/rules.h"
#include "kernel/analysis.h"
#include "passes/support.h"

enum {
    LONGEST_VECTOR = 8192,
    LEAST_MATRIX_SIDE = 64,
    MOST_STEPS_BETWEEN = 16,
    MOST_VISITS = 64,
};

/* Does a value reach, by elementwise steps and moves, a reduce of at least so many elements? */
static bool feeds_large_reduce(const hlo_instruction *value, int64_t elements, int steps,
                               int *visits)
{
    FOR_EACH (each, &value->users) {
        const hlo_instruction *user = *each;
        REQUIRE(++*visits <= MOST_VISITS);
        if (user->opcode == HLO_REDUCE
                ? hlo_element_count(value->shape) >= elements
                : steps < MOST_STEPS_BETWEEN &&
                      hlo_opcode_is(user->opcode, HLO_ELEMENTWISE | HLO_MOVES) &&
                      feeds_large_reduce(user, elements, steps + 1, visits))
            return true;
    }
    return false;
}

hlo_instruction *mark_warp_reduce(void *context, UNUSED hlo_builder *builder,
                                  hlo_instruction *reduce)
{
    const kernel_scope *scope = ((const shaping *)context)->scope;
    const int64_t depth = index_depth(reduce);
    if (scope_is_nested(scope) || is_warp_reduce(reduce) || hlo_is_tuple(reduce->shape) ||
        hlo_element_count(reduce->shape) > 1 || depth <= SHORT_DEPTH || depth > LONGEST_VECTOR ||
        !feeds_large_reduce(reduce, LEAST_MATRIX_SIDE * depth, 0, &(int){0}))
        return NULL;
    editable_attributes(reduce)->mark = HLO_MARK_IN_EACH_WARP;
    return reduce;
}
