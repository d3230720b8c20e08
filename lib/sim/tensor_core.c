/* The tcgen05 instructions that one thread issues for its block or for a pair: mma, cp and commit.
 * See tensor_memory.h for their order. */
#include "sim/forms.h"
#include "sim/mbarrier.h"
#include "sim/predict/trace.h"
#include "sim/shared_matrix.h"
#include "sim/tensor_memory.h"

enum {
    MAX_COLUMNS = 256,
    MAX_GROUPS = MAX_COLUMNS / PLANE_ROWS,
    DEPTH_BYTES = MAX_TILE_PLANES * PLANE_ROW_BYTES,
    DEPTH_COLUMNS = DEPTH_BYTES / sizeof(word), /* of an A that is in tensor memory */
};

/* The variant of an mma. Its `detail` is the number of scales in a row, and these bits. */
enum { KIND_F16, KIND_TF32, KIND_F8, KIND_I8, KIND_MX_F8, KIND_MX_F4, KIND_MX_OR_NV_F4 };
enum { SCALE_COUNT_MASK = 7, A_IN_TENSOR_MEMORY = 8 };

/* Its operands. Masks of lanes may stand in the place of the scales. */
enum { D, A, B, DESCRIPTION, SCALES_OF_A, SCALES_OF_B };

typedef struct {
    warp *w;
    int lane;
    const instruction *self;
} issuer;

static u64 value_of(const issuer *by, int position)
{
    return lane_address(by->w, &by->self->operands[position], by->lane);
}

static void require(const issuer *by, bool holds, const char *problem)
{
    if (!holds)
        fault(by->w, by->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "invalid tcgen05: %s", problem);
}

static void require_simulated(const issuer *by, bool holds, const char *what)
{
    if (!holds)
        fault(by->w, by->lane, CUDA_ERROR_NOT_SUPPORTED, "tcgen05 with %s is not simulated", what);
}

static int group_size(const warp *w)
{
    return w->cluster->launch->request.kernel->tensor_group;
}

/* The issuer's block, or one of its pair. */
static block *member(const issuer *by, int index)
{
    const int rank = (by->w->block->rank & -group_size(by->w)) + index;
    return shared_owner(by->w, by->lane, shared_address_in(0, rank));
}

/* `element_bytes` is 0 unless the matrix is transposed. */
static shared_matrix read_descriptor(const issuer *by, u64 bits, int element_bytes)
{
    static const uint32_t spans[] = {16, 128, 128, 0, 64, 0, 32, 0};
    require(by, (bits >> 46 & 7) == 1, "bits 46 to 48 of a matrix descriptor must be 001");
    require(by, spans[bits >> 61] && (bits >> 61 == 1) == (element_bytes == 4),
            "the swizzle of 32-byte pieces is for transposed tf32, which has no other");
    require_simulated(by, !(bits >> 52 & 1), "an absolute leading dimension");
    shared_matrix matrix = shared_matrix_of(bits, spans[bits >> 61], element_bytes);
    matrix.element_bytes = element_bytes;
    return matrix;
}

/* Multiplication */

typedef struct {
    ptx_type type;
    bool is_transposed;
    int scale_byte;
    shared_matrix matrix;
    uint32_t offsets[MAX_GROUPS * GROUP_OFFSETS];
} factor;

/* What the instruction descriptor says. */
typedef struct {
    issuer by;
    int rows, columns; /* of each block's part of D */
    accumulation how;
    bool is_negated, accumulates;
    int scale_count;
    ptx_type scale_type;
    factor a, b;
} product;

static ptx_type factor_type(const issuer *by, uint32_t format)
{
    static const ptx_type types[][2] = {
        [KIND_F16] = {TYPE_F16, TYPE_BF16},    [KIND_F8] = {TYPE_E4M3, TYPE_E5M2},
        [KIND_I8] = {TYPE_U8, TYPE_S8},        [KIND_MX_F8] = {TYPE_E4M3, TYPE_E5M2},
        [KIND_MX_F4] = {TYPE_NONE, TYPE_E2M1}, [KIND_MX_OR_NV_F4] = {TYPE_NONE, TYPE_E2M1}};
    const int kind = by->self->variant;
    require_simulated(by, format < 3 || (kind != KIND_F8 && kind != KIND_MX_F8),
                      "floats of 4 or 6 bits that are padded to 8");
    const ptx_type type = format < 2                         ? types[kind][format]
                          : format == 2 && kind == KIND_TF32 ? TYPE_TF32
                                                             : TYPE_NONE;
    require(by, type, "the type of A or B is not of the instruction's kind");
    return type;
}

static void read_types(product *p, uint32_t bits)
{
    static const ptx_type sum_types[] = {TYPE_F16, TYPE_F32, TYPE_S32, TYPE_NONE};
    const issuer *by = &p->by;
    const int kind = by->self->variant;
    p->a.type = factor_type(by, bits >> 7 & 7);
    p->b.type = factor_type(by, bits >> 10 & 7);
    const ptx_type sums = p->scale_count ? TYPE_F32 : sum_types[bits >> 4 & 3];
    require(by,
            sums == (kind == KIND_I8 ? TYPE_S32 : TYPE_F32) ||
                (sums == TYPE_F16 && (kind == KIND_F8 || p->a.type == TYPE_F16)),
            "the type of D does not go with those of A and B");
    p->how =
        tile_accumulation(sums, p->a.type, bits >> 3 & 1, settings.device->architecture, false);
    if (!p->scale_count)
        return;
    p->scale_type = bits >> 23 & 1 ? TYPE_UE8M0 : TYPE_UE4M3;
    p->a.scale_byte = bits >> 29 & 3;
    p->b.scale_byte = bits >> 4 & 3;
    require(by, p->scale_type == TYPE_UE8M0 || p->scale_count == 4,
            "scales of type ue4m3 are for blocks of 16");
    require(by, !(p->a.scale_byte % p->scale_count) && !(p->b.scale_byte % p->scale_count),
            "a row's scales must be aligned within their word");
}

static void read_shape(product *p, uint32_t bits)
{
    const issuer *by = &p->by;
    const int blocks = group_size(by->w);
    const bool a_is_in_tensor_memory = by->self->detail & A_IN_TENSOR_MEMORY;
    p->rows = (bits >> 24 & 31) * 16 / blocks;
    p->columns = (bits >> 17 & 63) * 8;
    p->a.is_transposed = bits >> 15 & 1;
    p->b.is_transposed = bits >> 16 & 1;
    require(by, p->rows == TENSOR_LANES || (p->rows == TENSOR_LANES / 2 && !p->scale_count),
            "M must be 64 or 128 for each block, and 128 with scales");
    const bool has_wide_pieces = p->b.is_transposed && ptx_types[p->b.type].bits == 8;
    const int unit = blocks * (has_wide_pieces || p->rows == TENSOR_LANES ? 16 : 8);
    require(by, p->columns && p->columns <= MAX_COLUMNS && p->columns % unit == 0,
            "N is out of range, or no multiple of what this shape needs");
    require(by, !p->a.is_transposed || !a_is_in_tensor_memory,
            "an A in tensor memory cannot be transposed");
    require_simulated(by, !(bits >> 2 & 1), "a sparse A");
    require_simulated(by, !p->scale_count || !(bits >> 31), "a depth of 96");
    require_simulated(by, blocks == 1 || p->rows == TENSOR_LANES, "64 rows in each of two blocks");
}

/* The operands after the descriptions: a mask or scales, and whether to accumulate. */
static void read_options(product *p)
{
    const issuer *by = &p->by;
    const int last = by->self->operand_count - 1;
    for (int i = SCALES_OF_A; !p->scale_count && i < last; i++)
        require_simulated(by, !value_of(by, i), "disabled lanes");
    p->accumulates = value_of(by, last);
}

static void list_factor(const product *p, factor *f, int position, int groups)
{
    const int bits = ptx_types[f->type].bits;
    require(&p->by, !f->is_transposed || bits > 4, "floats of 4 bits cannot be transposed");
    f->matrix = read_descriptor(&p->by, value_of(&p->by, position), f->is_transposed * bits / 8);
    shared_matrix_list(f->offsets, &f->matrix, groups);
    for (int i = 0; i < group_size(p->by.w); i++)
        shared_read_by_tensor_core(p->by.w, p->by.lane,
                                   &(shared_pieces){member(&p->by, i), f->offsets,
                                                    groups * GROUP_OFFSETS, PLANE_ROW_BYTES});
}

/* The lanes of sixteen rows of A or D. With 64 rows, each quarter holds sixteen. */
static tensor_patch patch_of_rows(const product *p, int position, int row, int columns)
{
    tensor_patch patch = patch_at(value_of(&p->by, position), TILE_ROWS, columns);
    patch.lane += row * (TENSOR_LANES / p->rows);
    return patch;
}

static const word *read_patch(const issuer *by, const block *owner, tensor_patch patch)
{
    tensor_memory_use(by->w, by->lane, owner, patch, false);
    return tensor_word(owner, patch.lane, patch.column);
}

static void take_left(left_tile *left, const product *p, const block *owner, int row)
{
    word planes[2 * MAX_TILE_PLANES][WARP_SIZE];
    const word *held = p->by.self->detail & A_IN_TENSOR_MEMORY
                           ? read_patch(&p->by, owner, patch_of_rows(p, A, row, DEPTH_COLUMNS))
                           : NULL;
    for (int i = 0; i < 2 * MAX_TILE_PLANES; i++) {
        if (!held)
            shared_matrix_gather(planes[i], &p->a.matrix, owner->shared, p->a.offsets,
                                 row / PLANE_ROWS + i % 2, i / 2);
        for (int t = 0; held && t < WARP_SIZE; t++)
            planes[i][t] = held[(i / 2 * 4 + t % 4) * WARP_SIZE + i % 2 * PLANE_ROWS + t / 4];
    }
    tile_take_left(left, p->a.type, (const word *[]){planes[0], planes[1], planes[2], planes[3]},
                   MAX_TILE_PLANES, p->is_negated);
}

/* Each block of a pair holds half of B's columns. */
static void take_right(right_tile *right, const product *p, int column)
{
    const int share = p->columns / group_size(p->by.w);
    word planes[MAX_TILE_PLANES][WARP_SIZE];
    for (int half = 0; half < MAX_TILE_PLANES; half++)
        shared_matrix_gather(planes[half], &p->b.matrix, member(&p->by, column / share)->shared,
                             p->b.offsets, column % share / PLANE_ROWS, half);
    tile_take_right(right, p->b.type, (const word *[]){planes[0], planes[1]}, MAX_TILE_PLANES);
}

/* The word that has the scales of row or column i is in lane i % 32 and column i / 32. Each quarter
 * has a copy, which serves its own rows of D. CUTLASS leaves the number of the byte in the top two
 * bits of the address, which must therefore mean nothing. */
static void take_scales(word *to, const product *p, const block *owner, int position, int row,
                        int first, int count)
{
    tensor_patch patch = patch_at(value_of(&p->by, position) & ~(3u << 30), WARP_SIZE, 1);
    patch.lane += row & -WARP_SIZE;
    patch.column += first / WARP_SIZE;
    const word *words = read_patch(&p->by, owner, patch) + first % WARP_SIZE;
    for (int i = 0; i < count; i++)
        to[i] = words[i] >> 8 * (position == SCALES_OF_A ? p->a.scale_byte : p->b.scale_byte);
}

static void multiply_rows(const product *p, const right_tile *rights, const block *owner, int row)
{
    const tensor_patch patch = patch_of_rows(p, D, row, p->columns);
    left_tile left;
    tile_scales scales = {p->scale_type, p->scale_count};
    take_left(&left, p, owner, row);
    if (p->scale_count)
        take_scales(scales.rows, p, owner, SCALES_OF_A, row, row, TILE_ROWS);
    tensor_memory_use(p->by.w, p->by.lane, owner, patch, true);
    for (int column = 0; column < p->columns; column += TILE_COLUMNS) {
        word *sums = tensor_word(owner, patch.lane, patch.column + column);
        for (int i = 0; !p->accumulates && i < TILE_COLUMNS; i++)
            memset(sums + i * WARP_SIZE, 0, TILE_ROWS * sizeof *sums);
        if (p->scale_count)
            take_scales(scales.columns, p, owner, SCALES_OF_B, row, column, TILE_COLUMNS);
        tile_accumulate(sums, &left, &rights[column / TILE_COLUMNS], p->how,
                        p->scale_count ? &scales : NULL);
    }
}

static void multiply(const issuer *by)
{
    const uint32_t bits = value_of(by, DESCRIPTION);
    const int blocks = group_size(by->w);
    const bool a_is_shared = !(by->self->detail & A_IN_TENSOR_MEMORY);
    product p;
    p.by = *by;
    p.scale_count = by->self->detail & SCALE_COUNT_MASK;
    p.scale_type = TYPE_NONE;
    p.is_negated = (bits >> 13 ^ bits >> 14) & 1;
    read_types(&p, bits);
    read_shape(&p, bits);
    read_options(&p);
    if (settings.machine) {
        trace_tensor_core(by->w, p.columns,
                          (a_is_shared * p.rows + p.columns / blocks) * DEPTH_BYTES);
        return;
    }
    if (a_is_shared)
        list_factor(&p, &p.a, A, p.rows / PLANE_ROWS);
    list_factor(&p, &p.b, B, p.columns / blocks / PLANE_ROWS);
    right_tile rights[MAX_GROUPS];
    for (int column = 0; column < p.columns; column += TILE_COLUMNS)
        take_right(&rights[column / TILE_COLUMNS], &p, column);
    for (int i = 0; i < blocks; i++)
        for (int row = 0; row < p.rows; row += TILE_ROWS)
            multiply_rows(&p, rights, member(by, i), row);
}

EXECUTE(execute_multiply)
{
    EACH_ACTIVE (lane, active)
        multiply(&(issuer){w, lane, self});
}

/* How many scales a row has in one instruction's depth. */
static int read_scale_count(reader *r, int kind)
{
    const int count = has_modifier(r, "scale_vec::4X") || has_modifier(r, "block16") ? 4
                      : has_modifier(r, "scale_vec::2X")                             ? 2
                      : has_modifier(r, "scale_vec::1X") || kind == KIND_MX_F8       ? 1
                                                                                     : 2;
    if ((count == 1) != (kind == KIND_MX_F8) || (count == 4 && kind != KIND_MX_OR_NV_F4))
        reject(r, "'%.*s' has a size of block that is not of its kind", SPELLING(r->opcode));
    return count;
}

static void prepare_multiply(reader *r, instruction *self)
{
    const bool is_scaled = self->variant >= KIND_MX_F8;
    prepare_tensor_group(r, self);
    if (is_scaled != has_modifier(r, "block_scale"))
        reject(r, "'%.*s' needs .block_scale with the mx kinds, and only then",
               SPELLING(r->opcode));
    if (self->variant == KIND_I8 && r->target == 103)
        reject(r, "sm_103a has no tcgen05.mma on integers");
    self->detail = is_scaled ? read_scale_count(r, self->variant) : 0;
    read_operands(r, self, "m");
    expect(r, ",");
    self->detail |= token_is(r->at, "[") ? A_IN_TENSOR_MEMORY : 0;
    read_operands(r, self, self->detail & A_IN_TENSOR_MEMORY ? "mli" : "lli");
    expect(r, ",");
    read_operands(r, self, is_scaled ? "mmp" : token_is(r->at, "{") ? "i*p" : "p");
}

/* Copies from shared memory. The variant is the shape, and `detail` the bit of the number of a
 * quarter that chooses among 64 rows. */

enum { COPY_128_BY_256, COPY_128_BY_128, COPY_64_BY_128, COPY_32_BY_128 };

static void copy(const issuer *by, const block *owner)
{
    const int shape = by->self->variant, planes = shape == COPY_128_BY_256 ? 2 : 1;
    const int rows = TENSOR_LANES >> MAX(shape - COPY_128_BY_128, 0);
    const shared_matrix matrix = read_descriptor(by, value_of(by, 1), 0);
    uint32_t offsets[TENSOR_LANES * MAX_TILE_PLANES];
    shared_matrix_list(offsets, &matrix, rows / PLANE_ROWS);
    for (int group = 0; group < rows / PLANE_ROWS; group++)
        shared_read_by_tensor_core(by->w, by->lane,
                                   &(shared_pieces){(block *)owner, offsets + group * GROUP_OFFSETS,
                                                    planes * PLANE_ROWS, PLANE_ROW_BYTES});
    const tensor_patch patch = patch_at(value_of(by, 0), TENSOR_LANES, 4 * planes);
    tensor_memory_use(by->w, by->lane, owner, patch, true);
    for (int lane = 0; lane < TENSOR_LANES; lane++) {
        const int row =
            shape == COPY_64_BY_128
                ? (lane / WARP_SIZE >> by->self->detail & 1) * WARP_SIZE + lane % WARP_SIZE
                : lane % rows;
        const uint32_t *pieces = offsets + row / PLANE_ROWS * GROUP_OFFSETS + row % PLANE_ROWS;
        for (uint32_t i = 0; i < patch.column_count; i++)
            memcpy(tensor_word(owner, lane, patch.column + i),
                   owner->shared + pieces[i / 4 * PLANE_ROWS] + i % 4 * sizeof(word), sizeof(word));
    }
    trace_tensor_core(by->w, 0, rows * planes * PLANE_ROW_BYTES);
}

EXECUTE(execute_copy)
{
    EACH_ACTIVE (lane, active) {
        const issuer by = {w, lane, self};
        for (int i = 0; i < group_size(w); i++)
            copy(&by, member(&by, i));
    }
}

static void prepare_copy(reader *r, instruction *self)
{
    prepare_tensor_group(r, self);
    self->detail = has_modifier(r, "warpx2::01_23");
    if ((self->variant == COPY_32_BY_128) != has_modifier(r, "warpx4") ||
        (self->variant == COPY_64_BY_128) != (self->detail || has_modifier(r, "warpx2::02_13")))
        reject(r, "'%.*s' does not fill the four quarters of tensor memory", SPELLING(r->opcode));
}

/* [barrier], and with FLAG_MULTICAST a mask of the blocks whose barriers to arrive at. */
EXECUTE(execute_commit)
{
    EACH_ACTIVE (lane, active) {
        const u32 barrier = lane_address(w, &self->operands[0], lane);
        if (self->flags & FLAG_MULTICAST)
            EACH_ACTIVE (rank, (u16)lane_value(w, &self->operands[1], lane))
                mbarrier_commit(w, lane, shared_address_in(barrier, rank));
        else
            mbarrier_commit(w, lane, barrier);
    }
}

static void prepare_commit(reader *r, instruction *self)
{
    prepare_tensor_group(r, self);
    read_operands(r, self, self->flags & FLAG_MULTICAST ? "mh" : "m");
    note_access(r, SPACE_SHARED, sizeof(uint64_t));
}

#define GROUP " cta_group::1|cta_group::2 "

const form tensor_core_forms[] = {
    {"tcgen05 mma" GROUP
     "#kind::f16|kind::tf32|kind::f8f6f4|kind::i8|kind::mxf8f6f4|kind::mxf4|kind::mxf4nvf4 "
     "block_scale? scale_vec::1X|scale_vec::2X|scale_vec::4X|block16|block32?",
     .execute = execute_multiply, .prepare = prepare_multiply, ONLY_SM_100A},
    {"tcgen05 cp" GROUP "#128x256b|128x128b|64x128b|32x128b warpx2::02_13|warpx2::01_23|warpx4?",
     "ml", .execute = execute_copy, .prepare = prepare_copy, ONLY_SM_100A},
    {"tcgen05 commit" GROUP "mbarrier::arrive::one shared::cluster? multicast::cluster? b64",
     .execute = execute_commit, .prepare = prepare_commit, ONLY_SM_100A},
    {0},
};
