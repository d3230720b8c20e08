/* Floating-point arithmetic. Each operation is written once, for f32 and f64 rounded to nearest.
 * Wrappers supply the other rounding modes, flushing, saturation and the 16-bit types. */
#include "sim/forms.h"
#include "sim/lanes.h"

#include <fenv.h>

#define FLOATING(name, ...)         \
    UNIFORM(name, f32, __VA_ARGS__) \
    UNIFORM(name, f64, __VA_ARGS__) \
    TABLE(name, FLOAT_ENTRIES(name##_f32, name##_f64))

FLOATING(add, a + b);
FLOATING(subtract, a - b);
FLOATING(multiply, a *b);
FLOATING(divide, a / b);
FLOATING(reciprocal, 1 / a);
FLOATING(root, sizeof a == 4 ? sqrtf(a) : sqrt(a));
FLOATING(fused, sizeof a == 4 ? fmaf(a, b, c) : fma(a, b, c));

/* a * b + c for 16-bit values, rounded to odd: rounding that again is as good as rounding once. */
INLINE float fused_to_odd(float a, float b, float c)
{
    const double product = (double)a * b, sum = product + c, part = sum - product;
    const double error = (product - (sum - part)) + (c - part);
    const float nearest = sum;
    const double rest = (sum - nearest) + error;
    const u32 bits = bits_of_float(nearest);
    const bool inexact = (rest > 0) | (rest < 0), beyond = (rest > 0) == bits >> 31;
    return float_from_bits(inexact ? (bits - beyond) | 1 : bits);
}
UNIFORM(fused_narrow, f32, fused_to_odd(a, b, c))

LANEWISE(negate_f32, u32, u32, u32, u32, a ^ 1u << 31)
LANEWISE(negate_f64, u64, u64, u64, u64, a ^ 1ull << 63)
LANEWISE(absolute_f32, u32, u32, u32, u32, a & ~(1u << 31))
LANEWISE(absolute_f64, u64, u64, u64, u64, a & ~(1ull << 63))
LANEWISE(copy_sign_f32, u32, u32, u32, u32, (a & 1u << 31) | (b & ~(1u << 31)))
LANEWISE(copy_sign_f64, u64, u64, u64, u64, (a & 1ull << 63) | (b & ~(1ull << 63)))
TABLE(negate, FLOAT_ENTRIES(negate_f32, negate_f64));
TABLE(absolute, FLOAT_ENTRIES(absolute_f32, absolute_f64));
TABLE(copy_sign, FLOAT_ENTRIES(copy_sign_f32, copy_sign_f64));

/* -0 is below +0. A NaN loses, unless `detail` is 1 for .NaN. */
#define SIGN(x) (sizeof x == 4 ? copysignf(1, x) : copysign(1, x))
#define BELOW(x, y) ((x < y) | ((x == y) & (SIGN(x) < SIGN(y))))
#define CHOOSE(a_wins) ((a_wins) | (detail ? a != a : b != b) ? a : b)
FLOATING(minimum, CHOOSE(BELOW(a, b)));
FLOATING(maximum, CHOOSE(BELOW(b, a)));

enum { FINITE, INFINITE, NUMBER, NOT_A_NUMBER, NORMAL, SUBNORMAL };

/* Zero counts as normal. */
static bool is_of_class(int class, int test)
{
    switch (test) {
    case FINITE: return class != FP_NAN && class != FP_INFINITE;
    case INFINITE: return class == FP_INFINITE;
    case NUMBER: return class != FP_NAN;
    case NOT_A_NUMBER: return class == FP_NAN;
    case NORMAL: return class == FP_NORMAL || class == FP_ZERO;
    default: return class == FP_SUBNORMAL;
    }
}
LANEWISE(test_f32, u32, f32, u32, u32, is_of_class(fpclassify(a), self->variant))
LANEWISE(test_f64, u32, f64, u32, u32, is_of_class(fpclassify(a), self->variant))
TABLE(test, FLOAT_ENTRIES(test_f32, test_f64));

static void run_rounded(word *to, const word *a, const word *b, const word *c, const word *e,
                        const instruction *self)
{
    static const int host_modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    fesetround(host_modes[self->rounding]);
    self->inner(to, a, b, c, e, self);
    fesetround(FE_TONEAREST);
}

/* One half of each lane of a source, as the f32 that the operation sees. */
INLINE void widen(word *to, const word *from, ptx_type type, int shift, u32 flags)
{
    if (type == TYPE_BF16) {
        EACH_LANE (lane)
            to[lane] = from[lane] >> shift << 16;
    } else if (type == TYPE_F16) {
        const u32 kept = flags & FLAG_FTZ ? 0x8000 : 0xffff;
        EACH_LANE (lane) {
            const u32 half = from[lane] >> shift;
            to[lane] = bits_of_float(from_f16(half & 0x7c00 ? half : half & kept));
        }
    } else {
        memcpy(to, from, WARP_SIZE * sizeof *to);
    }
    if (flags & FLAG_FTZ)
        EACH_LANE (lane)
            to[lane] = flushed(to[lane]);
}

INLINE void narrow(word *values, ptx_type type, u32 flags)
{
    if (flags & FLAG_SAT)
        EACH_LANE (lane)
            put_f32(values, lane, get_f32(values, lane) > 0 ? MIN(get_f32(values, lane), 1) : 0);
    if (flags & FLAG_RELU)
        EACH_LANE (lane)
            values[lane] = get_f32(values, lane) <= 0 ? 0 : values[lane];
    if (flags & FLAG_FTZ)
        EACH_LANE (lane)
            values[lane] = flushed(values[lane]);
    if (type == TYPE_BF16) {
        EACH_LANE (lane)
            values[lane] = to_bf16(get_f32(values, lane));
    } else if (type == TYPE_F16) {
        const u32 kept = flags & FLAG_FTZ ? 0x8000 : 0xffff;
        EACH_LANE (lane) {
            const u32 half = to_f16(get_f32(values, lane));
            values[lane] = half & 0x7c00 ? half : half & kept;
        }
    }
}

/* Runs `inner` on magnitudes, and gives a result that is no NaN the product of the signs. */
static void run_on_magnitudes(word *to, word *a, word *b, const instruction *self)
{
    word signs[WARP_SIZE];
    EACH_LANE (lane) {
        signs[lane] = (a[lane] ^ b[lane]) & 1u << 31;
        a[lane] &= ~(1u << 31);
        b[lane] &= ~(1u << 31);
    }
    self->inner(to, a, b, b, b, self);
    EACH_LANE (lane)
        to[lane] |= to[lane] == CANONICAL_NAN ? 0 : signs[lane];
}

COMPUTE(modified)
{
    const ptx_type type = ptx_types[self->types[0]].element;
    const int halves = type == self->types[0] ? 1 : 2;
    const word *const sources[] = {first, second, third};
    word wide[3][WARP_SIZE], results[2][WARP_SIZE];
    for (int half = 0; half < halves; half++) {
        for (int i = 0; i < MIN(self->operand_count - 1, 3); i++)
            widen(wide[i], sources[i], type, 16 * half, self->flags);
        if (self->flags & FLAG_XORSIGN)
            run_on_magnitudes(results[half], wide[0], wide[1], self);
        else if (self->rounding)
            run_rounded(results[half], wide[0], wide[1], wide[2], fourth, self);
        else
            self->inner(results[half], wide[0], wide[1], wide[2], fourth, self);
        narrow(results[half], type, self->flags);
    }
    if (halves == 2)
        EACH_LANE (lane)
            results[0][lane] |= results[1][lane] << 16;
    memcpy(to, results[0], sizeof results[0]);
}

void prepare_float(UNUSED reader *r, instruction *self)
{
    const ptx_type type = self->types[0];
    const u32 modifiers = FLAG_FTZ | FLAG_SAT | FLAG_RELU | FLAG_XORSIGN;
    self->detail = !!(self->flags & FLAG_NAN);
    self->inner = self->compute;
    if (type != TYPE_F64 && (type != TYPE_F32 || self->flags & modifiers))
        self->compute = modified;
    else if (self->rounding)
        self->compute = run_rounded;
}

/* The sources before the last have 16 bits. */
COMPUTE(mixed)
{
    const word *const sources[] = {first, second, third};
    const int last = self->operand_count - 2;
    word wide[3][WARP_SIZE];
    for (int i = 0; i <= last; i++)
        widen(wide[i], sources[i], self->types[i < last], 0, 0);
    run_rounded(to, wide[0], wide[1], wide[2], fourth, self);
    narrow(to, TYPE_F32, self->flags);
}

static void prepare_mixed(UNUSED reader *r, instruction *self)
{
    self->inner = self->compute;
    self->compute = mixed;
}

/* The two planes of an f32x2 are its halves. */
COMPUTE(paired)
{
    for (int at = 0; at < 2 * WARP_SIZE; at += WARP_SIZE) {
        word wide[3][WARP_SIZE];
        const word *const sources[] = {first + at, second + at, third + at};
        for (int i = 0; i < 3; i++)
            widen(wide[i], sources[i], TYPE_F32, 0, self->flags);
        if (self->rounding)
            run_rounded(to + at, wide[0], wide[1], wide[2], fourth, self);
        else
            self->inner(to + at, wide[0], wide[1], wide[2], fourth, self);
        narrow(to + at, TYPE_F32, self->flags);
    }
}

static void prepare_paired(UNUSED reader *r, instruction *self)
{
    self->inner = self->compute;
    self->compute = paired;
}

COMPUTE(extreme_of_three)
{
    word of_two[WARP_SIZE];
    self->inner(of_two, first, second, third, fourth, self);
    self->inner(to, of_two, third, third, fourth, self);
    narrow(to, TYPE_F32, self->flags);
}

static void prepare_extreme(reader *r, instruction *self)
{
    prepare_float(r, self);
    if (!r->group_sizes[3])
        return;
    if (r->target < 100)
        reject(r, "'%.*s' of three values needs .target sm_100 or later", SPELLING(r->opcode));
    self->compute = extreme_of_three;
}

#define PAIRED .prepare = prepare_paired, 100
#define MIXED .prepare = prepare_mixed, 100
#define WRAPPED .prepare = prepare_float
#define ARITHMETIC(name, signature, table)                                        \
    {name " " ROUNDINGS "? ftz? sat? f32", signature, .by_type = table, WRAPPED}, \
        {name " " ROUNDINGS "? f64", signature, .by_type = table, WRAPPED},       \
        {name " rn? ftz? sat? f16|f16x2", signature, .by_type = table, WRAPPED},  \
        {name " " ROUNDINGS "? ftz? f32x2", signature, .by_type = table, PAIRED}, \
        {name " rn? bf16|bf16x2", signature, .by_type = table, WRAPPED, 90}
#define EXTREME(name, table)                                                             \
    {name " ftz? NaN? f32", "Ttt?t", .by_type = table, .prepare = prepare_extreme},      \
        {name " ftz? NaN? xorsign? abs? f32|" HALVES, "Ttt", .by_type = table, WRAPPED}, \
    {                                                                                    \
        name " f64", "Ttt", .by_type = table                                             \
    }

const form float_forms[] = {
    ARITHMETIC("add", "Ttt", add),
    ARITHMETIC("sub", "Ttt", subtract),
    ARITHMETIC("mul", "Ttt", multiply),
    EXTREME("min", minimum),
    EXTREME("max", maximum),
    {"fma|mad " ROUNDINGS " ftz? sat? f32", "Tttt", .by_type = fused, WRAPPED},
    {"fma|mad " ROUNDINGS " f64", "Tttt", .by_type = fused, WRAPPED},
    {"fma " ROUNDINGS " ftz? f32x2", "Tttt", .by_type = fused, PAIRED},
    {"fma rn ftz? sat|relu? " HALVES, "Tttt", .compute = fused_narrow_f32, WRAPPED},
    {"add " ROUNDINGS "? sat? f32 f16|bf16", "Tut", .by_type = add, MIXED},
    {"sub " ROUNDINGS "? sat? f32 f16|bf16", "Tut", .by_type = subtract, MIXED},
    {"fma " ROUNDINGS " sat? f32 f16|bf16", "Tuut", .by_type = fused, MIXED},
    {"div " ROUNDINGS " ftz? f32|f64", "Ttt", .by_type = divide, WRAPPED},
    {"rcp " ROUNDINGS " ftz? f32|f64", "Tt", .by_type = reciprocal, WRAPPED},
    {"sqrt " ROUNDINGS " ftz? f32|f64", "Tt", .by_type = root, WRAPPED},
    {"neg ftz? f32|f64|" HALVES, "Tt", .by_type = negate, WRAPPED},
    {"abs ftz? f32|f64|" HALVES, "Tt", .by_type = absolute, WRAPPED},
    {"copysign f32|f64", "Ttt", .by_type = copy_sign},
    {"testp #finite|infinite|number|notanumber|normal|subnormal f32|f64", "Pt", .by_type = test},
    {0},
};
