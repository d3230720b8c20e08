/* A model of events, and not of cycles. The warp that is ready earliest issues its next
 * instruction, and is ready again when ptxas's stall count, its scoreboards and its gate allow.
 * Each resource is a queue, known by the time at which it will be free. L2 and device memory take
 * every request as many times over as there are clusters that the replayed ones stand for.
 *
 * Times are in cycles of the multiprocessor. */
#include "sim/predict/replayer.h"

#include <math.h>

/* A resource that is this busy is the bound. */
static const double saturated = 0.75, near_tie = 0.9;

/* The order of warps */

static void schedule(replayer *r, runner *w)
{
    int at = r->turn_count++;
    for (; at && r->turns[(at - 1) / 2].time > w->ready; at = (at - 1) / 2)
        r->turns[at] = r->turns[(at - 1) / 2];
    r->turns[at] = (turn){w->ready, w};
}

static runner *take_earliest(replayer *r)
{
    runner *earliest = r->turns->runner;
    const turn last = r->turns[--r->turn_count];
    int at = 0;
    for (int child; (child = 2 * at + 1) < r->turn_count; at = child) {
        child += child + 1 < r->turn_count && r->turns[child + 1].time < r->turns[child].time;
        if (r->turns[child].time >= last.time)
            break;
        r->turns[at] = r->turns[child];
    }
    r->turns[at] = last;
    return earliest;
}

static gate *gate_of(const replayer *r, const runner *w, const event *e)
{
    return (e->flags & EVENT_OF_GRID ? r->grid_gates : w->seat->gates) + e->gate;
}

static void open_gate(replayer *r, gate *g)
{
    g->missing = 0;
    for (; g->waiting; g->waiting = g->waiting->next_waiting) {
        wait_until(r, g->waiting, g->opening);
        schedule(r, g->waiting);
    }
}

static void signal_gate(replayer *r, gate *g, deadline when)
{
    if (when.time > g->opening.time)
        g->opening = when;
    if (g->missing && !--g->missing)
        open_gate(r, g);
}

/* Words: see signals.h. An access has an event for each. */

static const event *next_word(const runner *w, const event *e)
{
    return e + 1 < w->path->end && !e[1].probe ? e + 1 : NULL;
}

static void update_word(replayer *r, word_queue *queue, double now)
{
    const double last = queue->served[queue->updates];
    queue->served[++queue->updates] = later(last, now) + r->meeting_cycles;
    for (runner **link = &queue->waiting, *w; (w = *link);) {
        if (w->awaited > queue->updates) {
            link = &w->next_waiting;
        } else {
            *link = w->next_waiting;
            schedule(r, w);
        }
    }
}

/* False if the warp is left waiting. As at a grid barrier, the poll that sees an update sets out a
 * round trip after it: half for the update's way, and half for the poll before, which just missed
 * it. The slowest of many pollers is that unlucky. */
static bool pass_words(replayer *r, runner *w, const event *first)
{
    for (const event *e = first; e && e->flags & EVENT_SIGNALS && !w->has_signalled;
         e = next_word(w, e))
        update_word(r, &r->words[e->gate], w->ready);
    w->has_signalled = true;
    for (const event *e = first; e && e->flags & EVENT_AWAITS; e = next_word(w, e)) {
        word_queue *queue = &r->words[e->gate];
        if (queue->updates < e->updates) {
            w->awaited = e->updates;
            w->next_waiting = queue->waiting;
            queue->waiting = w;
            return false;
        }
        const double way = e->updates && !(e->flags & EVENT_SIGNALS) ? r->far_latency : 0;
        wait_until(r, w, (deadline){queue->served[e->updates] + way, BOUND_FENCES});
    }
    return true;
}

/* Instructions */

static void count_on(runner *w, int scoreboard, deadline end)
{
    if (end.time > w->scoreboards[scoreboard].time)
        w->scoreboards[scoreboard] = end;
    w->groups[scoreboard][w->group_counts[scoreboard]++ % GROUPS_KEPT] =
        w->scoreboards[scoreboard].time;
}

static void issue(replayer *r, runner *w, const sass_instruction *at, const event *e)
{
    wait_until(r, w, (deadline){occupy(r, BOUND_ISSUE, w->pipes, w->ready, 1), BOUND_CHAIN});
    deadline end;
    do {
        end = carry_out(r, w, at, e);
        if (e && e->flags & EVENT_SIGNALS && !w->has_signalled)
            signal_gate(r, gate_of(r, w, e), end);
    } while (e && !(e->flags & EVENT_OF_WORD) && ++e < w->path->end && !e->probe);
    if (at->writes != NO_SCOREBOARD)
        count_on(w, at->writes, end);
    if (at->reads != NO_SCOREBOARD)
        count_on(w, at->reads,
                 at->unit == UNIT_COMMIT ? end : after(w, OPERAND_LATENCY, BOUND_CHAIN));
    w->has_signalled = false;
    w->next++;
    wait_until(r, w, after(w, at->stall, BOUND_CHAIN));
}

/* Clusters */

static void fill_seat(replayer *r, seat *place, double time)
{
    const sample *own = place->walked->sample;
    for (size_t i = 0; i < own->gates.count; i++)
        place->gates[i] = (gate){.missing = own->gates.items[i]};
    memset(place->fetch_ends, 0, (own->fetches + 1) * sizeof *place->fetch_ends);
    place->running = r->plan->sampling->warps;
    for (runner *w = place->runners; w < place->runners + place->running; w++) {
        if (r->plan->walker)
            *w->path =
                (warp_path){w->path->events, w->path->end, .share = 1, .rest = w->path->events};
        *w = (runner){w->path, w->path->steps.items, place, w->home, w->pipes, .ready = time};
        schedule(r, w);
    }
}

static void finish(replayer *r, const runner *w)
{
    seat *place = w->seat;
    if (w->path->share < 1) {
        r->share = w->path->share;
        r->first_end = r->last_end = w->ready;
        return;
    }
    place->end = later(place->end, w->ready);
    if (--place->running)
        return;
    r->last_end = later(r->last_end, place->end);
    if (++r->finished == r->seat_count)
        r->first_end = r->last_end;
    if (r->plan->rounds > 1)
        fill_seat(r, place, place->end + r->machine->block_cycles);
}

/* False if the warp is left waiting at the gate. */
static bool pass_gate(replayer *r, runner *w, const event *e)
{
    gate *g = gate_of(r, w, e);
    if (e->flags & EVENT_SIGNALS && !w->has_signalled) {
        w->has_signalled = true;
        signal_gate(r, g, after(w, BARRIER_LATENCY, NO_CAUSE));
    }
    if (g->missing) {
        w->next_waiting = g->waiting;
        g->waiting = w;
        return false;
    }
    wait_until(r, w, g->opening);
    return true;
}

static bool has_steps(const replayer *r, runner *w)
{
    if (w->path->steps.count && w->next < w->path->steps.items + w->path->steps.count)
        return true;
    if (!walk_on(r->plan->walker, r->path_memory, w->path))
        return false;
    w->next = w->path->steps.items;
    return true;
}

static bool gives_way(replayer *r, runner *w)
{
    if (!r->turn_count || r->turns->time >= w->ready)
        return false;
    schedule(r, w);
    return true;
}

/* Runs a warp for as long as no other is ready before it. */
static void run_warp(replayer *r, runner *w)
{
    while (has_steps(r, w)) {
        const sass_instruction *at = &r->code[w->next->instruction];
        const event *e = w->next->event ? &w->path->events[w->next->event - 1] : NULL;
        for (unsigned left = at->waits; left; left &= left - 1)
            wait_until(r, w, w->scoreboards[__builtin_ctz(left)]);
        if (e && e->flags & EVENT_OF_WORD) {
            if (gives_way(r, w) || !pass_words(r, w, e))
                return;
        } else if (e && e->flags & EVENT_AWAITS && !pass_gate(r, w, e)) {
            return;
        }
        if (gives_way(r, w))
            return;
        issue(r, w, at, e);
    }
    finish(r, w);
}

static double kept_share(const sampling *s)
{
    uint64_t events = 0;
    for (int i = 0; i < s->sample_count; i++)
        events += s->samples[i].work;
    return events ? (double)s->kept_events / events : 1;
}

/* Where a walk has passed over an update, the oldest word that is waited for gets it now. */
static bool supply_lost_updates(replayer *r)
{
    const sampling *s = r->plan->sampling;
    if (kept_share(s) < 1)
        return false;
    for (size_t i = 0; i < s->words.count && !r->turn_count; i++)
        while (r->words[i].waiting && !r->turn_count)
            update_word(r, &r->words[i], r->words[i].waiting->ready);
    return r->turn_count;
}

/* The samples of a cooperative launch may not all make the same meetings. */
static bool open_stuck_gates(replayer *r)
{
    if (r->plan->walker)
        return supply_lost_updates(r);
    for (seat *place = r->seats; place < r->seats + r->seat_count; place++) {
        for (runner *w = place->runners; w < place->runners + r->plan->sampling->warps; w++) {
            const bool is_live = w->next < w->path->steps.items + w->path->steps.count;
            const event *e =
                is_live && w->next->event ? &w->path->events[w->next->event - 1] : NULL;
            if (e && e->flags & EVENT_OF_GRID && gate_of(r, w, e)->waiting)
                open_gate(r, gate_of(r, w, e));
        }
    }
    return r->turn_count;
}

static void count_grid_signals(replayer *r, const walked_sample *walked)
{
    for (const warp_path *p = walked->paths; p < walked->paths + r->plan->sampling->warps; p++)
        for (const event *e = p->events; e < p->end; e++)
            if (e->flags & EVENT_OF_GRID && e->flags & EVENT_SIGNALS)
                r->grid_gates[e->gate].missing++;
}

static void seat_clusters(replayer *r, pool *memory)
{
    const replay_plan *plan = r->plan;
    const sampling *s = plan->sampling;
    const int blocks = s->request->cluster[0] * s->request->cluster[1] * s->request->cluster[2];
    const int block_warps = s->warps / blocks;
    r->seat_count = plan->sample_count * plan->depth;
    const int places = plan->walker ? (plan->sample_count - 1) / s->depth + 1 : plan->sample_count;
    r->multiprocessor_count = places * blocks;
    multiprocessor *homes = pool_allocate(memory, r->multiprocessor_count, sizeof *homes);
    r->seats = pool_allocate(memory, r->seat_count, sizeof *r->seats);
    r->turns = pool_allocate(memory, r->seat_count * s->warps, sizeof *r->turns);
    r->grid_gates = pool_allocate(memory, s->grid_gates + 1, sizeof *r->grid_gates);
    r->words = pool_allocate(memory, s->words.count, sizeof *r->words);
    for (size_t i = 0; i < s->words.count; i++)
        r->words[i].served = pool_allocate(memory, s->words.items[i].updates + 1, sizeof(double));
    r->fill_ends = pool_allocate(memory, s->fills.count, sizeof *r->fill_ends);
    r->path_memory = memory;
    for (int i = 0; i < r->seat_count; i++) {
        seat *place = &r->seats[i];
        const int own = plan->walker ? i % places : i / plan->depth;
        const int layer = plan->walker ? i / places : i % plan->depth;
        place->walked = &plan->samples[i / plan->depth];
        place->gates = pool_allocate(memory, place->walked->sample->gates.count, sizeof(gate));
        place->fetch_ends =
            pool_allocate(memory, place->walked->sample->fetches + 1, sizeof(double));
        place->runners = pool_allocate(memory, s->warps, sizeof(runner));
        for (int number = 0; number < s->warps; number++) {
            multiprocessor *home = &homes[own * blocks + number / block_warps];
            const int scheduler = (layer * block_warps + number % block_warps) % SCHEDULERS;
            place->runners[number] = (runner){&place->walked->paths[number], .home = home,
                                              .pipes = home->pipes[scheduler]};
        }
        if (s->grid_gates)
            count_grid_signals(r, place->walked);
        fill_seat(r, place, 0);
    }
}

/* The traces of all clusters were cut at one moment, if they were too long. Warps may then be left
 * waiting for what came after it, and the rest of the run is taken to go at the same pace. */
static void allow_for_cut(replayer *r)
{
    const sampling *s = r->plan->sampling;
    for (const seat *place = r->seats; place < r->seats + r->seat_count; place++)
        for (const runner *w = place->runners; w < place->runners + s->warps; w++)
            r->first_end = r->last_end = later(r->last_end, w->ready);
    r->share = kept_share(s);
}

static bound greatest(const double *amounts, bound first, bound end)
{
    bound best = first;
    for (bound each = first; each < end; each++)
        best = amounts[each] > amounts[best] ? each : best;
    return best;
}

static replay_result summarize(const replayer *r)
{
    const replay_plan *plan = r->plan;
    const double seconds = 1e-9 / plan->clock_ghz / r->share;
    const double first = later(r->first_end - r->head_start, 1);
    replay_result result = {first * seconds, (first + r->machine->block_cycles) * seconds};
    if (r->last_end > r->first_end)
        result.further_seconds = (r->last_end - r->first_end) / (plan->rounds - 1) * seconds;
    for (bound each = 0; each < BOUND_CHAIN; each++) {
        const int copies = each >= BOUND_L2       ? 1
                           : each >= BOUND_SHARED ? r->multiprocessor_count
                                                  : r->multiprocessor_count * SCHEDULERS;
        result.use[each] = r->spent[each] / copies / later(r->last_end - r->head_start, 1);
    }
    const bound port = greatest(result.use, BOUND_SHARED, BOUND_LINK);
    result.use[port] = result.use[BOUND_SHARED] + result.use[BOUND_L1];
    result.bound = greatest(result.use, 0, BOUND_CHAIN);
    /* The best products keep the port as busy as the tensor cores, and it is not to blame. */
    if (result.use[BOUND_TENSOR] > near_tie * result.use[result.bound])
        result.bound = BOUND_TENSOR;
    if (result.use[result.bound] < saturated)
        result.bound = greatest(r->spent, BOUND_CHAIN, BOUND_ATOMICS);
    return result;
}

replay_result replay(pool *memory, const replay_plan *plan)
{
    const machine *m = settings.machine;
    const double ghz = plan->clock_ghz;
    const double weight = plan->clusters / (plan->sample_count * plan->depth),
                 bytes = SECTOR_BYTES * weight;
    const double dirty_bytes = m->l2_megabytes * 1e6 / 4;
    replayer r = {plan,
                  m,
                  plan->sampling->code->sass.instructions.items,
                  m->l2_ns * ghz,
                  m->memory_ns * ghz,
                  m->far_l2_ns * ghz,
                  bytes * ghz / m->l2_gb_per_s,
                  bytes * ghz / plan->footprint->memory_gb_per_s,
                  .meeting_cycles = weight * m->atomic_ns * ghz,
                  .dirty_limit = dirty_bytes * ghz / m->memory_gb_per_s,
                  .share = 1};
    /* A few rounds stand for many, through most of which L2 is full. */
    r.dirty = plan->rounds > 1 ? r.dirty_limit : 0;
    seat_clusters(&r, memory);
    while (r.finished < r.seat_count * plan->rounds && r.share == 1 &&
           (r.turn_count || open_stuck_gates(&r)))
        run_warp(&r, take_earliest(&r));
    if (plan->walker)
        allow_for_cut(&r);
    return summarize(&r);
}
