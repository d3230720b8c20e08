/* The matrix instructions of one warp: mma, ldmatrix, stmatrix and movmatrix. */
#include "sim/access.h"
#include "sim/forms.h"
#include "sim/tile.h"

#include <stdio.h>

enum { PLANE_BITS = 8 * PLANE_ROW_BYTES };

/* The lanes that give the addresses of rows. */
static lanes row_lanes(const instruction *self)
{
    return ALL_LANES >> (WARP_SIZE - PLANE_ROWS * self->vector);
}

static void move_plane(const instruction *self, word *to, const word *from)
{
    if (self->flags & FLAG_TRANSPOSE)
        plane_transpose(to, from);
    else
        memcpy(to, from, WARP_SIZE * sizeof *to);
}

static void access_rows(warp *w, memory_access *a, const instruction *self, access_kind kind,
                        const operand *address)
{
    access_begin(a, self, kind, row_lanes(self), PLANE_ROW_BYTES);
    access_take_addresses(w, a, address);
    /* The lane that names a row is not the one that uses it, so lanes cannot be told apart. */
    warp_synchronize(w);
    access_perform(w, a);
    warp_synchronize(w);
}

VECTORIZED EXECUTE(execute_load_matrix)
{
    if (!warp_is_whole(w, self, active))
        return;
    memory_access a;
    access_rows(w, &a, self, ACCESS_READ, &self->operands[self->vector]);
    for (int i = 0; i < self->vector; i++)
        move_plane(self, destination(w, &self->operands[i]), a.words + i * WARP_SIZE);
}

VECTORIZED EXECUTE(execute_store_matrix)
{
    if (!warp_is_whole(w, self, active))
        return;
    memory_access a;
    for (int i = 0; i < self->vector; i++)
        move_plane(self, a.words + i * WARP_SIZE, source(w, &self->operands[1 + i]));
    access_rows(w, &a, self, ACCESS_WRITE, &self->operands[0]);
}

EXECUTE(execute_move_matrix)
{
    if (warp_is_whole(w, self, active))
        plane_transpose(destination(w, &self->operands[0]), source(w, &self->operands[1]));
}

static void prepare_rows(reader *r, instruction *self)
{
    expect_group(r, *r->opcode->text == 's', self->vector);
    note_access(r, self->space, PLANE_ROW_BYTES);
}

/* In an mma, `vector` is 1 for 8 rows and 2 for 16, and `detail` counts the planes along K. */
enum { WRITES_DIRECTLY = 1, NEXT_SHARES_A = 2 }; /* bits of its `variant` */

static int accumulator_count(const instruction *self)
{
    return self->types[0] == TYPE_F16 ? self->vector : 2 * self->vector;
}

/* `left` holds A already if the instruction `continues` from the one before. */
INLINE void multiply(warp *w, const instruction *self, left_tile *left, bool continues,
                     accumulation how)
{
    const int depth = self->detail, count = accumulator_count(self);
    const operand *a = self->operands + count, *b = a + self->vector * depth, *c = b + depth;
    const word *left_planes[2 * MAX_TILE_PLANES] = {0}, *right_planes[MAX_TILE_PLANES], *addends[4];
    word spare[4][WARP_SIZE], *sums[4];
    const bool direct = self->variant & WRITES_DIRECTLY;
    for (int i = 0; i < 4; i++) {
        addends[i] = source(w, &c[i & (count - 1)]);
        sums[i] = direct ? destination(w, &self->operands[i]) : spare[i];
    }
    for (int i = 0; !continues && i < 2 * depth; i++)
        left_planes[i] = source(w, &a[self->vector == 2 ? i : i / 2]);
    if (!continues)
        tile_take_left(left, self->types[1], left_planes, depth, false);
    for (int i = 0; i < depth; i++)
        right_planes[i] = source(w, &b[i]);
    right_tile right;
    tile_take_right(&right, self->types[2], right_planes, depth);
    tile_multiply(sums, left, &right, addends, how);
    for (int i = 0; !direct && i < count; i++)
        memcpy(destination(w, &self->operands[i]), spare[i], sizeof spare[i]);
}

/* Goes on through the instructions after it that share its A. */
EXECUTE(execute_multiply)
{
    if (!warp_is_whole(w, self, active))
        return;
    left_tile left;
    const accumulation how =
        tile_accumulation(self->types[0], self->types[1], self->flags & FLAG_SATFINITE,
                          settings.device->architecture, false);
    multiply(w, self, &left, false, how);
    for (; self->variant & NEXT_SHARES_A; w->current.next++, w->counters->warp_instructions++)
        multiply(w, ++self, &left, true, how);
}

/* Each register holds four columns of A or rows of B. */
VECTORIZED EXECUTE(execute_multiply_f64)
{
    if (!warp_is_whole(w, self, active))
        return;
    const int depth = self->detail, count = accumulator_count(self);
    const operand *a = self->operands + count, *b = a + self->vector * depth, *c = b + depth;
    word sums[4][2 * WARP_SIZE];
    for (int i = 0; i < count; i++) {
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            const int row = lane / 4, column = lane % 4 * 2 + i % 2;
            double sum = get_f64(source(w, &c[i]), lane);
            for (int k = 0; k < 4 * depth; k++)
                sum = fma(get_f64(source(w, &a[k / 4 * self->vector + i / 2]), 4 * row + k % 4),
                          get_f64(source(w, &b[k / 4]), 4 * column + k % 4), sum);
            put_f64(sums[i], lane, sum);
        }
    }
    for (int i = 0; i < count; i++)
        memcpy(destination(w, &self->operands[i]), sums[i], sizeof sums[i]);
}

matrix_shape read_matrix_shape(reader *r)
{
    for (uint32_t i = 0; i < r->opcode->length; i++) {
        char text[24] = "";
        matrix_shape shape;
        int end = 0;
        memcpy(text, r->opcode->text + i, MIN(r->opcode->length - i, sizeof text - 1));
        if (text[0] == '.' &&
            sscanf(text, ".m%3dn%3dk%3d%n", &shape.m, &shape.n, &shape.k, &end) == 3 &&
            (!text[end] || text[end] == '.'))
            return shape;
    }
    reject(r, "'%.*s' has no shape", SPELLING(r->opcode));
}

static bool same_register(const operand *a, const operand *b)
{
    return a->offset == b->offset && a->constant == b->constant;
}

/* Whether no result is the addend of a later plane. */
static bool may_write_directly(const operand *d, const operand *c)
{
    for (int i = 0; i < 4; i++)
        for (int later = i + 1; later < 4; later++)
            if (same_register(&d[i], &c[later]))
                return false;
    return true;
}

static bool shares_a(const instruction *before, const instruction *self, const operand *operands)
{
    if (before->execute != execute_multiply || self->guard.planes || before->flags != self->flags ||
        before->detail != self->detail || before->vector != self->vector ||
        memcmp(before->types, self->types, sizeof self->types))
        return false;
    const int count = accumulator_count(self);
    for (int a = count; a < count + self->vector * (int)self->detail; a++) {
        if (!same_register(&before->operands[a], &operands[a]))
            return false;
        for (int d = 0; d < count; d++)
            if (same_register(&before->operands[d], &operands[a]))
                return false;
    }
    return true;
}

static void prepare_multiply(reader *r, instruction *self)
{
    const matrix_shape shape = read_matrix_shape(r);
    const bool is_f64 = self->types[0] == TYPE_F64;
    self->vector = shape.m / PLANE_ROWS;
    self->detail = is_f64 ? shape.k / 4 : shape.k * ptx_types[self->types[1]].bits / PLANE_BITS;
    read_operands(r, self, is_f64 ? "L*l*l*l*" : "I*i*i*i*");
    expect_group(r, 0, accumulator_count(self));
    expect_group(r, 1, self->vector * self->detail);
    expect_group(r, 2, self->detail);
    expect_group(r, 3, accumulator_count(self));
    if (is_f64)
        return;
    const operand *operands = r->operands.items;
    if (accumulator_count(self) == 4 &&
        may_write_directly(operands, operands + r->operands.count - 4))
        self->variant |= WRITES_DIRECTLY;
    if (r->code.count && shares_a(&r->code.items[r->code.count - 1], self, operands))
        r->code.items[r->code.count - 1].variant |= NEXT_SHARES_A;
}

/* With block scales. After D, A, B and C come, for A and then for B, a register of scales, the
 * first byte to take, and which lanes of each quad give them. The variant is the log of their
 * number, and `detail` their type. */
enum { SCALED_A = 4, SCALED_B = 8, SCALED_C = 10, SCALES_OF_A = 14, SCALES_OF_B = 17 };

static void take_scales(word *to, int count, const warp *w, const operand *given, int scale_count)
{
    const u32 byte = (u16)lane_value(w, given + 1, 0), chosen = (u16)lane_value(w, given + 2, 0);
    const u32 lanes_each = count / PLANE_ROWS;
    if (byte >= sizeof(word) || byte % scale_count || chosen >= 4 / lanes_each)
        fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION, "{%u, %u} selects no scales", byte, chosen);
    for (int i = 0; i < count; i++)
        to[i] =
            source(w, given)[i % PLANE_ROWS * 4 + chosen * lanes_each + i / PLANE_ROWS] >> 8 * byte;
}

EXECUTE(execute_multiply_scaled)
{
    if (!warp_is_whole(w, self, active))
        return;
    const word *planes[SCALES_OF_A];
    for (int i = 0; i < SCALES_OF_A; i++)
        planes[i] = source(w, &self->operands[i]);
    left_tile left;
    right_tile right;
    tile_scales scales = {self->detail, 1 << self->variant};
    tile_take_left(&left, self->types[1], planes + SCALED_A, MAX_TILE_PLANES, false);
    tile_take_right(&right, self->types[2], planes + SCALED_B, MAX_TILE_PLANES);
    take_scales(scales.rows, TILE_ROWS, w, &self->operands[SCALES_OF_A], scales.count);
    take_scales(scales.columns, TILE_COLUMNS, w, &self->operands[SCALES_OF_B], scales.count);
    tile_multiply_scaled((word *const *)planes, &left, &right, planes + SCALED_C, &scales);
}

static void prepare_scaled(reader *r, instruction *self)
{
    static const int sizes[] = {4, 4, 2, 4, 1, 2, 1, 2};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        expect_group(r, i, sizes[i]);
    self->variant = has_modifier(r, "scale_vec::4X") ? 2 : self->types[1] == TYPE_E2M1;
    self->detail = has_modifier(r, "ue8m0") ? TYPE_UE8M0 : TYPE_UE4M3;
}

#define SCALED(rest)                                                 \
    {"mma sync aligned row col block_scale " rest, "I*i*i*i*ih*ih*", \
     .execute = execute_multiply_scaled, .prepare = prepare_scaled, ONLY_SM_120A}
#define MULTIPLY(rest, first)                                                                    \
    {"mma sync aligned row col " rest, .execute = execute_multiply, .prepare = prepare_multiply, \
     first}
#define MULTIPLY_F64(shapes, first)                                                              \
    {"mma sync aligned row col " shapes " rn? f64 f64 f64 f64", .execute = execute_multiply_f64, \
     .prepare = prepare_multiply, first}
#define BYTES " satfinite? s32 s8|u8 s8|u8 s32"
#define NIBBLES " satfinite? s32 s4|u4 s4|u4 s32"
#define ROWS " sync aligned m8n8 x1|x2|x4 trans? shared|shared::cta? b16"

const form matrix_forms[] = {
    {"ldmatrix" ROWS, "I*m", .execute = execute_load_matrix, .prepare = prepare_rows},
    {"stmatrix" ROWS, "mi*", .execute = execute_store_matrix, .prepare = prepare_rows, 90},
    {"movmatrix sync aligned m8n8 trans b16", "Ii", .execute = execute_move_matrix},
    MULTIPLY("m16n8k8 f32 f16 f16 f32", 75),
    MULTIPLY("m16n8k8 f16 f16 f16 f16", 75),
    MULTIPLY("m16n8k16 f32 f16 f16 f32", 80),
    MULTIPLY("m16n8k16 f16 f16 f16 f16", 80),
    MULTIPLY("m16n8k8|m16n8k16 f32 bf16 bf16 f32", 80),
    MULTIPLY("m16n8k4|m16n8k8 f32 tf32 tf32 f32", 80),
    MULTIPLY("m16n8k16|m16n8k32 f32 e4m3|e5m2 e4m3|e5m2 f32", 89),
    MULTIPLY("m16n8k16|m16n8k32 f16 e4m3|e5m2 e4m3|e5m2 f16", 89),
    MULTIPLY("kind::f8f6f4 m16n8k32 f32 e4m3|e5m2 e4m3|e5m2 f32", ONLY_SM_120A),
    SCALED("kind::mxf8f6f4 scale_vec::1X? m16n8k32 f32 e4m3|e5m2 e4m3|e5m2 f32 ue8m0"),
    SCALED("kind::mxf4 scale_vec::2X? m16n8k64 f32 e2m1 e2m1 f32 ue8m0"),
    SCALED("kind::mxf4nvf4 scale_vec::2X m16n8k64 f32 e2m1 e2m1 f32 ue8m0"),
    SCALED("kind::mxf4nvf4 scale_vec::4X m16n8k64 f32 e2m1 e2m1 f32 ue4m3"),
    MULTIPLY("m8n8k16" BYTES, 75),
    MULTIPLY("m16n8k16|m16n8k32" BYTES, 80),
    MULTIPLY("m8n8k32" NIBBLES, 75),
    MULTIPLY("m16n8k32|m16n8k64" NIBBLES, 80),
    MULTIPLY_F64("m8n8k4", 80),
    MULTIPLY_F64("m16n8k4|m16n8k8|m16n8k16", 90),
    {0},
};
