/* Accesses to shared memory: bounds, races and bank conflicts. */
#include "sim/shared.h"

#include "sim/predict/trace.h"

#include <stdio.h>

enum { BANK_BYTES = 4, ROW_BYTES = 128, SEVERAL_READERS = 1 << 15 };

/* Flags in the low bits of `written_at`. */
enum { WRITTEN_STRONGLY = 1, WRITTEN_ASYNCHRONOUSLY = 2 };

/* Values of `written_at`: an asynchronous write has begun and not ended; the cell is split. */
static const uint32_t IN_FLIGHT = UINT32_MAX - WRITTEN_STRONGLY, SPLIT = UINT32_MAX;

/* A lane's use of a place in some block's shared memory. */
typedef struct {
    const warp *w;
    const block *owner;
    const uint32_t *seen;
    uint32_t floor, now, warp_bit;
    int granule_shift;
    int lane;
    uint32_t offset;
    uint16_t thread;
    access_kind kind;
    bool strong;
} user;

INLINE user new_user(const warp *w, int lane, const block *owner, access_kind kind)
{
    const cluster *c = w->cluster;
    return (user){.w = w,
                  .owner = owner,
                  .seen = w->seen,
                  .floor = c->floor,
                  .now = c->now,
                  .warp_bit = owner == w->block ? lane_bits[w->index] : 0,
                  .granule_shift = __builtin_ctz(c->launch->request.kernel->shared_granule),
                  .lane = lane,
                  .thread = w->number * WARP_SIZE + lane,
                  .kind = kind};
}

block *shared_owner(const warp *w, int lane, uint64_t address)
{
    const int tag = (uint32_t)address >> RANK_SHIFT;
    if (tag && (tag < RANKED || tag >= RANKED + w->cluster->launch->cluster_blocks))
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "out of bounds: shared address %#x is in no block of the cluster", (uint32_t)address);
    block *owner = tag ? &w->cluster->blocks[tag - RANKED] : w->block;
    if (!owner->live_warps && !settings.machine)
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "access to the shared memory of the block of rank %d, which has exited", owner->rank);
    return owner;
}

/* The variable, or the dynamic memory, that starts last at or before an offset. */
static extent region_at(const launch_request *request, uint32_t offset)
{
    const extent_list *variables = &request->kernel->shared_variables;
    const extent dynamic = {request->kernel->dynamic_shared_base, request->dynamic_shared_bytes};
    if (!variables->count || (offset >= dynamic.offset && dynamic.size))
        return dynamic;
    int i = variables->count - 1;
    while (i && variables->items[i].offset > offset)
        i--;
    return variables->items[i];
}

static void check_bounds(const warp *w, const memory_access *a, lanes group, uint64_t start)
{
    while (group) {
        const int lane = first_lane(group);
        const extent region = region_at(&w->cluster->launch->request, a->addresses[lane] - start);
        group = access_outside(a, group, start + region.offset, region.size);
        if (group & lane_bits[lane])
            access_check_bounds(w, a, group, start + region.offset, region.size, "shared memory");
    }
}

static void check_piece_bounds(const warp *w, int lane, const shared_pieces *p, const char *does)
{
    extent region = {0};
    for (int i = 0; i < p->count; i++) {
        const uint64_t offset = p->offsets[i];
        if (offset >= region.offset && offset + p->size <= region.offset + region.size)
            continue;
        region = region_at(&w->cluster->launch->request, offset);
        if (offset < region.offset || offset + p->size > region.offset + region.size)
            fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                  "out of bounds: %s of %u bytes at offset %d of shared memory of %u bytes", does,
                  p->size, (int)(offset - region.offset), region.size);
    }
}

static _Noreturn void fault_race(const user *u, const cell *c, int agent, int lane, const char *did)
{
    const launch *l = u->w->cluster->launch;
    const char *does = u->kind == ACCESS_READ ? "read" : "write";
    if (c->written_at == IN_FLIGHT || agent == copy_engine(l))
        fault(u->w, u->lane, CUDA_ERROR_LAUNCH_FAILED,
              "race: %s of shared memory at offset %u, with no wait for an asynchronous copy to it",
              does, u->offset - SHARED_BASE);
    if (is_tensor_engine(l, agent))
        fault(u->w, u->lane, CUDA_ERROR_LAUNCH_FAILED,
              "race: write of shared memory at offset %u, with no wait for the tcgen05.commit of "
              "what reads it",
              u->offset - SHARED_BASE);
    char other[64];
    if (lane >= 0)
        snprintf(other, sizeof other, "lane %d of warp %d", lane, agent % l->block_warps);
    else
        snprintf(other, sizeof other, "warp %d", agent % l->block_warps);
    const bool remote = agent / l->block_warps != u->w->block->rank;
    fault(u->w, u->lane, CUDA_ERROR_LAUNCH_FAILED,
          "race: %s of shared memory at offset %u, which %s%s %s with no barrier between", does,
          u->offset - SHARED_BASE, other, remote ? " of another block" : "", did);
}

INLINE bool has_seen(const user *u, uint32_t time, int agent)
{
    return time < u->floor || time < u->seen[agent];
}

static void check_unseen_write(const user *u, const cell *c)
{
    const bool swaps = u->w->cluster->launch->request.kernel->swaps && u->kind == ACCESS_READ;
    if (c->written_at == IN_FLIGHT ||
        (c->writer != u->thread && !(c->written_at & WRITTEN_STRONGLY && (u->strong || swaps))))
        fault_race(u, c, c->writer / WARP_SIZE, c->writer % WARP_SIZE, "wrote");
}

INLINE void check_last_write(const user *u, const cell *c)
{
    if (!has_seen(u, c->written_at, c->writer / WARP_SIZE))
        check_unseen_write(u, c);
}

static void check_reads(const user *u, const cell *c)
{
    const launch *l = u->w->cluster->launch;
    if (c->reader == u->thread || (u->strong && l->request.kernel->swaps))
        return;
    const int last = c->reader & ~SEVERAL_READERS;
    if (last != u->thread && !has_seen(u, c->read_at, last / WARP_SIZE))
        fault_race(u, c, last / WARP_SIZE, last % WARP_SIZE, "read");
    EACH_ACTIVE (index, c->readers) {
        const int agent = u->owner->rank * l->block_warps + index;
        /* The bit of the warp itself may stand for this very thread. */
        if (agent != u->w->number && !has_seen(u, c->read_at, agent))
            fault_race(u, c, agent, -1, "read");
    }
}

/* The cells of an aligned access of at most CELL_BYTES. */
typedef struct {
    cell *first, *end;
} cell_range;

INLINE cell_range cells_of(const block *owner, int granule_shift, uint32_t offset, uint32_t size)
{
    cell *whole = &owner->cells[offset / CELL_BYTES];
    if (whole->written_at != SPLIT) {
        if (size == CELL_BYTES)
            return (cell_range){whole, whole + 1};
        cell *parts = owner->fine_cells + ((offset & -CELL_BYTES) >> granule_shift);
        for (int i = 0; i < CELL_BYTES >> granule_shift; i++)
            parts[i] = *whole;
        whole->written_at = SPLIT;
    }
    cell *first = owner->fine_cells + (offset >> granule_shift);
    return (cell_range){first, first + (size >> granule_shift)};
}

#define EACH_CELL(c, u, size)                                                           \
    for (cell_range c##s = cells_of((u)->owner, (u)->granule_shift, (u)->offset, size); \
         c##s.first; c##s.first = NULL)                                                 \
        for (cell *c = c##s.first; c < c##s.end; c++)

#define EACH_WHOLE_CELL(at, p)                                                              \
    for (const uint32_t *at##_piece = (p)->offsets; at##_piece < (p)->offsets + (p)->count; \
         at##_piece++)                                                                      \
        for (uint32_t at = *at##_piece; at < *at##_piece + (p)->size; at += CELL_BYTES)

INLINE void record_read(const user *u, cell *c)
{
    const bool alone = c->read_at < u->floor || c->reader == u->thread;
    if (alone) {
        c->read_at = u->now;
        c->readers = u->warp_bit;
        c->reader = u->thread;
    } else {
        c->readers |= u->warp_bit;
        c->reader = u->thread | SEVERAL_READERS;
    }
}

/* Threads may all write the same value, if `data` is given to compare. */
INLINE void record_write(const user *u, uint32_t size, uint32_t stamp, const char *data)
{
    const cell written = {.written_at = stamp, .writer = u->thread};
    EACH_CELL (c, u, size) {
        const bool seen = has_seen(u, c->written_at, c->writer / WARP_SIZE);
        if (!seen && (!data || (c->written_at == IN_FLIGHT && stamp != IN_FLIGHT) ||
                      memcmp(u->owner->shared + u->offset, data, size)))
            check_unseen_write(u, c);
        if (c->read_at >= u->floor)
            check_reads(u, c);
        /* An atomic must not hide the thread's plain store, with which other atomics race. */
        if (seen || u->kind != ACCESS_UPDATE || c->written_at & WRITTEN_STRONGLY)
            *c = written;
    }
    if (size == CELL_BYTES)
        u->owner->cells[u->offset / CELL_BYTES] = written;
}

/* This is the hottest check, so what is rare in it is kept out of line. */
static __attribute__((noinline)) void check_load(user *u, int lane, uint32_t offset, uint32_t size)
{
    u->offset = offset;
    u->lane = lane;
    u->thread = u->w->number * WARP_SIZE + lane;
    EACH_CELL (c, u, size) {
        check_last_write(u, c);
        if (!u->strong)
            record_read(u, c);
    }
}

INLINE void check_loads(user *u, const memory_access *a, lanes group, uint64_t start, uint32_t size)
{
    user fast = *u;
    const int first_thread = u->w->number * WARP_SIZE;
    const bool is_plain = !u->strong && !a->bulk;
    cell *const cells = u->owner->cells, *const fine_cells = u->owner->fine_cells;
    /* Where all lanes read one place, the first and the last stand for them all. */
    const lanes ends = (group & -group) | 1u << (WARP_SIZE - 1 - __builtin_clz(group));
    EACH_ACTIVE (lane, a->spread ? group : ends) {
        const uint32_t offset = a->addresses[lane] - start;
        cell *c = &cells[offset / CELL_BYTES];
        bool is_one_cell = size == CELL_BYTES;
        if (c->written_at == SPLIT && (is_one_cell = size == 1u << fast.granule_shift))
            c = &fine_cells[offset >> fast.granule_shift];
        fast.thread = first_thread + lane;
        if (is_plain && is_one_cell && has_seen(&fast, c->written_at, c->writer / WARP_SIZE))
            record_read(&fast, c);
        else
            check_load(u, blamed_lane(a, lane), offset, size);
    }
}

/* A write is also made here, so that the next lane's is compared with it. */
INLINE void check_stores(user *u, const memory_access *a, lanes group, uint64_t start,
                         uint32_t size)
{
    const uint32_t stamp =
        a->flags & FLAG_IN_FLIGHT ? IN_FLIGHT : u->now | (u->strong ? WRITTEN_STRONGLY : 0);
    const uint32_t floor = u->floor, first_thread = u->w->number * WARP_SIZE;
    cell *const cells = u->owner->cells;
    char *const shared = u->owner->shared;
    const bool has_data = a->kind == ACCESS_WRITE;
    EACH_ACTIVE (lane, group) {
        const char *data = has_data ? a->data + lane * size : NULL;
        const uint32_t offset = a->addresses[lane] - start, blamed = blamed_lane(a, lane);
        cell *whole = &cells[offset / CELL_BYTES];
        if (size == CELL_BYTES && whole->written_at < floor && whole->read_at < floor) {
            *whole = (cell){.written_at = stamp, .writer = first_thread + blamed};
        } else {
            u->offset = offset;
            u->lane = blamed;
            u->thread = first_thread + blamed;
            record_write(u, size, stamp, data);
        }
        if (data)
            memcpy(shared + offset, data, size);
    }
}

INLINE void check_sized(user *u, const memory_access *a, lanes group, uint64_t start, uint32_t size)
{
    if (a->kind == ACCESS_READ)
        check_loads(u, a, group, start, size);
    else
        check_stores(u, a, group, start, size);
}

static void check_races(const warp *w, const memory_access *a, lanes group, block *owner,
                        uint64_t start)
{
    user u = new_user(w, 0, owner, a->kind);
    u.strong = a->flags & FLAG_STRONG;
    switch (a->size) {
    case 4: check_sized(&u, a, group, start, 4); break;
    case CELL_BYTES: check_sized(&u, a, group, start, CELL_BYTES); break;
    default: check_sized(&u, a, group, start, a->size);
    }
}

void shared_begin_write(const warp *w, int lane, const shared_pieces *p)
{
    check_piece_bounds(w, lane, p, "asynchronous write");
    if (!settings.check_races)
        return;
    user u = new_user(w, lane, p->owner, ACCESS_WRITE);
    EACH_WHOLE_CELL (offset, p) {
        u.offset = offset;
        record_write(&u, MIN(p->size, CELL_BYTES), IN_FLIGHT, NULL);
    }
}

INLINE void end_write(const cluster *c, const block *owner, uint32_t offset, uint32_t size,
                      int thread)
{
    const int shift = __builtin_ctz(c->launch->request.kernel->shared_granule);
    const cell_range cells = cells_of(owner, shift, offset, size);
    for (cell *each = cells.first; each < cells.end; each++)
        *each = (cell){.written_at = c->now | WRITTEN_ASYNCHRONOUSLY, .writer = thread};
}

void shared_end_write(const cluster *c, const shared_pieces *p)
{
    if (!settings.check_races)
        return;
    EACH_WHOLE_CELL (offset, p)
        end_write(c, p->owner, offset, MIN(p->size, CELL_BYTES),
                  copy_engine(c->launch) * WARP_SIZE);
}

void shared_end_lane_writes(const warp *w, const shared_pieces *p, lanes mask)
{
    EACH_ACTIVE (lane, mask)
        end_write(w->cluster, p->owner, p->offsets[lane], p->size, w->number * WARP_SIZE + lane);
}

/* What cp.async wrote needs no proxy fence: Triton puts none there, and hardware is content. */
void shared_begin_read(const warp *w, int lane, const shared_pieces *p, const uint32_t *seen,
                       const char *what)
{
    check_piece_bounds(w, lane, p, what);
    if (!settings.check_races)
        return;
    const cluster *home = w->cluster;
    user u = new_user(w, lane, p->owner, ACCESS_READ);
    u.seen = seen;
    EACH_WHOLE_CELL (offset, p) {
        u.offset = offset;
        EACH_CELL (c, &u, CELL_BYTES) {
            check_last_write(&u, c);
            if (!(c->written_at & WRITTEN_ASYNCHRONOUSLY) && c->written_at >= home->proxy_floor &&
                c->written_at >= home->proxy_clock[c->writer / WARP_SIZE])
                fault(w, lane, CUDA_ERROR_LAUNCH_FAILED,
                      "race: %s of shared memory at offset %u, which thread %d stored with no "
                      "fence.proxy.async between",
                      what, offset - SHARED_BASE,
                      c->writer % (home->launch->block_warps * WARP_SIZE));
        }
    }
}

void shared_end_read(const warp *w, int lane, const shared_pieces *p, uint32_t began_at,
                     const char *what)
{
    if (!settings.check_races)
        return;
    user u = new_user(w, lane, p->owner, ACCESS_READ);
    EACH_WHOLE_CELL (offset, p) {
        u.offset = offset;
        EACH_CELL (c, &u, CELL_BYTES) {
            if (c->written_at >= began_at)
                fault(w, lane, CUDA_ERROR_LAUNCH_FAILED,
                      "race: shared memory at offset %u was overwritten before this wait for a %s "
                      "of it",
                      offset - SHARED_BASE, what);
            record_read(&u, c);
        }
    }
}

void shared_read_by_tensor_core(const warp *w, int lane, const shared_pieces *p)
{
    shared_begin_read(w, lane, p, w->seen, "tcgen05 read");
    if (!settings.check_races)
        return;
    user u = new_user(w, lane, p->owner, ACCESS_READ);
    u.thread = tensor_engine(w) * WARP_SIZE;
    u.warp_bit = 0;
    EACH_WHOLE_CELL (offset, p) {
        u.offset = offset;
        EACH_CELL (c, &u, CELL_BYTES)
            record_read(&u, c);
    }
}

/* The passes beyond the first that some lanes need. Lanes that use the same word share a pass. */
static int extra_passes(const memory_access *a, lanes phase, int unit_shift)
{
    const uint32_t last_bank = (ROW_BYTES >> unit_shift) - 1;
    uint32_t units[WARP_SIZE], first_unit[WARP_SIZE], used = 0;
    uint8_t extra[WARP_SIZE] = {0};
    int count = 0, most = 0;
    EACH_ACTIVE (lane, phase) {
        const uint32_t unit = a->addresses[lane] >> unit_shift, bank = unit & last_bank;
        if (!(used >> bank & 1)) {
            used |= 1u << bank;
            first_unit[bank] = unit;
        } else if (first_unit[bank] != unit) {
            int i = count - 1;
            while (i >= 0 && units[i] != unit)
                i--;
            if (i < 0) {
                units[count++] = unit;
                extra[bank]++;
                most = MAX(most, extra[bank]);
            }
        }
    }
    return most;
}

/* Wide accesses are served a half or a quarter of the warp at a time. Mostly the lanes of such a
 * phase all use different banks, which is quick to see. */
VECTORIZED static void count_conflicts(const warp *w, const memory_access *a, lanes group)
{
    const int unit = MAX(a->stride, BANK_BYTES), width = ROW_BYTES / unit;
    const int shift = __builtin_ctz(unit);
    w->counters->shared_accesses++;
    if (a->spread < ROW_BYTES)
        return;
    word banks[WARP_SIZE];
    EACH_LANE (lane)
        banks[lane] = (word)((group & lane_bits[lane]) != 0)
                      << ((u32)a->addresses[lane] % ROW_BYTES >> shift);
    for (int first = 0; first < WARP_SIZE; first += width) {
        const lanes phase = group & ALL_LANES >> (WARP_SIZE - width) << first;
        word used = 0;
        for (const word *eight = banks + first; eight < banks + first + width; eight += 8)
            for (int i = 0; i < 8; i++)
                used |= eight[i];
        if (__builtin_popcount(used) != __builtin_popcount(phase))
            w->counters->bank_conflicts += extra_passes(a, phase, shift);
    }
}

void access_shared(warp *w, memory_access *a, lanes group)
{
    const int lane = first_lane(group);
    block *owner = shared_owner(w, blamed_lane(a, lane), a->addresses[lane]);
    const uint64_t start = a->addresses[lane] >> RANK_SHIFT << RANK_SHIFT;
    check_bounds(w, a, group, start);
    if (settings.check_races)
        check_races(w, a, group, owner, start);
    if (!settings.check_races || a->kind != ACCESS_WRITE)
        access_move(w, a, group, owner->shared, start);
    if (a->bulk)
        return;
    const uint64_t conflicts = w->counters->bank_conflicts;
    count_conflicts(w, a, group);
    if (w->cluster->watch.sample)
        trace_shared(w, a, group, w->counters->bank_conflicts - conflicts);
}
