/* A list scheduler for two streams, on estimated times. It keeps the order that it is given, which
 * is good for memory, and departs from it in three ways:
 * - The next large collectives start early, with the kernels that only prepare their operands.
 * - A small one waits for others that do not depend on it, and they go as one.
 * - A step that would wait for a collective lets later ones go first.
 * A persistent grid that runs beside a collective leaves some multiprocessors to it. */
#include "schedule/overlap.h"

#include "base/integer.h"
#include "cost/steps.h"
#include "hlo/collective.h"
#include "schedule/dependences.h"
#include "schedule/estimate.h"

#include <math.h>

enum {
    SMALL_BYTES = 4 << 20,     /* below which a collective's time is much in its latency */
    COMBINED_BYTES = 32 << 20, /* at which small ones stop waiting for more */
    MOST_STARTED_EARLY = 2,
    WINDOW = 512, /* of steps that are looked at */

    /* Reordering lengthens lives. They may pass the old peak by this much, by this part, or by the
     * size of one collective. */
    SPARE_BYTES = 8 << 20,
    SPARE_PART = 16,
};

typedef struct node node;
typedef VECTOR(node *) nodes;

/* One or more collectives that have started together. */
typedef struct {
    plan_step *step;
    double end;
    bool is_awaited;
} flight;

struct node {
    plan_step *step;
    const step_node *dependences;
    node *next;         /* among those that are still to run */
    int64_t live_bytes; /* while it runs, if those still to run keep their order */
    bool is_done, follows_small;
    const flight *flight;
};

typedef struct {
    arena *memory, *scratch;
    const gpu_target *target;
    plan_steps *out;
    node *all;   /* by the id of their dependences */
    node *first; /* that is still to run */
    int64_t byte_limit;
    VECTOR(flight *) flights;
    int awaited;                 /* how many of those */
    double now, link_busy_until; /* on the two streams */
} scheduler;

/* Dependences */

static bool is_collective(const node *each)
{
    return each->step->kind == STEP_COLLECTIVE;
}

static int64_t bytes_of(const node *collective)
{
    const plan_buffer *const *buffers = collective->step->buffers.items;
    return maximum(buffers[0]->bytes, buffers[1]->bytes);
}

static bool is_small(const node *each)
{
    return is_collective(each) && bytes_of(each) < SMALL_BYTES;
}

static node *node_for(const scheduler *self, const step_node *dependences)
{
    return &self->all[dependences->id];
}

static void build_graph(scheduler *self, plan_steps steps)
{
    const dependence_graph graph = find_dependences(self->scratch, steps);
    node *all = self->first = self->all = NEW_ARRAY(self->scratch, node, steps.count);
    for (int i = 0; i < steps.count; i++)
        all[i] = (node){.step = steps.items[i],
                        .dependences = graph.nodes.items[i],
                        .next = i + 1 < steps.count ? &all[i + 1] : NULL};
    int64_t live = 0, peak = 0, spare = SPARE_BYTES;
    for (node *each = all; each; each = each->next) {
        const workspace_turnover bytes = turnover_of(each->dependences);
        each->live_bytes = live + bytes.born;
        peak = maximum(peak, each->live_bytes);
        spare = maximum(spare, is_collective(each) ? bytes_of(each) : 0);
        live += bytes.born - bytes.dying;
        count_uses(each->dependences, 1);
    }
    for (node *each = all; each; each = each->next)
        count_uses(each->dependences, -1);
    self->byte_limit = peak + maximum(spare, peak / SPARE_PART);
}

/* Running steps */

static bool is_ready(const scheduler *self, const node *each)
{
    FOR_EACH (earlier, &each->dependences->predecessors)
        REQUIRE(node_for(self, *earlier)->is_done);
    return true;
}

/* For how long the collectives that have started will still hold their multiprocessors. */
static double seconds_in_flight(const scheduler *self)
{
    return self->awaited < self->flights.count ? fmax(0, self->link_busy_until - self->now) : 0;
}

/* A call with effects may use NCCL itself. A cooperative kernel cannot start until there is room
 * for all its blocks, so it either leaves some multiprocessors free to its end, or waits. */
static bool runs_alone(const scheduler *self, const plan_step *step)
{
    if (step->kind == STEP_CALL)
        return step->call->instruction->attributes->has_side_effect;
    REQUIRE(step->kind == STEP_LAUNCH && step->kernel->is_cooperative);
    return !step->kernel->most_blocks ||
           seconds_lost_beside_collective(estimate_step(step, self->target), step->kernel->blocks,
                                          self->target) >= seconds_in_flight(self);
}

/* The last of the collectives in flight that a ready step has to wait for, or NULL. */
static const flight *flight_before(const scheduler *self, const node *each)
{
    const flight *last = NULL;
    if (runs_alone(self, each->step) && self->awaited < self->flights.count)
        return LAST(&self->flights);
    FOR_EACH (earlier, &each->dependences->predecessors) {
        const flight *own = node_for(self, *earlier)->flight;
        if (own && !own->is_awaited && (!last || own->end > last->end))
            last = own;
    }
    return last;
}

static bool can_run_at_once(const scheduler *self, const node *each)
{
    REQUIRE(is_ready(self, each));
    const flight *needed = flight_before(self, each);
    return !needed || needed->end <= self->now;
}

/* One that nothing would run beside stays on the first stream, which saves two events. */
static void await_through(scheduler *self, const flight *last)
{
    while (last && !last->is_awaited) {
        flight *next = self->flights.items[self->awaited++];
        next->is_awaited = true;
        self->now = fmax(self->now, next->end);
        if (LAST(self->out) == next->step && !next->step->is_overlapped)
            continue;
        next->step->is_overlapped = true;
        plan_step *wait = NEW(self->memory, plan_step);
        *wait = (plan_step){STEP_AWAIT, .awaited = next->step};
        wait->buffers = next->step->buffers;
        PUSH(self->memory, self->out, wait);
    }
}

/* Takes a step out of the order. Those that it overtakes will find its arrays there. */
static void take(scheduler *self, node *taken)
{
    await_through(self, flight_before(self, taken));
    const workspace_turnover bytes = turnover_of(taken->dependences);
    node **link = &self->first;
    for (; *link != taken; link = &(*link)->next)
        (*link)->live_bytes += bytes.born - bytes.dying;
    *link = taken->next;
    count_uses(taken->dependences, 1);
}

static void start(scheduler *self, nodes together)
{
    flight *started = NEW(self->scratch, flight);
    plan_step *step = started->step = NEW(self->memory, plan_step);
    int64_t bytes = 0;
    FOR_EACH (each, &together) {
        take(self, *each);
        bytes += bytes_of(*each);
        PUSH(self->memory, &step->collectives, (*each)->step->collectives.items[0]);
    }
    for (int side = 0; side < 2; side++)
        FOR_EACH (each, &together) {
            (*each)->is_done = true;
            (*each)->flight = started;
            PUSH(self->memory, &step->buffers, (*each)->step->buffers.items[side]);
        }
    step->kind = STEP_COLLECTIVE;
    step->is_overlapped = self->awaited < self->flights.count;
    started->end = self->link_busy_until =
        fmax(self->now, self->link_busy_until) + collective_seconds(bytes, self->target);
    PUSH(self->scratch, &self->flights, started);
    PUSH(self->memory, self->out, step);
}

static void run(scheduler *self, node *chosen)
{
    if (is_collective(chosen)) {
        start(self, (nodes){&chosen, 1});
        return;
    }
    take(self, chosen);
    chosen->is_done = true;
    if (chosen->step->kernel && chosen->step->kernel->most_blocks && seconds_in_flight(self) > 0)
        chosen->step->spare_multiprocessors = collective_multiprocessors(self->target);
    self->now += estimate_step(chosen->step, self->target);
    PUSH(self->memory, self->out, chosen->step);
}

/* Choosing */

/* A walk through the steps that may go next. */
typedef struct {
    node *at;
    int passed;
    int64_t most_live; /* in any of those passed */
} window;

static void advance(window *view)
{
    view->most_live = maximum(view->most_live, view->at->live_bytes);
    view->at = ++view->passed < WINDOW ? view->at->next : NULL;
}

#define FOR_EACH_PENDING(view, self) \
    for (window view = {(self)->first}; (view).at; advance(&(view)))

/* May the step in view overtake those before it? A collective frees nothing until it ends. */
static bool fits(const scheduler *self, const window *view, int64_t also)
{
    const workspace_turnover bytes = turnover_of(view->at->dependences);
    const int64_t change = bytes.born - (is_collective(view->at) ? 0 : bytes.dying);
    return view->passed == 0 || change <= 0 || view->most_live + also + change <= self->byte_limit;
}

static bool is_large(const node *each)
{
    return is_collective(each) && !is_small(each);
}

/* The large collective that is all that depends on a launch, or NULL. */
static const node *prepared_by(const scheduler *self, const node *each)
{
    const step_nodes later = each->dependences->successors;
    const node *only = later.count == 1 ? node_for(self, later.items[0]) : NULL;
    return each->step->kind == STEP_LAUNCH && only && is_large(only) ? only : NULL;
}

static node *choose_early(const scheduler *self)
{
    int room = MOST_STARTED_EARLY - (self->flights.count - self->awaited);
    FOR_EACH_PENDING (view, self) {
        node *each = view.at;
        if (room <= 0)
            break;
        const node *prepared = prepared_by(self, each);
        const int64_t then_born = prepared ? bytes_of(prepared) : 0;
        if ((prepared || is_large(each)) && can_run_at_once(self, each) &&
            fits(self, &view, then_born))
            return each;
        room -= is_large(each);
    }
    return NULL;
}

/* Sends and receives all go through the communicator of every rank. */
static bool is_point_to_point(const hlo_instruction *collective)
{
    return collective->opcode == HLO_COLLECTIVE_PERMUTE || collective->opcode == HLO_ALL_TO_ALL;
}

static bool share_communicator(const node *a, const node *b)
{
    const hlo_instruction *x = a->step->collectives.items[0], *y = b->step->collectives.items[0];
    return is_point_to_point(x) || is_point_to_point(y)
               ? is_point_to_point(x) && is_point_to_point(y)
               : hlo_groups_equal(x->attributes->replica_groups, y->attributes->replica_groups);
}

/* The first small collective that is ready, with the others that can go with it. */
typedef struct {
    nodes members;
    bool may_grow;
} combination;

static combination combine(scheduler *self, nodes storage)
{
    combination found = {{storage.items, 0, storage.capacity}};
    int64_t bytes = 0;
    FOR_EACH_PENDING (view, self) {
        node *each = view.at;
        each->follows_small = false;
        FOR_EACH (earlier, &each->dependences->predecessors)
            each->follows_small |=
                !node_for(self, *earlier)->is_done && node_for(self, *earlier)->follows_small;
        if (!is_small(each) || each->follows_small ||
            (found.members.count && !share_communicator(each, found.members.items[0])))
            continue;
        if (view.passed && !can_run_at_once(self, each)) {
            found.may_grow |= found.members.count > 0;
        } else if (fits(self, &view, bytes)) {
            PUSH(self->scratch, &found.members, each);
            each->follows_small = true;
            if ((bytes += bytes_of(each)) >= COMBINED_BYTES)
                return (combination){found.members};
        }
    }
    return found;
}

/* While collectives are queued up, starting more would only take memory. */
static node *choose_in_order(const scheduler *self)
{
    const int oldest = self->flights.count - MOST_STARTED_EARLY;
    const bool has_backlog = oldest >= 0 && self->flights.items[oldest]->end > self->now;
    FOR_EACH_PENDING (view, self) {
        const node *each = view.at;
        const bool adds_to_backlog = is_large(each) || (prepared_by(self, each) &&
                                                        each->dependences->predecessors.count == 0);
        if (!is_small(each) && !(has_backlog && adds_to_backlog) && can_run_at_once(self, each))
            return fits(self, &view, 0) ? view.at : NULL;
    }
    return NULL;
}

static void schedule(scheduler *self)
{
    for (combination small = {0}; self->first;) {
        small = combine(self, small.members);
        node *next = NULL;
        if (small.may_grow || small.members.count == 0) {
            next = choose_early(self);
            next = next ? next : choose_in_order(self);
        }
        if (!next && small.members.count)
            start(self, small.members);
        else
            run(self, next ? next : self->first);
    }
    await_through(self, LAST(&self->flights));
}

/* Lists of steps */

static void arrange_run(arena *memory, const gpu_target *target, plan_steps run, plan_steps *out)
{
    if (!plan_communicates(&run)) {
        FOR_EACH (step, &run)
            PUSH(memory, out, *step);
        return;
    }
    scheduler self = {memory, arena_create(), target, out};
    build_graph(&self, run);
    schedule(&self);
    arena_destroy(self.scratch);
}

/* Nothing moves past control flow, or is in flight there. */
static void arrange(arena *memory, const gpu_target *target, plan_steps *steps)
{
    plan_steps arranged = {0}, run = {steps->items};
    FOR_EACH (step, steps) {
        if ((*step)->bodies.count == 0) {
            run.count++;
            continue;
        }
        arrange_run(memory, target, run, &arranged);
        run = (plan_steps){step + 1};
        FOR_EACH (body, &(*step)->bodies)
            arrange(memory, target, body);
        PUSH(memory, &arranged, *step);
    }
    arrange_run(memory, target, run, &arranged);
    *steps = arranged;
}

void overlap_collectives(arena *memory, plan *program)
{
    if (plan_communicates(&program->steps))
        arrange(memory, program->target, &program->steps);
}

bool plan_communicates(const plan_steps *steps)
{
    FOR_EACH (step, steps) {
        if ((*step)->kind == STEP_COLLECTIVE)
            return true;
        FOR_EACH (body, &(*step)->bodies)
            if (plan_communicates(body))
                return true;
    }
    return false;
}
