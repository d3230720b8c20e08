#include "schedule/report.h"

#include "base/map.h"
#include "schedule/overlap.h"

#include <inttypes.h>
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

/* A kernel's name is a PTX identifier, so it needs no escapes. */
static void print_kernel(const report *figures, const hlo2ptx_sim_counters *kernel, text *out)
{
#define PRINT_FIGURE(figure) text_format(out, ", \"" #figure "\": %" PRIu64, kernel->figure)
    text_format(out, "{\"name\": \"%s\"", kernel->name);
    PRINT_FIGURE(launches);
    PRINT_FIGURE(blocks);
    PRINT_FIGURE(bytes_moved);
    if (figures->is_counted) {
        PRINT_FIGURE(accesses);
        PRINT_FIGURE(bytes_requested);
        PRINT_FIGURE(sectors);
        PRINT_FIGURE(shared_accesses);
        PRINT_FIGURE(bank_conflicts);
        PRINT_FIGURE(warp_instructions);
    }
    if (figures->predicted_for) {
        const hlo2ptx_sim_prediction *own = &figures->predictions[kernel - figures->kernels.items];
        text_format(out,
                    ", \"predicted_seconds\": %.6e, \"bound\": \"%s\", \"occupancy\": %.3f, "
                    "\"registers\": %d, \"spilled_bytes\": %d, \"memory_bytes\": %.0f, "
                    "\"l2_bytes\": %.0f",
                    own->seconds, own->bound, own->occupancy, own->registers, own->spilled_bytes,
                    own->memory_bytes, own->l2_bytes);
    }
    text_append(out, "}");
#undef PRINT_FIGURE
}

static void print_members(const report *figures, text *out)
{
    const plan *program = figures->program;
    if (figures->entry)
        text_format(out, "  \"entry\": \"%s\",\n", figures->entry);
    text_format(out, "  \"architecture\": \"%s\",\n", program->device->architecture);
    text_format(out, "  \"counted\": %s,\n", figures->is_counted ? "true" : "false");
    text_format(out, "  \"launches\": %" PRIu64 ",\n", report_launches(figures));
    text_format(out, "  \"bytes_moved\": %" PRIu64 ",\n", report_bytes_moved(figures));
    text_format(out, "  \"workspace_bytes\": %" PRId64 ",\n", program->workspace_bytes);
    text_format(out, "  \"constant_bytes\": %" PRId64 ",\n", program->constant_bytes);
    if (program->rank_count > 1 || plan_communicates(&program->steps)) {
        cost planned = {0};
        tally(&program->steps, 1, NULL, &planned);
        text_format(out, "  \"ranks\": %" PRId64 ",\n", program->rank_count);
        text_format(out, "  \"collectives\": %" PRIu64 ",\n", planned.collectives);
        text_format(out, "  \"collective_bytes\": %" PRIu64 ",\n", planned.collective_bytes);
    }
    const char *label = figures->predicted_for ? "predicted_" : "";
    if (figures->times.mean > 0) {
        text_format(out, "  \"%sseconds_per_run\": %.6e,\n", label, figures->times.mean);
        text_format(out, "  \"%smedian_seconds\": %.6e,\n", label, figures->times.median);
        text_format(out, "  \"%sspread\": %.4f,\n", label, figures->times.spread);
    }
    if (figures->predicted_for)
        text_format(out, "  \"predicted_for\": \"%s\",\n  \"predicted_seconds\": %.6e,\n",
                    figures->predicted_for, figures->predicted_seconds);
    text_append(out, "  \"kernels\": [");
    FOR_EACH (kernel, &figures->kernels) {
        text_append(out, kernel == figures->kernels.items ? "\n    " : ",\n    ");
        print_kernel(figures, kernel, out);
    }
    text_append(out, "\n  ]");
}

void report_print(const report *reports, int count, text *out)
{
    text_append(out, "{\n");
    print_members(&reports[0], out);
    for (int i = 1; i < count; i++) {
        text_append(out, i == 1 ? ",\n  \"others\": [{\n" : "\n  }, {\n");
        print_members(&reports[i], out);
    }
    text_append(out, count > 1 ? "\n  }]\n}\n" : "\n}\n");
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
