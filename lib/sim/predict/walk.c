/* The trace says which probes a warp executed, and the walk finds a way through the machine code
 * that passes their anchors in turn. It never evaluates a branch: to reach the next anchor it takes
 * the shortest way, which leaves out the slow paths that ptxas adds to divisions and waits.
 *
 * Each block that it passes is issued whole, and the anchors there stay open for later events until
 * the walk closes a loop. So a loop that ptxas has unrolled takes one trip for several of the
 * trace's, and code that it has predicated is paid for even where the trace skips it. Where no way
 * leads on, lanes have diverged, and the walk jumps to the other side. */
#include "sim/predict/walk.h"

#include <string.h>

enum { STRETCH_STEPS = 1024, HELPER_LENGTH = 100, TO_EXIT = 0, ANY_COPIES = 0 };

typedef struct {
    int from, probe, copies, may_loop;
} route_key;

typedef struct {
    route_key key;
    LIST(sass_edge) edges; /* last first; none if there is no way */
} route;

typedef struct {
    int search, distance, from;
    bool goes_back;
} reached_block;

/* The steps that carry out a probe and have no event yet, oldest first. */
typedef struct {
    int first, last; /* one more than an index in `open` */
    uint32_t latest_event;
} open_anchors;

typedef struct {
    int step, next;
} open_anchor;

struct walker {
    pool *memory;
    const machine_code *code;
    name_table routes;
    reached_block *reached;
    int *frontier, searches;

    /* The walk in hand. */
    pool *path_memory;
    warp_path path;
    open_anchors *probes;
    LIST(open_anchor) open;
    int block;
    int floor, signal_floor; /* anchors before these steps are closed */
};

walker *walker_create(pool *memory, const machine_code *code)
{
    walker *self = pool_allocate(memory, 1, sizeof *self);
    self->memory = memory;
    self->code = code;
    self->reached = pool_allocate(memory, code->sass.blocks.count, sizeof *self->reached);
    self->frontier = pool_allocate(memory, code->sass.blocks.count, sizeof *self->frontier);
    self->probes = pool_allocate(memory, code->probes.count, sizeof *self->probes);
    return self;
}

static int block_of_anchor(const walker *self, const probe *p, int anchor)
{
    return self->code->sass.instructions.items[p->anchors.items[anchor]].block;
}

static int copies_in(const walker *self, const probe *p, int home)
{
    int copies = 0;
    for (int i = 0; i < p->anchors.count; i++)
        copies += block_of_anchor(self, p, i) == home;
    return copies;
}

static bool is_goal(const walker *self, const route_key *key, int candidate)
{
    if (key->probe == TO_EXIT)
        return self->code->sass.blocks.items[candidate].exits;
    const int copies = copies_in(self, &self->code->probes.items[key->probe], candidate);
    return key->copies == ANY_COPIES ? copies : copies == key->copies;
}

/* A block's length is counted on entering it, so the first way to reach one is the shortest. */
static void reach_from(walker *self, const route_key *key, int from, int distance, int *count)
{
    const sass_block *blocks = self->code->sass.blocks.items;
    for (int i = 0; i < blocks[from].edges.count; i++) {
        const sass_edge edge = blocks[from].edges.items[i];
        const sass_block *to = &blocks[edge.to];
        if (self->reached[edge.to].search == self->searches || (edge.goes_back && !key->may_loop))
            continue;
        const int length = is_goal(self, key, edge.to)
                               ? 0
                               : to->end - to->first + (to->helper ? HELPER_LENGTH : 0);
        self->reached[edge.to] = (reached_block){self->searches, MAX(distance, 0) + length,
                                                 distance < 0 ? -1 : from, edge.goes_back};
        self->frontier[(*count)++] = edge.to;
    }
}

/* Dijkstra's search. The start has a negative distance, since a way may lead back to it. */
static void search(walker *self, route *found)
{
    int count = 0;
    self->searches++;
    reach_from(self, &found->key, found->key.from, -1, &count);
    while (count) {
        int *nearest = self->frontier;
        for (int *each = nearest + 1; each < self->frontier + count; each++)
            nearest =
                self->reached[*each].distance < self->reached[*nearest].distance ? each : nearest;
        int at = *nearest;
        *nearest = self->frontier[--count];
        if (is_goal(self, &found->key, at)) {
            for (; at >= 0; at = self->reached[at].from)
                APPEND(self->memory, &found->edges, (sass_edge){at, self->reached[at].goes_back});
            return;
        }
        reach_from(self, &found->key, at, self->reached[at].distance, &count);
    }
}

static const route *route_to(walker *self, route_key key)
{
    route *found = names_find(&self->routes, &key, sizeof key);
    if (!found) {
        found = pool_allocate(self->memory, 1, sizeof *found);
        found->key = key;
        names_bind(&self->routes, self->memory, &found->key, sizeof key, found);
        search(self, found);
    }
    return found;
}

/* An anchor that is sure to execute stands for its probe's latest event, until it gets its own. */
static void issue(walker *self, int index)
{
    const sass_instruction *at = &self->code->sass.instructions.items[index];
    open_anchors *list = &self->probes[at->probe];
    APPEND(self->path_memory, &self->path.steps,
           (step){index, at->is_guarded ? 0 : list->latest_event});
    if (!at->probe)
        return;
    APPEND(self->memory, &self->open, (open_anchor){self->path.steps.count - 1});
    *(list->first ? &self->open.items[list->last - 1].next : &list->first) = self->open.count;
    list->last = self->open.count;
}

/* A helper is taken to run straight through to its first return. */
static void enter(walker *self, int number)
{
    const sass_code *sass = &self->code->sass;
    const sass_block *entered = &sass->blocks.items[self->block = number];
    for (int i = entered->first; i < entered->end; i++)
        issue(self, i);
    for (int part = entered->helper; part && part < sass->blocks.count; part++) {
        for (int i = sass->blocks.items[part].first; i < sass->blocks.items[part].end; i++)
            APPEND(self->path_memory, &self->path.steps, (step){i});
        if (sass->blocks.items[part].returns)
            break;
    }
}

static bool follow(walker *self, route_key key)
{
    const route *way = route_to(self, key);
    for (int i = way->edges.count - 1; i >= 0; i--) {
        if (way->edges.items[i].goes_back)
            self->floor = self->path.steps.count;
        enter(self, way->edges.items[i].to);
    }
    return way->edges.count;
}

/* Whether the events from this one on would fill a block's copies of its probe. */
static bool fills(const walker *self, const event *first, int home, int copies)
{
    for (const event *e = first; e < self->path.end && copies; e++) {
        const probe *p = &self->code->probes.items[e->probe];
        if (p->leads && !copies_in(self, p, home))
            return false;
        copies -= e->probe == first->probe;
    }
    return !copies;
}

/* Of an unrolled loop and its remainders, the longest that has trips enough left. */
static int choose_copies(const walker *self, const event *e)
{
    const probe *p = &self->code->probes.items[e->probe];
    int most = ANY_COPIES;
    for (int i = 0, copies; p->anchors.count > 1 && i < p->anchors.count; i += copies) {
        const int home = block_of_anchor(self, p, i);
        copies = copies_in(self, p, home);
        if (copies > most && (copies == 1 || fills(self, e, home, copies)))
            most = copies;
    }
    return most;
}

static void go_to_anchor(walker *self, const event *e, bool may_loop)
{
    const int copies = choose_copies(self, e);
    if (follow(self, (route_key){self->block, e->probe, copies, may_loop}) ||
        follow(self, (route_key){self->block, e->probe, ANY_COPIES, may_loop}))
        return;
    const probe *p = &self->code->probes.items[e->probe];
    int nearest = 0;
    while (nearest + 1 < p->anchors.count && block_of_anchor(self, p, nearest + 1) <= self->block)
        nearest++;
    enter(self, block_of_anchor(self, p, nearest));
}

static bool has_way(walker *self, int from, const event *e, bool may_loop)
{
    return route_to(self, (route_key){from, e->probe, ANY_COPIES, may_loop})->edges.count;
}

/* ptxas may sink arithmetic past the wait that follows it. To go there first would be to pass the
 * wait, go back for it, and so pay for the block after it twice. */
static bool has_sunk(walker *self, const event *e, bool may_loop)
{
    const probe *witness = &self->code->probes.items[e->probe];
    const event *next = e + 1;
    if (witness->kind < PROBE_FLOAT || next == self->path.end || !next->probe)
        return false;
    const probe *wait = &self->code->probes.items[next->probe];
    return wait->kind == PROBE_SIGNAL && wait->anchors.count &&
           !has_way(self, block_of_anchor(self, witness, 0), next, false) &&
           has_way(self, self->block, next, may_loop) &&
           has_way(self, block_of_anchor(self, wait, 0), e, false);
}

static bool give_to_anchor(walker *self, const event *e)
{
    open_anchors *list = &self->probes[e->probe];
    const bool is_signal = self->code->probes.items[e->probe].kind == PROBE_SIGNAL;
    const int floor = is_signal ? MAX(self->floor, self->signal_floor) : self->floor;
    const uint32_t number = e - self->path.events + 1;
    if (!is_signal && !e->gate)
        list->latest_event = number;
    while (list->first) {
        const open_anchor *oldest = &self->open.items[list->first - 1];
        list->first = oldest->next;
        if (oldest->step < floor)
            continue;
        self->path.steps.items[oldest->step].event = number;
        if (is_signal)
            self->signal_floor = oldest->step + 1;
        return true;
    }
    return false;
}

/* Goes from an event on until there are `most` steps, or `enough` at the end of a loop's trip,
 * where no anchor stays open. Returns the first event that is left. */
static const event *walk_from(walker *self, const event *e, int enough, int most)
{
    bool has_looped = e > self->path.events; /* in the PTX, since the walk last moved */
    self->open.count = self->floor = self->signal_floor = 0;
    memset(self->probes, 0, self->code->probes.count * sizeof *self->probes);
    if (!has_looped)
        enter(self, 0);
    for (const probe *last = NULL; e < self->path.end && self->path.steps.count < most; e++) {
        if (!e->probe)
            continue;
        const probe *p = &self->code->probes.items[e->probe];
        has_looped |= last && p->at->rank <= last->at->rank;
        last = p;
        if (give_to_anchor(self, e) || !p->leads || has_sunk(self, e, has_looped))
            continue;
        if (p->anchors.count && has_looped && self->path.steps.count >= enough)
            break;
        if (p->anchors.count) {
            go_to_anchor(self, e, has_looped);
            has_looped = false;
        } else if (p->kind == PROBE_SIGNAL) {
            issue(self, p->stand_in);
        }
        give_to_anchor(self, e);
    }
    return e;
}

static void walk_to_exit(walker *self)
{
    if (!self->code->sass.blocks.items[self->block].exits)
        follow(self, (route_key){self->block, TO_EXIT});
}

warp_path walk_trace(walker *self, pool *memory, const warp_trace *trace, int most)
{
    const event *first = trace->events.items;
    self->path_memory = memory;
    self->path = (warp_path){first, first + trace->events.count};
    const uint64_t walked = walk_from(self, first, INT32_MAX, most) - first;
    self->path.share = walked < trace->total ? (double)walked / trace->total : 1;
    if (self->path.share == 1)
        walk_to_exit(self);
    return self->path;
}

bool walk_on(walker *self, pool *memory, warp_path *walked)
{
    if (!walked->rest)
        return false;
    self->path_memory = memory;
    self->path = *walked;
    self->path.steps.count = 0;
    self->block = walked->block;
    self->path.rest = walk_from(self, walked->rest, STRETCH_STEPS, INT32_MAX);
    self->path.block = self->block;
    if (self->path.rest == walked->end) {
        self->path.rest = NULL;
        walk_to_exit(self);
    }
    *walked = self->path;
    return walked->steps.count;
}
