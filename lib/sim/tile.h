/* The tensor core: D = A * B + C for a warp's tile of 16 rows and 8 columns.
 *
 * An operand is given as planes. Whatever its type, a plane is eight rows of sixteen bytes that run
 * along K, so a fragment in registers and a core matrix in shared memory are the same thing. The
 * planes of A alternate between its upper and lower eight rows. */
#pragma once

#include "sim/lanes.h"

enum {
    PLANE_ROWS = 8,
    PLANE_ROW_BYTES = 16,
    MAX_TILE_PLANES = 2, /* along K */
    MAX_TILE_DEPTH = 64,
    MAX_FLOAT_DEPTH = 32,
    TILE_ROWS = 2 * PLANE_ROWS,
    TILE_COLUMNS = 8,
    MAX_TILE_SCALES = 4, /* along K */
};

/* The operands as f32, in an order of K that suits the host. Floats have their exponents too. */
typedef struct {
    _Alignas(64) float values[MAX_TILE_DEPTH][TILE_ROWS];
    s32 exponents[MAX_FLOAT_DEPTH][TILE_ROWS];
    int depth;
} left_tile;

typedef struct {
    _Alignas(64) float values[MAX_TILE_DEPTH / 4][WARP_SIZE];
    s32 exponents[MAX_FLOAT_DEPTH / 4][WARP_SIZE];
} right_tile;

/* `count` is the number of planes along K. */
void tile_take_left(left_tile *to, ptx_type type, const word *const planes[], int count,
                    bool negated);
void tile_take_right(right_tile *to, ptx_type type, const word *const planes[], int count);

/* Floats are summed a block of terms at a time. The exact products and the sum so far are aligned
 * with the largest of them and cut, toward zero, to some bits after its point. Their total is then
 * cut to f32, or to those bits if they are fewer. The figures are from Khattak and Mikaitis,
 * "Accurate Models of NVIDIA Tensor Cores" (arXiv:2512.07004). */
typedef struct {
    ptx_type type;  /* of C and D: f32 and s32 take four planes, and f16 takes two */
    bool saturates; /* for s32 */
    uint8_t block_terms, fraction_bits;
} accumulation;

/* Block scaling: the depth falls into `count` blocks, and each row of A and column of B has a word
 * whose low bytes are its scales for them. The scaled sum is exact, and then cut to f32. */
typedef struct {
    ptx_type type;
    int count;
    word rows[TILE_ROWS], columns[TILE_COLUMNS];
} tile_scales;

/* For mma, or for wgmma if `by_warpgroup`, on an architecture such as 90. */
accumulation tile_accumulation(ptx_type sums, ptx_type terms, bool saturates, int architecture,
                               bool by_warpgroup);

/* `d` may be `c`. */
void tile_multiply(word *const d[], const left_tile *a, const right_tile *b, const word *const c[],
                   accumulation how);

void tile_multiply_scaled(word *const d[], const left_tile *a, const right_tile *b,
                          const word *const c[], const tile_scales *scales);
/* The same for sums as tensor memory holds them: a word for each, with the rows of a column
 * together and columns WARP_SIZE words apart. `scales` may be NULL. */
void tile_accumulate(word *sums, const left_tile *a, const right_tile *b, accumulation how,
                     const tile_scales *scales);

/* Transposes a plane of 8 by 8 halves, in place or not. */
void plane_transpose(word *to, const word *from);
