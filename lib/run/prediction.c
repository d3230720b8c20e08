#include "run/prediction.h"

#include "base/map.h"
#include "run/measure.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A larger array of integers is taken for packed weights. */
enum { MAX_ZEROED_BYTES = 64 << 20 };

bool is_zeroed_for_prediction(const signature_array *array)
{
    const hlo_type type = array->shape->type;
    return array->bytes <= MAX_ZEROED_BYTES &&
           (type == HLO_PRED || (hlo_is_integer(type) && hlo_type_bits(type) >= 16));
}

const char *predicted_machine(const loaded_program *self)
{
    return SIMULATOR_FUNCTION(self, hlo2ptx_sim_predicted_machine)();
}

report predicted_report(const loaded_program *self, arena *memory, timeline *launches)
{
    const hlo2ptx_sim_prediction *(*predicted)(size_t) =
        SIMULATOR_FUNCTION(self, hlo2ptx_sim_predicted_launch);
    report figures = loaded_report(self, memory);
    figures.is_counted = false;
    figures.predicted_for = predicted_machine(self);
    figures.predictions = NEW_ARRAY(memory, hlo2ptx_sim_prediction, figures.kernels.count);
    double *longest = NEW_ARRAY(memory, double, figures.kernels.count);
    map rows = {.memory = memory};
    FOR_EACH (kernel, &figures.kernels)
        *map_slot(&rows, kernel->name, strlen(kernel->name)) = kernel;

    double start = INFINITY, end = 0;
    for (size_t i = 0; predicted(i); i++) {
        const hlo2ptx_sim_prediction *one = predicted(i);
        const hlo2ptx_sim_counters *kernel = *map_slot(&rows, one->name, strlen(one->name));
        const ptrdiff_t row = kernel - figures.kernels.items;
        const hlo2ptx_sim_prediction before = figures.predictions[row];
        hlo2ptx_sim_prediction *sum = &figures.predictions[row];
        *sum = one->seconds > longest[row] ? *one : before;
        longest[row] = fmax(longest[row], one->seconds);
        sum->name = kernel->name;
        sum->seconds = before.seconds + one->seconds;
        sum->memory_bytes = before.memory_bytes + one->memory_bytes;
        sum->l2_bytes = before.l2_bytes + one->l2_bytes;
        start = fmin(start, one->start_seconds);
        end = fmax(end, one->start_seconds + one->seconds);
        PUSH(memory, launches,
             (timed_launch){kernel->name, one->bound, one->start_seconds, one->seconds});
    }
    figures.predicted_seconds = fmax(end - start, 0);
    return figures;
}

static int slowest_first(const void *left, const void *right)
{
    const hlo2ptx_sim_prediction *a = *(void *const *)left, *b = *(void *const *)right;
    return a->seconds > b->seconds ? -1 : a->seconds < b->seconds ? 1 : (a > b) - (a < b);
}

void print_prediction(const report *figures, bool with_op_names, text *out)
{
    const int count = figures->kernels.count;
    const hlo2ptx_sim_prediction **rows =
        NEW_ARRAY(out->memory, const hlo2ptx_sim_prediction *, count + 1);
    double total = 0;
    for (int i = 0; i < count; i++)
        total += (rows[i] = &figures->predictions[i])->seconds;
    qsort(rows, (size_t)count, sizeof *rows, slowest_first);
    text_format(out, "%-28s %8s %12s %6s %9s %9s %6s  %s\n", "kernel", "launches", "predicted us",
                "share", "occupancy", "registers", "GB/s", "bound");
    for (int i = 0; i < count; i++) {
        const hlo2ptx_sim_prediction *row = rows[i];
        text_format(out, "%-28s %8" PRIu64 " %12.1f %5.1f%% %8.0f%% %9d %6.0f  %s", row->name,
                    figures->kernels.items[row - figures->predictions].launches, 1e6 * row->seconds,
                    100 * row->seconds / total, 100 * row->occupancy, row->registers,
                    1e-9 * row->memory_bytes / row->seconds, row->bound);
        if (row->spilled_bytes)
            text_format(out, " (spills %d bytes)", row->spilled_bytes);
        text_append(out, "\n");
        if (with_op_names)
            print_op_names_of(figures->program, row->name, out);
    }
    text_format(out, "predicted_seconds %.6e (%s; not measured)\n", figures->predicted_seconds,
                figures->predicted_for);
}
