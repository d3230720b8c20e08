/* The values that a formula takes. Interval arithmetic bounds them, but overshoots where a symbol
 * stands twice. So the symbols' ranges are then bisected, wherever the bound of a part is beyond
 * every value that has been seen (branch and bound). */
#include "sizes/formula.h"

#include "base/integer.h"

#include <string.h>

typedef const size_formula *formula;

/* The parts that one search may bound. Running out leaves a bound that is loose, and still true. */
enum { MOST_BOXES = 2048 };

/* Stands for all beyond it, so that the sum or the negation of two ends cannot overflow. */
#define FARTHEST (INT64_MAX / 4)

static int64_t saturated(__int128 value)
{
    return value > FARTHEST ? FARTHEST : value < -FARTHEST ? -FARTHEST : (int64_t)value;
}

static size_range hull(const int64_t corners[4])
{
    size_range range = {corners[0], corners[0]};
    for (int i = 1; i < 4; i++)
        range = (size_range){minimum(range.low, corners[i]), maximum(range.high, corners[i])};
    return range;
}

static size_range product_range(size_range x, size_range y)
{
    return hull((int64_t[]){saturated((__int128)x.low * y.low), saturated((__int128)x.low * y.high),
                            saturated((__int128)x.high * y.low),
                            saturated((__int128)x.high * y.high)});
}

static size_range quotient_range(size_range x, size_range divisor)
{
    return hull((int64_t[]){floor_divide(x.low, divisor.low), floor_divide(x.low, divisor.high),
                            floor_divide(x.high, divisor.low), floor_divide(x.high, divisor.high)});
}

static size_range remainder_range(size_range x, size_range divisor)
{
    const size_range quotient = quotient_range(x, divisor);
    const size_range taken = product_range(quotient, divisor);
    const size_range any = {0, x.low < 0 ? divisor.high - 1 : minimum(x.high, divisor.high - 1)};
    return (size_range){maximum(any.low, x.low - taken.high),
                        minimum(any.high, x.high - taken.low)};
}

static size_range part_range(formula part, const size_range *ranges)
{
    return ranges ? ranges[part->id] : part->range;
}

static size_range sum_range(formula sum, const size_range *ranges)
{
    size_range total = {sum->constant, sum->constant};
    FOR_EACH (term, &sum->terms) {
        const size_range added = product_range((size_range){term->coefficient, term->coefficient},
                                               part_range(term->atom, ranges));
        total = (size_range){saturated((__int128)total.low + added.low),
                             saturated((__int128)total.high + added.high)};
    }
    return total;
}

size_range size_range_from_parts(formula x, const size_range *ranges)
{
    if (x->kind == SIZE_SUM)
        return sum_range(x, ranges);
    const size_range left = part_range(x->left, ranges);
    if (x->kind == SIZE_IS_NEGATIVE)
        return (size_range){left.high < 0, left.low < 0};
    const size_range right = part_range(x->right, ranges);
    const size_range divisor = {maximum(right.low, 1), maximum(right.high, 1)};
    switch (x->kind) {
    case SIZE_PRODUCT: return product_range(left, right);
    case SIZE_QUOTIENT: return quotient_range(left, divisor);
    case SIZE_REMAINDER: return remainder_range(left, divisor);
    default: return (size_range){minimum(left.low, right.low), minimum(left.high, right.high)};
    }
}

static void list_parts(arena *memory, formula x, map *seen, size_list *parts)
{
    if (!x || MAP_GET(seen, x))
        return;
    *MAP_SLOT(seen, x) = seen;
    FOR_EACH (term, &x->terms)
        list_parts(memory, term->atom, seen, parts);
    list_parts(memory, x->left, seen, parts);
    list_parts(memory, x->right, seen, parts);
    PUSH(memory, parts, x);
}

size_list size_parts(arena *memory, size_list roots)
{
    map seen = {.memory = memory};
    size_list parts = {0};
    FOR_EACH (root, &roots)
        list_parts(memory, *root, &seen, &parts);
    return parts;
}

/* A formula, and a range for each symbol. */
typedef struct {
    arena *memory;
    formula whole;
    size_list parts;
    size_range *ranges; /* by id */
    size_range box[MAX_SIZE_SYMBOLS];

    int sign;     /* the search is for the greatest value of the formula times this */
    int64_t seen; /* the greatest so far */
    int boxes_left;
} search;

static search begin_search(const size_context *context, formula x)
{
    search self = {.memory = arena_create(), .whole = x};
    self.parts = size_parts(self.memory, (size_list){&x, 1});
    self.ranges = NEW_ARRAY(self.memory, size_range, x->id + 1);
    for (int i = 0; i < context->symbols.count; i++)
        self.box[i] = context->symbols.items[i];
    return self;
}

static size_range range_in(const search *self, const size_range *box)
{
    FOR_EACH (part, &self->parts)
        self->ranges[(*part)->id] = (*part)->kind == SIZE_SYMBOL
                                        ? box[(*part)->constant]
                                        : size_range_from_parts(*part, self->ranges);
    return self->ranges[self->whole->id];
}

static void look_at_corners(search *self)
{
    for (int is_high = 0; is_high < 2; is_high++) {
        size_range corner[MAX_SIZE_SYMBOLS];
        for (uint64_t left = self->whole->symbols; left; left &= left - 1) {
            const int i = __builtin_ctzll(left);
            corner[i].low = corner[i].high = is_high ? self->box[i].high : self->box[i].low;
        }
        self->seen = maximum(self->seen, self->sign * range_in(self, corner).low);
    }
}

static size_range *widest_side(search *self)
{
    size_range *widest = &self->box[__builtin_ctzll(self->whole->symbols)];
    for (uint64_t left = self->whole->symbols; left; left &= left - 1) {
        size_range *side = &self->box[__builtin_ctzll(left)];
        widest = side->high - side->low > widest->high - widest->low ? side : widest;
    }
    return widest;
}

static int64_t bound_in_box(search *self)
{
    const size_range range = range_in(self, self->box);
    const int64_t bound = self->sign > 0 ? range.high : -range.low;
    if (bound > self->seen)
        look_at_corners(self);
    if (bound <= self->seen || self->boxes_left-- <= 0)
        return bound;
    size_range *side = widest_side(self);
    const size_range both = *side;
    const int64_t middle = both.low + (both.high - both.low) / 2;
    *side = (size_range){middle + 1, both.high};
    const int64_t upper = bound_in_box(self);
    *side = (size_range){both.low, middle};
    const int64_t lower = bound_in_box(self);
    *side = both;
    return maximum(lower, upper);
}

static int64_t find_extreme(search *self, int sign)
{
    self->sign = sign;
    self->seen = INT64_MIN;
    self->boxes_left = MOST_BOXES;
    return sign * bound_in_box(self);
}

size_range size_range_of(size_context *context, formula x)
{
    if (size_varies(x) && !x->is_tight) {
        size_formula *own = context->formulas.items[x->id];
        search self = begin_search(context, x);
        own->range.low = maximum(own->range.low, find_extreme(&self, -1));
        own->range.high = minimum(own->range.high, find_extreme(&self, 1));
        own->is_tight = true;
        arena_destroy(self.memory);
    }
    return x->range;
}

int64_t size_bound(size_context *context, formula x)
{
    return maximum(size_range_of(context, x).high, 0);
}

hlo_list size_bounds(size_context *context, size_list list)
{
    int64_t *bounds = NEW_ARRAY(context->memory, int64_t, list.count);
    for (int i = 0; i < list.count; i++)
        bounds[i] = size_bound(context, list.items[i]);
    return (hlo_list){bounds, list.count};
}

int64_t size_value_at(size_context *context, formula x, const int64_t *symbols)
{
    if (!size_varies(x) || x->kind == SIZE_SYMBOL)
        return size_varies(x) ? symbols[x->constant] : x->constant;
    search self = begin_search(context, x);
    for (int i = 0; i < context->symbols.count; i++)
        self.box[i] = (size_range){symbols[i], symbols[i]};
    const int64_t value = range_in(&self, self.box).low;
    arena_destroy(self.memory);
    return value;
}

/* Takes ever smaller pieces from one end of a side, while the condition fails all over them. */
static void trim(search *self, size_range *side, bool is_high)
{
    for (int64_t piece = side->high - side->low; piece > 0;) {
        const size_range whole = *side;
        *side = is_high ? (size_range){whole.high - piece + 1, whole.high}
                        : (size_range){whole.low, whole.low + piece - 1};
        const int64_t taken = range_in(self, self->box).high > 0 ? 0 : piece;
        *side = is_high ? (size_range){whole.low, whole.high - taken}
                        : (size_range){whole.low + taken, whole.high};
        piece = taken ? minimum(piece, side->high - side->low) : piece / 2;
    }
}

bool size_narrow_symbols(size_context *context, formula condition)
{
    search self = begin_search(context, condition);
    for (int i = 0; i < 2 * context->symbols.count; i++)
        trim(&self, &self.box[i / 2], i % 2);
    const size_t bytes = (size_t)context->symbols.count * sizeof *self.box;
    const bool is_narrower = memcmp(context->symbols.items, self.box, bytes) != 0;
    memcpy(context->symbols.items, self.box, bytes);
    for (int i = 0; is_narrower && i < context->formulas.count; i++) {
        size_formula *each = context->formulas.items[i];
        each->range = each->kind == SIZE_SYMBOL ? self.box[each->constant]
                                                : size_range_from_parts(each, NULL);
        each->is_tight = false;
    }
    arena_destroy(self.memory);
    return is_narrower;
}
