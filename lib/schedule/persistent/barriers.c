/* A step needs a barrier if it reads what others may still be writing, or writes what they may
 * still be using. Loops are walked until what reaches their start has stopped changing. What comes
 * before a loop is left out of that, and is ended by one barrier there if it has to be. */
#include "schedule/dependences.h"
#include "schedule/persistent/former.h"

/* The barrier that would end the accesses to some storage so far. SCOPE_THREAD means none. A state
 * has one of these for each storage of the graph. */
typedef struct {
    scope_level reads, writes;
} pending;

typedef struct {
    arena *scratch;
    const persistent_kernel *kernel;
    const dependence_graph *graph;
    int count;
    map *trips; /* what each loop that has been walked leaves */
} walker;

static pending *nothing_pending(const walker *walking)
{
    pending *state = NEW_ARRAY(walking->scratch, pending, walking->count);
    for (int i = 0; i < walking->count; i++)
        state[i] = (pending){.reads = SCOPE_THREAD, .writes = SCOPE_THREAD};
    return state;
}

static scope_level barrier_needed(const walker *walking, const plan_step *step,
                                  const pending *state)
{
    scope_level needed = SCOPE_THREAD;
    FOR_EACH (access, &node_of(walking->graph, step)->accesses)
        FOR_EACH (other, &access->storage->overlapping) {
            needed = wider_scope(needed, state[(*other)->id].writes);
            if (access->writes)
                needed = wider_scope(needed, state[(*other)->id].reads);
        }
    return needed;
}

static void pass_barrier(const walker *walking, scope_level barrier, pending *state)
{
    for (pending *each = state; each < state + walking->count; each++) {
        each->reads = scope_is_wider(each->reads, barrier) ? each->reads : SCOPE_THREAD;
        each->writes = scope_is_wider(each->writes, barrier) ? each->writes : SCOPE_THREAD;
    }
}

static void take_step(const walker *walking, plan_step *step, pending *state)
{
    step->device.barrier = wider_scope(step->device.barrier, barrier_needed(walking, step, state));
    pass_barrier(walking, step->device.barrier, state);
    FOR_EACH (access, &node_of(walking->graph, step)->accesses) {
        pending *own = &state[access->storage->id];
        *(access->writes ? &own->writes : &own->reads) =
            sharers_of(walking->kernel, access->storage->buffer);
    }
}

static bool have_ended(const walker *walking, const pending *state)
{
    for (const pending *each = state; each < state + walking->count; each++)
        REQUIRE(each->reads == SCOPE_THREAD && each->writes == SCOPE_THREAD);
    return true;
}

/* The widest race that the barriers of a step, with all that it nests, leave between it and earlier
 * accesses. Takes from those what is sure to have ended after the step. */
static scope_level race_with(const walker *walking, const plan_step *step, pending *earlier)
{
    scope_level race = SCOPE_THREAD;
    pass_barrier(walking, step->device.entry_barrier, earlier);
    if (have_ended(walking, earlier))
        return race;
    const int first = step->kind == STEP_WHILE || (step->kind == STEP_REPEAT && step->trip_count);
    if (first)
        FOR_EACH (inner, step->bodies.items)
            race = wider_scope(race, race_with(walking, *inner, earlier));
    pass_barrier(walking, step->device.barrier, earlier);
    race = wider_scope(race, barrier_needed(walking, step, earlier));
    for (int i = first; i < step->bodies.count; i++) {
        pending *if_run = COPY_ARRAY(walking->scratch, earlier, walking->count);
        FOR_EACH (inner, &step->bodies.items[i])
            race = wider_scope(race, race_with(walking, *inner, if_run));
    }
    return race;
}

/* True if that added anything. */
static bool merge_into(const walker *walking, pending *state, const pending *other)
{
    bool has_grown = false;
    for (int i = 0; i < walking->count; i++) {
        has_grown |= scope_is_wider(other[i].reads, state[i].reads) ||
                     scope_is_wider(other[i].writes, state[i].writes);
        state[i] = (pending){.reads = wider_scope(state[i].reads, other[i].reads),
                             .writes = wider_scope(state[i].writes, other[i].writes)};
    }
    return has_grown;
}

static pending *walk(const walker *walking, const plan_steps *steps, const pending *before);

/* Places the barriers that the trips need among themselves, and returns what the last leaves. */
static pending *walk_trips(const walker *walking, plan_step *step)
{
    pending *start = nothing_pending(walking);
    for (;;) {
        pending *end = walk(walking, &step->bodies.items[0], start), *leaving = end;
        if (step->kind == STEP_WHILE) {
            take_step(walking, step, leaving);
            end = walk(walking, &step->bodies.items[1], leaving);
        }
        if (!merge_into(walking, start, end))
            return leaving;
    }
}

/* The trips do not depend on what is around the loop, so they are walked once, and not again each
 * time that an outer loop goes round. */
static void walk_loop(const walker *walking, plan_step *step, pending *state)
{
    pending *left = MAP_GET(walking->trips, step);
    if (!left) {
        left = walk_trips(walking, step);
        *MAP_SLOT(walking->trips, step) = left;
    }
    device_step *own = &step->device;
    own->entry_barrier = wider_scope(own->entry_barrier, race_with(walking, step, state));
    pass_barrier(walking, own->entry_barrier, state);
    merge_into(walking, state, left);
}

static pending *walk(const walker *walking, const plan_steps *steps, const pending *before)
{
    pending *state = COPY_ARRAY(walking->scratch, before, walking->count);
    FOR_EACH (each, steps) {
        plan_step *step = *each;
        if (step->kind == STEP_REPEAT || step->kind == STEP_WHILE) {
            walk_loop(walking, step, state);
            continue;
        }
        take_step(walking, step, state);
        if (step->kind == STEP_CHOOSE) {
            pending *after = nothing_pending(walking);
            FOR_EACH (body, &step->bodies)
                merge_into(walking, after, walk(walking, body, state));
            state = after;
        }
    }
    return state;
}

void place_barriers(const former *forming)
{
    const persistent_kernel *kernel = forming->kernel;
    if (kernel->scope == SCOPE_THREAD)
        return;
    const dependence_graph graph = find_dependences(forming->scratch, kernel->steps);
    const walker walking = {.scratch = forming->scratch,
                            .kernel = kernel,
                            .graph = &graph,
                            .count = graph.storages.count,
                            .trips = &(map){.memory = forming->scratch}};
    walk(&walking, &kernel->steps, nothing_pending(&walking));
}
