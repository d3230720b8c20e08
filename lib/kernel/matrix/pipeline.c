#include "kernel/matrix/pipeline.h"

#include "base/integer.h"
#include "kernel/matrix/tma.h"

enum { WIDEST_SPAN_BYTES = 128 };

panel_plan cut_into_strips(panel_plan panel)
{
    const int size = hlo_type_bytes(panel.type);
    panel.bytes = (int)round_up((int64_t)panel.lines * panel.depth * size, PANEL_ALIGNMENT);
    panel.sharers = 1;
    panel.major = panel.is_depth_minor ? panel.lines : panel.depth;
    panel.minor = panel.is_depth_minor ? panel.depth : panel.lines;
    panel.span = (int)common_divisor(panel.minor, WIDEST_SPAN_BYTES / size);
    return panel;
}

panel_plan plan_panel(const matrix_operand *operand, const matrix_engine *engine, int side,
                      int lines, int depth, const kernel_scope *scope)
{
    const hlo_type type = engine->types[side];
    panel_plan panel = {.operand = operand,
                        .fill = is_copied_as(operand, type, scope) ? LOAD_CP_ASYNC : LOAD_COMPUTED,
                        .type = type,
                        .lines = lines,
                        .depth = depth,
                        .is_depth_minor = operand->is_depth_minor};
    panel.is_depth_minor |= hlo_type_bytes(type) == 1 && panel.fill == LOAD_COMPUTED;
    panel.swizzles_pairs = engine->unit == UNIT_TCGEN05 && type == HLO_F32 && !panel.is_depth_minor;
    if (type == HLO_F32 && engine->unit != UNIT_FMA && !engine->is_bf16x6)
        panel.rounding = engine->unit == UNIT_TCGEN05 || (engine->unit == UNIT_WGMMA && side == 1)
                             ? ROUNDED_IN_PLACE
                             : ROUNDED_IN_REGISTERS;
    return cut_into_strips(panel);
}

panel_plan plan_source_panel(const matrix_operand *source, int lines, int depth)
{
    *(is_packed_along_depth(source) ? &depth : &lines) /= source->packing;
    return cut_into_strips((panel_plan){.operand = source,
                                        .fill = LOAD_CP_ASYNC,
                                        .type = operand_type(source),
                                        .lines = lines,
                                        .depth = depth,
                                        .is_depth_minor = source->is_depth_minor});
}

bool loads_rows(const matrix_engine *engine, const panel_plan *rows)
{
    return engine->unit != UNIT_WGMMA || rows->rounding == ROUNDED_IN_REGISTERS ||
           (!rows->is_depth_minor && hlo_type_bytes(rows->type) != 2);
}

void add_to_pipeline(arena *memory, plan_kernel *kernel, pipeline_plan *pipeline, panel_plan panel)
{
    if (pipeline->has_producer && panel.fill == LOAD_CP_ASYNC && has_tensor_map(panel.operand)) {
        panel.fill = LOAD_TMA;
        panel.rounding = panel.rounding == NOT_ROUNDED ? NOT_ROUNDED : ROUNDED_BY_TMA;
        panel.tensor_map = kernel->tensor_maps.count;
        PUSH(memory, &kernel->tensor_maps, fit_tensor_map(&panel));
    }
    if (panel.fill != LOAD_BORROWED && panel.fill != LOAD_RESIDENT) {
        panel.offset = pipeline->stage_bytes;
        pipeline->stage_bytes += panel.bytes;
    }
    pipeline->panels[pipeline->panel_count++] = panel;
}

int producer_groups(const pipeline_plan *pipeline)
{
    if (pipeline->copy_warps)
        return pipeline->copy_warps / WARPGROUP_WARPS;
    return pipeline->has_producer ? 1 + pipeline->epilogue_warps / WARPGROUP_WARPS : 0;
}

void finish_pipeline(plan_kernel *kernel, pipeline_plan *pipeline, int bytes)
{
    pipeline->barrier_offset = bytes;
    kernel->shared_bytes =
        bytes + (pipeline->has_producer ? 2 * pipeline->stages * BARRIER_BYTES : 0) +
        (pipeline->epilogue_warps || pipeline->prologue_warps ? 2 * BARRIER_BYTES : 0);
    kernel->threads = WARP_SIZE * (pipeline->warps + producer_groups(pipeline) * WARPGROUP_WARPS);
    kernel->is_specialised = pipeline->has_producer;
}

/* The issuer is of the producer's warpgroup, unless all of that makes copies. */
void add_tensor_memory(plan_kernel *kernel, pipeline_plan *pipeline, tensor_memory_plan planned)
{
    enum { FEWEST_COLUMNS = 32 };
    planned.columns = (int)next_power_of_two(maximum(planned.columns, FEWEST_COLUMNS));
    planned.offset = kernel->shared_bytes;
    kernel->shared_bytes += (1 + SLOT_BARRIERS * planned.slots) * BARRIER_BYTES;
    bool has_copies = false;
    for (; pipeline; pipeline = (pipeline_plan *)pipeline->next) {
        pipeline->tensor_memory = planned;
        for (int i = 0; i < pipeline->panel_count; i++)
            has_copies |= pipeline->panels[i].fill == LOAD_CP_ASYNC;
    }
    kernel->threads += has_copies ? WARPGROUP_WARPS * WARP_SIZE : 0;
}

int steps_read_in_vain(const pipeline_plan *pipeline)
{
    for (int i = 0; i < pipeline->panel_count; i++)
        if (pipeline->panels[i].fill == LOAD_COMPUTED)
            return pipeline->stages - 1;
    return 0;
}

/* With one warpgroup beside the producer, a thread has all that it can have. */
bool outgrows_equal_registers(const plan_kernel *kernel, int tile_registers)
{
    enum { OTHER_REGISTERS = 64 };
    const int share = MULTIPROCESSOR_REGISTERS / kernel->threads;
    const int groups = kernel->threads / (WARPGROUP_WARPS * WARP_SIZE);
    return kernel->is_specialised && groups > 2 &&
           (groups > 3 || tile_registers + OTHER_REGISTERS > share);
}
