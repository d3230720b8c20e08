#include "schedule/persistent/verifier.h"

#include "base/activity.h"
#include "base/integer.h"

typedef struct {
    int64_t start, end;
} byte_range;

typedef struct {
    arena *scratch;
    diagnostic *error;
    const persistent_kernel *kernel;
    int64_t slots_bytes;     /* the most that any step's slots take */
    VECTOR(byte_range) kept; /* the distinct ranges of kept weights */
    bool is_repeating;       /* in some loop's second trip */
} checker;

static bool fail(const checker *checking, const plan_step *step, const char *fault)
{
    return diagnose_internal(checking->error,
                             step && step->fusion ? step->fusion->origin.where : NOWHERE,
                             "in a persistent kernel, %s %s",
                             !step          ? "the layout"
                             : step->kernel ? step->kernel->name
                                            : "a decision",
                             fault);
}

static byte_range range_of(const plan_buffer *buffer)
{
    return (byte_range){.start = buffer->offset, .end = buffer->offset + buffer->bytes};
}

static bool ranges_meet(byte_range a, byte_range b)
{
    return a.start < b.end && b.start < a.end;
}

/* Scopes and memory */

static void note_kept(checker *checking, const device_step *own)
{
    const byte_range range = {.start = own->kept_offset,
                              .end = own->kept_offset + own->slots * own->rounds * own->kept_bytes};
    FOR_EACH (known, &checking->kept)
        if (known->start == range.start && known->end == range.end)
            return;
    PUSH(checking->scratch, &checking->kept, range);
}

static bool check_inner_kernel(checker *checking, const plan_step *step)
{
    const persistent_kernel *kernel = checking->kernel;
    const plan_kernel *inner = step->kernel;
    if (step->device.slots < 1 || step->device.slots * inner->threads > kernel->threads)
        return fail(checking, step, "has more threads than the block");
    for (int i = 0; i < inner->operand_count; i++)
        if (feeds_panel(step, i) && !is_in_device_memory(step->buffers.items[i]))
            return fail(checking, step, "copies a panel from outside device memory");
    for (int i = inner->operand_count; i < step->buffers.count; i++) {
        const plan_buffer *written = step->buffers.items[i];
        if (written->space == SPACE_OPERAND || written->space == SPACE_COORDINATE ||
            written->original)
            return fail(checking, step, "writes an operand");
        if (sharers_of(kernel, written) != step->device.scope)
            return fail(checking, step, "writes a buffer of another scope");
    }
    checking->slots_bytes =
        maximum(checking->slots_bytes,
                step->device.slots * round_up(inner->shared_bytes, INNER_SHARED_ALIGNMENT));
    if (step->device.kept_bytes && !step->device.keeps_in_registers)
        note_kept(checking, &step->device);
    return true;
}

static bool check_scopes(checker *checking, const plan_steps *steps)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        const device_step *own = &step->device;
        if (step->executor != EXECUTOR_DEVICE || (!step->kernel && !step->bodies.count))
            return fail(checking, step, "is a step of the host's");
        if (scope_is_wider(wider_scope(own->scope, wider_scope(own->barrier, own->entry_barrier)),
                           checking->kernel->scope))
            return fail(checking, step, "has a wider scope than the kernel");
        if (step->kernel)
            TRY(check_inner_kernel(checking, step));
        FOR_EACH (body, &step->bodies)
            TRY(check_scopes(checking, body));
    }
    return true;
}

static bool check_memory(checker *checking)
{
    const persistent_kernel *kernel = checking->kernel;
    VECTOR(byte_range) shared = {0};
    PUSH(checking->scratch, &shared, (byte_range){.end = checking->slots_bytes});
    FOR_EACH (range, &checking->kept)
        PUSH(checking->scratch, &shared, *range);
    byte_range packed = {.start = INT64_MAX};
    FOR_EACH (each, &kernel->buffers) {
        const plan_buffer *buffer = *each;
        if (buffer->space == SPACE_SHARED && buffer->is_packed)
            packed = (byte_range){.start = minimum(packed.start, buffer->offset),
                                  .end = maximum(packed.end, range_of(buffer).end)};
        else if (buffer->space == SPACE_SHARED)
            PUSH(checking->scratch, &shared, range_of(buffer));
        if ((buffer->space == SPACE_SCRATCH && range_of(buffer).end > kernel->scratch_bytes) ||
            (buffer->space == SPACE_COUNTERS && range_of(buffer).end > kernel->counter_bytes))
            return fail(checking, NULL, "goes past its device memory");
    }
    PUSH(checking->scratch, &shared, packed);
    FOR_EACH (range, &shared) {
        if (range->end > kernel->shared_bytes)
            return fail(checking, NULL, "goes past its shared memory");
        for (const byte_range *other = shared.items; other < range; other++)
            if (ranges_meet(*range, *other))
                return fail(checking, NULL, "uses some shared memory twice");
    }
    return true;
}

/* Races. A state says how each buffer has been used since its sharers last met, by id. It has one
 * more item, for the shared memory of the slots. */

typedef enum { WAS_READ = 1, WAS_WRITTEN = 2 } use;

static int state_size(const checker *checking)
{
    return checking->kernel->buffers.count + 1;
}

static void meet(const checker *checking, scope_level barrier, uint8_t *state)
{
    FOR_EACH (buffer, &checking->kernel->buffers)
        if (!scope_is_wider(sharers_of(checking->kernel, *buffer), barrier))
            state[(*buffer)->id] = 0;
    if (!scope_is_wider(narrower_scope(SCOPE_BLOCK, checking->kernel->scope), barrier))
        state[state_size(checking) - 1] = 0;
}

static bool races(const checker *checking, const plan_step *step, int position,
                  const uint8_t *state)
{
    const plan_buffer *own = step->buffers.items[position];
    const int clashes = plan_step_writes(step, position) ? WAS_READ | WAS_WRITTEN : WAS_WRITTEN;
    if (own->is_packed)
        FOR_EACH (other, &checking->kernel->buffers)
            if ((*other)->space == own->space && state[(*other)->id] & clashes &&
                ranges_meet(range_of(own), range_of(*other)))
                return true;
    return state[own->id] & clashes;
}

/* An inner kernel, or the reading of a decision. */
static bool run_accesses(const checker *checking, const plan_step *step, uint8_t *state)
{
    meet(checking, step->device.barrier, state);
    uint8_t *slots = &state[state_size(checking) - 1];
    const bool uses_slots = step->kernel && step->kernel->shared_bytes;
    bool has_race = uses_slots && *slots;
    for (int i = 0; i < step->buffers.count; i++)
        has_race |= races(checking, step, i, state);
    if (has_race)
        return fail(checking, step, "races with an earlier step");
    for (int i = 0; i < step->buffers.count; i++)
        state[step->buffers.items[i]->id] |= plan_step_writes(step, i) ? WAS_WRITTEN : WAS_READ;
    *slots |= uses_slots;
    return true;
}

static void add_uses(const checker *checking, uint8_t *state, const uint8_t *other)
{
    for (int i = 0; i < state_size(checking); i++)
        state[i] |= other[i];
}

static bool run_steps(checker *checking, const plan_steps *steps, uint8_t *state);

static bool run_branches(checker *checking, const plan_step *step, uint8_t *state)
{
    TRY(run_accesses(checking, step, state));
    const uint8_t *before = COPY_ARRAY(checking->scratch, state, state_size(checking));
    for (int i = 0; i < step->bodies.count; i++) {
        uint8_t *after = i ? COPY_ARRAY(checking->scratch, before, state_size(checking)) : state;
        TRY(run_steps(checking, &step->bodies.items[i], after));
        add_uses(checking, state, after);
    }
    return true;
}

/* A while may end after any test, so it leaves what each of those does. */
static bool run_trip(checker *checking, const plan_step *step, uint8_t *state)
{
    if (step->kind == STEP_REPEAT)
        return run_steps(checking, &step->bodies.items[0], state);
    uint8_t *after = COPY_ARRAY(checking->scratch, state, state_size(checking));
    TRY(run_steps(checking, &step->bodies.items[1], after));
    TRY(run_steps(checking, &step->bodies.items[0], after));
    TRY(run_accesses(checking, step, after));
    add_uses(checking, state, after);
    return true;
}

/* A loop's second trip meets all that any later one does. Within that, an inner loop takes one
 * trip: what its trips do to one another was seen the first time. */
static bool run_loop(checker *checking, const plan_step *step, uint8_t *state)
{
    const int64_t trips = step->kind == STEP_WHILE ? INT64_MAX : step->trip_count;
    if (step->kind == STEP_WHILE)
        TRY(run_steps(checking, &step->bodies.items[0], state) &&
            run_accesses(checking, step, state));
    if (trips >= 1)
        TRY(run_trip(checking, step, state));
    if (trips >= 2 && !checking->is_repeating) {
        checking->is_repeating = true;
        TRY(run_trip(checking, step, state));
        checking->is_repeating = false;
    }
    return true;
}

static bool run_steps(checker *checking, const plan_steps *steps, uint8_t *state)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        meet(checking, step->device.entry_barrier, state);
        TRY(step->kind == STEP_LAUNCH   ? run_accesses(checking, step, state)
            : step->kind == STEP_CHOOSE ? run_branches(checking, step, state)
                                        : run_loop(checking, step, state));
    }
    return true;
}

bool verify_persistent_kernel(const persistent_kernel *kernel, diagnostic *error)
{
    checker checking = {.scratch = arena_create(), .error = error, .kernel = kernel};
    const bool succeeded = check_scopes(&checking, &kernel->steps) && check_memory(&checking) &&
                           run_steps(&checking, &kernel->steps,
                                     NEW_ARRAY(checking.scratch, uint8_t, state_size(&checking)));
    arena_destroy(checking.scratch);
    return succeeded;
}
