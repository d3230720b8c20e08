#include "cost/cost.h"

#include "base/integer.h"

#include <math.h>

/* Of every multiprocessor. */
enum {
    SCHEDULERS = 4,
    REGISTER_GRANULE = 8,
    MOST_RESIDENT_BLOCKS = 32,
    RESERVED_SHARED_BYTES = 1024, /* for each block */
};

/* The figures from here on are fitted to the predictor's H100: see tools/bench/cost-model. */

/* What a multiprocessor does in a cycle. */
static const double shared_bytes_per_cycle = 116, link_bytes_per_cycle = 66, lookups_per_cycle = 2;
static const double sent_bytes_per_cycle = 16;

/* Delays in cycles: from one of a thread's instructions to its next; of a shuffle or a barrier; of
 * a load from L2; to start a block, beside others and after them; and of a main loop's barrier. */
static const double dependent_cycles = 4.5, exchange_cycles = 30, cached_load_cycles = 220;
static const double block_cycles = 320, dispatch_cycles = 1.6, step_cycles = 64;
static const double lookup_cycles =
    4; /* for each further line that one access of a warp waits for */

/* To release a stage and take the next; and for each word of the rows that passes a register. */
static const double stage_cycles = 150, row_word_cycles = 9;

/* How much of the gap between two launches is left by programmatic dependent launch. */
static const double dependent_gap_share = 0.5;

/* Of attention: lane instructions in a cycle, and those of the special function unit; and what a
 * warpgroup's step spends on waits, votes and shuffles. */
static const double issued_per_cycle = 112, special_per_cycle = 16, weighing_cycles = 300;

/* From one instruction to the next of a warp that works alone on a few elements. */
static const double closing_cycles = 2;

/* Arithmetic alone issues on nearly every cycle, where mixed code leaves gaps. */
static const double gapless_share = 0.7;

/* A fence, an atomic and the first load after them, in loads from device memory. */
static const double loads_per_handshake = 2.4;

/* A load of what another multiprocessor has just stored. */
static const double handed_load_cycles = 450;

/* How much of the lesser of two bounds still shows: beside memory; of a warp's instructions beside
 * its own mma; and where they and the products wait for each other. */
static const double unhidden_share = 0.12, mma_unhidden_share = 0.36, serial_unhidden_share = 0.55;

/* Warps that start together load, compute and store in step, so their phases hide little of each
 * other. They drift apart with each further wave or round trip, and where device memory answers
 * them one by one. */
static const double lockstep_share = 0.45;

/* Copy warps run only a few steps ahead, so a wait for device memory soon reaches the products. */
static const double copy_warps_unhidden_share = 0.25;

/* A block's few warps compute an operand after its loads arrive, and cannot fill the issue slots.
 */
static const double computing_slowdown = 2;

/* Of wgmma's rate, what mma.sync reaches in the long steps of blocks that alternate. */
static const double unbroken_mma_share = 0.65;

/* An mma of f64 is so long that it hides all else, but for the gap at each step's barrier. */
static const double f64_gap_share = 0.22;

/* Epilogue warps are fewer than those that multiply, which still have to stage their tile.
 * The main loop has less shared memory. */
static const double epilogue_warps_slowdown = 2.3, many_warps_slowdown = 1.6,
                    epilogue_unhidden_share = 0.2, epilogue_crowding = 0.03;

/* In ping-pong, a warpgroup takes its half of an epilogue with the pipes to itself. */
static const double lone_group_share = 0.9;

/* Memory is slower by this much with as many writes as reads. Some scattered sectors are in L1. */
static const double turnaround_loss = 0.065, scattered_access_bytes = 24;

/* The barrier of each scope. Those of one multiprocessor have their arrays in shared memory, and
 * some of the instructions of such short kernels do not wait for the one before. */
static const double grid_barrier_seconds = 1.2e-6, cluster_barrier_seconds = 3e-7;
static const double block_barrier_seconds = 3e-8, warp_barrier_seconds = 1e-8;
static const double shared_load_cycles = 45, local_dependent_cycles = 2, indexing_operations = 6;

/* Each of several rounds works out its indices anew. A warp wraps round a narrow array, so some of
 * its scattered accesses share a pass through the banks. */
static const double round_cycles = 60, wrapped_share = 0.7;
static const double multiprocessor_bytes_per_second = 1e11, instruction_seconds = 1.2e-9;

int64_t threads_to_fill(const kernel_scope *scope)
{
    return scope->level == SCOPE_THREAD ? 1 : minimum(512, scope->threads) * scope->multiprocessors;
}

double start_seconds(scope_level level, const gpu_target *target)
{
    const gpu_machine *machine = target->machine;
    switch (level) {
    case SCOPE_LAUNCH:
        return machine->launch_seconds + machine->load_seconds +
               block_cycles * machine->cycle_seconds;
    case SCOPE_GRID: return grid_barrier_seconds;
    case SCOPE_CLUSTER: return cluster_barrier_seconds;
    case SCOPE_BLOCK: return block_barrier_seconds;
    case SCOPE_WARP: return warp_barrier_seconds;
    default: return instruction_seconds;
    }
}

double byte_rate(const kernel_scope *scope)
{
    return scope_is_wider(scope->level, SCOPE_CLUSTER)
               ? scope->target->machine->bytes_per_second
               : scope->multiprocessors * multiprocessor_bytes_per_second;
}

/* Its eight rows then take about 2.4 passes over the banks, and not one. */
double scattered_rows_seconds(double bytes, const gpu_target *target)
{
    const gpu_machine *machine = target->machine;
    return 1.4 * bytes * machine->cycle_seconds / shared_bytes_per_cycle / machine->multiprocessors;
}

double cached_load_seconds(const gpu_target *target)
{
    return cached_load_cycles * target->machine->cycle_seconds;
}

double operation_rate(const kernel_scope *scope)
{
    const gpu_machine *machine = scope->target->machine;
    return scope->level == SCOPE_THREAD
               ? 1 / instruction_seconds
               : machine->operations_per_second * scope->multiprocessors / machine->multiprocessors;
}

double arithmetic_share(void)
{
    return gapless_share;
}

double least_product_seconds(double multiply_adds, const gpu_target *target)
{
    const gpu_machine *machine = target->machine;
    return multiply_adds / fmax(fmax(machine->wgmma_per_second, machine->mma_per_second),
                                machine->operations_per_second);
}

int resident_blocks(const kernel_work *work, const kernel_scope *scope)
{
    const gpu_machine *machine = scope->target->machine;
    const int64_t threads = round_up(work->threads, WARP_SIZE);
    const int64_t registers = threads * round_up(maximum(work->registers, 1), REGISTER_GRANULE);
    int64_t blocks = minimum(MOST_RESIDENT_BLOCKS, scope->threads / threads);
    blocks = minimum(blocks, MULTIPROCESSOR_REGISTERS / registers);
    blocks = minimum(blocks,
                     machine->resident_shared_bytes / (work->shared_bytes + RESERVED_SHARED_BYTES));
    return (int)maximum(blocks, 1);
}

/* Two bounds that overlap well, unless they are near each other. */
static double overlapped(double a, double b)
{
    return cbrt(a * a * a + b * b * b);
}

static double with_share_unhidden(double a, double b, double share)
{
    return fmax(a, b) + share * fmin(a, b);
}

/* Main loops. The times are for one step of one block. */

static double issue_seconds(double operations, const gpu_machine *machine)
{
    return operations * machine->multiprocessors / machine->operations_per_second;
}

static double product_seconds(const main_loop_work *loop, const gpu_machine *machine)
{
    const double mma_rate = fmax(machine->mma_per_second,
                                 loop->alternates * unbroken_mma_share * machine->wgmma_per_second);
    const double tensor_rate =
        unit_is_asynchronous(loop->unit) ? machine->wgmma_per_second : mma_rate;
    const bool is_f64 = loop->element_bytes == 8;
    const double rate =
        loop->unit == UNIT_FMA
            ? (is_f64 ? machine->f64_per_second : machine->operations_per_second)
            : (is_f64 ? machine->f64_mma_per_second : tensor_rate * 2 / loop->element_bytes);
    const double multiplying = loop->multiply_adds * machine->multiprocessors / rate;
    const double feeding = machine->cycle_seconds * (loop->shared_bytes / shared_bytes_per_cycle +
                                                     loop->lookups / lookups_per_cycle);
    return unit_is_asynchronous(loop->unit) || (is_f64 && loop->unit == UNIT_MMA)
               ? fmax(multiplying, feeding)
               : overlapped(multiplying, feeding);
}

/* The groups fill each other's gaps, but each goes through its products and its weights in turn. */
static double weighing_seconds(const main_loop_work *loop, double together,
                               const gpu_machine *machine)
{
    const double products = product_seconds(loop, machine);
    const double issue = machine->cycle_seconds * loop->operations / issued_per_cycle;
    const double special = machine->cycle_seconds * loop->special_operations / special_per_cycle;
    const double chain =
        (products / (1 + loop->looks_ahead) + issue + special) / loop->weighing_groups +
        weighing_cycles * machine->cycle_seconds;
    return overlapped(fmax(products, with_share_unhidden(issue, special, serial_unhidden_share)),
                      chain / together);
}

/* A warp stays with one scheduler and its tensor core, and the busiest of those sets the pace. */
static double evenness(double warps)
{
    return warps ? warps / (SCHEDULERS * ceil(warps / SCHEDULERS)) : 1;
}

/* From one step of a warp to its next, if its operands are there. */
static double step_chain_seconds(const main_loop_work *loop, double products, double issue,
                                 const gpu_machine *machine)
{
    if (loop->row_words)
        return (stage_cycles + loop->row_words * row_word_cycles) * machine->cycle_seconds +
               loop->is_serial * (products + issue);
    if ((unit_is_asynchronous(loop->unit) && !loop->has_one_group) ||
        (loop->unit == UNIT_MMA && loop->element_bytes == 8 && loop->has_producer))
        return 0;
    return with_share_unhidden(products, issue, 1 / fmax(loop->drifting_warps, 1)) /
               evenness(loop->warps) +
           step_cycles * machine->cycle_seconds;
}

/* A step keeps the multiprocessor busy for some time, and takes longer than that unless the other
 * blocks that it is `together` with fill the gaps. */
static double step_seconds(const main_loop_work *loop, double together, const gpu_machine *machine)
{
    const bool is_asynchronous = unit_is_asynchronous(loop->unit);
    const double products = product_seconds(loop, machine),
                 issue = issue_seconds(loop->operations, machine);
    const bool is_f64_mma = loop->unit == UNIT_MMA && loop->element_bytes == 8;
    const double share = loop->is_serial ? serial_unhidden_share * (1 - loop->covered_share)
                         : is_asynchronous || is_f64_mma ? 0
                                                         : mma_unhidden_share;
    const double working = loop->weighing_groups ? weighing_seconds(loop, together, machine)
                                                 : with_share_unhidden(products, issue, share) /
                                                       evenness(loop->warps * together);
    const double looking_up = loop->looked_up_bytes ? (loop->looked_up_bytes + loop->shared_bytes) /
                                                          shared_bytes_per_cycle
                                                    : 0;
    const double busy =
        fmax(working * (1 + (is_f64_mma && !loop->has_producer) * f64_gap_share / together),
             machine->cycle_seconds * fmax(loop->loaded_bytes / link_bytes_per_cycle, looking_up));
    const double computing = issue_seconds(loop->computing, machine);
    const double alone = fmax(machine->load_seconds / fmax(loop->stages - 1, 1),
                              step_chain_seconds(loop, products, issue - computing, machine));
    return fmax(busy, (alone + computing_slowdown * computing) / together);
}

/* In ping-pong, a stage is free only once the second warpgroup is done with it. Unless there are
 * stages for two tiles, the first then waits for memory. */
static double ping_pong_seconds(const main_loop_work *work, double epilogue, double loop,
                                const gpu_machine *machine)
{
    const double late_bytes = (2 * work->steps - work->stages) * work->loaded_bytes;
    const double reloading =
        1.5 * loop / work->steps + machine->load_seconds +
        late_bytes * machine->multiprocessors / machine->cache_bytes_per_second;
    return fmax(fmax(loop, loop / 2 + lone_group_share * epilogue), (late_bytes > 0) * reloading) +
           epilogue_unhidden_share * epilogue;
}

/* What shows of an epilogue beside the main loop of the next tile. */
static double exposed_seconds(const main_loop_work *work, double epilogue, double loop,
                              const gpu_machine *machine)
{
    if (work->is_ping_pong)
        return ping_pong_seconds(work, epilogue, loop, machine) - loop;
    const double slowdown =
        work->has_many_epilogue_warps ? many_warps_slowdown : epilogue_warps_slowdown;
    return fmax(slowdown * epilogue - loop, 0) + epilogue_unhidden_share * epilogue +
           epilogue_crowding * loop;
}

/* Kernels */

static double device_memory_seconds(const kernel_work *work, const gpu_machine *machine)
{
    const double bytes = (double)work->bytes, writes = (double)work->written_bytes / fmax(bytes, 1);
    const double uncached =
        (bytes - (double)work->cached_bytes) * (1 + 4 * writes * (1 - writes) * turnaround_loss);
    return (uncached + work->streamed_bytes) / machine->bytes_per_second;
}

static double memory_seconds(const kernel_work *work, const kernel_scope *scope)
{
    const gpu_machine *machine = scope->target->machine;
    const main_loop_work *loop = &work->main_loop;
    const double loaded =
        (double)work->blocks * (loop->steps - loop->spared_steps) * loop->loaded_bytes;
    const double through_cache = fmax((double)work->bytes, loaded) + work->streamed_bytes +
                                 work->reread_bytes +
                                 scattered_access_bytes * work->scattered_accesses;
    const double links = (double)minimum(work->blocks, scope->multiprocessors) *
                         link_bytes_per_cycle / machine->cycle_seconds;
    return fmax(device_memory_seconds(work, machine),
                through_cache / fmin(links, machine->cache_bytes_per_second));
}

static int64_t busy_threads(const kernel_work *work)
{
    return maximum(work->blocks * work->threads - work->idle_threads, 1);
}

static double hit_share(const kernel_work *work)
{
    return (double)work->cached_bytes / fmax((double)work->bytes, 1);
}

/* What one block takes outside any main loop, with a multiprocessor to itself. */
static double chain_seconds(const kernel_work *work, const kernel_scope *scope)
{
    const gpu_machine *machine = scope->target->machine;
    const double hits = hit_share(work), threads = (double)busy_threads(work);
    const double cycles =
        (scope->level == SCOPE_LAUNCH) * block_cycles + hits * work->loads * cached_load_cycles +
        exchange_cycles * work->exchanges +
        lookup_cycles * WARP_SIZE * work->lookups / ((double)work->blocks * work->threads) +
        (1 + dependent_cycles / sqrt(fmax(work->at_once, 1))) * work->operations / threads;
    const double waiting = (1 - hits) * work->loads * machine->load_seconds;
    return with_share_unhidden(waiting, cycles * machine->cycle_seconds,
                               work->loads_ahead ? unhidden_share : 1);
}

/* The blocks that start together have nothing to hide their openings behind. Where a few warps
 * take one during the main loop, their loads queue behind its own. */
static double opening_seconds(const kernel_work *work, double together, const gpu_machine *machine)
{
    const int threads = work->opening.warps ? work->opening.warps * WARP_SIZE : work->threads;
    const double load_cycles = work->opening.is_beside_loop
                                   ? machine->load_seconds / machine->cycle_seconds
                                   : cached_load_cycles;
    const double cycles =
        work->opening.loads * load_cycles + work->opening.exchanges * exchange_cycles +
        2 * work->opening.operations / threads + work->opening.lookups / lookups_per_cycle;
    const double seconds = overlapped(cycles * machine->cycle_seconds,
                                      together * issue_seconds(work->opening.operations, machine));
    return fmax(seconds - work->opening.is_beside_loads * machine->load_seconds, 0);
}

/* Beside memory. While a block that alternates multiplies, the other blocks keep memory busy. So
 * does a second stage, the more surely the more steps there are. */
static double unhidden_of_loop(const main_loop_work *loop, double together)
{
    const double cover = together * (loop->stages > 1 ? sqrt(loop->steps) : 1);
    return loop->alternates ? fmax(unhidden_share, 1 / cover) : unhidden_share;
}

/* What may show of the lesser of two bounds: less, the further they are apart. */
static double lesser_by_nearness(double a, double b)
{
    return fmin(a, b) * fmin(a, b) / fmax(a, b);
}

/* Of one block, on average. Those of a last wave that is not full have fewer to fill their gaps. */
static double main_loop_seconds(const main_loop_work *loop, double turns, double together,
                                const gpu_machine *machine)
{
    const double last = fmod(turns, together);
    return loop->steps *
           ((turns - last) * step_seconds(loop, together, machine) +
            last * step_seconds(loop, fmax(last, 1), machine)) /
           turns;
}

static kernel_cost cost_on_device(const kernel_work *work, const kernel_scope *scope)
{
    const gpu_machine *machine = scope->target->machine;
    const double blocks = (double)work->blocks, cycle = machine->cycle_seconds;
    const double turns = ceil(blocks / scope->multiprocessors);
    const double together = fmin(turns, resident_blocks(work, scope)), waves = turns / together;

    const double later_openings = work->opening.operations * blocks * (1 - 1 / waves);
    const double issue = overlapped(issue_seconds(work->operations + later_openings, machine),
                                    cycle * work->lookups / lookups_per_cycle) /
                         blocks;
    const double chain = chain_seconds(work, scope);
    const double lockstep = work->main_loop.unit == UNIT_NONE
                                ? lockstep_share * hit_share(work) / (waves * fmax(work->loads, 1))
                                : 0;
    const double unhidden = unhidden_of_loop(&work->main_loop, together) + lockstep;
    double computing =
        overlapped(waves * chain, turns * issue) + lockstep * fmin(waves * chain, turns * issue);
    const double memory = memory_seconds(work, scope);
    double opening = opening_seconds(work, together, machine);
    if (work->main_loop.unit != UNIT_NONE) {
        const double loop = main_loop_seconds(&work->main_loop, turns, together, machine);
        if (work->opening.is_beside_loop)
            opening = fmax(opening - fmax(loop, memory / turns), 0) +
                      unhidden_share * issue_seconds(work->opening.operations, machine);
        if (work->main_loop.has_epilogue_warps || work->main_loop.is_ping_pong)
            computing =
                computing / turns +
                (turns - 1) * exposed_seconds(&work->main_loop, computing / turns, loop, machine);
        computing = with_share_unhidden(computing, turns * loop,
                                        work->main_loop.alternates ? 1 / together : 1);

        /* Steps whose rows pass through registers are deep, and nothing hides the first's bytes. */
        if (work->main_loop.row_words)
            computing += cycle * work->main_loop.loaded_bytes / link_bytes_per_cycle;
    }
    computing = fmax(computing, blocks * dispatch_cycles * cycle);

    /* Blocks meet when all else is done, so nothing hides that. */
    const double meeting = work->handshakes * loads_per_handshake * machine->load_seconds +
                           cycle * work->handed_bytes / link_bytes_per_cycle +
                           cycle * work->handed_loads * handed_load_cycles +
                           cycle * together * work->sent_bytes / sent_bytes_per_cycle +
                           cycle * work->closing_operations * closing_cycles / waves;
    const double starving = work->main_loop.has_copy_warps * copy_warps_unhidden_share *
                            lesser_by_nearness(computing, device_memory_seconds(work, machine));
    return (kernel_cost){
        .gap = scope->level == SCOPE_LAUNCH ? machine->launch_seconds
                                            : start_seconds(scope->level, scope->target),
        .running = fmax(computing, memory) + unhidden * lesser_by_nearness(computing, memory) +
                   starving + waves * meeting + opening,
        .busy = fmax(memory, blocks / scope->multiprocessors * issue)};
}

static kernel_cost cost_in_thread(const kernel_work *work, const kernel_scope *scope)
{
    const double traffic = (double)work->bytes + scattered_access_bytes * work->scattered_accesses;
    const double busy = with_share_unhidden(
        traffic / byte_rate(scope), work->operations / operation_rate(scope), unhidden_share);
    return (kernel_cost){
        .gap = start_seconds(scope->level, scope->target), .running = busy, .busy = busy};
}

/* A multiprocessor takes its share of the threads in rounds. Whole warps issue, however few of
 * their lanes have work. What is too large for shared memory comes from L2. */
static kernel_cost cost_in_local_scope(const kernel_work *work, const kernel_scope *scope)
{
    if (work->main_loop.unit != UNIT_NONE)
        return cost_on_device(work, scope);
    const gpu_machine *machine = scope->target->machine;
    const int64_t threads = busy_threads(work);
    const int64_t own_threads =
        minimum(threads, ceiling_divide(work->blocks, scope->multiprocessors) * work->threads);
    const double share = (double)own_threads / (double)threads;
    const int64_t rounds = ceiling_divide(own_threads, scope->threads);
    const double each = work->operations / (double)threads + indexing_operations;
    const double passes =
        work->lookups - wrapped_share * fmin(work->scattered_accesses, work->lookups);
    const bool is_far = share * (double)work->bytes > scope->target->block_shared_bytes;
    const double cycles = work->loads * (is_far ? cached_load_cycles : shared_load_cycles) +
                          work->exchanges * exchange_cycles +
                          each * (1 + local_dependent_cycles / sqrt(fmax(work->at_once, 1)));
    const double chain =
        (double)rounds * (cycles + (rounds > 1) * round_cycles) * machine->cycle_seconds;
    const double issue = issue_seconds(each * (double)round_up(own_threads, WARP_SIZE), machine);
    const double busy =
        fmax(overlapped(issue, share * passes * machine->cycle_seconds),
             is_far * share * (double)work->bytes / multiprocessor_bytes_per_second);
    return (kernel_cost){.gap = start_seconds(scope->level, scope->target),
                         .running = overlapped(chain, busy),
                         .busy = busy};
}

kernel_cost cost_in_parts(const kernel_work *work, const kernel_scope *scope)
{
    kernel_cost cost = (scope->level == SCOPE_THREAD ? cost_in_thread
                        : scope_is_local(scope)      ? cost_in_local_scope
                                                     : cost_on_device)(work, scope);
    if (work->copied_bytes)
        cost.running += start_seconds(scope->level, scope->target) +
                        2 * (double)work->copied_bytes / byte_rate(scope);
    return cost;
}

kernel_cost cost_side_by_side(kernel_cost a, kernel_cost b)
{
    const double waiting = fmin(a.running - a.busy, b.running - b.busy);
    return (kernel_cost){.gap = fmax(a.gap, b.gap),
                         .running = fmax(fmax(a.running, b.running), a.busy + b.busy + waiting),
                         .busy = a.busy + b.busy};
}

/* Its blocks have started by the time that they may go on. */
kernel_cost cost_as_dependent_launch(kernel_cost cost, const gpu_machine *machine)
{
    cost.gap *= dependent_gap_share;
    cost.running = fmax(cost.running - block_cycles * machine->cycle_seconds, cost.busy);
    return cost;
}

double dependent_launch_saving(const gpu_target *target)
{
    const gpu_machine *machine = target->machine;
    return target_has(target, FEATURE_DEPENDENT_LAUNCH) *
           ((1 - dependent_gap_share) * machine->launch_seconds +
            block_cycles * machine->cycle_seconds);
}

double cost_seconds(const kernel_work *work, const kernel_scope *scope)
{
    const kernel_cost cost = cost_in_parts(work, scope);
    return cost.gap + cost.running;
}

double cost_of_share(const kernel_work *work, double share, int64_t launched_blocks,
                     const kernel_scope *scope)
{
    kernel_work part = *work;
    int64_t *counts[] = {&part.bytes, &part.written_bytes, &part.cached_bytes, &part.blocks};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        *counts[i] = (int64_t)ceil((double)*counts[i] * share);
    double *amounts[] = {&part.streamed_bytes, &part.reread_bytes, &part.scattered_accesses,
                         &part.lookups, &part.operations};
    for (size_t i = 0; i < COUNT_OF(amounts); i++)
        *amounts[i] *= share;
    const double idle = (double)maximum(launched_blocks - part.blocks, 0);
    return cost_seconds(&part, scope) +
           idle * dispatch_cycles * scope->target->machine->cycle_seconds;
}
