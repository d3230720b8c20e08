#include "fusion/matrix/statistics.h"

#include "base/map.h"
#include "fusion/merge.h"
#include "hlo/query.h"

#include <math.h>

enum { MOST_VISITS = 64 };

/* How a value comes from an origin, with no other product between. */
typedef enum { UNRELATED, BY_ELEMENTS, BY_REDUCE } descent;

typedef struct {
    const hlo_instruction *origin;
    map known;
} ancestry;

static bool keeps_elements(const hlo_instruction *x)
{
    return hlo_opcode_is(x->opcode, HLO_ELEMENTWISE | HLO_MOVES) ||
           x->opcode == HLO_GET_TUPLE_ELEMENT;
}

static descent descent_of(ancestry *search, const hlo_instruction *x, int depth)
{
    if (x == search->origin)
        return BY_ELEMENTS;
    if (depth > MOST_VISITS || !(keeps_elements(x) || x->opcode == HLO_REDUCE))
        return UNRELATED;
    const descent *known = MAP_GET(&search->known, x);
    if (known)
        return *known;
    descent found = UNRELATED;
    FOR_EACH (operand, &x->operands) {
        const descent own = descent_of(search, *operand, depth + 1);
        found = own > found ? own : found;
    }
    if (found != UNRELATED && x->opcode == HLO_REDUCE)
        found = BY_REDUCE;
    *MAP_SLOT(&search->known, x) = COPY_ARRAY(search->known.memory, &found, 1);
    return found;
}

static bool is_product(const hlo_instruction *x)
{
    while (hlo_is_free_move(x) || x->opcode == HLO_CONVERT)
        x = hlo_operand(x, 0);
    return x->opcode == HLO_DOT;
}

/* What joins another product's results is in that one's epilogue, and is followed no further. */
static bool meets_rows(ancestry *search, const hlo_instruction *x, int *visits)
{
    FOR_EACH (each, &x->users) {
        const hlo_instruction *user = *each;
        bool goes_on = keeps_elements(user);
        for (int i = 0; goes_on && i < user->operands.count; i++) {
            if (descent_of(search, hlo_operand(user, i), 0) == BY_ELEMENTS)
                return true;
            goes_on = !is_product(hlo_operand(user, i));
        }
        if (goes_on && (++*visits > MOST_VISITS || meets_rows(search, user, visits)))
            return true;
    }
    return false;
}

/* A result may also meet rows that have been through a reduce, as the variance of a layer norm
 * does. Its terms have then been through that one too. */
bool are_terms_at_hand(arena *memory, const hlo_instruction *reduce, reduce_origin from)
{
    ancestry search = {from.dot, {.memory = memory}};
    return descent_of(&search, hlo_operand(reduce, 0), 0) == BY_REDUCE ||
           meets_rows(&search, reduce, &(int){0});
}

/* Pricing */

static void add_members(arena *memory, ancestry *search, hlo_instruction *x, merge *merging)
{
    if (x == search->origin || merge_has_member(merging, x) || x->opcode == HLO_PARAMETER ||
        !(descent_of(search, x, 0) != UNRELATED || hlo_is_free_move(x)))
        return;
    PUSH(memory, &merging->members, x);
    FOR_EACH (operand, &x->operands)
        add_members(memory, search, *operand, merging);
}

/* Of a kernel that makes some results from `origin`. */
static double price(hlo_instruction *origin, bool makes_origin, hlo_instructions results,
                    const kernel_scope *scope)
{
    hlo_module *trial = hlo_module_create("trial");
    ancestry search = {origin, {.memory = trial->memory}};
    merge merging = {.results = results};
    if (makes_origin)
        PUSH(trial->memory, &merging.members, origin);
    FOR_EACH (result, &results)
        add_members(trial->memory, &search,
                    (*result)->opcode == HLO_GET_TUPLE_ELEMENT ? hlo_operand(*result, 0) : *result,
                    &merging);
    const kernel_problem problem =
        analyze_fusion(trial->memory, merge_draft(trial->memory, &merging, trial), scope);
    const double seconds = problem.refusal ? INFINITY : problem.seconds;
    hlo_module_destroy(trial);
    return seconds;
}

/* The second part is priced as the least of kernels and its bytes, as it may well join a reader. */
bool is_cheaper_in_epilogue(hlo_instruction *reduce, hlo_instruction *cut, reduce_origin from,
                            const kernel_scope *scope)
{
    const hlo_instruction *second = cut->opcode == HLO_REDUCE ? cut : hlo_operand(cut, 0);
    const int count = hlo_result_count(reduce);
    REQUIRE(count == 1 || !hlo_is_root(reduce));
    FOR_EACH (user, &reduce->users)
        REQUIRE(count == 1 || (*user)->opcode == HLO_GET_TUPLE_ELEMENT);
    hlo_instructions outputs = {0};
    PUSH(reduce->parent->module->memory, &outputs, from.stored);
    double finishing = start_seconds(scope->level, scope->target);
    for (int i = 0; i < count; i++) {
        PUSH(reduce->parent->module->memory, &outputs, hlo_operand(second, i));
        finishing += (double)hlo_shape_bytes(hlo_operand(second, i)->shape) / byte_rate(scope);
    }
    const double by_itself = price(
        from.stored, false, count > 1 ? reduce->users : (hlo_instructions){&reduce, 1}, scope);
    return isfinite(by_itself) &&
           price(from.dot, true, outputs, scope) + finishing <
               price(from.dot, true, (hlo_instructions){outputs.items, 1}, scope) + by_itself;
}
