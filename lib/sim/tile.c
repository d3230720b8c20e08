/* Multiplies tiles with the host's vectors. A vector holds rows of one column, and elements of B
 * are broadcast. Products of every input type, and sums of integer ones, are exact in f32. */
#include "sim/tile.h"

typedef float octet __attribute__((vector_size(32)));
typedef s32 integer_octet __attribute__((vector_size(32)));
typedef u16 half_row __attribute__((vector_size(16)));

#if defined(__clang__) || __GNUC__ >= 12
#define SHUFFLE(mask_type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(mask_type, a, b, ...) __builtin_shuffle(a, b, (mask_type){__VA_ARGS__})
#endif
#define UNROLLED _Pragma("GCC unroll 8")
#define EACH_ROW(row) \
    INDEPENDENT       \
    for (int row = 0; row < TILE_ROWS; row++)
#define EACH_ROW_UNROLLED(row) _Pragma("GCC unroll 16") for (int row = 0; row < TILE_ROWS; row++)
#define EACH_SUM(column, row)                             \
    UNROLLED                                              \
    for (int column = 0; column < TILE_COLUMNS; column++) \
        EACH_ROW (row)

/* Truncating takes six operations for each term, so it has a copy for AVX-512 as well. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__) && __GNUC__ >= 12
#define WIDELY_VECTORIZED \
    __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define WIDELY_VECTORIZED
#endif

enum { FRACTION_BITS = 23, BIAS = 127 };

/* Exponents are biased as in f32. These two stay far out of range when two are added. */
enum { EXPONENT_OF_ZERO = -1024, EXPONENT_OF_NON_FINITE = 4096 };

/* Turns a plane into four vectors, one for each lane of a quad, and also turns them back. */
INLINE void transpose_quads(octet to[4], const octet from[4])
{
    const octet a = SHUFFLE(integer_octet, from[0], from[1], 0, 8, 1, 9, 4, 12, 5, 13);
    const octet b = SHUFFLE(integer_octet, from[0], from[1], 2, 10, 3, 11, 6, 14, 7, 15);
    const octet c = SHUFFLE(integer_octet, from[2], from[3], 0, 8, 1, 9, 4, 12, 5, 13);
    const octet d = SHUFFLE(integer_octet, from[2], from[3], 2, 10, 3, 11, 6, 14, 7, 15);
    to[0] = SHUFFLE(integer_octet, a, c, 0, 1, 8, 9, 4, 5, 12, 13);
    to[1] = SHUFFLE(integer_octet, a, c, 2, 3, 10, 11, 6, 7, 14, 15);
    to[2] = SHUFFLE(integer_octet, b, d, 0, 1, 8, 9, 4, 5, 12, 13);
    to[3] = SHUFFLE(integer_octet, b, d, 2, 3, 10, 11, 6, 7, 14, 15);
}

/* The row that this leaves at a position: the even ones of each eight come first. */
INLINE int row_at(int position)
{
    return (position & PLANE_ROWS) + position % 4 * 2 + position / 4 % 2;
}

/* Octets are also read and written as planes of floats and words. */
typedef union {
    octet quads[4];
    float floats[WARP_SIZE];
    word words[WARP_SIZE];
} plane_view;

#define WIDEN(count, value)                                 \
    UNROLLED                                                \
    for (int i = 0; i < (count); i++) {                     \
        EACH_LANE (lane) {                                  \
            const u32 x = from[lane] >> i * (32 / (count)); \
            to[i * WARP_SIZE + lane] = (value);             \
        }                                                   \
    }                                                       \
    return count

/* Makes a plane of floats from each element of a word, and returns how many that is. */
INLINE int widen(float *to, const word *from, ptx_type type)
{
    switch (type) {
    case TYPE_TF32: WIDEN(1, float_from_bits(x & ~0x1fffu));
    case TYPE_BF16: WIDEN(2, from_bf16(x));
    case TYPE_F16: WIDEN(2, from_f16(x));
    case TYPE_E4M3: WIDEN(4, from_e4m3(x));
    case TYPE_E5M2: WIDEN(4, from_e5m2(x));
    case TYPE_E2M1: WIDEN(8, from_e2m1(x));
    case TYPE_S8: WIDEN(4, (s32)(x << 24) >> 24);
    case TYPE_U8: WIDEN(4, (s32)(x & 0xff));
    case TYPE_S4: WIDEN(8, (s32)(x << 28) >> 28);
    default: WIDEN(8, (s32)(x & 0xf));
    }
}

/* A subnormal number has the least exponent of its type. */
INLINE s32 exponent_of(float value, s32 least)
{
    const s32 magnitude = bits_of_float(value) & INT32_MAX, exponent = magnitude >> FRACTION_BITS;
    return MAX(exponent, least) + (-(magnitude == 0) & EXPONENT_OF_ZERO) +
           (-(exponent > 2 * BIAS) & EXPONENT_OF_NON_FINITE);
}

INLINE void take_exponents(s32 *to, const float *from, int count, ptx_type type)
{
    if (ptx_types[type].kind != KIND_FLOAT || type == TYPE_E2M1) /* which is always scaled */
        return;
    const s32 least = type == TYPE_F16 || type == TYPE_E5M2 ? BIAS - 14
                      : type == TYPE_E4M3                   ? BIAS - 6
                                                            : 1;
    for (int first = 0; first < count; first += WARP_SIZE)
        EACH_LANE (lane)
            to[first + lane] = exponent_of(from[first + lane], least);
}

WIDELY_VECTORIZED static void take_left(left_tile *to, ptx_type type, const word *const planes[],
                                        int count)
{
    for (int i = 0; i < 2 * count; i++) {
        plane_view given, turned;
        octet columns[MAX_TILE_DEPTH / MAX_TILE_PLANES];
        UNROLLED
        for (int quad = 0; quad < 4; quad++)
            memcpy(&given.quads[quad], planes[i] + 8 * quad, sizeof(octet));
        transpose_quads(turned.quads, given.quads);
        const int depth = 4 * widen((float *)columns, turned.words, type);
        for (int k = 0; k < depth; k++)
            memcpy(&to->values[i / 2 * depth + k][i % 2 * PLANE_ROWS], &columns[k], sizeof(octet));
        to->depth = count * depth;
    }
    take_exponents((s32 *)&to->exponents, (const float *)&to->values, to->depth * TILE_ROWS, type);
}

void tile_take_left(left_tile *to, ptx_type type, const word *const planes[], int count,
                    bool negated)
{
    take_left(to, type, planes, count);
    for (int k = 0; negated && k < to->depth; k++)
        EACH_ROW (row)
            to->values[k][row] = -to->values[k][row];
}

WIDELY_VECTORIZED static void take_right(right_tile *to, ptx_type type, const word *const planes[],
                                         int count)
{
    int filled = 0;
    for (int i = 0; i < count; i++)
        filled += widen((float *)&to->values + filled * WARP_SIZE, planes[i], type);
    take_exponents((s32 *)&to->exponents, (const float *)&to->values, filled * WARP_SIZE, type);
}

void tile_take_right(right_tile *to, ptx_type type, const word *const planes[], int count)
{
    take_right(to, type, planes, count);
}

/* Depth k in a right tile's values or exponents. Its columns are four elements apart. */
#define DEPTH_OF(array, k) &(array)[(unsigned)(k) / 4][(unsigned)(k) % 4]

/* The sums by column. Lane t of each quad holds columns 2t and 2t + 1, in planes 0 and 1 for the
 * upper rows, and in planes 2 and 3 for the lower. */
typedef struct {
    _Alignas(64) float columns[TILE_COLUMNS][TILE_ROWS];
} sum_tile;

INLINE float *part_of(sum_tile *sums, int plane, int t)
{
    return &sums->columns[2 * t + plane % 2][plane / 2 * PLANE_ROWS];
}

INLINE void put_plane(sum_tile *sums, int plane, const plane_view *from)
{
    octet turned[4];
    transpose_quads(turned, from->quads);
    UNROLLED
    for (int t = 0; t < 4; t++)
        memcpy(part_of(sums, plane, t), &turned[t], sizeof(octet));
}

INLINE void get_plane(plane_view *to, sum_tile *sums, int plane)
{
    octet turned[4];
    UNROLLED
    for (int t = 0; t < 4; t++)
        memcpy(&turned[t], part_of(sums, plane, t), sizeof(octet));
    transpose_quads(to->quads, turned);
}

/* Floats */

accumulation tile_accumulation(ptx_type sums, ptx_type terms, bool saturates, int architecture,
                               bool by_warpgroup)
{
    enum { FP8_FRACTION_BITS = 13 };
    const int bits = ptx_types[terms].bits, in_plane = 8 * PLANE_ROW_BYTES / bits;
    const bool is_hopper_or_later = architecture >= 90;
    accumulation how = {sums, saturates, is_hopper_or_later ? 2 * in_plane : in_plane,
                        is_hopper_or_later ? 25 : 24};
    if (bits == 8 && (by_warpgroup || !is_hopper_or_later))
        how.fraction_bits = FP8_FRACTION_BITS;
    else if (bits == 8 && architecture == 90) /* its mma widens fp8 to f16 */
        how.block_terms = in_plane;
    return how;
}

INLINE float power_of_two(s32 exponent)
{
    return float_from_bits((u32)exponent << FRACTION_BITS);
}

INLINE float inverse_of_power(float power)
{
    return float_from_bits(bits_of_float(power_of_two(2 * BIAS)) - bits_of_float(power));
}

/* x + y, cut toward zero to the bits of a mask on f32. It may need all 32 bits beside its sign.
 * Clearing the bit after the 24th makes the conversion round down. */
INLINE float truncated_sum(s32 x, s32 y, u32 kept)
{
    const s32 sum = (u32)x + (u32)y, sign = ((x & y) | ((x ^ y) & sum)) >> 31;
    const u32 magnitude = (u32)(sum ^ sign) - (u32)sign;
    const float cut = (float)(magnitude & ~(magnitude >> (FRACTION_BITS + 1)));
    return float_from_bits((bits_of_float(cut) & kept) | ((u32)sign << 31));
}

/* Adds the terms from `first` to `limit`. Where the largest is not finite, or is too near an end of
 * f32's range to be scaled, they are summed as plain floats. */
INLINE void add_block(sum_tile *restrict sums, const left_tile *a, const right_tile *b, int first,
                      int limit, int fraction_bits)
{
    enum { LEAST_SCALED = 26, MOST_SCALED = 2 * BIAS - 2 };
    _Alignas(64) s32 tops[TILE_COLUMNS][TILE_ROWS];
    EACH_SUM (column, row)
        tops[column][row] = exponent_of(sums->columns[column][row], 1) + BIAS;
    for (int k = first; k < limit; k++) {
        const s32 *right = DEPTH_OF(b->exponents, k);
        EACH_SUM (column, row)
            tops[column][row] = MAX(tops[column][row], a->exponents[k][row] + right[4 * column]);
    }

    _Alignas(64) float scales[TILE_COLUMNS][TILE_ROWS];
    _Alignas(64) u32 totals[TILE_COLUMNS][TILE_ROWS], plain_columns[TILE_ROWS] = {0};
    EACH_SUM (column, row) {
        const s32 top = tops[column][row] - BIAS, inside = MIN(MAX(top, LEAST_SCALED), MOST_SCALED);
        plain_columns[row] |= (u32)((top != inside) & (top > EXPONENT_OF_ZERO / 2)) << column;
        scales[column][row] = power_of_two(2 * BIAS + fraction_bits - inside);
        totals[column][row] = 0;
    }
    for (int k = first; k < limit; k++) {
        const float *right = DEPTH_OF(b->values, k);
        EACH_SUM (column, row)
            totals[column][row] +=
                (u32)(s32)(a->values[k][row] * right[4 * column] * scales[column][row]);
    }

    const u32 kept = ~0u << MAX(FRACTION_BITS - fraction_bits, 0);
    EACH_SUM (column, row) {
        const float before = sums->columns[column][row], scale = scales[column][row];
        const float after = truncated_sum((s32)totals[column][row], (s32)(before * scale), kept) *
                            inverse_of_power(scale);
        sums->columns[column][row] = plain_columns[row] & 1u << column ? before : after;
    }
    u32 has_plain = 0;
    for (int row = 0; row < TILE_ROWS; row++)
        has_plain |= plain_columns[row];
    for (int k = first; has_plain && k < limit; k++) {
        const float *right = DEPTH_OF(b->values, k);
        EACH_SUM (column, row) {
            const float term = a->values[k][row] * right[4 * column];
            sums->columns[column][row] += plain_columns[row] & 1u << column ? term : 0;
        }
    }
}

WIDELY_VECTORIZED static void accumulate_floats(word *const d[], const left_tile *a,
                                                const right_tile *b, const word *const c[],
                                                accumulation how)
{
    sum_tile sums;
    plane_view planes[4];
    UNROLLED
    for (int i = 0; i < 4; i++) {
        if (how.type == TYPE_F16)
            EACH_LANE (lane)
                planes[i].floats[lane] = from_f16(c[i / 2][lane] >> i % 2 * 16);
        else
            memcpy(&planes[i], c[i], sizeof planes[i]);
        put_plane(&sums, i, &planes[i]);
    }
    for (int first = 0; first < a->depth; first += how.block_terms)
        add_block(&sums, a, b, first, MIN(first + how.block_terms, a->depth), how.fraction_bits);
    UNROLLED
    for (int i = 0; i < 4; i++)
        get_plane(&planes[i], &sums, i);
    for (int i = 0; how.type == TYPE_F32 && i < 4; i++)
        EACH_LANE (lane)
            put_f32(d[i], lane, planes[i].floats[lane]);
    for (int i = 0; how.type == TYPE_F16 && i < 2; i++)
        EACH_LANE (lane)
            d[i][lane] = to_f16(planes[2 * i].floats[lane]) | to_f16(planes[2 * i + 1].floats[lane])
                                                                  << 16;
}

/* Integers */

INLINE word integer_sum(word before, float product, bool saturates)
{
    const u32 term = (s32)product, sum = before + term;
    const bool overflows = (s32)((sum ^ before) & (sum ^ term)) < 0;
    return (saturates & overflows) ? INT32_MAX + (term >> 31) : sum;
}

INLINE void add_products(sum_tile *products, const left_tile *a, const right_tile *b)
{
    for (int k = 0; k < a->depth; k++) {
        const float *right = DEPTH_OF(b->values, k);
        EACH_SUM (column, row)
            products->columns[column][row] += a->values[k][row] * right[4 * column];
    }
}

WIDELY_VECTORIZED static void accumulate_integers(word *const d[], const left_tile *a,
                                                  const right_tile *b, const word *const c[],
                                                  bool saturates)
{
    sum_tile products = {0};
    add_products(&products, a, b);
    for (int i = 0; i < 4; i++) {
        plane_view product;
        get_plane(&product, &products, i);
        EACH_LANE (lane)
            d[i][lane] = integer_sum(c[i][lane], product.floats[lane], saturates);
    }
}

void tile_multiply(word *const d[], const left_tile *a, const right_tile *b, const word *const c[],
                   accumulation how)
{
    if (how.type == TYPE_S32)
        accumulate_integers(d, a, b, c, how.saturates);
    else
        accumulate_floats(d, a, b, c, how);
}

/* Block scales */

INLINE float cut_to_float(double value)
{
    const float nearest = (float)value;
    const bool overshoots = fabs(nearest) > fabs(value) && !isinf(nearest);
    return float_from_bits(bits_of_float(nearest) - overshoots);
}

/* Depth k comes from word k % 4 of its plane's rows, and a block has at least two words. */
WIDELY_VECTORIZED static void add_scaled(sum_tile *sums, const left_tile *a, const right_tile *b,
                                         const tile_scales *scales)
{
    double blocks[MAX_TILE_SCALES][TILE_COLUMNS][TILE_ROWS] = {0}, totals[TILE_COLUMNS][TILE_ROWS];
    for (int k = 0; k < a->depth; k++) {
        const int words_before = k / (a->depth / MAX_TILE_PLANES) * 4 + k % 4;
        const int block = words_before * scales->count / (4 * MAX_TILE_PLANES);
        const float *right = DEPTH_OF(b->values, k);
        EACH_SUM (column, row)
            blocks[block][column][row] += a->values[k][row] * right[4 * column];
    }
    EACH_SUM (column, row)
        totals[column][row] = sums->columns[column][row];
    for (int block = 0; block < scales->count; block++) {
        double rows[TILE_ROWS], columns[TILE_COLUMNS];
        for (int i = 0; i < TILE_ROWS; i++)
            rows[i] = float_value(scales->type, scales->rows[row_at(i)] >> 8 * block);
        for (int i = 0; i < TILE_COLUMNS; i++)
            columns[i] = float_value(scales->type, scales->columns[i] >> 8 * block);
        EACH_SUM (column, row)
            totals[column][row] += blocks[block][column][row] * rows[row] * columns[column];
    }
    EACH_SUM (column, row)
        sums->columns[column][row] = cut_to_float(totals[column][row]);
}

void tile_multiply_scaled(word *const d[], const left_tile *a, const right_tile *b,
                          const word *const c[], const tile_scales *scales)
{
    sum_tile sums;
    plane_view plane;
    for (int i = 0; i < 4; i++) {
        memcpy(&plane, c[i], sizeof plane);
        put_plane(&sums, i, &plane);
    }
    add_scaled(&sums, a, b, scales);
    for (int i = 0; i < 4; i++) {
        get_plane(&plane, &sums, i);
        EACH_LANE (lane)
            put_f32(d[i], lane, plane.floats[lane]);
    }
}

/* Sums in tensor memory */

WIDELY_VECTORIZED static void accumulate_in_place(word *words, const left_tile *a,
                                                  const right_tile *b, accumulation how,
                                                  const tile_scales *scales)
{
    sum_tile sums = {0};
    word held[TILE_COLUMNS][TILE_ROWS];
    for (int column = 0; column < TILE_COLUMNS; column++)
        EACH_ROW_UNROLLED(row)
    held[column][row] = words[column * WARP_SIZE + row_at(row)];
    if (how.type == TYPE_S32) {
        add_products(&sums, a, b);
        EACH_SUM (column, row)
            held[column][row] =
                integer_sum(held[column][row], sums.columns[column][row], how.saturates);
    } else {
        EACH_SUM (column, row)
            sums.columns[column][row] = how.type == TYPE_F16 ? from_f16(held[column][row])
                                                             : float_from_bits(held[column][row]);
        if (scales)
            add_scaled(&sums, a, b, scales);
        for (int first = 0; !scales && first < a->depth; first += how.block_terms)
            add_block(&sums, a, b, first, MIN(first + how.block_terms, a->depth),
                      how.fraction_bits);
        EACH_SUM (column, row)
            held[column][row] = how.type == TYPE_F16 ? to_f16(sums.columns[column][row])
                                                     : canonical_bits(sums.columns[column][row]);
    }
    for (int column = 0; column < TILE_COLUMNS; column++)
        EACH_ROW_UNROLLED(row)
    words[column * WARP_SIZE + row_at(row)] = held[column][row];
}

void tile_accumulate(word *sums, const left_tile *a, const right_tile *b, accumulation how,
                     const tile_scales *scales)
{
    accumulate_in_place(sums, a, b, how, scales);
}

/* Three perfect shuffles of the rows transpose them. */
void plane_transpose(word *to, const word *from)
{
    half_row rows[PLANE_ROWS], next[PLANE_ROWS];
    memcpy(rows, from, sizeof rows);
    UNROLLED
    for (int round = 0; round < 3; round++) {
        UNROLLED
        for (int i = 0; i < 4; i++) {
            next[2 * i] = SHUFFLE(half_row, rows[i], rows[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
            next[2 * i + 1] = SHUFFLE(half_row, rows[i], rows[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
        }
        UNROLLED
        for (int i = 0; i < PLANE_ROWS; i++)
            rows[i] = next[i];
    }
    memcpy(to, rows, sizeof rows);
}
