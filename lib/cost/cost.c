#include "cost/cost.h"

#include <math.h>

/* What it takes to start a kernel, and for a step of it that waits on memory. */
static const struct {
    double start_seconds, serial_step_seconds;
} delays[] = {[SCOPE_LAUNCH] = {2e-6, 5e-8},
              [SCOPE_GRID] = {1.2e-6, 5e-8},
              [SCOPE_BLOCK] = {7e-8, 5e-9},
              [SCOPE_THREAD] = {1.2e-9, 1.2e-9}};

static const double multiprocessor_bytes_per_second = 1e11;

/* Scattered sectors mostly come from L2, which is about twice as fast as device memory. */
static const double scattered_access_bytes = SECTOR_BYTES / 2.0;

/* Memory and arithmetic never overlap in full: this much of the lesser still shows. */
static const double unhidden_share = 0.25;

int64_t threads_to_fill(const kernel_scope *scope)
{
    return scope->level == SCOPE_THREAD ? 1 : INT64_C(512) * scope->multiprocessors;
}

double start_seconds(scope_level level)
{
    return delays[level].start_seconds;
}

double byte_rate(const kernel_scope *scope)
{
    return scope->level < SCOPE_BLOCK ? scope->target->machine->bytes_per_second
                                      : multiprocessor_bytes_per_second;
}

double operation_rate(const kernel_scope *scope)
{
    const gpu_machine *machine = scope->target->machine;
    return scope->level < SCOPE_BLOCK    ? machine->operations_per_second
           : scope->level == SCOPE_BLOCK ? machine->operations_per_second / machine->multiprocessors
                                         : 1 / delays[SCOPE_THREAD].serial_step_seconds;
}

double estimate_seconds(const kernel_work *work, const kernel_scope *scope)
{
    const double bytes_per_second = byte_rate(scope), operations_per_second = operation_rate(scope);
    const double traffic = (double)work->bytes + scattered_access_bytes * work->scattered_accesses;
    const double memory = traffic / bytes_per_second;
    const double arithmetic = work->product_seconds + work->operations / operations_per_second;
    const double share_in_use = fmin(1, work->threads / (double)threads_to_fill(scope));
    const double start = delays[scope->level].start_seconds;
    const double copy =
        work->copied_bytes ? start + 2.0 * (double)work->copied_bytes / bytes_per_second : 0;
    return copy + start + delays[scope->level].serial_step_seconds * work->serial_steps +
           (fmax(memory, arithmetic) + unhidden_share * fmin(memory, arithmetic)) / share_in_use;
}

int estimate_operations(const hlo_instruction *instruction)
{
    switch (instruction->opcode) {
    case HLO_CONSTANT:
    case HLO_PARAMETER:
    case HLO_TUPLE:
    case HLO_GET_TUPLE_ELEMENT: return 0;
    case HLO_PAD:
    case HLO_CONCATENATE:
    case HLO_DYNAMIC_UPDATE_SLICE: return 3;
    default: break;
    }
    if (hlo_opcode_is(instruction->opcode, HLO_MOVES))
        return 0;
    if (instruction->called.count) {
        int operations = 0;
        HLO_FOR_EACH_INSTRUCTION (each, instruction->called.items[0])
            operations += estimate_operations(each);
        return operations;
    }
    const int operations = hlo_opcode_is(instruction->opcode, HLO_COSTLY) ? 12 : 1;
    return hlo_type_bits(hlo_type_of(instruction)) == 64 ? 3 * operations : operations;
}
