#include "kernel/matrix/work.h"

#include "base/integer.h"
#include "kernel/matrix/im2col.h"

#include <math.h>

void trace_operand(trace *tracing, const matrix_operand *operand, operand_place place,
                   trace_account account)
{
    const index_read read = operand_read(tracing->context, operand, place);
    trace_want(tracing, read.array,
               (demand){.point = read.point,
                        .evaluations = (double)(operand->shape.batch_count * operand->lines) *
                                       (double)operand->depth,
                        .copies = 1,
                        .trips = 1,
                        .lane = operand->is_depth_minor ? place.depth : place.line,
                        .account = account});
}

/* Where pixels start on 16 bytes only, every other one reaches into one more sector. */
static double with_straddled_sectors(const panel_plan *panel, double bytes)
{
    const im2col_view *view = panel->operand->im2col;
    const int size = hlo_type_bytes(panel->type);
    if (panel->fill != LOAD_TMA || !view || view->strides[1] * size % SECTOR_BYTES == 0)
        return bytes;
    const int64_t stored = minimum(view->stored_channels, view->channels) * size;
    const int64_t both =
        round_up(stored, SECTOR_BYTES) + round_up(stored + WIDEST_ACCESS_BYTES, SECTOR_BYTES);
    return bytes * fmax(1, (double)both / 2 / (double)(view->channels * size));
}

/* A group of a kernel's gradient has only a few bytes of each pixel, in both operands. cp.async
 * takes a pass of the port for every line that it touches, which is the time of two lookups. */
static double count_lookups_of_groups(const panel_plan *panel, double bytes)
{
    const hlo_instruction *product = panel->operand->product;
    if (panel->fill != LOAD_CP_ASYNC || product->opcode != HLO_CONVOLUTION ||
        product->attributes->batch_group_count == 1 || panel->is_depth_minor)
        return 0;
    const double run = (double)hlo_size(product, product->attributes->labels[2].batch) *
                       hlo_type_bytes(panel->type);
    return 2 * fmax(0, bytes / fmax(run, WIDEST_ACCESS_BYTES) - bytes / CACHE_LINE_BYTES);
}

/* So it does for any operand. Beside a producer every pass shows, since wgmma leaves the port
 * little time. Otherwise those of a row that is merely unaligned hide behind the instructions. */
static double count_lookups_of_rows(const panel_plan *panel, double bytes,
                                    const main_loop_work *loop)
{
    const double lines = panel->operand->cache_lines - (loop->has_producer ? 0 : 2);
    return panel->fill == LOAD_CP_ASYNC ? 2 * bytes / CACHE_LINE_BYTES * fmax(lines, 0) : 0;
}

/* For each element of a dot's operand that is loaded singly. The lanes of a load are a word of the
 * panel apart, in rows that start anywhere. Each line that they touch takes two lookups' time. */
static double count_single_lookups(const panel_plan *panel)
{
    const matrix_operand *operand = panel->operand;
    if (!is_loaded_singly(operand) || operand->product->opcode != HLO_DOT)
        return 0;
    const double spanned = WARP_SIZE * fmax(1, 4.0 / hlo_type_bytes(panel->type));
    const double row = fmin(spanned, operand->is_depth_minor ? panel->depth : panel->lines);
    const double lines = 1 + row * hlo_type_bytes(operand_type(operand)) / CACHE_LINE_BYTES;
    return 2 * lines * spanned / row / WARP_SIZE;
}

void count_panel(const panel_plan *panel, element_work each, main_loop_work *loop)
{
    enum { STRIDED_COPY_OPERATIONS = 4, GATHERED_COPY_OPERATIONS = 16, PACKING_OPERATIONS = 1 };
    if (panel->fill == LOAD_BORROWED || panel->fill == LOAD_RESIDENT)
        return;
    const matrix_operand *operand = panel->operand;
    const double elements = (double)panel->lines * panel->depth;
    const double bytes = elements * hlo_type_bytes(panel->type);
    const double present = fmin(1, (double)operand->lines / panel->lines);
    loop->shared_bytes += bytes;
    loop->loaded_bytes += present * with_straddled_sectors(panel, bytes) / panel->sharers;
    if (panel->fill == LOAD_TMA && operand->im2col &&
        panel->span * hlo_type_bytes(panel->type) <= SECTOR_BYTES)
        loop->lookups += bytes / SECTOR_BYTES; /* each row is a request of its own */
    loop->lookups += fmax(count_lookups_of_groups(panel, present * bytes),
                          count_lookups_of_rows(panel, present * bytes, loop));
    if (panel->fill == LOAD_CP_ASYNC)
        loop->operations +=
            bytes / operand->run_bytes *
            (operand->is_strided ? STRIDED_COPY_OPERATIONS : GATHERED_COPY_OPERATIONS);
    if (panel->fill == LOAD_COMPUTED) {
        /* The trace takes neighbours to share a load and an index, as they do not if what is only
         * moved has no runs. */
        const double apart = is_loaded_singly(operand) ? TYPICAL_VECTOR : 1;
        const double operations = elements * (apart * each.operations + PACKING_OPERATIONS);
        loop->operations += operations;
        loop->computing += operations;
        loop->lookups += elements * fmax(apart * each.lookups, count_single_lookups(panel));
        loop->loaded_bytes += elements * each.scattered_accesses * SECTOR_BYTES / 2;
    }
}

/* Each warp reads its own rows and columns. So does each wgmma, which has 64 rows, and each
 * tcgen05, which has 128. The blocks of a pair read half of the columns each. */
static double count_right_reads(const kernel_config *config, matrix_unit unit, double rows)
{
    if (unit == UNIT_TCGEN05)
        return rows / TENSOR_MEMORY_LANES / fmax(config->cluster, 1);
    return unit == UNIT_WGMMA ? rows / (WARPGROUP_WARPS * FRAGMENT_ROWS) : config->warps_down;
}

/* With no matrix unit, a lane loads each line of its own square of sums. Such an access of a warp
 * takes a few passes through the banks, however many of its lanes share a line. */
static double count_lane_reads(const kernel_config *config, product_size size, double line_bytes)
{
    static const double passes = 2.5;
    const double warps = config->warps_down * config->warps_across;
    const double lines = 2 * sqrt((double)size.rows * size.columns / (warps * WARP_SIZE));
    return warps * lines * line_bytes / WIDEST_ACCESS_BYTES * passes * CACHE_LINE_BYTES;
}

void count_product(const kernel_config *config, const matrix_engine *engine, product_size size,
                   main_loop_work *loop)
{
    enum { SPLITTING_OPERATIONS = 7 };
    const double line_bytes = (double)size.depth * hlo_type_bytes(engine->types[0]);
    const double multiply_adds =
        (double)size.rows * size.columns * size.depth * (engine->is_bf16x6 ? 3 : 1);

    const double right_reads = count_right_reads(config, engine->unit, size.rows);
    const double read = line_bytes * (size.left_share * size.rows * config->warps_across +
                                      right_reads * size.columns);
    loop->unit = engine->unit;
    loop->element_bytes = hlo_type_bytes(engine->types[0]);
    loop->multiply_adds += multiply_adds;
    loop->shared_bytes +=
        engine->unit == UNIT_FMA ? fmax(read, count_lane_reads(config, size, line_bytes)) : read;
    if (engine->unit == UNIT_MMA)
        loop->operations += read / WIDEST_ACCESS_BYTES * (loop->element_bytes == 4 ? 6 : 1) +
                            WARP_SIZE * multiply_adds * loop->element_bytes /
                                (FRAGMENT_ROWS * FRAGMENT_COLUMNS * SLICE_BYTES);
    if (engine->is_bf16x6) {
        loop->operations += read / sizeof(float) * SPLITTING_OPERATIONS +
                            size.rows * size.columns * line_bytes / (2 * SLICE_BYTES);
        loop->drifting_warps = config->warps_down * config->warps_across / WARPGROUP_WARPS;
    }
    if (engine->unit == UNIT_FMA)
        loop->operations += 8 * read / WIDEST_ACCESS_BYTES;
    if (has_short_sums(engine))
        loop->operations += size.rows * size.columns;
}

void count_epilogue(const matrix_outputs *outputs, double results, kernel_work *work)
{
    enum { STAGING_OPERATIONS = 2, VECTOR_OPERATIONS = 10 };
    work->at_once = outputs->vector;
    work->operations += results * (STAGING_OPERATIONS + (outputs->is_row_minor ? 2 : 0) +
                                   (double)VECTOR_OPERATIONS / outputs->vector);
}
