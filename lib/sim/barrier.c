/* The named barriers of a block, and the barrier of a cluster. A warp arrives when all its live
 * lanes have. */
#include "sim/forms.h"
#include "sim/mbarrier.h"
#include "sim/predict/trace.h"
#include "sim/tensor_memory.h"

static void give_vote(const path *p, const named_barrier *barrier)
{
    const instruction *at = p->next - 1;
    if (!at->operands[0].written)
        return;
    const word answers[] = {barrier->votes, barrier->votes == barrier->threads,
                            barrier->votes != 0};
    EACH_ACTIVE (lane, p->mask)
        p->frame->registers[at->operands[0].offset + lane] = answers[at->variant];
}

static void open_if_complete(cluster *c, block *b, int id)
{
    named_barrier *barrier = &b->barriers[id];
    if (!barrier->arrived ||
        barrier->arrived < (barrier->expected ? barrier->expected : b->live_warps))
        return;
    int released = 0;
    for (warp *w = b->warps; w < b->warps + c->launch->block_warps; w++) {
        bool waited = false;
        for (path *p = w->paths; !w->arrived[id] && p < w->paths + w->path_count; p++) {
            if (p->state == PATH_WAITING && p->barrier == id) {
                p->state = PATH_READY;
                give_vote(p, barrier);
                waited = true;
            }
        }
        released += waited;
        if (waited)
            order_acquire(w, barrier->clock);
    }
    /* A warp that has exited counts as having arrived only where no number is given. */
    const int all = barrier->expected ? c->launch->block_warps : b->live_warps;
    if (released == all && barriers_raise_floor(c->launch))
        c->floor = order_tick(c);
    *barrier = (named_barrier){.clock = barrier->clock};
}

static void open_cluster_if_complete(cluster *c)
{
    if (!c->barrier_arrivals || c->barrier_arrivals < c->live_warps)
        return;
    c->barrier_arrivals = 0;
    c->barrier_phase++;
    c->watch.last_gate = c->watch.gate;
    c->watch.gate = 0;
    for (warp *w = c->warps; w < c->warps + c->launch->cluster_warps; w++)
        warp_wake(w, CLUSTER_BARRIER);
}

static bool is_waiting_at(const warp *w, int id)
{
    for (const path *p = w->paths; p < w->paths + w->path_count; p++)
        if (p->state == PATH_WAITING && p->barrier == id)
            return true;
    return false;
}

static void arrive_if_whole(warp *w, int id)
{
    if (!w->arrived[id] || w->live & ~w->arrived[id])
        return;
    w->arrived[id] = 0;
    if (id == CLUSTER_BARRIER) {
        w->cluster_phase = w->cluster->barrier_phase + 1;
        w->cluster->barrier_arrivals++;
        trace_signal(w, &w->cluster->watch.gate);
        open_cluster_if_complete(w->cluster);
    } else {
        order_release(w, w->block->barriers[id].clock);
        w->block->barriers[id].arrived++;
        trace_signal(w, &w->block->barriers[id].gate);
        if (is_waiting_at(w, id))
            trace_await(w, w->block->barriers[id].gate);
        open_if_complete(w->cluster, w->block, id);
    }
}

static void arrive(warp *w, int id, lanes active)
{
    w->arrived[id] |= active;
    w->moved = true;
    w->limit = 0;
    arrive_if_whole(w, id);
}

void barriers_note_exit(warp *w)
{
    cluster *c = w->cluster;
    for (int id = 0; id <= CLUSTER_BARRIER; id++)
        arrive_if_whole(w, id);
    if (w->live)
        return;
    if (!--w->block->live_warps) {
        mbarriers_note_exit(w);
        tensor_memory_note_exit(w);
    }
    c->live_warps--;
    c->barrier_arrivals -= w->cluster_phase > c->barrier_phase;
    if (!barriers_raise_floor(c->launch)) {
        order_release(w, w->block->barriers[0].clock);
        order_release(w, c->barrier_clock);
    }
    for (int id = 0; id < NAMED_BARRIERS; id++)
        if (w->block->barriers[id].arrived)
            open_if_complete(c, w->block, id);
    open_cluster_if_complete(c);
}

/* Checks the number of a barrier and the count of threads that follows it, and returns the first.
 */
static int choose_barrier(warp *w, const operand *number, bool counted, lanes active)
{
    const int lane = first_lane(active);
    const u32 id = lane_value(w, number, lane),
              threads = counted ? lane_value(w, number + 1, lane) : 0;
    if (id >= NAMED_BARRIERS || threads % WARP_SIZE || threads > MAX_BLOCK_THREADS)
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "there is no barrier %u of %u threads", id,
              threads);
    named_barrier *barrier = &w->block->barriers[id];
    const int expected = threads / WARP_SIZE, all = w->cluster->launch->block_warps;
    if (barrier->arrived &&
        (barrier->expected ? barrier->expected : all) != (expected ? expected : all))
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "warps disagree on how many threads barrier %u is for", id);
    barrier->expected = expected;
    return id;
}

static void wait_at(warp *w, const instruction *self, int id, lanes active)
{
    warp_park(w, active, self + 1, w->current.frame, PATH_WAITING)->barrier = id;
    arrive(w, id, active);
}

EXECUTE(execute_sync)
{
    wait_at(w, self, choose_barrier(w, self->operands, true, active), active);
}

EXECUTE(execute_arrive)
{
    arrive(w, choose_barrier(w, self->operands, true, active), active);
}

EXECUTE(execute_reduce)
{
    const int id = choose_barrier(w, self->operands + 1, self->operand_count == 4, active);
    const lanes ayes = predicate_lanes(w, &self->operands[self->operand_count - 1]) & active;
    w->block->barriers[id].threads += __builtin_popcount(active);
    w->block->barriers[id].votes += __builtin_popcount(ayes);
    wait_at(w, self, id, active);
}

/* The count of threads, which comes before the predicate, may be left out. */
static void prepare_reduce(reader *r, instruction *self)
{
    int commas = 0;
    for (const token *t = r->at; t->kind != TOKEN_END && !token_is(t, ";"); t++)
        commas += token_is(t, ",");
    read_operands(r, self, commas == 3 ? "Tiip" : "Tip");
}

EXECUTE(execute_cluster_arrive)
{
    if (self->variant == 0)
        order_release(w, w->cluster->barrier_clock);
    else
        order_pass_on_fences(w->cluster, w->cluster->barrier_clock);
    arrive(w, CLUSTER_BARRIER, active);
}

/* Lanes that must wait execute this again when the barrier has opened. */
EXECUTE(execute_cluster_wait)
{
    if (!(w->arrived[CLUSTER_BARRIER] & active) && w->cluster_phase <= w->cluster->barrier_phase) {
        order_acquire(w, w->cluster->barrier_clock);
        trace_await(w, w->cluster->watch.last_gate);
        return;
    }
    w->counters->warp_instructions--;
    warp_park(w, active, self, w->current.frame, PATH_WAITING)->barrier = CLUSTER_BARRIER;
}

const form barrier_forms[] = {
    {"bar|barrier cta? sync aligned?", "i?i", .execute = execute_sync},
    {"bar|barrier cta? arrive aligned?", "ii", .execute = execute_arrive},
    {"bar|barrier cta? red #popc|and|or aligned? u32|pred", .execute = execute_reduce,
     .prepare = prepare_reduce},
    {"barrier cluster arrive #release|relaxed? aligned?", "", .execute = execute_cluster_arrive},
    {"barrier cluster wait acquire? aligned?", "", .execute = execute_cluster_wait},
    {0},
};
