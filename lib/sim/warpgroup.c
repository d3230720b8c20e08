/* The instructions of a warpgroup: wgmma and setmaxnreg.
 *
 * The four warps meet at a wgmma, and the last to come multiplies for all. The sums are held back
 * until the wait. Meanwhile each register of the accumulator holds a ticket: a NaN that names the
 * held plane. A ticket may be moved about, as compilers do at the ends of loops, and a later wgmma
 * accumulates onto it. The wait redeems every copy, and any other use of one gives a NaN. */
#include "sim/forms.h"
#include "sim/shared_matrix.h"
#include "sim/transfer.h"

#include <stdlib.h>

enum {
    GROUP_WARPS = 4,
    GROUP_ROWS = 64,
    MAX_COLUMNS = 256,
    HELD_PLANES = 512,
};

/* Bits of `variant`. `detail` is the number of columns. */
enum { A_IN_REGISTERS = 1, A_TRANSPOSED = 2, B_TRANSPOSED = 4, NEGATED = 8 };

typedef struct {
    bool fenced;
    uint32_t retired_at; /* the time after it last ended reads on behalf of the group */
    int next_free;
    uint32_t groups[HELD_PLANES]; /* one more than the group that a plane belongs to, or 0 */
} member;

typedef struct warpgroup {
    transfer_queue reads; /* its first four lanes stand for the warps */
    const instruction *meeting_at;
    int arrived;
    member members[GROUP_WARPS];
    _Alignas(32) word held[GROUP_WARPS][HELD_PLANES][WARP_SIZE];
} warpgroup;

static warp *first_warp(warp *w)
{
    return w - w->index % GROUP_WARPS;
}

/* NULL while the lanes of the warp are apart. */
static warpgroup *join_group(warp *w, const instruction *self, lanes active)
{
    if (!warp_is_whole(w, self, active))
        return NULL;
    warp *first = first_warp(w);
    if ((first->index + GROUP_WARPS) * WARP_SIZE > w->cluster->launch->block_threads)
        fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the thread is in no whole warpgroup");
    if (!first->group) {
        if (!(first->group = aligned_alloc(_Alignof(warpgroup), sizeof(warpgroup))))
            fault_out_of_memory(w->cluster->worker);
        memset(first->group, 0, offsetof(warpgroup, held));
    }
    return first->group;
}

void warpgroup_destroy(warp *w)
{
    if (w->group)
        transfers_drop(w->cluster, &w->group->reads);
    free(w->group);
    w->group = NULL;
}

/* Each half of a ticket is an f16 NaN. A pair of f16 may be taken apart in flight, so there the
 * upper half names the plane too. Lanes differ, so that no ordinary register looks like one. */
enum { LOWER_HALF = 0x7e00, UPPER_HALF = 0xfe00, UPPER_HALF_OF_NAN = 0x7fbb };

INLINE word ticket(int index, int lane, bool is_pair)
{
    const word name = (index ^ lane * 0x9d) % HELD_PLANES;
    return (is_pair ? UPPER_HALF + name : UPPER_HALF_OF_NAN) << 16 | (LOWER_HALF + name);
}

/* The held plane whose ticket a register has, shifted right by `shift`; or -1. */
INLINE int ticket_of(const member *m, const word *plane, int shift)
{
    const int index = plane[0] % HELD_PLANES;
    const bool is_pair = plane[0] >> 16 != UPPER_HALF_OF_NAN;
#define MATCHES(lane) (plane[lane] == ticket(index, lane, is_pair) >> shift)
    return MATCHES(0) && MATCHES(1) && MATCHES(2) && m->groups[index] ? index : -1;
#undef MATCHES
}

/* The held plane that takes the sums of a register, and starts as its value or as zero. */
INLINE word *hold(warp *w, warpgroup *g, word *plane, bool accumulates, bool is_pair)
{
    const int position = w->index % GROUP_WARPS;
    member *m = &g->members[position];
    int index = accumulates ? ticket_of(m, plane, 0) : -1;
    if (index < 0) {
        while (m->next_free < HELD_PLANES && m->groups[m->next_free])
            m->next_free++;
        if ((index = m->next_free) == HELD_PLANES)
            fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "more accumulators are in flight than there are registers");
        word *held = g->held[position][index];
        EACH_LANE (lane) {
            held[lane] = accumulates ? plane[lane] : 0;
            plane[lane] = ticket(index, lane, is_pair);
        }
    }
    m->groups[index] = g->reads.committed[position] + 1;
    return g->held[position][index];
}

/* The value of an operand that the whole warpgroup must agree on. */
static u64 uniform_value(warp *w, const operand *o)
{
    const u64 value = lane_value(w, o, 0);
    for (const warp *other = first_warp(w); other < first_warp(w) + GROUP_WARPS; other++)
        if (lane_value(other, o, 0) != value || lane_value(other, o, WARP_SIZE - 1) != value)
            fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "the threads of the warpgroup disagree on a descriptor or on scale-d");
    return value;
}

static shared_matrix read_descriptor(warp *w, const operand *o, bool transposed)
{
    static const uint32_t spans[] = {16, 128, 64, 32};
    const u64 bits = uniform_value(w, o);
    return shared_matrix_of(bits, spans[bits >> 62], transposed);
}

/* Each warp reads its own rows of A, and all of B. */
static void begin_reads(warp *w, warpgroup *g, const uint32_t *offsets, int right_count,
                        int left_count)
{
    const warp *first = first_warp(w);
    uint32_t seen_by_all[MAX_CLUSTER_BLOCKS * MAX_BLOCK_THREADS / WARP_SIZE + 1];
    for (int i = 0; i < clock_entries(w->cluster->launch); i++)
        seen_by_all[i] =
            MIN(MIN(first[0].seen[i], first[1].seen[i]), MIN(first[2].seen[i], first[3].seen[i]));
    shared_pieces pieces = {w->block, offsets, right_count, PLANE_ROW_BYTES};
    shared_begin_read(w, 0, &pieces, seen_by_all, "wgmma");
    pieces.count = left_count / GROUP_WARPS;
    for (int i = 0; i < GROUP_WARPS; i++) {
        pieces.offsets = offsets + right_count + i * pieces.count;
        shared_begin_read(&first[i], 0, &pieces, first[i].seen, "wgmma");
    }
    if (settings.check_races)
        transfer_begin(w, &g->reads, TRANSFER_OPERAND_READ, 1,
                       &(shared_pieces){w->block, offsets, right_count + left_count, pieces.size});
}

/* A warp's sixteen rows of A: from its registers, or from the rows listed. */
static void take_left(left_tile *left, const warp *w, const instruction *self, const operand *a,
                      const shared_matrix *matrix, const uint32_t *offsets)
{
    word gathered[2 * MAX_TILE_PLANES][WARP_SIZE];
    const word *planes[2 * MAX_TILE_PLANES];
    for (int i = 0; i < 2 * MAX_TILE_PLANES; i++) {
        planes[i] = self->variant & A_IN_REGISTERS ? source(w, a + i) : gathered[i];
        if (planes[i] == gathered[i])
            shared_matrix_gather(gathered[i], matrix, w->block->shared, offsets, i % 2, i / 2);
    }
    tile_take_left(left, self->types[1], planes, MAX_TILE_PLANES, self->variant & NEGATED);
}

static int planes_per_tile(const instruction *self)
{
    return self->types[0] == TYPE_F16 ? 2 : 4;
}

VECTORIZED static void multiply(warp *w, warpgroup *g, const instruction *self)
{
    const int tiles = self->detail / PLANE_ROWS, step = planes_per_tile(self);
    const bool in_registers = self->variant & A_IN_REGISTERS;
    const operand *a = self->operands + tiles * step, *b = a + (in_registers ? 4 : 1);
    const bool accumulates = uniform_value(w, b + 1);
    uint32_t offsets[(MAX_COLUMNS + GROUP_ROWS) * MAX_TILE_PLANES];
    uint32_t *left_offsets = offsets + tiles * GROUP_OFFSETS;
    const shared_matrix right_matrix = read_descriptor(w, b, self->variant & B_TRANSPOSED);
    shared_matrix left_matrix = {0};
    shared_matrix_list(offsets, &right_matrix, tiles);
    if (!in_registers) {
        left_matrix = read_descriptor(w, a, self->variant & A_TRANSPOSED);
        shared_matrix_list(left_offsets, &left_matrix, GROUP_ROWS / PLANE_ROWS);
    }
    begin_reads(w, g, offsets, tiles * GROUP_OFFSETS,
                in_registers ? 0 : GROUP_ROWS * MAX_TILE_PLANES);

    warp *first = first_warp(w);
    left_tile left[GROUP_WARPS];
    for (int i = 0; i < GROUP_WARPS; i++)
        take_left(&left[i], &first[i], self, a, &left_matrix, left_offsets + 2 * i * GROUP_OFFSETS);
    const accumulation how =
        tile_accumulation(self->types[0], self->types[1], self->flags & FLAG_SATFINITE,
                          settings.device->architecture, true);
    for (int tile = 0; tile < tiles; tile++) {
        word gathered[MAX_TILE_PLANES][WARP_SIZE], *sums[4];
        right_tile right;
        for (int half = 0; half < MAX_TILE_PLANES; half++)
            shared_matrix_gather(gathered[half], &right_matrix, w->block->shared, offsets, tile,
                                 half);
        tile_take_right(&right, self->types[2], (const word *[]){gathered[0], gathered[1]},
                        MAX_TILE_PLANES);
        for (int i = 0; i < GROUP_WARPS; i++) {
            for (int plane = 0; plane < step; plane++)
                sums[plane] =
                    hold(&first[i], g, destination(&first[i], &self->operands[tile * step + plane]),
                         accumulates, how.type == TYPE_F16);
            tile_multiply(sums, &left[i], &right, (const word *const *)sums, how);
        }
    }
}

EXECUTE(execute_multiply)
{
    warpgroup *g = join_group(w, self, active);
    if (!g)
        return;
    if (!g->members[w->index % GROUP_WARPS].fenced)
        fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION, "no wgmma.fence comes before this wgmma");
    if (g->arrived && g->meeting_at != self)
        fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "another warp of the warpgroup is at the wgmma of PTX line %u", g->meeting_at->line);
    g->meeting_at = self;
    w->moved = true;
    if (++g->arrived < GROUP_WARPS) {
        warp_park(w, active, self + 1, w->current.frame, PATH_WAITING)->barrier = GROUP_BARRIER;
        return;
    }
    g->arrived = 0;
    multiply(w, g, self);
    for (int i = 0; i < GROUP_WARPS; i++)
        warp_wake(&first_warp(w)[i], GROUP_BARRIER);
}

/* The immediates after scale-d: two scales, and then for 16-bit types what is transposed. */
static void read_options(reader *r, instruction *self)
{
    if (self->types[0] == TYPE_S32)
        return;
    for (int i = 0; i < 2; i++) {
        expect(r, ",");
        const s64 scale = read_integer(r);
        if (scale != 1 && scale != -1)
            reject(r, "a scale must be 1 or -1");
        self->variant ^= scale < 0 ? NEGATED : 0;
    }
    if (ptx_types[self->types[1]].bits != 16)
        return;
    for (int bit = self->variant & A_IN_REGISTERS ? B_TRANSPOSED : A_TRANSPOSED;
         bit <= B_TRANSPOSED; bit *= 2) {
        expect(r, ",");
        self->variant |= read_integer(r) ? bit : 0;
    }
}

static void prepare_multiply(reader *r, instruction *self)
{
    const matrix_shape shape = read_matrix_shape(r);
    const int unit = self->types[0] == TYPE_S32 && shape.n > 24 ? 16 : 8;
    if (shape.n <= 0 || shape.n > MAX_COLUMNS || shape.n % unit ||
        shape.k * ptx_types[self->types[1]].bits != 8 * MAX_TILE_PLANES * PLANE_ROW_BYTES)
        reject(r, "'%.*s' has no valid shape", SPELLING(r->opcode));
    if (self->types[0] == TYPE_S32 && self->types[1] != self->types[2] && r->version < 84)
        reject(r, "'%.*s' needs .version 8.4 or later", SPELLING(r->opcode));
    self->detail = shape.n;
    read_operands(r, self, "I*");
    expect_group(r, 0, shape.n / PLANE_ROWS * planes_per_tile(self));
    for (int i = 0; i < r->operands.count; i++)
        r->operands.items[i].written = false; /* they are read too */
    expect(r, ",");
    self->variant = token_is(r->at, "{") ? A_IN_REGISTERS : 0;
    read_operands(r, self, self->variant ? "i*lp" : "llp");
    expect_group(r, 0, self->variant ? 4 : 1);
    read_options(r, self);
}

EXECUTE(execute_fence)
{
    warpgroup *g = join_group(w, self, active);
    if (g)
        g->members[w->index % GROUP_WARPS].fenced = true;
}

EXECUTE(execute_commit)
{
    warpgroup *g = join_group(w, self, active);
    if (g)
        g->reads.committed[w->index % GROUP_WARPS]++;
}

/* One warp's wait ends the reads of all four, so one thread may then hand the memory on. */
static void end_reads(warp *w, warpgroup *g, s64 last_group)
{
    const int position = w->index % GROUP_WARPS;
    while (g->reads.first && g->reads.first->groups[position] < last_group) {
        transfer_end_first(w, &g->reads);
        g->members[position].retired_at = order_tick(w->cluster);
    }
    uint32_t *seen = w->seen + first_warp(w)->number;
    for (int i = 0; i < GROUP_WARPS; i++)
        seen[i] = MAX(seen[i], g->members[i].retired_at);
}

VECTORIZED EXECUTE(execute_wait)
{
    warpgroup *g = join_group(w, self, active);
    if (!g)
        return;
    const int position = w->index % GROUP_WARPS;
    const s32 last_group = g->reads.committed[position] - self->detail;
    member *m = &g->members[position];
    end_reads(w, g, last_group);
    for (uint32_t i = 0; i < w->current.frame->function->planes; i++) {
        word *plane = w->registers + i * WARP_SIZE;
        const int shift = plane[0] >> 16 ? 0 : 16, index = ticket_of(m, plane, shift);
        if (index >= 0 && (s32)m->groups[index] <= last_group)
            EACH_LANE (lane)
                plane[lane] = g->held[position][index][lane] >> shift;
    }
    for (int index = 0; index < HELD_PLANES; index++)
        m->groups[index] = (s32)m->groups[index] <= last_group ? 0 : m->groups[index];
    m->next_free = 0;
}

/* Hardware makes a warp wait for registers until others have given them up. This catches the plain
 * case of too few to go round: each warp has made its first request, and the sum is too large. */
EXECUTE(execute_set_registers)
{
    if (!join_group(w, self, active) || w->registers_wanted)
        return;
    const launch *l = w->cluster->launch;
    const kernel *k = l->request.kernel;
    const uint32_t most =
        MULTIPROCESSOR_REGISTERS / ((u64)k->max_threads * MAX(k->min_blocks, 1)) & ~7u;
    const uint32_t each = k->max_registers ? k->max_registers : most;
    uint32_t wanted = 0;
    w->registers_wanted = self->detail;
    for (const warp *other = w->block->warps; other < w->block->warps + l->block_warps; other++) {
        if (!other->registers_wanted)
            return;
        wanted += other->registers_wanted;
    }
    if (wanted > each * l->block_warps)
        fault(w, 0, CUDA_ERROR_LAUNCH_TIMEOUT,
              "deadlock: the warps ask for %u registers in all, and the block has %u",
              wanted * WARP_SIZE, each * l->block_warps * WARP_SIZE);
}

static void prepare_set_registers(reader *r, instruction *self)
{
    const u64 count = immediate_value(r, &r->operands.items[0]);
    if (count < 24 || count > 256 || count % 8)
        reject(r, "setmaxnreg takes a multiple of 8 from 24 to 256");
    self->detail = count;
}

#define MULTIPLY(types)                                                        \
    {"wgmma mma_async sync aligned m64n* " types, .execute = execute_multiply, \
     .prepare = prepare_multiply, ONLY_SM_90A}

const form warpgroup_forms[] = {
    MULTIPLY("f32|f16 f16 f16"),
    MULTIPLY("f32 bf16 bf16"),
    MULTIPLY("f32 tf32 tf32"),
    MULTIPLY("f32|f16 e4m3|e5m2 e4m3|e5m2"),
    MULTIPLY("satfinite? s32 s8|u8 s8|u8"),
    {"wgmma fence sync aligned", "", .execute = execute_fence, .since = ONLY_SM_90A},
    {"wgmma commit_group sync aligned", "", .execute = execute_commit, .since = ONLY_SM_90A},
    {"wgmma wait_group sync aligned", "i", .execute = execute_wait, .prepare = prepare_wait,
     ONLY_SM_90A},
    {"setmaxnreg inc|dec sync aligned u32", "t", .execute = execute_set_registers,
     .prepare = prepare_set_registers, ANY_SPECIFIC},
    {0},
};
