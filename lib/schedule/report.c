#include "schedule/report.h"

#include "base/json.h"
#include "base/map.h"
#include "schedule/launch_times.h"
#include "schedule/overlap.h"

#include <math.h>
#include <string.h>

typedef struct {
    uint64_t launches, bytes_moved;
    uint64_t collectives, collective_bytes;
} cost;

/* total + amount * times, which stops at the greatest number: loops may nest without limit. */
static uint64_t add_times(uint64_t total, uint64_t amount, uint64_t times)
{
    uint64_t sum;
    return __builtin_mul_overflow(amount, times, &sum) || __builtin_add_overflow(total, sum, &sum)
               ? UINT64_MAX
               : sum;
}

/* A row for each kernel and a last one for copies, or NULL when only the total is wanted. */
typedef struct {
    hlo2ptx_sim_counters *rows;
    int copy_row;
} ledger;

static void tally(const plan_steps *steps, uint64_t times, const ledger *book, cost *total);

static void tally_launch(const plan_step *step, uint64_t times, const ledger *book, cost *total)
{
    const bool is_copy = step->kind == STEP_COPY;
    const uint64_t bytes =
        (uint64_t)(is_copy ? 2 * step->buffers.items[0]->bytes : step->kernel->bytes_moved);
    total->launches = add_times(total->launches, 1, times);
    total->bytes_moved = add_times(total->bytes_moved, bytes, times);
    if (book) {
        hlo2ptx_sim_counters *row = &book->rows[is_copy ? book->copy_row : step->kernel->number];
        row->launches = add_times(row->launches, 1, times);
        row->bytes_moved = add_times(row->bytes_moved, bytes, times);
    }
}

static void tally_choice(const plan_step *step, uint64_t times, const ledger *book, cost *total)
{
    const plan_steps *costliest = step->bodies.items;
    cost most = {0};
    FOR_EACH (body, &step->bodies) {
        cost each = {0};
        tally(body, 1, NULL, &each);
        if (each.bytes_moved > most.bytes_moved ||
            (each.bytes_moved == most.bytes_moved && each.launches > most.launches)) {
            most = each;
            costliest = body;
        }
    }
    if (book) {
        tally(costliest, times, book, total);
    } else {
        total->launches = add_times(total->launches, most.launches, times);
        total->bytes_moved = add_times(total->bytes_moved, most.bytes_moved, times);
        total->collectives = add_times(total->collectives, most.collectives, times);
        total->collective_bytes = add_times(total->collective_bytes, most.collective_bytes, times);
    }
}

static void tally(const plan_steps *steps, uint64_t times, const ledger *book, cost *total)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        switch (step->kind) {
        case STEP_LAUNCH:
        case STEP_COPY:
            if (!step->joins_alias)
                tally_launch(step, times, book, total);
            break;
        case STEP_COLLECTIVE:
            total->collectives = add_times(total->collectives, 1, times);
            for (int i = 0; i < step->collectives.count; i++)
                total->collective_bytes = add_times(total->collective_bytes,
                                                    (uint64_t)step->buffers.items[i]->bytes, times);
            break;
        case STEP_AWAIT:
        case STEP_CALL: break;
        case STEP_REPEAT:
            tally(step->bodies.items, add_times(0, times, (uint64_t)step->trip_count), book, total);
            break;
        case STEP_WHILE:
            FOR_EACH (body, &step->bodies)
                tally(body, times, book, total);
            break;
        case STEP_CHOOSE: tally_choice(step, times, book, total); break;
        }
    }
}

report report_from_plan(arena *memory, const plan *program)
{
    const int count = program->kernels.count;
    const ledger book = {NEW_ARRAY(memory, hlo2ptx_sim_counters, count + 1), count};
    for (int i = 0; i < count; i++) {
        book.rows[i].name = program->kernels.items[i]->name;
        book.rows[i].blocks = (uint64_t)program->kernels.items[i]->blocks;
    }
    book.rows[book.copy_row].name = REPORT_COPIES;
    tally(&program->steps, 1, &book, &(cost){0});

    report figures = {.program = program};
    for (int i = 0; i <= count; i++)
        if (book.rows[i].launches)
            PUSH(memory, &figures.kernels, book.rows[i]);
    return figures;
}

uint64_t report_launches(const report *figures)
{
    uint64_t total = 0;
    FOR_EACH (kernel, &figures->kernels)
        total = add_times(total, kernel->launches, 1);
    return total;
}

uint64_t report_bytes_moved(const report *figures)
{
    uint64_t total = 0;
    FOR_EACH (kernel, &figures->kernels)
        total = add_times(total, kernel->bytes_moved, 1);
    return total;
}

/* Jansson's integers are signed, so a count stops at the greatest of those. */
static void put_count(json_t *object, const char *key, uint64_t count)
{
    put_member(object, key, json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count));
}

static void put_real(json_t *object, const char *key, double value)
{
    put_member(object, key, isfinite(value) ? json_real(value) : json_null());
}

static void describe_kernel(const report *figures, const hlo2ptx_sim_counters *kernel, json_t *row)
{
    put_member(row, "name", json_string(kernel->name));
    put_count(row, "launches", kernel->launches);
    put_count(row, "blocks", kernel->blocks);
    put_count(row, "bytes_moved", kernel->bytes_moved);
    if (figures->is_counted) {
        put_count(row, "accesses", kernel->accesses);
        put_count(row, "bytes_requested", kernel->bytes_requested);
        put_count(row, "sectors", kernel->sectors);
        put_count(row, "shared_accesses", kernel->shared_accesses);
        put_count(row, "bank_conflicts", kernel->bank_conflicts);
        put_count(row, "warp_instructions", kernel->warp_instructions);
    }
    if (figures->predicted_for) {
        const hlo2ptx_sim_prediction *own = &figures->predictions[kernel - figures->kernels.items];
        put_real(row, "predicted_seconds", own->seconds);
        put_member(row, "bound", own->bound ? json_string(own->bound) : json_null());
        put_real(row, "occupancy", own->occupancy);
        put_count(row, "registers", (uint64_t)own->registers);
        put_count(row, "spilled_bytes", (uint64_t)own->spilled_bytes);
        put_count(row, "memory_bytes", (uint64_t)round(own->memory_bytes));
        put_count(row, "l2_bytes", (uint64_t)round(own->l2_bytes));
    }
}

static void describe_times(const report *figures, json_t *object)
{
    const bool predicts = figures->predicted_for;
    if (figures->times.mean > 0) {
        put_real(object, predicts ? "predicted_seconds_per_run" : "seconds_per_run",
                 figures->times.mean);
        put_real(object, predicts ? "predicted_median_seconds" : "median_seconds",
                 figures->times.median);
        put_real(object, predicts ? "predicted_spread" : "spread", figures->times.spread);
    }
    if (predicts) {
        put_member(object, "predicted_for", json_string(figures->predicted_for));
        put_real(object, "predicted_seconds", figures->predicted_seconds);
    }
}

/* The cost model's seconds for one launch, under the name of each kernel and of the copies. */
static map estimates_by_name(arena *memory, const plan *program)
{
    double *seconds = estimate_launches(memory, program).kernel_seconds;
    map by_name = {.memory = memory};
    for (int i = 0; i <= program->kernels.count; i++) {
        const char *name =
            i < program->kernels.count ? program->kernels.items[i]->name : REPORT_COPIES;
        *map_slot(&by_name, name, strlen(name)) = &seconds[i];
    }
    return by_name;
}

static void describe_report(arena *memory, const report *figures, json_t *object)
{
    const plan *program = figures->program;
    if (figures->entry)
        put_member(object, "entry", json_string(figures->entry));
    put_member(object, "architecture", json_string(program->target->architecture));
    put_member(object, "counted", json_boolean(figures->is_counted));
    put_count(object, "launches", report_launches(figures));
    put_count(object, "bytes_moved", report_bytes_moved(figures));
    put_count(object, "workspace_bytes", (uint64_t)program->workspace_bytes);
    put_count(object, "constant_bytes", (uint64_t)program->constant_bytes);
    if (program->rank_count > 1 || plan_communicates(&program->steps)) {
        cost planned = {0};
        tally(&program->steps, 1, NULL, &planned);
        put_count(object, "ranks", (uint64_t)program->rank_count);
        put_count(object, "collectives", planned.collectives);
        put_count(object, "collective_bytes", planned.collective_bytes);
    }
    describe_times(figures, object);
    json_t *kernels = put_member(object, "kernels", json_array());
    const map estimates = estimates_by_name(memory, program);
    FOR_EACH (kernel, &figures->kernels) {
        json_t *row = put_item(kernels, json_object());
        describe_kernel(figures, kernel, row);
        const double *seconds = map_get(&estimates, kernel->name, strlen(kernel->name));
        put_real(row, "estimated_seconds", seconds ? (double)kernel->launches * *seconds : NAN);
    }
}

void report_print(const report *reports, int count, text *out)
{
    json_t *first = owned_json(out->memory, json_object());
    describe_report(out->memory, &reports[0], first);
    json_t *others = count > 1 ? put_member(first, "others", json_array()) : NULL;
    for (int i = 1; i < count; i++)
        describe_report(out->memory, &reports[i], put_item(others, json_object()));
    print_json(first, JSON_INDENT(2) | JSON_REAL_PRECISION(7), out);
}

op_names kernel_op_names(arena *memory, const plan_kernel *kernel)
{
    op_names names = {0};
    map seen = {.memory = memory};
    for (int i = 0; i == 0 || i < kernel->members.count; i++) {
        const plan_kernel *part = kernel->members.count ? kernel->members.items[i].kernel : kernel;
        HLO_FOR_EACH_INSTRUCTION (instruction, part->fusion->called.items[0]) {
            const char *name = instruction->origin.op_name;
            if (!name || instruction->opcode == HLO_PARAMETER)
                continue;
            void **slot = map_slot(&seen, name, strlen(name));
            if (!*slot)
                PUSH(memory, &names, name);
            *slot = instruction;
        }
    }
    return names;
}
