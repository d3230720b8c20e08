#include "kernel/radix/layout.h"

#include "hlo/query.h"
#include "kernel/lines/match.h"

enum {
    WORD_BYTES = 4,
    WARPS = DIGIT_VALUES / WARP_SIZE,
    COUNTED_AT_ONCE = 16,
    COUNTING_BLOCKS = 4, /* for each multiprocessor */
    FEWEST_PARTITIONED = 4,
    MOST_PARTITIONED = 16,
    PARTITIONED_BYTES = 160, /* of one thread, which is what registers and shared memory allow */
    FAN_IN = 8,
};

static void tile_counting(plan_kernel *kernel, kernel_layout *layout, const kernel_scope *scope)
{
    const hlo_lines lines = hlo_lines_of(layout->problem.heroes.items[0]);
    radix_tiling *radix = layout->radix;
    layout->vector = (int)common_divisor(minimum(layout->vector, radix->elements), lines.length);
    const int64_t tiles = ceiling_divide(lines.length, (int64_t)DIGIT_VALUES * radix->elements);
    const int64_t most =
        ceiling_divide((int64_t)COUNTING_BLOCKS * scope->multiprocessors, lines.outer);
    radix->trips = ceiling_divide(tiles, most);
    radix->pieces = ceiling_divide(tiles, radix->trips);
    radix->bins_offset = reserve_shared(kernel, lines.result_length * WORD_BYTES);
    radix->sums_offset = reserve_shared(kernel, WORD_BYTES);
    radix->arrivals_offset = lines.outer * lines.result_length * WORD_BYTES;
    kernel->blocks = lines.outer * radix->pieces;
    kernel->work.loads *= (double)radix->trips;
    kernel->work.handshakes = 1;
    kernel->counter_bytes = radix->arrivals_offset + lines.outer * WORD_BYTES;
    kernel->bytes_moved += 2 * kernel->counter_bytes;
}

static void tile_partition(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const hlo_instruction *hero = layout->problem.heroes.items[0];
    const hlo_lines lines = hlo_lines_of(hero);
    radix_tiling *radix = layout->radix;
    const int results = hlo_result_count(hero);
    const int64_t size = (int64_t)DIGIT_VALUES * radix->elements;
    radix->look_back = (look_back_plan){
        lines.outer, ceiling_divide(lines.length, size), DIGIT_VALUES, 1, HLO_U32, FAN_IN};
    plan_look_back(kernel, &radix->look_back);
    kernel->work.exchanges = radix->elements + 20;

    radix->bins_offset = reserve_shared(kernel, (int64_t)WARPS * DIGIT_VALUES * WORD_BYTES);
    radix->sums_offset = reserve_shared(kernel, (int64_t)WARPS * hlo_type_bytes(HLO_U64));
    radix->shifts_offset = reserve_shared(kernel, (int64_t)DIGIT_VALUES * WORD_BYTES);
    radix->digits_offset = reserve_shared(kernel, size);
    radix->array_offsets = NEW_ARRAY(memory, int, results);
    for (int i = 0; i < results; i++)
        if (is_result_used(hero, i))
            radix->array_offsets[i] =
                reserve_shared(kernel, size * hlo_type_bytes(hlo_result_shape(hero, i)->type));
}

/* Long tiles make long runs of each digit, but a short sort needs them many. */
static int partitioned_elements(const kernel_problem *problem)
{
    const hlo_instruction *hero = problem->heroes.items[0];
    int bytes = 1;
    for (int i = 0; i < hlo_result_count(hero); i++)
        bytes += is_result_used(hero, i) * hlo_type_bytes(hlo_result_shape(hero, i)->type);
    int elements =
        unrollable_elements(problem, (int)minimum(PARTITIONED_BYTES / bytes, MOST_PARTITIONED));
    while (elements > FEWEST_PARTITIONED &&
           problem->elements < (int64_t)DIGIT_VALUES * elements * problem->scope.multiprocessors)
        elements /= 2;
    return elements;
}

void list_radix_configs(const kernel_problem *problem, config_list *list)
{
    const bool counts = problem->heroes.items[0]->opcode == HLO_COUNT_DIGITS;
    offer_unrollings(problem, counts ? COUNTED_AT_ONCE : partitioned_elements(problem),
                     FEWEST_PARTITIONED, list);
}

void lay_out_radix(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const kernel_scope *scope = &layout->problem.scope;
    layout->radix = NEW(memory, radix_tiling);
    layout->radix->elements = kernel->config.vector * kernel->config.unroll;
    kernel->threads = DIGIT_VALUES;
    hold_elements(&layout->problem, INT64_C(2) * layout->radix->elements, &kernel->work);
    if (layout->problem.heroes.items[0]->opcode == HLO_COUNT_DIGITS)
        tile_counting(kernel, layout, scope);
    else
        tile_partition(memory, kernel, layout);
}
