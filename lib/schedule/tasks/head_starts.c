/* Which GEMMs start during their block's task before, in the other half of its shared memory. */
#include "base/integer.h"
#include "kernel/attention/layout.h"
#include "kernel/choose.h"
#include "kernel/gemm/layout.h"
#include "schedule/tasks/table.h"

#include <string.h>

static bool has_weights(const task_table *table, int body)
{
    FOR_EACH (row, &table->rows) {
        if (!row->step->kernel || row->body != body)
            continue;
        bool has_some = false;
        FOR_EACH (mapped, &row->step->kernel->tensor_maps)
            has_some |= !table_writes(table, row->step->buffers.items[mapped->operand]);
        REQUIRE(has_some);
    }
    return true;
}

/* The same kernel with as many stages as fit, or NULL. It has the same arrays, maps and bits. */
static const plan_kernel *fit_stages(arena *memory, const task_table *table,
                                     const plan_kernel *kernel, int bytes)
{
    enum { FEWEST_STAGES = 4 }; /* that keep device memory busy */
    const int64_t fewest = minimum(kernel->layout->gemm->steps, FEWEST_STAGES);
    kernel_problem problem = kernel->layout->problem;
    problem.scope.shared_bytes = bytes - problem.prologue.shared_bytes;
    const config_list list = list_configs(table->memory, &problem, true);
    FOR_EACH (config, &list.configs) {
        kernel_config like = *config;
        like.stages = kernel->config.stages;
        if (config->stages < fewest || memcmp(&like, &kernel->config, sizeof like) != 0)
            continue;
        plan_kernel *other = lay_out_again(memory, kernel, config);
        if (slot_shared_bytes(other) <= bytes)
            return other;
    }
    return NULL;
}

static void give_head_start(arena *memory, const task_table *table, bool may_configure, int bytes,
                            task_body *body)
{
    const plan_kernel *kernel = body->kernel;
    if (body->slot_bytes > bytes)
        kernel = may_configure ? fit_stages(memory, table, kernel, bytes) : NULL;
    if (!kernel)
        return;
    body->kernel = kernel;
    body->slot_bytes = (int)slot_shared_bytes(kernel);
    body->has_head_start = true;
}

/* A producer has ended once it has asked for its last stage. Returns -1 if there is none. */
static int find_spare_warp(const task_body *body, int workers)
{
    const kernel_layout *layout = body->kernel->layout;
    if (is_gemm_with_producer(body->kernel))
        return layout->gemm->pipeline.warps;
    if (body->kernel->is_specialised && layout->problem.kind == KERNEL_ATTENTION)
        return layout->attention->pipelines->warps;
    return body->slots * body->kernel->threads < workers ? workers / WARP_SIZE - 1 : -1;
}

bool shape_with_head_starts(arena *memory, const task_table *table, bool may_configure,
                            task_launch *launch)
{
    const int most = room_beside_table(table) / 2 / PANEL_ALIGNMENT * PANEL_ALIGNMENT;
    launch->bodies.items = COPY_ARRAY(memory, launch->bodies.items, launch->bodies.count);
    bool has_any = false;
    for (int i = 0; i < launch->bodies.count; i++) {
        task_body *body = &launch->bodies.items[i];
        if (is_gemm_with_producer(body->kernel) && gemm_may_load_early(body->kernel) &&
            has_weights(table, i))
            give_head_start(memory, table, may_configure, most, body);
        has_any |= body->has_head_start;
    }
    int64_t largest = 0;
    FOR_EACH (body, &launch->bodies) {
        const int64_t bytes = (int64_t)body->slots * body->slot_bytes;
        body->spare_warp = find_spare_warp(body, launch->workers);
        body->leaves_half = bytes <= most && body->spare_warp >= 0;
        if (body->leaves_half)
            launch->half_bytes = (int)maximum(launch->half_bytes, round_up(bytes, PANEL_ALIGNMENT));
        largest = maximum(largest, bytes);
    }
    launch->slots_bytes = (int)maximum(largest, 2 * (int64_t)launch->half_bytes);
    return has_any;
}
