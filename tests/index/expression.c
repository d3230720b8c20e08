#include "index/expression.h"
#include "base/integer.h"
#include "tests/support/hlo.h"

typedef const index_expression *expression;

/* Variables have the values in `bound`, by id. */
static int64_t value_of(expression x, const int64_t *bound)
{
    int64_t value = x->operand ? value_of(x->operand, bound) : 0;
    switch (x->kind) {
    case INDEX_VARIABLE: return bound[x->id];
    case INDEX_QUOTIENT: ck_assert_int_ge(value, 0); return value / x->constant;
    case INDEX_REMAINDER: ck_assert_int_ge(value, 0); return value % x->constant;
    case INDEX_CLAMP: return clamp(value, x->first, x->last);
    case INDEX_WITHIN: return x->first <= value && value <= x->last;
    case INDEX_BOTH: return value && value_of(x->other, bound);
    default:
        FOR_EACH (term, &x->terms)
            value += term->coefficient * value_of(term->atom, bound);
        return value + x->constant;
    }
}

static int64_t draw(uint64_t *state, int64_t low, int64_t high)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return low + (int64_t)((*state >> 33) % (uint64_t)(high - low + 1));
}

/* Each step applies an operation to earlier expressions, and to their plain values beside. */
TEST_LOOP(simplifying_keeps_values_and_ranges, 20)
{
    enum { VARIABLES = 3, STEPS = 12, FORMULAS = 100 };
    static const int64_t numbers[] = {2, 3, 4, 6, 8, 12, 16, 24};
    uint64_t state = (uint64_t)_i;
    for (int formula = 0; formula < FORMULAS; formula++) {
        index_context *context = index_context_create(test_memory());
        expression made[STEPS];
        int64_t values[STEPS];
        int64_t *bound = NEW_ARRAY(test_memory(), int64_t, context->expression_count + VARIABLES);
        for (int i = 0; i < VARIABLES; i++) {
            const int64_t count = draw(&state, 2, 50);
            made[i] = index_variable(context, count);
            values[i] = bound[made[i]->id] = draw(&state, 0, count - 1);
        }
        for (int i = VARIABLES; i < STEPS; i++) {
            const int64_t a = draw(&state, 0, i - 1), b = draw(&state, 0, i - 1);
            const int64_t n = numbers[draw(&state, 0, 7)], shift = draw(&state, -9, 9);
            const bool is_inside = 0 <= values[a] && values[a] < n;
            switch (draw(&state, 0, 5)) {
            case 0:
                made[i] = index_combine(context, shift < -6 ? -n : n, made[a], made[b]);
                values[i] = (shift < -6 ? -n : n) * values[a] + values[b];
                break;
            case 1:
                made[i] = index_affine(context, 1, made[a], shift);
                values[i] = values[a] + shift;
                break;
            case 2:
                made[i] = index_divide(context, made[a], n);
                values[i] = floor_divide(values[a], n);
                break;
            case 3:
                made[i] = index_modulo(context, made[a], n);
                values[i] = floor_modulo(values[a], n);
                break;
            case 4:
                ck_assert_int_eq(value_of(index_below(context, made[a], n), bound), is_inside);
                made[i] = made[a];
                values[i] = values[a];
                break;
            default:
                made[i] = index_confine(context, made[a], n);
                values[i] = is_inside ? values[a] : value_of(made[i], bound);
                ck_assert(made[i]->low >= 0 && made[i]->high < n);
            }
            ck_assert_int_eq(value_of(made[i], bound), values[i]);
            ck_assert(made[i]->low <= values[i] && values[i] <= made[i]->high);
        }
    }
}

TEST(reshapes_cancel)
{
    index_context *context = index_context_create(test_memory());
    expression offset = index_affine(context, 4, index_variable(context, 90), 3), at = offset;
    const hlo_list shapes[] = {HLO_LIST(3, 5, 24), HLO_LIST(10, 36), HLO_LIST(2, 2, 9, 10)};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        at = index_linearize(context, index_delinearize(context, at, shapes[i]), shapes[i]);
    ck_assert_ptr_eq(at, offset);
}

TEST(strides_see_through_a_transpose)
{
    index_context *context = index_context_create(test_memory());
    const index_point *point = index_any_point(context, HLO_LIST(6, 10));
    const expression swapped[] = {point->items[1], point->items[0]};
    expression offset =
        index_linearize(context, index_point_of(context, swapped, 2), HLO_LIST(10, 6));
    ck_assert_int_eq(index_stride(offset, point->items[0]), 1);
    ck_assert_int_eq(index_stride(offset, point->items[1]), 6);
}
