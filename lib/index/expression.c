#include "index/expression.h"

#include "base/integer.h"

enum { SATURATED_SIZE = 1 << 20 };

typedef const index_expression *expression;

/* Interning */

static index_expression *make(index_context *context, const index_expression *contents)
{
    index_expression *made = COPY_ARRAY(context->memory, contents, 1);
    made->id = context->expression_count++;
    if (made->kind == INDEX_VARIABLE)
        made->youngest = made->id;
    return made;
}

static void take_in(index_expression *whole, expression part)
{
    whole->size = (int)minimum(whole->size + part->size, SATURATED_SIZE);
    whole->youngest = (int)maximum(whole->youngest, part->youngest);
}

/* The atom with these contents, which must include its range. */
static expression intern_atom(index_context *context, index_expression atom)
{
    if (atom.low == atom.high)
        return index_constant(context, atom.low);
    const int64_t key[] = {atom.kind,
                           atom.constant,
                           atom.first,
                           atom.last,
                           atom.array ? (intptr_t)atom.array : (intptr_t)atom.operand,
                           atom.array ? (intptr_t)atom.point : (intptr_t)atom.other};
    void **slot = MAP_SLOT(&context->atoms, key);
    if (!*slot) {
        atom.size++;
        if (atom.operand)
            take_in(&atom, atom.operand);
        if (atom.other)
            take_in(&atom, atom.other);
        *slot = make(context, &atom);
    }
    return *slot;
}

/* A sum being built. Its first item is not a term: it holds the constant, so that the items
 * together are the key under which the sum is interned. */
typedef struct {
    index_term *items;
    int count, capacity;
    index_term nearby[8];
} sum;

static void sum_start(sum *total, int64_t constant)
{
    total->items = total->nearby;
    total->items[0] = (index_term){constant, NULL};
    total->count = 1;
    total->capacity = COUNT_OF(total->nearby);
}

static void sum_add_atom(index_context *context, sum *total, int64_t coefficient, expression atom)
{
    int at = 1;
    while (at < total->count && total->items[at].atom->id < atom->id)
        at++;
    if (at == total->count || total->items[at].atom != atom) {
        PUSH(context->memory, total, (index_term){0});
        for (int i = total->count - 1; i > at; i--)
            total->items[i] = total->items[i - 1];
        total->items[at] = (index_term){0, atom};
    }
    total->items[at].coefficient += coefficient;
    if (total->items[at].coefficient == 0)
        for (total->count--; at < total->count; at++)
            total->items[at] = total->items[at + 1];
}

/* Any expression seen as a sum: an atom is its own one term. */
static int term_count(expression x)
{
    return x->kind == INDEX_SUM ? x->terms.count : 1;
}

static index_term term_of(expression x, int position)
{
    return x->kind == INDEX_SUM ? x->terms.items[position] : (index_term){1, x};
}

int64_t index_constant_term(const index_expression *x)
{
    return x->kind == INDEX_SUM ? x->constant : 0;
}

static void sum_add(index_context *context, sum *total, int64_t factor, expression x)
{
    total->items[0].coefficient += factor * index_constant_term(x);
    for (int i = 0; i < term_count(x); i++)
        sum_add_atom(context, total, factor * term_of(x, i).coefficient, term_of(x, i).atom);
}

static expression sum_finish(index_context *context, const sum *total)
{
    const int64_t constant = total->items[0].coefficient;
    if (constant == 0 && total->count == 2 && total->items[1].coefficient == 1)
        return total->items[1].atom;

    void **slot = map_slot(&context->sums, total->items, (size_t)total->count * sizeof(index_term));
    if (!*slot) {
        index_expression made = {
            .kind = INDEX_SUM, .constant = constant, .low = constant, .high = constant};
        made.terms.count = total->count - 1;
        made.terms.items = COPY_ARRAY(context->memory, total->items + 1, made.terms.count);
        FOR_EACH (term, &made.terms) {
            const int64_t a = term->coefficient * term->atom->low;
            const int64_t b = term->coefficient * term->atom->high;
            made.low += minimum(a, b);
            made.high += maximum(a, b);
            made.size++;
            take_in(&made, term->atom);
        }
        *slot = make(context, &made);
    }
    return *slot;
}

const index_point *index_point_of(index_context *context,
                                  const index_expression *const *coordinates, int rank)
{
    void **slot = map_slot(&context->points, coordinates, (size_t)rank * sizeof(expression));
    if (!*slot) {
        index_point *point = NEW(context->memory, index_point);
        *point = (index_point){COPY_ARRAY(context->memory, coordinates, rank), rank};
        *slot = point;
    }
    return *slot;
}

/* Leaves and sums */

static expression intern_constant(index_context *context, int64_t value)
{
    sum total;
    sum_start(&total, value);
    return sum_finish(context, &total);
}

index_context *index_context_create(arena *memory)
{
    index_context *context = NEW(memory, index_context);
    context->memory = memory;
    context->sums.memory = context->atoms.memory = context->points.memory = memory;
    context->zero = intern_constant(context, 0);
    context->one = intern_constant(context, 1);
    return context;
}

const index_expression *index_constant(index_context *context, int64_t value)
{
    return value == 0 ? context->zero : value == 1 ? context->one : intern_constant(context, value);
}

const index_expression *index_variable(index_context *context, int64_t count)
{
    if (count <= 1)
        return index_constant(context, 0);
    return make(context, &(index_expression){.kind = INDEX_VARIABLE, .high = count - 1});
}

const index_point *index_any_point(index_context *context, hlo_list sizes)
{
    expression coordinates[HLO_MAX_RANK];
    for (int i = 0; i < sizes.count; i++)
        coordinates[i] = index_variable(context, sizes.items[i]);
    return index_point_of(context, coordinates, sizes.count);
}

const index_expression *index_alias(index_context *context, const index_expression *x,
                                    int64_t count)
{
    if (count <= 1)
        return index_constant(context, 0);
    return make(context,
                &(index_expression){.kind = INDEX_VARIABLE, .operand = x, .high = count - 1});
}

const index_expression *index_unfold(index_context *context, const index_expression *x)
{
    sum total;
    sum_start(&total, index_constant_term(x));
    for (int i = 0; i < term_count(x); i++) {
        const index_term term = term_of(x, i);
        const bool is_alias = term.atom->kind == INDEX_VARIABLE && term.atom->operand;
        sum_add(context, &total, term.coefficient, is_alias ? term.atom->operand : term.atom);
    }
    return sum_finish(context, &total);
}

const index_expression *index_element(index_context *context, const hlo_instruction *array,
                                      const index_point *point, int64_t first, int64_t last)
{
    index_expression atom = {.kind = INDEX_ELEMENT, .array = array, .point = point};
    atom.low = atom.first = first;
    atom.high = atom.last = last;
    FOR_EACH (coordinate, point)
        take_in(&atom, *coordinate);
    return intern_atom(context, atom);
}

const index_expression *index_combine(index_context *context, int64_t factor,
                                      const index_expression *x, const index_expression *y)
{
    if (x == context->zero)
        return y;
    if (y == context->zero)
        return index_affine(context, factor, x, 0);
    sum total;
    sum_start(&total, 0);
    sum_add(context, &total, factor, x);
    sum_add(context, &total, 1, y);
    return sum_finish(context, &total);
}

const index_expression *index_affine(index_context *context, int64_t factor,
                                     const index_expression *x, int64_t offset)
{
    if (factor == 1 && offset == 0)
        return x;
    sum total;
    sum_start(&total, offset);
    sum_add(context, &total, factor, x);
    return sum_finish(context, &total);
}

const index_expression *index_varying_part(index_context *context, const index_expression *x)
{
    return index_affine(context, 1, x, -index_constant_term(x));
}

int64_t index_alignment(const index_expression *x)
{
    int64_t divisor = 0;
    for (int i = 0; i < term_count(x); i++)
        divisor = common_divisor(divisor, term_of(x, i).coefficient);
    return divisor;
}

/* Division */

/* x = unit * whole + rest, where the least value of `rest` is in [0, unit). */
typedef struct {
    int64_t unit;
    expression whole, rest;
} division;

static division split(index_context *context, expression x, int64_t unit)
{
    sum whole, rest;
    sum_start(&whole, 0);
    sum_start(&rest, index_constant_term(x));
    int64_t least = index_constant_term(x);
    for (int i = 0; i < term_count(x); i++) {
        const index_term term = term_of(x, i);
        if (term.coefficient % unit == 0) {
            sum_add_atom(context, &whole, term.coefficient / unit, term.atom);
        } else {
            sum_add_atom(context, &rest, term.coefficient, term.atom);
            least += term.coefficient * (term.coefficient > 0 ? term.atom->low : term.atom->high);
        }
    }
    whole.items[0].coefficient = floor_divide(least, unit);
    rest.items[0].coefficient -= unit * whole.items[0].coefficient;
    division parts = {.unit = unit, .whole = sum_finish(context, &whole)};
    parts.rest = sum_finish(context, &rest);
    return parts;
}

/* Finds a factor of the divisor at which x splits with a rest below that factor, and so with a
 * rest that never carries: 8t + 3 splits at 8, and (8t + 3) / 4096 is t / 512. */
static bool split_at_factor(index_context *context, expression x, int64_t divisor, division *parts)
{
    for (int i = 0; i < term_count(x); i++) {
        for (int64_t unit = common_divisor(divisor, term_of(x, i).coefficient), j = 0; unit > 1;
             j++) {
            *parts = split(context, x, unit);
            if (parts->rest->high < unit)
                return true;
            if (j == term_count(x))
                break;
            unit = common_divisor(unit, term_of(x, (int)j).coefficient);
        }
    }
    return false;
}

/* Splits x at a divisor by dividing each coefficient, if that leaves a rest below the divisor. With
 * t under 3 and p under 8, 11t + p is 10t + (t + p), as in a row that is cut one longer than it is.
 */
static bool split_coefficients(index_context *context, expression x, int64_t divisor,
                               division *parts)
{
    sum whole;
    sum_start(&whole, 0);
    for (int i = 0; i < term_count(x); i++)
        if (term_of(x, i).coefficient > divisor)
            sum_add_atom(context, &whole, term_of(x, i).coefficient / divisor, term_of(x, i).atom);
    if (whole.count == 1)
        return false;
    *parts = (division){.unit = divisor, .whole = sum_finish(context, &whole)};
    parts->rest = index_combine(context, -divisor, parts->whole, x);
    return parts->rest->low >= 0 && parts->rest->high < divisor;
}

/* x / divisor, where no term of x is a multiple of the divisor and x is not negative. */
static expression divide_rest(index_context *context, expression x, int64_t divisor)
{
    if (x->high < divisor)
        return index_constant(context, 0);

    division parts;
    if (split_at_factor(context, x, divisor, &parts) ||
        split_coefficients(context, x, divisor, &parts))
        return index_divide(context, parts.whole, divisor / parts.unit);

    /* (y % (a * b)) / a => (y / a) % b */
    if (x->kind == INDEX_REMAINDER && x->constant % divisor == 0)
        return index_modulo(context, index_divide(context, x->operand, divisor),
                            x->constant / divisor);

    /* (y / a + c) / b => (y + a * c) / (a * b) */
    const index_term only = term_of(x, 0);
    if (term_count(x) == 1 && only.coefficient == 1 && only.atom->kind == INDEX_QUOTIENT) {
        const int64_t inner = only.atom->constant;
        expression shifted =
            index_affine(context, 1, only.atom->operand, inner * index_constant_term(x));
        return index_divide(context, shifted, inner * divisor);
    }
    return intern_atom(context, (index_expression){.kind = INDEX_QUOTIENT,
                                                   .operand = x,
                                                   .constant = divisor,
                                                   .low = x->low / divisor,
                                                   .high = x->high / divisor});
}

const index_expression *index_divide(index_context *context, const index_expression *x,
                                     int64_t divisor)
{
    if (divisor == 1)
        return x;
    if (x->low >= 0 && x->high < divisor)
        return context->zero;
    const division parts = split(context, x, divisor);
    return index_combine(context, 1, parts.whole, divide_rest(context, parts.rest, divisor));
}

const index_expression *index_modulo(index_context *context, const index_expression *x,
                                     int64_t divisor)
{
    if (x->low >= 0 && x->high < divisor)
        return x;
    if (divisor == 1)
        return context->zero;
    x = split(context, x, divisor).rest;
    if (x->high < divisor)
        return x;

    division parts;
    if (split_at_factor(context, x, divisor, &parts) ||
        split_coefficients(context, x, divisor, &parts))
        return index_combine(context, parts.unit,
                             index_modulo(context, parts.whole, divisor / parts.unit), parts.rest);

    /* (y % (a * b)) % b => y % b */
    if (x->kind == INDEX_REMAINDER && x->constant % divisor == 0)
        return index_modulo(context, x->operand, divisor);

    return intern_atom(context, (index_expression){.kind = INDEX_REMAINDER,
                                                   .operand = x,
                                                   .constant = divisor,
                                                   .high = divisor - 1});
}

/* Ranges and conditions */

const index_expression *index_confine(index_context *context, const index_expression *x,
                                      int64_t count)
{
    if (x->low >= 0 && x->high < count)
        return x;
    const division parts = split(context, x, common_divisor(index_alignment(x), count));
    index_expression atom = {
        .kind = INDEX_CLAMP, .operand = parts.whole, .last = count / parts.unit - 1};
    atom.low = clamp(parts.whole->low, 0, atom.last);
    atom.high = clamp(parts.whole->high, 0, atom.last);
    return index_combine(context, parts.unit, intern_atom(context, atom), parts.rest);
}

const index_expression *index_below(index_context *context, const index_expression *x,
                                    int64_t count)
{
    if (x->high < 0 || x->low >= count)
        return index_constant(context, 0);
    if (x->low >= 0 && x->high < count)
        return index_constant(context, 1);

    /* Stated on the varying part alone, the condition is one for all of an aligned vector. */
    const int64_t unit = index_alignment(x), offset = index_constant_term(x);
    index_expression atom = {.kind = INDEX_WITHIN};
    atom.operand = index_divide(context, index_varying_part(context, x), unit);
    atom.first = maximum(ceiling_divide(-offset, unit), atom.operand->low);
    atom.last = minimum(floor_divide(count - 1 - offset, unit), atom.operand->high);
    atom.high = atom.first <= atom.last;
    return intern_atom(context, atom);
}

const index_expression *index_both(index_context *context, const index_expression *a,
                                   const index_expression *b)
{
    if (a == b || index_is_constant(b))
        return b->high ? a : b;
    if (index_is_constant(a))
        return a->high ? b : a;
    return intern_atom(context,
                       (index_expression){.kind = INDEX_BOTH, .operand = a, .other = b, .high = 1});
}

/* Points and offsets */

/* x with k * (y % m) replaced by k * (y - m * (y / m)), or joined with the next digit of y, if that
 * leaves fewer terms. Otherwise x itself. */
static expression rejoin_remainder(index_context *context, expression x, index_term low)
{
    const int64_t k = low.coefficient, m = low.atom->constant;
    expression y = low.atom->operand, quotient = index_divide(context, y, m);
    expression without = index_combine(context, -k, low.atom, x);

    /* m * (y / m) + y % m => y */
    expression cancelled = index_combine(context, -k * m, quotient, without);
    if (term_count(cancelled) < term_count(without))
        return index_combine(context, k, y, cancelled);

    /* m * ((z + y / m) % n) + y % m => (m * z + y) % (m * n) */
    for (int i = 0; i < term_count(without); i++) {
        const index_term high = term_of(without, i);
        if (high.atom->kind != INDEX_REMAINDER || high.coefficient != k * m)
            continue;
        expression z = index_combine(context, -1, quotient, high.atom->operand);
        if (term_count(z) < term_count(high.atom->operand)) {
            expression joined =
                index_modulo(context, index_combine(context, m, z, y), m * high.atom->constant);
            return index_combine(context, k, joined,
                                 index_combine(context, -k * m, high.atom, without));
        }
    }
    return x;
}

/* Puts together the digits that division took apart. */
static expression rejoin(index_context *context, expression x)
{
    for (int i = 0; i < term_count(x); i++) {
        if (term_of(x, i).atom->kind != INDEX_REMAINDER)
            continue;
        expression joined = rejoin_remainder(context, x, term_of(x, i));
        if (joined->size < x->size) {
            x = joined;
            i = -1;
        }
    }
    return x;
}

const index_expression *index_unconfine(index_context *context, const index_expression *x,
                                        const index_expression **condition)
{
    for (int i = 0; i < term_count(x); i++) {
        const index_term term = term_of(x, i);
        if (term.atom->kind != INDEX_CLAMP)
            continue;
        expression free = term.atom->operand;
        *condition =
            index_both(context, *condition, index_below(context, free, term.atom->last + 1));
        x = index_combine(context, term.coefficient, index_combine(context, -1, term.atom, free),
                          x);
        x = rejoin(context, x);
        i = -1;
    }
    return x;
}

const index_expression *index_linearize(index_context *context, const index_point *point,
                                        hlo_list sizes)
{
    sum total;
    sum_start(&total, 0);
    int64_t stride = 1;
    for (int i = sizes.count - 1; i >= 0; stride *= sizes.items[i--])
        sum_add(context, &total, stride, point->items[i]);
    return rejoin(context, sum_finish(context, &total));
}

const index_point *index_delinearize(index_context *context, const index_expression *offset,
                                     hlo_list sizes)
{
    expression coordinates[2 * HLO_MAX_RANK];
    int64_t stride = 1;
    for (int i = sizes.count - 1; i >= 0; stride *= sizes.items[i--])
        coordinates[i] =
            index_modulo(context, index_divide(context, offset, stride), sizes.items[i]);
    return index_point_of(context, coordinates, sizes.count);
}

/* Any value of its range, which differs as its point does. */
static int64_t made_up_element(const index_expression *x, const index_expression *variable,
                               int64_t value)
{
    uint64_t hash = 0;
    FOR_EACH (coordinate, x->point)
        hash = (hash +
                (uint64_t)(index_at(*coordinate, variable, value) - index_at_origin(*coordinate))) *
               UINT64_C(0x9e3779b97f4a7c15);
    return x->low + (int64_t)((hash >> 1) % ((uint64_t)(x->high - x->low) + 1));
}

int64_t index_at(const index_expression *x, const index_expression *variable, int64_t value)
{
    int64_t total = x->constant;
    switch (x->kind) {
    case INDEX_VARIABLE: return x == variable ? value : x->low;
    case INDEX_QUOTIENT: return index_at(x->operand, variable, value) / x->constant;
    case INDEX_REMAINDER: return index_at(x->operand, variable, value) % x->constant;
    case INDEX_CLAMP: return clamp(index_at(x->operand, variable, value), x->first, x->last);
    case INDEX_ELEMENT: return variable ? made_up_element(x, variable, value) : x->low;
    case INDEX_SUM:
        FOR_EACH (term, &x->terms)
            total += term->coefficient * index_at(term->atom, variable, value);
        return total;
    default: return x->low;
    }
}

int64_t index_at_origin(const index_expression *x)
{
    return index_at(x, NULL, 0);
}

int64_t index_stride(const index_expression *x, const index_expression *variable)
{
    int64_t stride = 0;
    switch (x->kind) {
    case INDEX_VARIABLE: return x == variable;
    case INDEX_QUOTIENT: return index_stride(x->operand, variable) / x->constant;
    case INDEX_REMAINDER: return index_stride(x->operand, variable) % x->constant;
    case INDEX_CLAMP: return clamp(index_stride(x->operand, variable), -x->last, x->last);
    case INDEX_SUM:
        FOR_EACH (term, &x->terms)
            stride += term->coefficient * index_stride(term->atom, variable);
        return stride;
    case INDEX_ELEMENT:
        FOR_EACH (coordinate, x->point)
            if (index_stride(*coordinate, variable))
                return x->high - x->low;
        return 0;
    default: return 0;
    }
}
