#include "sizes/formula.h"

#include "base/integer.h"

#include <inttypes.h>

typedef const size_formula *formula;

/* Coefficients wrap as the runtime's arithmetic does, so even then a formula keeps its value. */
static int64_t multiply_add(int64_t x, int64_t y, int64_t z)
{
    return (int64_t)((uint64_t)x * (uint64_t)y + (uint64_t)z);
}

static size_range first_range(const size_context *context, const size_formula *x)
{
    return x->kind == SIZE_SYMBOL ? context->symbols.items[x->constant]
                                  : size_range_from_parts(x, NULL);
}

static formula intern(size_context *context, size_formula draft)
{
    VECTOR(int64_t) key = {0};
    const int64_t head[] = {draft.kind, draft.constant, draft.left ? draft.left->id : -1,
                            draft.right ? draft.right->id : -1};
    for (size_t i = 0; i < COUNT_OF(head); i++)
        PUSH(context->memory, &key, head[i]);
    FOR_EACH (term, &draft.terms) {
        PUSH(context->memory, &key, term->coefficient);
        PUSH(context->memory, &key, term->atom->id);
        draft.symbols |= term->atom->symbols;
    }
    size_formula **slot = (size_formula **)map_slot(&context->interned, key.items,
                                                    (size_t)key.count * sizeof *key.items);
    if (!*slot) {
        draft.id = context->formulas.count;
        draft.symbols |=
            (draft.left ? draft.left->symbols : 0) | (draft.right ? draft.right->symbols : 0);
        draft.range = first_range(context, &draft);
        *slot = COPY_ARRAY(context->memory, &draft, 1);
        PUSH(context->memory, &context->formulas, *slot);
    }
    formula made = *slot;
    return size_varies(made) && made->range.low == made->range.high
               ? size_constant(context, made->range.low)
               : made;
}

/* An atom that a closer look shows to have one value is that constant. */
static formula atom(size_context *context, size_kind kind, formula left, formula right)
{
    formula made = intern(context, (size_formula){.kind = kind, .left = left, .right = right});
    const size_range range = size_range_of(context, made);
    return range.low == range.high ? size_constant(context, range.low) : made;
}

formula size_constant(size_context *context, int64_t value)
{
    return intern(context, (size_formula){.kind = SIZE_SUM, .constant = value});
}

formula size_symbol(size_context *context, int number)
{
    return intern(
        context,
        (size_formula){.kind = SIZE_SYMBOL, .constant = number, .symbols = UINT64_C(1) << number});
}

/* Sums */

static size_formula as_sum(size_context *context, formula x)
{
    if (x->kind == SIZE_SUM)
        return *x;
    size_formula sum = {.kind = SIZE_SUM};
    PUSH(context->memory, &sum.terms, (size_term){1, x});
    return sum;
}

formula size_combine(size_context *context, int64_t factor, formula x, formula y)
{
    const size_formula a = as_sum(context, x), b = as_sum(context, y);
    size_formula sum = {.kind = SIZE_SUM, .constant = multiply_add(factor, a.constant, b.constant)};
    for (int i = 0, j = 0; i < a.terms.count || j < b.terms.count;) {
        const int in_a = i < a.terms.count ? a.terms.items[i].atom->id : INT32_MAX;
        const int in_b = j < b.terms.count ? b.terms.items[j].atom->id : INT32_MAX;
        size_term term = in_b <= in_a ? b.terms.items[j++] : (size_term){0, a.terms.items[i].atom};
        if (in_a <= in_b)
            term.coefficient =
                multiply_add(factor, a.terms.items[i++].coefficient, term.coefficient);
        if (term.coefficient)
            PUSH(context->memory, &sum.terms, term);
    }
    const bool is_atom = !sum.constant && sum.terms.count == 1 && sum.terms.items->coefficient == 1;
    return is_atom ? sum.terms.items->atom : intern(context, sum);
}

formula size_affine(size_context *context, int64_t factor, formula x, int64_t offset)
{
    return size_combine(context, factor, x, size_constant(context, offset));
}

/* Products */

static formula first_factor(formula x)
{
    return x->kind == SIZE_PRODUCT ? x->left : x;
}

static formula multiply_atoms(size_context *context, formula x, formula y)
{
    if (first_factor(y)->id < first_factor(x)->id)
        return multiply_atoms(context, y, x);
    formula rest = x->kind == SIZE_PRODUCT ? multiply_atoms(context, x->right, y) : y;
    return size_varies(rest) ? atom(context, SIZE_PRODUCT, first_factor(x), rest)
                             : size_affine(context, rest->constant, first_factor(x), 0);
}

formula size_multiply(size_context *context, formula x, formula y)
{
    const size_formula a = as_sum(context, x), b = as_sum(context, y);
    formula product = size_affine(context, a.constant, y, 0);
    FOR_EACH (term, &a.terms) {
        formula row = size_affine(context, b.constant, term->atom, 0);
        FOR_EACH (other, &b.terms)
            row = size_combine(context, other->coefficient,
                               multiply_atoms(context, term->atom, other->atom), row);
        product = size_combine(context, term->coefficient, row, product);
    }
    return product;
}

/* Division */

/* Returns q such that x = divisor * q + rest, where the rest has what the divisor leaves over. */
static formula take_multiples(size_context *context, formula x, int64_t divisor, formula *rest)
{
    const size_formula sum = as_sum(context, x);
    formula whole = size_constant(context, floor_divide(sum.constant, divisor));
    FOR_EACH (term, &sum.terms)
        if (term->coefficient % divisor == 0)
            whole = size_combine(context, term->coefficient / divisor, term->atom, whole);
    *rest = size_combine(context, -divisor, whole, x);
    return whole;
}

/* The cofactor of an atom's factor, or NULL if it has no such factor. */
static formula without_factor(size_context *context, formula x, formula factor)
{
    if (x == factor)
        return size_constant(context, 1);
    if (x->kind != SIZE_PRODUCT)
        return NULL;
    formula rest = x->left == factor ? x->right : without_factor(context, x->right, factor);
    return !rest || x->left == factor ? rest : size_multiply(context, x->left, rest);
}

/* x / divisor where that is a monomial which divides every term; or else NULL. */
static formula divide_exactly(size_context *context, formula x, formula divisor)
{
    const size_formula sum = as_sum(context, x), by = as_sum(context, divisor);
    if (sum.constant || by.constant || by.terms.count != 1 || by.terms.items->coefficient < 1 ||
        by.terms.items->atom->range.low < 1)
        return NULL;
    formula quotient = size_constant(context, 0);
    FOR_EACH (term, &sum.terms) {
        formula left = term->atom;
        for (formula rest = by.terms.items->atom; left && rest;
             rest = rest->kind == SIZE_PRODUCT ? rest->right : NULL)
            left = without_factor(context, left, first_factor(rest));
        if (!left || term->coefficient % by.terms.items->coefficient)
            return NULL;
        quotient =
            size_combine(context, term->coefficient / by.terms.items->coefficient, left, quotient);
    }
    return quotient;
}

formula size_divide(size_context *context, formula x, formula divisor)
{
    if (size_varies(divisor)) {
        formula exact = divide_exactly(context, x, divisor);
        return exact ? exact : atom(context, SIZE_QUOTIENT, x, divisor);
    }
    formula rest, whole = take_multiples(context, x, maximum(divisor->constant, 1), &rest);
    return size_add(context, whole, atom(context, SIZE_QUOTIENT, rest, divisor));
}

formula size_modulo(size_context *context, formula x, formula divisor)
{
    if (!size_varies(divisor))
        take_multiples(context, x, maximum(divisor->constant, 1), &x);
    formula quotient = size_divide(context, x, divisor);
    if (divisor->range.low > 0 && (!size_varies(quotient) || divide_exactly(context, x, divisor)))
        return size_subtract(context, x, size_multiply(context, quotient, divisor));
    return atom(context, SIZE_REMAINDER, x, divisor);
}

formula size_divide_up(size_context *context, formula x, int64_t divisor)
{
    return size_divide(context, size_affine(context, 1, x, divisor - 1),
                       size_constant(context, divisor));
}

/* Order */

formula size_minimum(size_context *context, formula x, formula y)
{
    const size_range excess = size_range_of(context, size_subtract(context, x, y));
    if (excess.high <= 0 || excess.low >= 0)
        return excess.high <= 0 ? x : y;
    return atom(context, SIZE_MINIMUM, x->id < y->id ? x : y, x->id < y->id ? y : x);
}

formula size_maximum(size_context *context, formula x, formula y)
{
    formula minus_x = size_affine(context, -1, x, 0), minus_y = size_affine(context, -1, y, 0);
    return size_affine(context, -1, size_minimum(context, minus_x, minus_y), 0);
}

formula size_less(size_context *context, formula x, formula y)
{
    return atom(context, SIZE_IS_NEGATIVE, size_subtract(context, x, y), NULL);
}

formula size_equal(size_context *context, formula x, formula y)
{
    formula is_less = size_less(context, x, y);
    return size_not(context, size_add(context, is_less, size_less(context, y, x)));
}

formula size_select(size_context *context, formula condition, formula if_true, formula if_false)
{
    formula change = size_subtract(context, if_true, if_false);
    return size_add(context, if_false, size_multiply(context, condition, change));
}

/* Lists */

size_list size_list_of(size_context *context, hlo_list constants)
{
    size_list list = {0};
    FOR_EACH (each, &constants)
        PUSH(context->memory, &list, size_constant(context, *each));
    return list;
}

size_list size_list_with(size_context *context, size_list list, int64_t position, formula value)
{
    const size_list copy = {COPY_ARRAY(context->memory, list.items, list.count), list.count,
                            list.count};
    copy.items[position] = value;
    return copy;
}

size_list size_list_pick(size_context *context, size_list from, hlo_list positions)
{
    size_list list = {0};
    FOR_EACH (position, &positions)
        PUSH(context->memory, &list, from.items[*position]);
    return list;
}

formula size_list_product(size_context *context, size_list list)
{
    formula product = size_constant(context, 1);
    FOR_EACH (each, &list)
        product = size_multiply(context, product, *each);
    return product;
}

bool size_list_varies(size_list list)
{
    FOR_EACH (each, &list)
        if (size_varies(*each))
            return true;
    return false;
}

/* Printing */

enum { LONGEST_PRINTED = 120 };

static void print(formula x, bool is_operand, const char *const *names, text *out);

static void print_sum(formula sum, const char *const *names, text *out)
{
    FOR_EACH (term, &sum->terms) {
        const bool is_first = term == sum->terms.items, is_negative = term->coefficient < 0;
        const uint64_t magnitude =
            (uint64_t)multiply_add(is_negative ? -1 : 1, term->coefficient, 0);
        text_append(out, is_negative ? (is_first ? "-" : " - ") : is_first ? "" : " + ");
        if (magnitude != 1)
            text_format(out, "%" PRIu64 "*", magnitude);
        print(term->atom, magnitude != 1 || (is_negative && is_first), names, out);
    }
    if (sum->terms.count == 0)
        text_format(out, "%" PRId64, sum->constant);
    else if (sum->constant)
        text_format(out, " %c %" PRIu64, sum->constant < 0 ? '-' : '+',
                    (uint64_t)multiply_add(sum->constant < 0 ? -1 : 1, sum->constant, 0));
}

static void print(formula x, bool is_operand, const char *const *names, text *out)
{
    static const char *const signs[] = {[SIZE_PRODUCT] = "*",
                                        [SIZE_QUOTIENT] = "//",
                                        [SIZE_REMAINDER] = "%",
                                        [SIZE_MINIMUM] = ", ",
                                        [SIZE_IS_NEGATIVE] = " < 0"};
    if (out->length > LONGEST_PRINTED)
        return;
    const bool is_call = x->kind == SIZE_MINIMUM, is_infix = !is_call && x->right;
    const bool has_brackets = is_call || x->kind == SIZE_IS_NEGATIVE ||
                              (is_operand && size_varies(x) && x->kind != SIZE_SYMBOL);
    text_append(out, is_call ? "min(" : has_brackets ? "(" : "");
    if (x->kind == SIZE_SUM) {
        print_sum(x, names, out);
    } else if (x->kind == SIZE_SYMBOL) {
        text_append(out, names[x->constant]);
    } else {
        print(x->left, is_infix, names, out);
        text_append(out, signs[x->kind]);
        if (x->right)
            print(x->right, is_infix && (x->kind != SIZE_PRODUCT || x->right->kind != x->kind),
                  names, out);
    }
    text_append(out, has_brackets ? ")" : "");
}

void size_print(formula x, const char *const *names, text *out)
{
    text own = {.memory = out->memory};
    print(x, false, names, &own);
    text_append(out, own.length > LONGEST_PRINTED ? "?" : text_string(&own));
}
