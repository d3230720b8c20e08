/* The mbarrier instructions, and the stores that signal one. A barrier's state is kept beside its
 * eight bytes, which hold only a mark. */
#include "sim/mbarrier.h"

#include "sim/atomic.h"
#include "sim/forms.h"
#include "sim/predict/trace.h"

#include <stdlib.h>

enum { MAX_COUNT = (1 << 20) - 1, PENDING_SHIFT = 32 };

static const u64 valid_mark = 0x7ffc7ffd7ffe7fa1;

typedef struct mbarrier {
    struct mbarrier *next;
    block *owner;
    uint32_t offset;
    uint32_t phase;
    int expected, pending;    /* arrivals */
    int bytes;                /* expected and not yet come; negative if they came first */
    uint32_t gate, last_gate; /* of this phase and the one before: see predict/trace.h */
    transfer_queue writes;
    uint32_t clocks[]; /* of the phase in progress, and then of those that are complete */
} mbarrier;

static uint32_t *completed_clock(const warp *w, mbarrier *m)
{
    return m->clocks + clock_entries(w->cluster->launch);
}

/* Reads or writes the mark, with the checks of any access. Returns the barrier there, if any. */
static mbarrier *access_mark(warp *w, int lane, u64 address, access_kind kind, u64 *mark)
{
    memory_access a;
    access_begin_bulk(&a, SPACE_SHARED, kind, lane, sizeof *mark);
    a.flags = kind == ACCESS_READ ? FLAG_STRONG : 0;
    a.mask = 1;
    a.addresses[0] = (u32)address;
    memcpy(a.data, mark, sizeof *mark);
    access_perform(w, &a);
    memcpy(mark, a.data, sizeof *mark);
    mbarrier *m = shared_owner(w, lane, address)->mbarriers;
    while (m && m->offset != shared_offset(address))
        m = m->next;
    return m;
}

static mbarrier *find(warp *w, int lane, u64 address)
{
    u64 mark = 0;
    mbarrier *m = access_mark(w, lane, address, ACCESS_READ, &mark);
    if (!m || mark != valid_mark)
        fault(
            w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "no mbarrier has been initialised at offset %u of shared memory, or it was overwritten",
            shared_offset(address) - SHARED_BASE);
    return m;
}

static u64 shared_address(const warp *w, const instruction *self, const operand *o, int lane)
{
    const u64 address = lane_address(w, o, lane);
    if (self->space == SPACE_GENERIC && address >> WINDOW_BITS != SPACE_SHARED)
        fault(w, lane, CUDA_ERROR_INVALID_ADDRESS_SPACE, "the address is not in shared memory");
    return (u32)address;
}

/* The barrier that a lane names. Lanes mostly name one, which `last` remembers. */
static mbarrier *find_again(warp *w, const instruction *self, const operand *o, int lane,
                            mbarrier *last)
{
    const u64 address = shared_address(w, self, o, lane);
    return last && last->offset == shared_offset(address) &&
                   last->owner == shared_owner(w, lane, address)
               ? last
               : find(w, lane, address);
}

static bool wake(const cluster *c, block *b)
{
    bool woke = false;
    for (warp *w = b->warps; w < b->warps + c->launch->block_warps; w++)
        woke |= warp_wake(w, MEMORY_BARRIER);
    return woke;
}

static void complete_if_done(warp *w, mbarrier *m)
{
    w->moved = true;
    if (m->pending)
        return;
    wake(w->cluster, m->owner);
    w->cluster->timed_out = false;
    if (m->bytes)
        return;
    m->phase++;
    m->last_gate = m->gate;
    m->gate = 0;
    m->pending = m->expected;
    memcpy(completed_clock(w, m), m->clocks, clock_entries(w->cluster->launch) * sizeof *m->clocks);
}

static void add_bytes(warp *w, int lane, mbarrier *m, s64 bytes)
{
    if (llabs(m->bytes + bytes) > MAX_COUNT)
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "an mbarrier can wait for at most %d bytes",
              MAX_COUNT);
    m->bytes += bytes;
}

/* Ends the writes that are all that the phase still waits for. */
static void end_writes(warp *w, int lane, mbarrier *m)
{
    while (!m->pending && m->writes.first) {
        add_bytes(w, lane, m, -(s64)m->writes.first->pieces.size);
        transfer_end_first(w, &m->writes);
        m->clocks[copy_engine(w->cluster->launch)] = order_tick(w->cluster);
        complete_if_done(w, m);
    }
}

void mbarrier_attach(warp *w, int lane, uint64_t address, const shared_pieces *written)
{
    mbarrier *m = find(w, lane, address);
    const int ignored = w->executing->flags & FLAG_PAIRED ? 1 : 0;
    if ((m->owner->rank | ignored) != (written->owner->rank | ignored))
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "the mbarrier is not in the block that the copy writes to");
    transfer_begin(w, &m->writes, TRANSFER_BULK_WRITE, lane_bits[lane], written);
    order_release(w, m->clocks);
    trace_signal(w, &m->gate);
    complete_if_done(w, m);
}

static void arrive(warp *w, int lane, mbarrier *m, u32 count)
{
    end_writes(w, lane, m);
    if (count - 1 >= (u32)m->pending)
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "%u arrivals at an mbarrier whose phase waits for %d", count, m->pending);
    m->pending -= count;
    trace_signal(w, &m->gate);
    complete_if_done(w, m);
}

void mbarrier_commit(warp *w, int lane, uint64_t address)
{
    mbarrier *m = find(w, lane, address);
    order_release(w, m->clocks);
    m->clocks[tensor_engine(w)] = w->cluster->now;
    arrive(w, lane, m, 1);
}

static void check_idle(const warp *w, int lane, const mbarrier *m, const char *doing)
{
    if (m && m->writes.first)
        fault(w, lane, CUDA_ERROR_LAUNCH_FAILED,
              "race: %s, and nothing has waited for the bulk copy of PTX line %u", doing,
              m->writes.first->issuer->line);
}

EXECUTE(execute_initialize)
{
    const size_t size = sizeof(mbarrier) + 2 * clock_entries(w->cluster->launch) * sizeof(uint32_t);
    EACH_ACTIVE (lane, active) {
        const u64 address = shared_address(w, self, &self->operands[0], lane);
        const u32 count = lane_value(w, &self->operands[1], lane);
        u64 mark = valid_mark;
        if (count - 1 >= MAX_COUNT)
            fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "an mbarrier cannot count to %u", count);
        mbarrier *m = access_mark(w, lane, address, ACCESS_WRITE, &mark);
        block *owner = shared_owner(w, lane, address);
        check_idle(w, lane, m, "the mbarrier is initialised again");
        mbarrier *next = m ? m->next : owner->mbarriers;
        if (!m && !(m = malloc(size)))
            fault_out_of_memory(w->cluster->worker);
        if (next == owner->mbarriers)
            owner->mbarriers = m;
        memset(m, 0, size);
        *m = (mbarrier){next, owner, shared_offset(address), .expected = count, .pending = count};
    }
}

EXECUTE(execute_invalidate)
{
    EACH_ACTIVE (lane, active) {
        mbarrier *m = find(w, lane, shared_address(w, self, &self->operands[0], lane));
        check_idle(w, lane, m, "the mbarrier is invalidated");
        memset(m->owner->shared + m->offset, POISON_BYTE, sizeof valid_mark);
    }
}

/* What an arrival's last operand is, in `detail`. The variant is 1 for arrive_drop. */
enum { ARRIVE_ONCE, ARRIVE_COUNT, ARRIVE_EXPECTING };

EXECUTE(execute_arrive)
{
    mbarrier *m = NULL;
    EACH_ACTIVE (lane, active) {
        mbarrier *last = m;
        m = find_again(w, self, &self->operands[1], lane, last);
        if (m != last)
            order_release(w, m->clocks);
        const u32 value = lane_value(w, &self->operands[2], lane);
        const u32 count = self->detail == ARRIVE_COUNT ? value : 1;
        end_writes(w, lane, m);
        set_lane(w, &self->operands[0], lane, (u64)m->pending << PENDING_SHIFT | m->phase);
        if (self->detail == ARRIVE_EXPECTING)
            add_bytes(w, lane, m, value);
        m->expected -= self->variant ? count : 0;
        arrive(w, lane, m, count);
    }
}

static void prepare_mbarrier(reader *r, UNUSED instruction *self)
{
    note_access(r, SPACE_SHARED, sizeof valid_mark);
}

static void prepare_arrive(reader *r, instruction *self)
{
    prepare_mbarrier(r, self);
    self->detail = has_modifier(r, "expect_tx") ? ARRIVE_EXPECTING : r->group_sizes[2] != 0;
}

/* The variant is 1 for complete_tx. */
EXECUTE(execute_count_bytes)
{
    EACH_ACTIVE (lane, active) {
        mbarrier *m = find(w, lane, shared_address(w, self, &self->operands[0], lane));
        const s64 bytes = lane_value(w, &self->operands[1], lane);
        add_bytes(w, lane, m, self->variant ? -bytes : bytes);
        trace_signal(w, &m->gate);
        complete_if_done(w, m);
    }
}

/* The lanes' copies end now, and only the barrier tells other threads so. */
EXECUTE(execute_copy_arrive)
{
    transfers_wait(w, &w->copies, active, ALL_TRANSFERS);
    mbarrier *m = NULL;
    EACH_ACTIVE (lane, active) {
        mbarrier *last = m;
        m = find_again(w, self, &self->operands[0], lane, last);
        if (m != last)
            order_release(w, m->clocks);
        if (self->detail)
            arrive(w, lane, m, 1);
        else
            trace_signal(w, &m->gate);
    }
}

static void prepare_copy_arrive(reader *r, instruction *self)
{
    prepare_mbarrier(r, self);
    self->detail = has_modifier(r, "noinc");
}

/* `detail` is the mask of the bits of the phase that are compared. The variant is 1 for try_wait.
 * Lanes that sleep execute this again. */
EXECUTE(execute_wait)
{
    mbarrier *m = NULL, *acquired = NULL;
    lanes failed = 0;
    EACH_ACTIVE (lane, active) {
        m = find_again(w, self, &self->operands[1], lane, m);
        const u32 awaited = lane_value(w, &self->operands[2], lane);
        if (!((m->phase ^ awaited) & self->detail))
            end_writes(w, lane, m);
        if (!((m->phase ^ awaited) & self->detail)) {
            failed |= lane_bits[lane];
            w->awaited = m;
            w->awaited_at = self;
        } else if (m != acquired) {
            order_acquire(w, completed_clock(w, acquired = m));
            trace_await(w, m->last_gate);
        }
    }
    if (failed && self->variant && !w->cluster->timed_out) {
        w->counters->warp_instructions--;
        w->moved = true;
        warp_park(w, active, self, w->current.frame, PATH_WAITING)->barrier = MEMORY_BARRIER;
        return;
    }
    EACH_ACTIVE (lane, active)
        set_lane(w, &self->operands[0], lane, !(failed >> lane & 1));
    if (failed)
        w->poll = mix(w->poll, failed) | 1;
    else
        w->awaited = NULL;
}

static void prepare_phase_wait(reader *r, instruction *self)
{
    const bool parity = has_modifier(r, "parity");
    prepare_mbarrier(r, self);
    read_operands(r, self, parity ? "Pmi?i" : "Pml?i");
    self->detail = parity ? 1 : UINT32_MAX;
}

LANEWISE(pending_count, u32, u64, u32, u32, a >> PENDING_SHIFT)

static void reduce_lane(const warp *w, memory_access *a, int lane, char *memory)
{
    const instruction *self = w->executing;
    atomic_apply(self, self->types[0], memory, a->data + lane * a->stride, a->size, 0, false);
}

/* st.async and red.async. `detail` is the kind of access. */
EXECUTE(execute_signalling_store)
{
    const uint32_t step = ptx_types[self->types[0]].bits / 8;
    memory_access a;
    access_begin(&a, self, self->detail, active, step * self->vector);
    a.flags = a.kind == ACCESS_UPDATE ? FLAG_STRONG : 0;
    a.update = reduce_lane;
    access_take_addresses(w, &a, &self->operands[0]);
    access_pack(w, &a, self, &self->operands[1]);
    access_perform(w, &a);
    mbarrier *m = NULL;
    EACH_ACTIVE (lane, active) {
        m = find_again(w, self, &self->operands[1 + self->vector], lane, m);
        order_release(w, m->clocks);
        add_bytes(w, lane, m, -(s64)a.size);
        trace_signal(w, &m->gate);
        complete_if_done(w, m);
    }
}

static void prepare_signalling_store(reader *r, instruction *self)
{
    const uint32_t size = ptx_types[self->types[0]].bits / 8 * self->vector;
    if (size > MAX_ACCESS_BYTES)
        reject(r, "an access may have at most %d bytes", MAX_ACCESS_BYTES);
    expect_group(r, 1, self->vector);
    self->detail = *r->opcode->text == 's' ? ACCESS_WRITE : ACCESS_UPDATE;
    note_access(r, SPACE_SHARED, MIN(size, sizeof valid_mark));
}

bool mbarriers_time_out(cluster *c)
{
    bool woke = false;
    for (int rank = 0; rank < c->launch->cluster_blocks; rank++)
        woke |= c->blocks[rank].mbarriers && wake(c, &c->blocks[rank]);
    c->timed_out |= woke;
    return woke;
}

void mbarrier_report_deadlock(warp *w)
{
    const mbarrier *m = w->awaited;
    if (!m)
        return;
    w->executing = w->awaited_at;
    fault(w, first_lane(w->paths->mask), CUDA_ERROR_LAUNCH_TIMEOUT,
          "deadlock: phase %u of the mbarrier at offset %u of shared memory can never complete; it "
          "waits for %d of %d arrivals and %d bytes",
          m->phase, m->offset - SHARED_BASE, m->pending, m->expected, m->bytes);
}

void mbarriers_note_exit(warp *w)
{
    for (const mbarrier *m = w->block->mbarriers; m; m = m->next)
        check_idle(w, 0, m, "the block exits");
}

void mbarriers_destroy(block *b)
{
    for (mbarrier *m = b->mbarriers, *next; m; m = next) {
        next = m->next;
        transfers_drop(b->warps->cluster, &m->writes);
        free(m);
    }
    b->mbarriers = NULL;
}

#define PLAIN .prepare = prepare_mbarrier
#define LOCAL " shared|shared::cta? b64"
#define ANYWHERE " " SHARED "? b64"
#define SIGNALLING " shared::cluster? mbarrier::complete_tx::bytes "

const form mbarrier_forms[] = {
    {"mbarrier init" LOCAL, "mi", .execute = execute_initialize, PLAIN, 80},
    {"mbarrier inval" LOCAL, "m", .execute = execute_invalidate, PLAIN, 80},
    {"mbarrier #arrive|arrive_drop noComplete? release|relaxed? cta|cluster?" ANYWHERE, "Lm?i",
     .execute = execute_arrive, .prepare = prepare_arrive, 80},
    {"mbarrier #arrive|arrive_drop expect_tx release|relaxed? cta|cluster?" ANYWHERE, "Lmi",
     .execute = execute_arrive, .prepare = prepare_arrive, 90},
    {"mbarrier #expect_tx|complete_tx relaxed? cta|cluster?" ANYWHERE, "mi",
     .execute = execute_count_bytes, PLAIN, 90},
    {"mbarrier test_wait parity? acquire|relaxed? cta|cluster?" LOCAL, .execute = execute_wait,
     .prepare = prepare_phase_wait, 80},
    {"mbarrier #test_wait|try_wait parity? acquire|relaxed? cta|cluster?" LOCAL,
     .execute = execute_wait, .prepare = prepare_phase_wait, 90},
    {"mbarrier pending_count b64", "Il", pending_count, .since = 80},
    {"cp async mbarrier arrive noinc?" LOCAL, "m", .execute = execute_copy_arrive,
     .prepare = prepare_copy_arrive, 80},
    {"st async weak?" SIGNALLING "v2|v4? b32|b64|u32|u64|s32|s64|f32|f64", "mt*m",
     .execute = execute_signalling_store, .prepare = prepare_signalling_store, 90},
    {"red async relaxed cluster" SIGNALLING REDUCTIONS " b32|u32|s32|u64", "mtm",
     .execute = execute_signalling_store, .prepare = prepare_signalling_store, 90},
    {0},
};
