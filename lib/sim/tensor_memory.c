/* The tcgen05 instructions that a whole warp executes: allocation, loads, stores, waits and fences.
 */
#include "sim/tensor_memory.h"

#include "sim/access.h"
#include "sim/forms.h"

#include <stdlib.h>

enum {
    QUARTERS = TENSOR_LANES / WARP_SIZE,
    HALVES_OF_QUARTERS = TENSOR_LANES / TENSOR_HALF,
    SLICE_COLUMNS = 32, /* the least that can be allocated */
    SLICES = TENSOR_COLUMNS / SLICE_COLUMNS,
    ORDINARY_BYTE = 0x3c, /* a small number in every float type */
};

/* How far a warp has come in telling others of its load or store. */
typedef enum { USE_ISSUED, USE_AWAITED, USE_COMPLETE } use_stage;

typedef struct {
    uint32_t time; /* 0 if there has been none */
    uint16_t agent;
    uint8_t stage;
} tensor_use;

enum { LAST_WRITE, LAST_LOAD, LAST_OPERAND_READ, USES_KEPT };

typedef struct tensor_memory {
    uint16_t allocations[SLICES]; /* the columns of the one that starts at each slice, or 0 */
    uint32_t allocated;           /* a bit for each slice */
    bool has_relinquished;
    /* Each warp's columns that may have loads or stores which are not yet complete. */
    struct {
        uint16_t first, end;
    } open[MAX_BLOCK_THREADS / WARP_SIZE];
    tensor_use uses[HALVES_OF_QUARTERS][TENSOR_COLUMNS][USES_KEPT];
    word words[QUARTERS][TENSOR_COLUMNS][WARP_SIZE];
} tensor_memory;

word *tensor_word(const block *owner, uint32_t lane, uint32_t column)
{
    return &owner->tensor_memory->words[lane / WARP_SIZE][column][lane % WARP_SIZE];
}

static uint32_t slices_of(uint32_t column, uint32_t count)
{
    return (2u << (column + count - 1) / SLICE_COLUMNS) - (1u << column / SLICE_COLUMNS);
}

/* Races */

typedef struct {
    const warp *w;
    int lane, agent;
    bool writes;
} tensor_user;

/* What should have come between an earlier use and this one, or NULL. */
static const char *missing_between(const tensor_user *u, const tensor_use *earlier, int kind)
{
    const warp *w = u->w;
    if (!earlier->time || (earlier->agent == u->agent && (u->writes || u->agent != w->number)))
        return NULL;
    if (earlier->stage == USE_ISSUED)
        return kind == LAST_WRITE ? "tcgen05.wait::st" : "tcgen05.wait::ld";
    if (earlier->agent == w->number)
        return NULL;
    if (earlier->stage == USE_AWAITED)
        return "tcgen05.fence::before_thread_sync";
    if (earlier->time >= w->seen[earlier->agent])
        return is_tensor_engine(w->cluster->launch, earlier->agent) ? "wait for a tcgen05.commit"
                                                                    : "barrier";
    return earlier->time >= w->tensor_seen[earlier->agent] ? "tcgen05.fence::after_thread_sync"
                                                           : NULL;
}

static void check_column(const tensor_user *u, tensor_use *uses, uint32_t lane, uint32_t column)
{
    for (int kind = 0; kind < (u->writes ? USES_KEPT : LAST_WRITE + 1); kind++) {
        const char *missing = missing_between(u, &uses[kind], kind);
        if (missing)
            fault(
                u->w, u->lane, CUDA_ERROR_LAUNCH_FAILED,
                "race: %s of tensor memory at lane %u, column %u, which was %s with no %s between",
                u->writes ? "write" : "read", lane, column, kind == LAST_WRITE ? "written" : "read",
                missing);
    }
    const bool by_warp = u->agent == u->w->number;
    const tensor_use made = {u->w->cluster->now, u->agent, by_warp ? USE_ISSUED : USE_COMPLETE};
    uses[u->writes ? LAST_WRITE : by_warp ? LAST_LOAD : LAST_OPERAND_READ] = made;
}

static void use_patch(const tensor_user *u, const block *owner, tensor_patch p)
{
    tensor_memory *memory = owner->tensor_memory;
    if (p.lane % TENSOR_HALF || p.lane + p.lane_count > TENSOR_LANES)
        fault(u->w, u->lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "out of bounds: %u lanes of tensor memory cannot start at lane %u", p.lane_count,
              p.lane);
    if (!memory || p.column + p.column_count > TENSOR_COLUMNS ||
        slices_of(p.column, p.column_count) & ~memory->allocated)
        fault(u->w, u->lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "out of bounds: columns %u to %u of tensor memory are not all allocated", p.column,
              p.column + p.column_count - 1);
    for (uint32_t lane = p.lane; settings.check_races && lane < p.lane + p.lane_count;
         lane += TENSOR_HALF)
        for (uint32_t column = p.column; column < p.column + p.column_count; column++)
            check_column(u, memory->uses[lane / TENSOR_HALF][column], lane, column);
}

void tensor_memory_use(const warp *w, int lane, const block *owner, tensor_patch patch, bool writes)
{
    use_patch(&(tensor_user){w, lane, tensor_engine(w), writes}, owner, patch);
}

/* Moves the warp's loads or stores that are at one stage on to another. */
static void advance(warp *w, int kind, use_stage from, use_stage to)
{
    tensor_memory *memory = w->block->tensor_memory;
    if (!memory || !settings.check_races)
        return;
    const int first_half = w->index % QUARTERS * 2;
    bool is_open = false;
    for (int half = first_half; half < first_half + 2; half++) {
        for (int at = memory->open[w->index].first; at < memory->open[w->index].end; at++) {
            tensor_use *uses = memory->uses[half][at];
            if (uses[kind].agent == w->number && uses[kind].time && uses[kind].stage == from)
                uses[kind] = (tensor_use){w->cluster->now, w->number, to};
            for (int each = LAST_WRITE; each <= LAST_LOAD; each++)
                is_open |= uses[each].time && uses[each].stage != USE_COMPLETE;
        }
    }
    if (!is_open)
        memory->open[w->index].end = 0;
}

/* The variant is LAST_WRITE or LAST_LOAD. */
EXECUTE(execute_wait)
{
    const bool needs_fence = w->cluster->launch->request.kernel->has_tensor_fences;
    if (warp_is_whole(w, self, active))
        advance(w, self->variant, USE_ISSUED, needs_fence ? USE_AWAITED : USE_COMPLETE);
}

static void execute_fence_before(warp *w, UNUSED const instruction *self, UNUSED lanes active)
{
    advance(w, LAST_WRITE, USE_AWAITED, USE_COMPLETE);
    advance(w, LAST_LOAD, USE_AWAITED, USE_COMPLETE);
}

static void execute_fence_after(warp *w, UNUSED const instruction *self, UNUSED lanes active)
{
    memcpy(w->tensor_seen, w->seen, clock_entries(w->cluster->launch) * sizeof *w->seen);
}

static void prepare_fence(reader *r, UNUSED instruction *self)
{
    r->kernel->has_tensor_fences = true;
}

/* Allocation */

static uint32_t uniform_word(const warp *w, const operand *o)
{
    const word *values = source(w, o);
    for (int lane = 1; lane < WARP_SIZE; lane++)
        if (values[lane] != values[0])
            fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "the lanes of the warp disagree on an operand of tcgen05");
    return values[0] + o->displacement;
}

static tensor_memory *open_memory(const warp *w)
{
    block *b = w->block;
    if (w->cluster->launch->cluster_blocks % w->cluster->launch->request.kernel->tensor_group)
        fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              ".cta_group::2 needs a cluster of an even number of blocks");
    if (!b->tensor_memory) {
        if (!(b->tensor_memory = malloc(sizeof *b->tensor_memory)))
            fault_out_of_memory(w->cluster->worker);
        memset(b->tensor_memory, 0, offsetof(tensor_memory, uses));
    }
    return b->tensor_memory;
}

/* A prediction skips the multiplications, and must not find NaN in their place. */
static void clear_columns(tensor_memory *memory, uint32_t first, uint32_t count)
{
    for (int quarter = 0; quarter < QUARTERS; quarter++)
        memset(memory->words[quarter][first], settings.machine ? ORDINARY_BYTE : POISON_BYTE,
               count * sizeof **memory->words);
    for (int half = 0; half < HALVES_OF_QUARTERS; half++)
        memset(memory->uses[half][first], 0, count * sizeof **memory->uses);
}

EXECUTE(execute_allocate)
{
    if (!warp_is_whole(w, self, active))
        return;
    tensor_memory *memory = open_memory(w);
    const uint32_t count = uniform_word(w, &self->operands[1]);
    if (count < SLICE_COLUMNS || count > TENSOR_COLUMNS || count & (count - 1))
        fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "tensor memory is allocated in a power of two of columns from 32 to 512, not %u",
              count);
    if (memory->has_relinquished)
        fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "the block has given up its right to allocate tensor memory");
    if (w->cluster->launch->request.kernel->tensor_group == 2 && !w->cluster->barrier_phase)
        fault(w, 0, CUDA_ERROR_LAUNCH_FAILED,
              "race: a pair allocates tensor memory before any barrier of its cluster, so the "
              "other block may not have started");
    uint32_t first = 0;
    while (first < TENSOR_COLUMNS && slices_of(first, count) & memory->allocated)
        first += count;
    if (first == TENSOR_COLUMNS)
        fault(w, 0, CUDA_ERROR_LAUNCH_TIMEOUT,
              "deadlock: the block's own allocations leave no %u columns of tensor memory", count);
    memory->allocations[first / SLICE_COLUMNS] = count;
    memory->allocated |= slices_of(first, count);
    clear_columns(memory, first, count);

    memory_access a;
    access_begin_bulk(&a, SPACE_SHARED, ACCESS_WRITE, 0, sizeof first);
    a.mask = 1;
    a.addresses[0] = uniform_word(w, &self->operands[0]);
    a.words[0] = first;
    access_perform(w, &a);
    warp_synchronize(w);
}

static void prepare_allocate(reader *r, instruction *self)
{
    prepare_tensor_group(r, self);
    note_access(r, SPACE_SHARED, sizeof(word));
}

/* Another block may be given the columns at once, so this counts as a write of them. */
EXECUTE(execute_deallocate)
{
    if (!warp_is_whole(w, self, active))
        return;
    tensor_memory *memory = open_memory(w);
    const uint32_t first = uniform_word(w, &self->operands[0]);
    const uint32_t count = uniform_word(w, &self->operands[1]);
    if (first >= TENSOR_COLUMNS || first % SLICE_COLUMNS || !count ||
        memory->allocations[first / SLICE_COLUMNS] != count)
        fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "no allocation of %u columns of tensor memory starts at %#x", count, first);
    use_patch(&(tensor_user){w, 0, w->number, true}, w->block,
              patch_at(first, TENSOR_LANES, count));
    memory->allocations[first / SLICE_COLUMNS] = 0;
    memory->allocated &= ~slices_of(first, count);
}

EXECUTE(execute_relinquish)
{
    if (warp_is_whole(w, self, active))
        open_memory(w)->has_relinquished = true;
}

void prepare_tensor_group(reader *r, UNUSED instruction *self)
{
    const int group = has_modifier(r, "cta_group::2") ? 2 : 1;
    if (r->kernel->tensor_group && r->kernel->tensor_group != group)
        reject(r, "all tcgen05 instructions of a kernel must have the same .cta_group");
    r->kernel->tensor_group = group;
}

void tensor_memory_note_exit(const warp *w)
{
    const tensor_memory *memory = w->block->tensor_memory;
    if (memory && memory->allocated)
        fault(w, 0, CUDA_ERROR_LAUNCH_FAILED,
              "the block exits, and has not freed %d columns of tensor memory",
              __builtin_popcount(memory->allocated) * SLICE_COLUMNS);
}

void tensor_memory_destroy(block *b)
{
    free(b->tensor_memory);
    b->tensor_memory = NULL;
}

/* Loads and stores. The variant is the shape, and `detail` counts the registers. */

enum { SHAPE_32X32, SHAPE_16X64, SHAPE_16X128, SHAPE_16X256, SHAPE_16X32_TWICE };

typedef struct {
    uint32_t lane, column;
} tensor_place;

/* Where a thread's register lies, from the start of the access or of its second part. */
INLINE tensor_place place_of(int shape, uint32_t t, uint32_t i)
{
    switch (shape) {
    case SHAPE_32X32: return (tensor_place){t, i};
    case SHAPE_16X64: return (tensor_place){t / 4 + t % 2 * 8, i * 2 + t / 2 % 2};
    case SHAPE_16X128: return (tensor_place){t / 4 + i % 2 * 8, i / 2 * 4 + t % 4};
    case SHAPE_16X256: return (tensor_place){t / 4 + i / 2 % 2 * 8, i / 4 * 8 + t % 4 * 2 + i % 2};
    default: return (tensor_place){t % TENSOR_HALF, i};
    }
}

static void use_by_warp(const warp *w, tensor_patch p, bool writes)
{
    const uint32_t own = w->index % QUARTERS * WARP_SIZE;
    if (p.lane < own || p.lane + p.lane_count > own + WARP_SIZE)
        fault(w, 0, CUDA_ERROR_ILLEGAL_ADDRESS,
              "out of bounds: warp %d may use lanes %u to %u of tensor memory, and not %u to %u",
              w->index, own, own + WARP_SIZE - 1, p.lane, p.lane + p.lane_count - 1);
    use_patch(&(tensor_user){w, 0, w->number, writes}, w->block, p);
    __typeof__(*w->block->tensor_memory->open) *open = &w->block->tensor_memory->open[w->index];
    open->first = open->end ? MIN(open->first, p.column) : p.column;
    open->end = MAX(open->end, p.column + p.column_count);
}

/* With FLAG_PACKED, a register is the lower halves of two columns. */
INLINE void move_words(warp *w, const instruction *self, const operand *address,
                       const operand *values, bool writes)
{
    const int shape = self->variant, step = self->flags & FLAG_PACKED ? 2 : 1;
    const uint32_t start = uniform_word(w, address);
    const uint32_t second = shape == SHAPE_16X32_TWICE ? uniform_word(w, address + 1) : 0;
    const tensor_place last = place_of(shape, WARP_SIZE - 1, self->detail - 1);
    const tensor_patch p = patch_at(start, last.lane + 1, (last.column + 1) * step);
    use_by_warp(w, p, writes);
    if (second)
        use_by_warp(w, (tensor_patch){p.lane, p.column + second, p.lane_count, p.column_count},
                    writes);
    word *corner = tensor_word(w->block, p.lane, p.column);
    for (uint32_t i = 0; i < self->detail; i++) {
        word *plane = (word *)source(w, &values[i]);
        for (int t = 0; t < WARP_SIZE; t++) {
            const tensor_place at = place_of(shape, t, i);
            word *cell =
                corner + (at.column * step + t / TENSOR_HALF * second) * WARP_SIZE + at.lane;
            if (step == 1 && writes) {
                *cell = plane[t];
            } else if (writes) {
                cell[0] = (u16)plane[t];
                cell[WARP_SIZE] = plane[t] >> 16;
            } else {
                plane[t] = step == 1 ? *cell : (u16)cell[0] | cell[WARP_SIZE] << 16;
            }
        }
    }
}

EXECUTE(execute_load)
{
    if (warp_is_whole(w, self, active))
        move_words(w, self, self->operands + self->detail, self->operands, false);
}

EXECUTE(execute_store)
{
    if (warp_is_whole(w, self, active))
        move_words(w, self, self->operands, self->operands + self->operand_count - self->detail,
                   true);
}

static void prepare_move(reader *r, instruction *self)
{
    static const char *const repeats[] = {"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"};
    const bool stores = self->execute == execute_store;
    const bool has_offset = self->variant == SHAPE_16X32_TWICE;
    for (size_t i = 0; i < COUNT_OF(repeats); i++)
        self->detail |= has_modifier(r, repeats[i]) << i;
    self->detail *= self->variant == SHAPE_16X256 ? 4 : self->variant == SHAPE_16X128 ? 2 : 1;
    if (stores)
        read_operands(r, self, has_offset ? "mii*" : "mi*");
    else
        read_operands(r, self, has_offset ? "I*mi" : "I*m");
    expect_group(r, stores ? 1 + has_offset : 0, self->detail);
}

#define WHOLE_WARP " cta_group::1|cta_group::2 sync aligned"
#define MOVE \
    " sync aligned #32x32b|16x64b|16x128b|16x256b|16x32bx2 x1|x2|x4|x8|x16|x32|x64|x128 b32"

const form tensor_memory_forms[] = {
    {"tcgen05 alloc" WHOLE_WARP " shared::cta? b32", "mi", .execute = execute_allocate,
     .prepare = prepare_allocate, ONLY_SM_100A},
    {"tcgen05 dealloc" WHOLE_WARP " b32", "ii", .execute = execute_deallocate,
     .prepare = prepare_tensor_group, ONLY_SM_100A},
    {"tcgen05 relinquish_alloc_permit" WHOLE_WARP, "", .execute = execute_relinquish,
     .prepare = prepare_tensor_group, ONLY_SM_100A},
    {"tcgen05 ld pack::16b?" MOVE, .execute = execute_load, .prepare = prepare_move, ONLY_SM_100A},
    {"tcgen05 st unpack::16b?" MOVE, .execute = execute_store, .prepare = prepare_move,
     ONLY_SM_100A},
    {"tcgen05 #wait::st|wait::ld sync aligned", "", .execute = execute_wait, .since = ONLY_SM_100A},
    {"tcgen05 fence::before_thread_sync", "", .execute = execute_fence_before,
     .prepare = prepare_fence, ONLY_SM_100A},
    {"tcgen05 fence::after_thread_sync", "", .execute = execute_fence_after,
     .prepare = prepare_fence, ONLY_SM_100A},
    {0},
};
