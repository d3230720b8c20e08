#include "schedule/persistent/evict.h"

#include "base/integer.h"
#include "base/map.h"
#include "schedule/estimate.h"
#include "schedule/workspace.h"

#include <stdlib.h>

/* An array is worth moving if it has one part in so many of the shared memory. */
enum { SMALLEST_SHARE = 32, MOST_TRIED = 64 };

typedef struct {
    plan_buffer *buffer;
    int position;
    double waits; /* the round trips of the steps that read it, for each of its bytes */
} candidate;

typedef struct {
    arena *memory;
    int64_t least_bytes;
    VECTOR(candidate *) all;
    map by_buffer;
} candidates;

static void count_waits(candidates *found, const plan_steps *steps, double runs)
{
    FOR_EACH (step, steps) {
        FOR_EACH (buffer, &(*step)->buffers) {
            if ((*buffer)->space != SPACE_WORKSPACE || (*buffer)->bytes < found->least_bytes)
                continue;
            void **slot = MAP_SLOT(&found->by_buffer, *buffer);
            if (!*slot) {
                const candidate added = {(plan_buffer *)*buffer, found->all.count};
                *slot = COPY_ARRAY(found->memory, &added, 1);
                PUSH(found->memory, &found->all, *slot);
            }
            const plan_kernel *inner = (*step)->kernel;
            if (!plan_step_writes(*step, (int)(buffer - (*step)->buffers.items)))
                ((candidate *)*slot)->waits +=
                    runs * (inner ? inner->work.loads * (double)inner->blocks : 1) /
                    (double)(*buffer)->bytes;
        }
        FOR_EACH (body, &(*step)->bodies)
            count_waits(found, body, runs * runs_of(*step));
    }
}

static int idlest_first(const void *left, const void *right)
{
    const candidate *a = *(candidate *const *)left, *b = *(candidate *const *)right;
    return a->waits != b->waits ? (a->waits > b->waits ? 1 : -1) : a->position - b->position;
}

static int64_t count_waves(const persistent_kernel *kernel, int64_t shared_bytes,
                           const gpu_target *target)
{
    return ceiling_divide(ceiling_divide(kernel->blocks, target->machine->multiprocessors),
                          most_resident_blocks(kernel->threads, (int)shared_bytes, target));
}

/* The most that the workspace can be, if the kernel is to take fewer waves. Not positive if that
 * would take over half of its shared memory away. */
static int64_t workspace_allowed(const plan *program, const persistent_kernel *kernel)
{
    const int64_t waves = count_waves(kernel, kernel->shared_bytes, program->target);
    for (int64_t saved = 0; 2 * saved < kernel->shared_bytes; saved += INNER_SHARED_ALIGNMENT)
        if (count_waves(kernel, kernel->shared_bytes - saved, program->target) < waves)
            return program->workspace_bytes - saved;
    return 0;
}

static bool fits_with(plan *program, plan_buffer *buffer, plan_space space, int64_t allowed)
{
    buffer->space = space;
    pack_workspace(program);
    return program->workspace_bytes <= allowed;
}

/* The workspace may have several peaks, so arrays go until it fits. Then those come back that can.
 */
bool evict_idle_arrays(arena *scratch, plan *program, const persistent_kernel *kernel)
{
    REQUIRE(kernel->scope == SCOPE_WARP || kernel->scope == SCOPE_BLOCK);
    const int64_t allowed = workspace_allowed(program, kernel);
    REQUIRE(allowed > 0 && program->workspace_bytes <= kernel->shared_bytes);
    candidates found = {scratch, kernel->shared_bytes / SMALLEST_SHARE,
                        .by_buffer = {.memory = scratch}};
    count_waits(&found, &program->steps, 1);
    REQUIRE(found.all.count);
    qsort((void *)found.all.items, (size_t)found.all.count, sizeof(candidate *), idlest_first);

    int last = 0;
    while (!fits_with(program, found.all.items[last]->buffer, SPACE_SCRATCH, allowed))
        REQUIRE(++last < minimum(found.all.count, MOST_TRIED));
    int64_t evicted_bytes = 0;
    for (int i = last; i >= 0; i--) {
        plan_buffer *buffer = found.all.items[i]->buffer;
        if (fits_with(program, buffer, SPACE_WORKSPACE, allowed))
            continue;
        fits_with(program, buffer, SPACE_SCRATCH, allowed);
        buffer->offset = aligned_offset(evicted_bytes, buffer->bytes);
        evicted_bytes = buffer->offset + buffer->bytes;
    }
    return true;
}
