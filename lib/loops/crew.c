/* The plan's buffers become arrays, each as near to the threads as it can be, and its launches and
 * copies become guests, each run by as few threads as share what it writes. */
#include "loops/crew.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/update/match.h"
#include "schedule/kernels.h"

#include <stdlib.h>

enum {
    /* A thread that is a crew keeps arrays up to this size. It takes a guest's elements all at
     * once, at constant offsets, if there are at most so many; only then are they in registers. */
    MOST_THREAD_BYTES = 2048,
    MOST_UNROLLED_ELEMENTS = 64,
    MOST_THREAD_CODE_SIZE = 16384,
    UNROLLED_LOOP_CODE_SIZE = 2048,
    TRIPS_IN_FLIGHT = 16,

    /* In a larger crew, each thread or block repeats up to this much to be spared a barrier. */
    THREAD_REPEATS_BYTES = 8,
    THREAD_REPEATS_OPERATIONS = 256,
    BLOCK_REPEATS_BYTES = 8192,
    BLOCK_REPEATS_OPERATIONS = 16384,
    LONE_BLOCK_REPEATS_BYTES = 32768, /* of a guest that has only one block to begin with */

    THREAD_CREWS_BLOCK = 128,
    MOST_CREW_THREADS = 512, /* which leaves each 128 registers */
    BLOCK_BARRIERS = 15,     /* besides that of the whole block */
    MOST_SCRATCH_BYTES = 1 << 25,
    MOST_ARRAYS = 1024,
    GRID_BARRIER_BYTES = 128,
};

typedef struct {
    hlo_module *module;
    const plan *program;
    const device_model *device; /* the whole one */
    arena *memory, *scratch;
    resident_loop *loop;
    kernel_table copies;
    map arrays;          /* from the plan's buffers */
    crew_steps guests;   /* at any depth */
    crew_reach *reaches; /* by array id; REACH_GRID for any in device memory */
    bool *is_stacked;    /* likewise */
} former;

static crew_array *add_array(former *forming, crew_array array)
{
    array.id = forming->loop->arrays.count;
    PUSH(forming->memory, &forming->loop->arrays, COPY_ARRAY(forming->memory, &array, 1));
    return LAST(&forming->loop->arrays);
}

static int own_operand_count(const former *forming)
{
    return forming->module->entry->parameters.count - forming->loop->cuts.count;
}

static const hlo_literal *literal_in(const plan *program, const plan_buffer *buffer)
{
    FOR_EACH (constant, &program->constants)
        if (constant->buffer == buffer)
            return constant->literal;
    return NULL;
}

/* Where a buffer is if it stays in device memory. */
static crew_array describe(former *forming, const plan_buffer *buffer, bool is_counters)
{
    resident_loop *loop = forming->loop;
    const int operands = own_operand_count(forming), parameters = operands + loop->cuts.count;
    crew_array array = {.home = HOME_SCRATCH, .offset = buffer->offset, .bytes = buffer->bytes};
    if (is_counters) {
        array.home = HOME_COUNTERS;
        array.offset = loop->counter_bytes;
        loop->counter_bytes += round_up(buffer->bytes, WIDEST_ACCESS_BYTES);
    } else if (buffer->space == SPACE_ARGUMENT) {
        array.home = buffer->argument < operands     ? HOME_OPERAND
                     : buffer->argument < parameters ? HOME_COORDINATE
                                                     : HOME_RESULT;
        array.number = buffer->argument - (array.home == HOME_OPERAND  ? 0
                                           : array.home == HOME_RESULT ? parameters
                                                                       : operands);
    } else if (buffer->space != SPACE_WORKSPACE) {
        array.home = HOME_OPERAND;
        array.number = operands + loop->constants.count;
        PUSH(forming->memory, &loop->constants, literal_in(forming->program, buffer));
    }
    return array;
}

static crew_array *array_for(former *forming, const plan_buffer *buffer, bool is_counters)
{
    /* An operand that a result starts from is that result. */
    plan_buffer meant = *buffer;
    FOR_EACH (alias, &forming->module->aliases)
        if (buffer->space == SPACE_ARGUMENT && buffer->argument == alias->parameter)
            meant.argument =
                forming->module->entry->parameters.count + (int)*alias->result_index.items;
    void **slot = buffer->space == SPACE_ARGUMENT ? MAP_SLOT(&forming->arrays, meant.argument)
                                                  : MAP_SLOT(&forming->arrays, buffer);
    if (!*slot)
        *slot =
            add_array(forming, describe(forming, buffer->space == SPACE_ARGUMENT ? &meant : buffer,
                                        is_counters));
    return *slot;
}

/* Steps */

static void add_guest(former *forming, crew_step *step, const plan_kernel *kernel)
{
    step->kind = STEP_LAUNCH;
    step->guest = kernel;
    PUSH(forming->scratch, &forming->guests, step);
}

/* Makes a step the copy of one array to another. A small constant goes into the code. */
static void add_copy(former *forming, crew_step *step, crew_array *from, crew_array *to,
                     const hlo_literal *literal)
{
    const crew_array *result = to->home == HOME_RESULT ? to : from;
    const hlo_shape *shape = result->home == HOME_RESULT
                                 ? hlo_result_shape(forming->module->entry->root, result->number)
                                 : shape_of_words(forming->memory, to->bytes);
    const bool is_immediate = literal && hlo_element_count(literal->shape) == 1 &&
                              (result->home != HOME_RESULT || literal->shape->type == shape->type);
    if (!is_immediate)
        PUSH(forming->memory, &step->arrays, from);
    PUSH(forming->memory, &step->arrays, to);
    add_guest(
        forming, step,
        copying_kernel(&forming->copies, forming->module, shape, is_immediate ? literal : NULL));
}

static bool convert_steps(former *forming, const plan_steps *steps, crew_steps *converted)
{
    FOR_EACH (each, steps) {
        const plan_step *original = *each;
        const plan_buffer *const *buffers = original->buffers.items;
        if (original->kind == STEP_COPY &&
            array_for(forming, buffers[0], false) == array_for(forming, buffers[1], false))
            continue;
        crew_step *step = NEW(forming->memory, crew_step);
        *step = (crew_step){original->kind, .trip_count = original->trip_count};
        PUSH(forming->memory, converted, step);
        if (original->kind == STEP_COPY) {
            crew_array *from = array_for(forming, buffers[0], false);
            add_copy(forming, step, from, array_for(forming, buffers[1], false),
                     literal_in(forming->program, buffers[0]));
            TRY(step->guest);
            continue;
        }
        TRY(original->kind == STEP_LAUNCH || original->bodies.count);
        const bool has_counters = original->kernel && original->kernel->counter_bytes;
        for (int i = 0; i < original->buffers.count; i++)
            PUSH(forming->memory, &step->arrays,
                 array_for(forming, buffers[i], has_counters && i == original->buffers.count - 1));
        if (original->kind == STEP_LAUNCH)
            add_guest(forming, step, original->kernel);
        FOR_EACH (body, &original->bodies) {
            PUSH(forming->memory, &step->bodies, (crew_steps){0});
            TRY(convert_steps(forming, body, &LAST(&step->bodies)));
        }
    }
    return true;
}

static const hlo_instruction *update_in(const crew_step *step)
{
    const fusion_analysis *analysis = guest_analysis(step);
    return analysis->kind == KERNEL_UPDATE ? analysis->heroes.items[0] : NULL;
}

static bool needs_atomics(const crew_step *step)
{
    const hlo_instruction *update = update_in(step);
    return update && update->opcode == HLO_SCATTER && scatter_may_collide(update);
}

static bool runs_in(const crew_step *step, scope_level level)
{
    return kind_runs_in(guest_analysis(step)->kind, level);
}

/* One whose blocks talk through device memory is not, since it cannot be repeated. */
static bool is_plain(const crew_step *step)
{
    return runs_in(step, SCOPE_BLOCK) && !step->guest->scratch_bytes && !step->guest->counter_bytes;
}

/* Reaches */

static int by_size(const void *a, const void *b)
{
    const crew_array *x = *(const crew_array *const *)a, *y = *(const crew_array *const *)b;
    return x->bytes != y->bytes ? (x->bytes > y->bytes ? 1 : -1) : x->id - y->id;
}

/* Going by size alone. Small arrays have the first claim on shared memory. */
static void suggest_reaches(former *forming)
{
    const resident_loop *loop = forming->loop;
    crew_array **sorted = COPY_ARRAY(forming->scratch, loop->arrays.items, loop->arrays.count);
    qsort((void *)sorted, (size_t)loop->arrays.count, sizeof *sorted, by_size);
    int64_t room = loop->crew == REACH_GRID
                       ? forming->device->block_shared_bytes / 4
                       : forming->device->block_shared_bytes - BLOCK_SCOPE_SHARED_BYTES;
    for (int i = 0; i < loop->arrays.count; i++) {
        const crew_array *array = sorted[i];
        const bool may_move = array->home == HOME_SCRATCH ||
                              (array->home == HOME_RESULT && !forming->is_stacked[array->id]);
        crew_reach *reach = &forming->reaches[array->id];
        room -= may_move ? round_up(array->bytes, WIDEST_ACCESS_BYTES) : 0;
        if (!may_move)
            *reach = array->home == HOME_COORDINATE ? REACH_THREAD : REACH_GRID;
        else if (loop->crew == REACH_THREAD)
            *reach = array->bytes <= MOST_THREAD_BYTES ? REACH_THREAD : REACH_GRID;
        else if (room < 0)
            *reach = REACH_GRID;
        else
            *reach = array->bytes <= THREAD_REPEATS_BYTES ? REACH_THREAD : REACH_BLOCK;
    }
}

/* Copies of a guest must agree bit for bit, which atomics would not. */
static crew_reach least_reach(const crew_step *step)
{
    const fusion_analysis *analysis = guest_analysis(step);
    const bool is_small = step->guest->blocks == 1
                              ? analysis->work.bytes <= LONE_BLOCK_REPEATS_BYTES
                              : analysis->work.bytes <= BLOCK_REPEATS_BYTES &&
                                    analysis->work.operations <= BLOCK_REPEATS_OPERATIONS;
    if (!is_plain(step) || needs_atomics(step) || !is_small)
        return REACH_GRID;
    return runs_in(step, SCOPE_THREAD) && analysis->work.bytes <= BLOCK_REPEATS_BYTES &&
                   analysis->work.operations <= THREAD_REPEATS_OPERATIONS
               ? REACH_THREAD
               : REACH_BLOCK;
}

/* Scratch and counters do, and whatever a guest of another kind might copy by itself. */
static bool needs_device_memory(const crew_step *step, int position)
{
    return position >= step->guest->operand_count + step->guest->output_count ||
           (!runs_in(step, SCOPE_BLOCK) &&
            step->arrays.items[position]->bytes > THREAD_REPEATS_BYTES);
}

/* A guest is run by all who share any of its outputs, so all its outputs are shared by them. */
static void settle_reaches(former *forming)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        FOR_EACH (each, &forming->guests) {
            crew_step *step = *each;
            int64_t reach = least_reach(step);
            for (int i = step->guest->operand_count; i < step->arrays.count; i++)
                reach = maximum(reach, forming->reaches[step->arrays.items[i]->id]);
            step->reach = (crew_reach)minimum(reach, forming->loop->crew);
            for (int i = 0; i < step->arrays.count; i++) {
                crew_reach *own = &forming->reaches[step->arrays.items[i]->id];
                const crew_reach needed = needs_device_memory(step, i) ? REACH_GRID
                                          : guest_writes(step, i)      ? step->reach
                                                                       : REACH_THREAD;
                has_grown |= needed > *own;
                *own = (crew_reach)maximum(*own, needed);
            }
        }
    }
}

static bool is_common_result(const resident_loop *loop, const crew_array *array)
{
    FOR_EACH (cut, &loop->cuts)
        if (array->home == HOME_RESULT && cut->dimensions.items[array->number] < 0)
            return true;
    return false;
}

static bool can_host(const former *forming, const crew_step *step)
{
    const resident_loop *loop = forming->loop;
    TRY(runs_in(step, forming->program->scope.level));
    TRY(is_plain(step) || (loop->crew != REACH_THREAD && !loop->cuts.count));
    TRY(step->guest->threads % WARP_SIZE == 0 && !step->guest->is_specialised &&
        !step->guest->tensor_maps.count);
    for (int i = step->guest->operand_count; i < step->arrays.count; i++) {
        const crew_array *array = step->arrays.items[i];
        const bool stays = forming->reaches[array->id] == REACH_GRID;
        TRY(!stays || !is_common_result(loop, array) || forming->is_stacked[array->id]);
        if (needs_atomics(step))
            TRY(loop->crew != REACH_THREAD &&
                !(stays && array->home == HOME_RESULT && loop->cuts.count));
    }
    return true;
}

/* A result that is kept on the chip is copied out at the end. Offsets in shared memory start from 0
 * for now, and the return value is where they end. */
static int64_t move_arrays(former *forming)
{
    resident_loop *loop = forming->loop;
    int64_t shared_bytes = 0;
    for (int id = 0, count = loop->arrays.count; id < count; id++) {
        crew_array *array = loop->arrays.items[id];
        if (forming->reaches[id] == REACH_GRID || array->home == HOME_COORDINATE)
            continue;
        if (array->home == HOME_RESULT) {
            crew_step *step = NEW(forming->memory, crew_step);
            step->reach = loop->crew;
            add_copy(forming, step, array, add_array(forming, *array), NULL);
            PUSH(forming->memory, &loop->steps, step);
        }
        array->home = forming->reaches[id] == REACH_THREAD ? HOME_REGISTERS : HOME_SHARED;
        if (array->home == HOME_SHARED) {
            array->offset = shared_bytes;
            shared_bytes += round_up(array->bytes, WIDEST_ACCESS_BYTES);
        }
    }
    return shared_bytes;
}

/* The launch */

/* A guest's own copy of its kernel. Only the crew's operands are never written during the launch,
 * and a guest of one thread has that for its block. */
static void adapt_guest(const former *forming, crew_step *step)
{
    plan_kernel *guest = COPY_ARRAY(forming->memory, step->guest, 1);
    bool *is_written = NEW_ARRAY(forming->memory, bool, guest->operand_count);
    for (int i = 0; i < guest->operand_count; i++)
        is_written[i] = step->arrays.items[i]->home != HOME_OPERAND;
    guest->operand_is_written = is_written;
    if (step->reach == REACH_THREAD) {
        plan_tiling *tiling = COPY_ARRAY(forming->memory, guest->tiling, 1);
        const int64_t elements = tiling->analysis.elements;
        if (elements <= MOST_UNROLLED_ELEMENTS)
            tiling->vector = (int)elements;
        guest->tiling = tiling;
        guest->threads = 1;
        guest->blocks = elements / tiling->vector + elements % tiling->vector;
    }
    step->guest = guest;
}

/* A thread unrolls a short loop, so that its indices become constants, and some trips of a long one
 * that reads from device memory, so that their loads are in flight together. Returns the size of
 * the code. */
static double unroll_loops(const crew_steps *steps, bool *streams)
{
    double size = 0;
    FOR_EACH (each, steps) {
        crew_step *step = *each;
        bool reads_in_turn = false;
        double own = 0;
        FOR_EACH (body, &step->bodies)
            own += unroll_loops(body, &reads_in_turn);
        if (step->guest) {
            const fusion_analysis *analysis = guest_analysis(step);
            own = analysis->work.operations / (double)step->guest->blocks + 1;
            HLO_FOR_EACH_INSTRUCTION (instruction, step->guest->fusion->called.items[0])
                if (instruction->opcode == HLO_DYNAMIC_SLICE)
                    FOR_EACH (start, &instruction->operands)
                        *streams |= (*start)->opcode == HLO_PARAMETER &&
                                    step->arrays.items[(*start)->attributes->number]->home ==
                                        HOME_REGISTERS;
        } else if (step->kind == STEP_REPEAT) {
            const int64_t most = maximum(1, (int64_t)(UNROLLED_LOOP_CODE_SIZE / (own + 1)));
            step->unroll = (int)(step->trip_count <= minimum(most, MOST_UNROLLED_ELEMENTS)
                                     ? maximum(step->trip_count, 1)
                                 : reads_in_turn ? clamp(most / 2, 1, TRIPS_IN_FLIGHT)
                                                 : 1);
            own *= step->unroll;
        }
        size += own;
    }
    return size;
}

/* Enough threads for the widest guest, and more while that lets several of a guest's blocks run at
 * once. Guests that are not plain may need all the registers of a block of their own size. */
static void choose_threads(const former *forming)
{
    const device_model *device = forming->device;
    resident_loop *loop = forming->loop;
    int64_t least = WARP_SIZE, wanted = 0, blocks = 1, most = MOST_CREW_THREADS;
    if (loop->crew_count >= device->machine->multiprocessors)
        most /= 4;
    FOR_EACH (step, &forming->guests) {
        const plan_kernel *guest = (*step)->guest;
        const int64_t spread = (*step)->reach == REACH_GRID ? device->machine->multiprocessors : 1;
        least = maximum(least, guest->threads);
        wanted = maximum(wanted, guest->threads * ceiling_divide(guest->blocks, spread));
        blocks = maximum(blocks, minimum(guest->blocks, spread));
        most = is_plain(*step) ? most : minimum(most, guest->threads);
    }
    loop->threads = (int)maximum(least, round_up(minimum(wanted, most), WARP_SIZE));
    loop->blocks = loop->crew == REACH_GRID ? blocks : loop->crew_count;
    if (loop->crew == REACH_THREAD) {
        const int64_t spread = ceiling_divide(loop->crew_count, device->machine->multiprocessors);
        loop->threads = (int)clamp(next_power_of_two(spread), WARP_SIZE, THREAD_CREWS_BLOCK);
        loop->blocks = ceiling_divide(loop->crew_count, loop->threads);
    }
}

static bool lay_out_memory(const former *forming, int64_t arrays_bytes)
{
    resident_loop *loop = forming->loop;
    const int64_t room = forming->device->block_shared_bytes - arrays_bytes;
    int64_t guests_bytes = 0;
    FOR_EACH (each, &forming->guests) {
        crew_step *step = *each;
        const plan_kernel *guest = step->guest;
        const int64_t spread = step->reach == REACH_GRID ? loop->blocks : 1;
        step->slots = (int)minimum(step->reach == REACH_THREAD ? 1 : loop->threads / guest->threads,
                                   ceiling_divide(guest->blocks, spread));
        const int64_t bytes = round_up(guest->shared_bytes, GUEST_SHARED_ALIGNMENT);
        if (bytes)
            step->slots = (int)minimum(step->slots, clamp(room / bytes, 1, BLOCK_BARRIERS));
        step->rounds = ceiling_divide(guest->blocks, spread * step->slots);
        guests_bytes = maximum(guests_bytes, step->slots * bytes);
    }
    int64_t scratch_bytes = 0;
    FOR_EACH (each, &loop->arrays) {
        crew_array *array = *each;
        if (array->home == HOME_SHARED)
            array->offset += guests_bytes;
        if (array->home == HOME_SCRATCH)
            scratch_bytes = maximum(scratch_bytes, array->offset + array->bytes);
    }
    TRY(guests_bytes <= room);
    loop->shared_bytes = (int)(guests_bytes + arrays_bytes);
    loop->scratch_bytes = round_up(scratch_bytes, WIDEST_ACCESS_BYTES);
    return loop->crew_count == 1 || loop->scratch_bytes <= MOST_SCRATCH_BYTES / loop->crew_count;
}

static bool form(former *forming)
{
    resident_loop *loop = forming->loop;
    TRY(convert_steps(forming, &forming->program->steps, &loop->steps) &&
        loop->arrays.count <= MOST_ARRAYS);
    forming->reaches = NEW_ARRAY(forming->scratch, crew_reach, loop->arrays.count);
    forming->is_stacked = NEW_ARRAY(forming->scratch, bool, loop->arrays.count);
    FOR_EACH (step, &forming->guests)
        if (update_in(*step) && hlo_is_stacking(update_in(*step)))
            forming->is_stacked[LAST(&(*step)->arrays)->id] = true;
    suggest_reaches(forming);
    settle_reaches(forming);
    FOR_EACH (step, &forming->guests)
        TRY(can_host(forming, *step));

    const int64_t shared_bytes = move_arrays(forming);
    TRY(!forming->copies.error->failed);
    FOR_EACH (step, &forming->guests)
        adapt_guest(forming, *step);
    if (loop->crew == REACH_THREAD)
        TRY(unroll_loops(&loop->steps, &(bool){false}) <= MOST_THREAD_CODE_SIZE);
    choose_threads(forming);
    TRY(loop->blocks <= INT32_MAX && lay_out_memory(forming, shared_bytes));
    place_barriers(forming->scratch, loop);
    keep_weights(forming->memory, forming->scratch, loop, forming->device);
    plan_prefetches(forming->memory, loop);
    return true;
}

resident_loop *form_crew(hlo_module *module, const plan *program, crew_reach crew, loop_cuts cuts,
                         const device_model *device)
{
    resident_loop *loop = NEW(module->memory, resident_loop);
    *loop = (resident_loop){crew, cuts, count_parts(cuts),
                            .counter_bytes = crew == REACH_GRID ? GRID_BARRIER_BYTES : 0};
    loop->starts_from = NEW_ARRAY(module->memory, int, hlo_result_count(module->entry->root));
    for (int i = 0; i < hlo_result_count(module->entry->root); i++)
        loop->starts_from[i] = -1;
    FOR_EACH (alias, &module->aliases)
        loop->starts_from[*alias->result_index.items] = (int)alias->parameter;
    arena *scratch = arena_create();
    diagnostic error = {0};
    plan copies = {.device = program->device, .scope = program->scope};
    former forming = {module,
                      program,
                      device,
                      module->memory,
                      scratch,
                      loop,
                      kernel_table_create(&copies, module->memory, scratch, &error),
                      {.memory = scratch}};
    const bool is_formed = form(&forming);
    arena_destroy(scratch);
    return is_formed ? loop : NULL;
}
