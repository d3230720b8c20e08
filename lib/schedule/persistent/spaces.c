/* Each buffer lies as near to the threads as it can, and each inner kernel is run by as few threads
 * as share what it writes. So a counter is in every thread's registers and every thread adds to it,
 * which spares a barrier. Sizes suggest a scope for each buffer, and the scopes of buffers and
 * steps then widen one another until they agree. */
#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/update/match.h"
#include "schedule/persistent/former.h"

#include <stdlib.h>

enum {
    MOST_THREAD_BYTES = 2048, /* of a buffer of its own, where a thread runs a part */

    /* In a wider scope, each thread or block repeats up to this much to be spared a barrier. */
    THREAD_REPEATS_BYTES = 8,
    THREAD_REPEATS_OPERATIONS = 256,
    BLOCK_REPEATS_BYTES = 8192,
    BLOCK_REPEATS_OPERATIONS = 16384,
    LONE_BLOCK_REPEATS_BYTES = 32768, /* of an inner kernel that has only one block to begin with */
};

typedef struct {
    former *forming;
    const persistent_kernel *kernel;
    scope_level *scopes; /* by buffer id; one that spans blocks for any in device memory */
    bool *is_stacked;    /* likewise */
    int *uses;           /* likewise: by how many steps, with those in loops counted twice */
    bool packs;          /* the scratch goes to shared memory as the plan packed it */
} chooser;

static const hlo_instruction *update_in(const plan_step *step)
{
    const kernel_problem *problem = inner_problem(step);
    return problem->kind == KERNEL_UPDATE ? problem->heroes.items[0] : NULL;
}

static bool needs_atomics(const plan_step *step)
{
    const hlo_instruction *update = update_in(step);
    return update && update->opcode == HLO_SCATTER && scatter_may_collide(update);
}

static int by_size(const void *a, const void *b)
{
    const plan_buffer *x = *(const plan_buffer *const *)a, *y = *(const plan_buffer *const *)b;
    return x->bytes != y->bytes ? (x->bytes > y->bytes ? 1 : -1) : x->id - y->id;
}

static bool is_common_result(const persistent_kernel *kernel, const plan_buffer *buffer)
{
    FOR_EACH (cut, &kernel->cuts)
        if (buffer->space == SPACE_RESULT && cut->dimensions.items[buffer->argument] < 0)
            return true;
    return false;
}

/* A result that is written once and never read is better made where it belongs. */
static bool gains_by_moving(const chooser *choosing, const plan_buffer *result)
{
    return !choosing->is_stacked[result->id] &&
           (choosing->uses[result->id] > 1 || is_common_result(choosing->kernel, result) ||
            choosing->kernel->scope == SCOPE_THREAD);
}

static int64_t room_for_buffers(const former *forming)
{
    const int limit = forming->target->block_shared_bytes;
    return spans_blocks(forming->kernel->scope) ? limit / 4 : limit - BLOCK_SCOPE_SHARED_BYTES;
}

/* Buffers that take turns in one place need more barriers. That is the price of having more parts
 * on a multiprocessor, or of fitting at all. */
static bool should_pack(const former *forming)
{
    const persistent_kernel *kernel = forming->kernel;
    const int64_t room = room_for_buffers(forming);
    REQUIRE(kernel->scope == SCOPE_BLOCK || kernel->scope == SCOPE_WARP);
    int64_t apart = 0;
    FOR_EACH (buffer, &kernel->buffers)
        apart += (*buffer)->space == SPACE_SCRATCH ? (*buffer)->bytes : 0;
    const int64_t turns =
        ceiling_divide(kernel->part_count, forming->target->machine->multiprocessors);
    return forming->program->workspace_bytes <= room && 2 * apart * turns > room;
}

/* Going by size alone. Small buffers have the first claim on shared memory. */
static void suggest_scopes(const chooser *choosing)
{
    const persistent_kernel *kernel = choosing->kernel;
    const int count = kernel->buffers.count;
    plan_buffer **sorted = COPY_ARRAY(choosing->forming->scratch, kernel->buffers.items, count);
    qsort((void *)sorted, (size_t)count, sizeof *sorted, by_size);
    int64_t room = room_for_buffers(choosing->forming) -
                   (choosing->packs ? choosing->forming->program->workspace_bytes : 0);
    for (int i = 0; i < count; i++) {
        const plan_buffer *buffer = sorted[i];
        const bool may_move = (buffer->space == SPACE_SCRATCH && buffer->is_packed) ||
                              (buffer->space == SPACE_RESULT && gains_by_moving(choosing, buffer));
        scope_level *scope = &choosing->scopes[buffer->id];
        const bool has_place = choosing->packs && buffer->is_packed;
        room -= may_move && !has_place ? round_up(buffer->bytes, WIDEST_ACCESS_BYTES) : 0;
        if (!may_move)
            *scope = buffer->space == SPACE_COORDINATE ? SCOPE_THREAD : SCOPE_GRID;
        else if (kernel->scope == SCOPE_THREAD)
            *scope = buffer->bytes <= MOST_THREAD_BYTES ? SCOPE_THREAD : SCOPE_GRID;
        else if (room < 0 && !has_place)
            *scope = SCOPE_GRID;
        else
            *scope = buffer->bytes <= THREAD_REPEATS_BYTES ? SCOPE_THREAD : SCOPE_BLOCK;
    }
}

/* Copies of an inner kernel must agree bit for bit, which atomics would not. */
static scope_level narrowest_scope(const plan_step *step)
{
    const kernel_work *work = &inner_problem(step)->work;
    const bool is_small =
        step->kernel->blocks == 1
            ? work->bytes <= LONE_BLOCK_REPEATS_BYTES
            : work->bytes <= BLOCK_REPEATS_BYTES && work->operations <= BLOCK_REPEATS_OPERATIONS;
    if (!is_repeatable(step) || needs_atomics(step) || !is_small)
        return SCOPE_GRID;
    return inner_runs_in(step, SCOPE_THREAD) && work->bytes <= BLOCK_REPEATS_BYTES &&
                   work->operations <= THREAD_REPEATS_OPERATIONS
               ? SCOPE_THREAD
               : SCOPE_BLOCK;
}

/* Scratch and counters do, and a GEMM's matrices however small. So do the other arrays of a kernel
 * that needs the grid, but for those as small as an index. */
static bool needs_device_memory(const plan_step *step, int position)
{
    return position >= step->kernel->operand_count + step->kernel->output_count ||
           feeds_panel(step, position) ||
           (!inner_runs_in(step, SCOPE_BLOCK) &&
            step->buffers.items[position]->bytes > THREAD_REPEATS_BYTES);
}

/* A step is run by all who share any of its outputs, so all its outputs are shared by them. True if
 * that widens the scope of a buffer. */
static bool settle_step(const chooser *choosing, plan_step *step)
{
    scope_level scope = narrowest_scope(step);
    for (int i = step->kernel->operand_count; i < step->buffers.count; i++)
        scope = wider_scope(scope, choosing->scopes[step->buffers.items[i]->id]);
    step->device.scope = narrower_scope(scope, choosing->kernel->scope);

    bool has_grown = false;
    for (int i = 0; i < step->buffers.count; i++) {
        scope_level *own = &choosing->scopes[step->buffers.items[i]->id];
        const scope_level needed = needs_device_memory(step, i) ? SCOPE_GRID
                                   : plan_step_writes(step, i)  ? step->device.scope
                                                                : SCOPE_THREAD;
        has_grown |= scope_is_wider(needed, *own);
        *own = wider_scope(*own, needed);
    }
    return has_grown;
}

/* Why the kernel cannot run a step, in words that follow the name of its inner kernel; or NULL. */
static const char *why_not_inner(const chooser *choosing, const plan_step *step)
{
    const persistent_kernel *kernel = choosing->kernel;
    const plan_kernel *inner = step->kernel;
    if (!inner_runs_in(step, kernel->scope))
        return "needs a wider scope";
    if (!is_repeatable(step) && (kernel->scope == SCOPE_THREAD || kernel->cuts.count))
        return "has blocks that talk through device memory";
    if (inner->threads % WARP_SIZE || inner->is_specialised || inner->tensor_maps.count)
        return "needs a launch to itself";
    if (kernel->scope == SCOPE_WARP && inner->threads > WARP_SIZE)
        return "needs more threads than a warp has";
    for (int i = 0; i < inner->operand_count; i++)
        if (feeds_panel(step, i) && step->buffers.items[i]->space == SPACE_COORDINATE)
            return "multiplies by its part's coordinate";
    for (int i = inner->operand_count; i < step->buffers.count; i++) {
        const plan_buffer *buffer = step->buffers.items[i];
        const bool stays = spans_blocks(choosing->scopes[buffer->id]);
        if (stays && is_common_result(kernel, buffer) && !choosing->is_stacked[buffer->id])
            return "writes a large result that all parts share";
        if (needs_atomics(step) && (kernel->scope == SCOPE_THREAD ||
                                    (stays && buffer->space == SPACE_RESULT && kernel->cuts.count)))
            return "needs atomics on a part's own array";
    }
    return NULL;
}

/* A result that is kept on the chip is copied out at the end. */
static bool move_buffers(const chooser *choosing, int64_t *shared_bytes)
{
    *shared_bytes = choosing->packs ? choosing->forming->program->workspace_bytes : 0;
    for (int id = 0, count = choosing->kernel->buffers.count; id < count; id++) {
        plan_buffer *buffer = choosing->kernel->buffers.items[id];
        if (spans_blocks(choosing->scopes[id]) || buffer->space == SPACE_COORDINATE)
            continue;
        if (buffer->space == SPACE_RESULT)
            TRY(add_final_copy(choosing->forming, buffer));
        buffer->space = choosing->scopes[id] == SCOPE_THREAD ? SPACE_REGISTERS : SPACE_SHARED;
        buffer->is_packed &= choosing->packs && buffer->space == SPACE_SHARED;
        if (buffer->space == SPACE_SHARED && !buffer->is_packed) {
            buffer->offset = *shared_bytes;
            *shared_bytes += round_up(buffer->bytes, WIDEST_ACCESS_BYTES);
        }
    }
    return true;
}

static void note_uses(const chooser *choosing, const plan_steps *steps, int weight)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        FOR_EACH (buffer, &step->buffers)
            choosing->uses[(*buffer)->id] += weight;
        if (step->kernel && update_in(step) && hlo_is_stacking(update_in(step)))
            choosing->is_stacked[LAST(&step->buffers)->id] = true;
        FOR_EACH (body, &step->bodies)
            note_uses(choosing, body, 2);
    }
}

bool choose_spaces(former *forming, int64_t *shared_bytes)
{
    const int count = forming->kernel->buffers.count;
    const chooser choosing = {.forming = forming,
                              .kernel = forming->kernel,
                              .scopes = NEW_ARRAY(forming->scratch, scope_level, count),
                              .is_stacked = NEW_ARRAY(forming->scratch, bool, count),
                              .uses = NEW_ARRAY(forming->scratch, int, count),
                              .packs = should_pack(forming)};
    note_uses(&choosing, &forming->kernel->steps, 1);
    suggest_scopes(&choosing);
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        FOR_EACH (step, &forming->launches)
            has_grown |= settle_step(&choosing, *step);
    }
    FOR_EACH (step, &forming->launches) {
        const char *reason = why_not_inner(&choosing, *step);
        if (reason)
            return diagnose(forming->refusal, NOWHERE, "%s %s", (*step)->kernel->name, reason);
    }
    bool stays[2] = {false, false}; /* by whether it is packed: the two kinds' offsets overlap */
    FOR_EACH (buffer, &forming->kernel->buffers)
        stays[(*buffer)->is_packed] |=
            (*buffer)->space == SPACE_SCRATCH && spans_blocks(choosing.scopes[(*buffer)->id]);
    if (stays[false] && stays[true])
        return diagnose(forming->refusal, NOWHERE, "some arrays are in device memory already");
    return move_buffers(&choosing, shared_bytes);
}
