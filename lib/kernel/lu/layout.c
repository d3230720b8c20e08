#include "kernel/lu/layout.h"

#include "hlo/lines.h"
#include "hlo/query.h"

enum {
    MOST_THREADS = 512,
    USUAL_HEIGHT = 2,
    MOST_WIDTH = 8,
    SLAB_BYTES = 256, /* of a thread */
};

/* The tile is a thread's part in a slab. */
void list_lu_configs(const kernel_problem *problem, config_list *list)
{
    const hlo_instruction *columns = hlo_operand(problem->heroes.items[0], 0);
    const int64_t k = hlo_size(columns, 1), m = hlo_size(columns, 2);
    const int64_t threads =
        clamp(next_power_of_two(ceiling_divide(m, USUAL_HEIGHT)), WARP_SIZE, MOST_THREADS);
    const int64_t height = ceiling_divide(m, threads);
    int64_t width = common_divisor(MOST_WIDTH, k);
    while (width * height * hlo_type_bytes(hlo_type_of(columns)) > SLAB_BYTES)
        width /= 2;
    offer_config(
        list, (kernel_config){.rows = (int)height, .threads = (int)threads, .vector = (int)width});
}

/* A step is two searches by shuffles with a barrier between them. */
static void count_work(plan_kernel *kernel, const lu_tiling *lu, int bytes)
{
    enum { STEP_OPERATIONS = 90, ROW_OPERATIONS = 16, STEP_EXCHANGES = 16, SLAB_LOADS = 3 };
    const double k = lu->columns, slabs = k / lu->width, earlier_columns = k * (slabs - 1) / 2;
    kernel_work *work = &kernel->work;
    work->operations = (double)kernel->blocks * kernel->threads * k *
                       (STEP_OPERATIONS + lu->height * (ROW_OPERATIONS + k / 2));
    work->exchanges = k * STEP_EXCHANGES;
    work->loads = slabs * SLAB_LOADS;
    work->reread_bytes = (double)kernel->blocks * earlier_columns * lu->rows * bytes;
    work->at_once = lu->height * lu->width;
    work->registers = 128;
}

void lay_out_lu(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const hlo_instruction *columns = hlo_operand(layout->problem.heroes.items[0], 0);
    const int64_t bytes = hlo_type_bytes(hlo_type_of(columns)), word = hlo_type_bytes(HLO_S32);
    const int64_t k = hlo_size(columns, 1), candidates = 2 * kernel->config.threads / WARP_SIZE;
    lu_tiling *lu = layout->lu = NEW(memory, lu_tiling);
    *lu = (lu_tiling){.columns = (int)k,
                      .rows = (int)hlo_size(columns, 2),
                      .width = kernel->config.vector,
                      .height = kernel->config.rows};
    lu->square_offset = reserve_shared(kernel, k * (k + 1) * bytes);
    lu->chosen_offset = reserve_shared(kernel, k * word);
    lu->sizes_offset = reserve_shared(kernel, candidates * bytes);
    lu->tags_offset = reserve_shared(kernel, candidates * word);
    lu->values_offset = reserve_shared(kernel, candidates * lu->width * bytes);
    kernel->threads = kernel->config.threads;
    kernel->blocks = hlo_size(columns, 0);
    count_work(kernel, lu, (int)bytes);
}
