/* A plan's buffers become the kernel's, at first all in device memory, and its launches and copies
 * become inner kernels. The phases of former.h then follow. */
#include "base/integer.h"
#include "hlo/query.h"
#include "schedule/persistent/former.h"

#include <math.h>

enum {
    MOST_BUFFERS = 1024,
    MOST_POINTERS = 384, /* of the 512 that a kernel can take */
    GRID_BARRIER_BYTES = 128,
};

/* Buffers */

plan_buffer *add_inner_buffer(const former *forming, plan_buffer buffer)
{
    buffer.id = forming->kernel->buffers.count;
    PUSH(forming->memory, &forming->kernel->buffers, COPY_ARRAY(forming->memory, &buffer, 1));
    return LAST(&forming->kernel->buffers);
}

static int own_operand_count(const former *forming)
{
    return forming->module->entry->parameters.count - forming->kernel->cuts.count;
}

static const hlo_literal *literal_in(const plan *program, const plan_buffer *buffer)
{
    FOR_EACH (constant, &program->constants)
        if (constant->buffer == buffer)
            return constant->literal;
    return NULL;
}

/* The module's arguments are the loop's operands, then the part's coordinates, then the results. An
 * operand that a result starts from is that result. */
static const plan_buffer *argument_buffer(former *forming, const plan_buffer *outer)
{
    const int operands = own_operand_count(forming);
    const int parameters = forming->module->entry->parameters.count;
    int argument = outer->argument;
    FOR_EACH (alias, &forming->module->aliases)
        if (outer->argument == alias->parameter)
            argument = parameters + (int)*alias->result_index.items;

    plan_buffer own = {.space = SPACE_OPERAND, .argument = argument, .bytes = outer->bytes};
    if (argument >= operands) {
        own.space = argument < parameters ? SPACE_COORDINATE : SPACE_RESULT;
        own.argument -= argument < parameters ? operands : parameters;
    }
    void **slot = MAP_SLOT(&forming->buffers, argument);
    if (!*slot)
        *slot = add_inner_buffer(forming, own);
    return *slot;
}

/* The workspace becomes the kernel's scratch, and constants become its operands. Scratch that is
 * not packed has been evicted (evict.h). */
static const plan_buffer *buffer_for(former *forming, const plan_buffer *outer)
{
    if (outer->space == SPACE_ARGUMENT)
        return argument_buffer(forming, outer);
    void **slot = MAP_SLOT(&forming->buffers, outer);
    if (*slot)
        return *slot;
    persistent_kernel *kernel = forming->kernel;
    plan_buffer own = {.space = SPACE_SCRATCH,
                       .offset = outer->offset,
                       .bytes = outer->bytes,
                       .is_packed = outer->space != SPACE_SCRATCH};
    if (outer->space == SPACE_CONSTANT) {
        own = (plan_buffer){.space = SPACE_OPERAND,
                            .argument = own_operand_count(forming) + kernel->constants.count,
                            .bytes = outer->bytes};
        PUSH(forming->memory, &kernel->constants, literal_in(forming->program, outer));
    }
    return *slot = add_inner_buffer(forming, own);
}

static const plan_buffer *add_counters(const former *forming, int64_t bytes)
{
    const int64_t offset = forming->kernel->counter_bytes;
    forming->kernel->counter_bytes += round_up(bytes, WIDEST_ACCESS_BYTES);
    return add_inner_buffer(
        forming, (plan_buffer){.space = SPACE_COUNTERS, .offset = offset, .bytes = bytes});
}

/* Steps */

static plan_step *add_step(former *forming, plan_step_kind kind, plan_steps *steps)
{
    plan_step *step = NEW(forming->memory, plan_step);
    *step = (plan_step){.kind = kind,
                        .executor = EXECUTOR_DEVICE,
                        .device = {.scope = forming->kernel->scope,
                                   .barrier = SCOPE_THREAD,
                                   .entry_barrier = SCOPE_THREAD}};
    PUSH(forming->memory, steps, step);
    if (kind == STEP_LAUNCH)
        PUSH(forming->scratch, &forming->launches, step);
    return step;
}

/* If `from` is a constant, `literal` is its value, and a small one goes into the code. */
static bool add_copy(former *forming, const plan_buffer *from, const plan_buffer *to,
                     const hlo_literal *literal, plan_steps *steps)
{
    const plan_buffer *result = to->space == SPACE_RESULT     ? to
                                : from->space == SPACE_RESULT ? from
                                                              : NULL;
    const hlo_shape *shape = result
                                 ? hlo_result_shape(forming->module->entry->root, result->argument)
                                 : shape_of_words(forming->memory, to->bytes);
    const bool is_immediate = literal && hlo_element_count(literal->shape) == 1 &&
                              (!result || literal->shape->type == shape->type);
    plan_step *step = add_step(forming, STEP_LAUNCH, steps);
    if (!is_immediate)
        PUSH(forming->memory, &step->buffers, from);
    PUSH(forming->memory, &step->buffers, to);
    step->kernel =
        copying_kernel(&forming->copies, forming->module, shape, is_immediate ? literal : NULL);
    return step->kernel;
}

bool add_final_copy(former *forming, const plan_buffer *result)
{
    return add_copy(forming, result, add_inner_buffer(forming, *result), NULL,
                    &forming->kernel->steps);
}

static bool convert_copy(former *forming, const plan_step *copy, plan_steps *converted)
{
    const plan_buffer *from = buffer_for(forming, copy->buffers.items[0]);
    const plan_buffer *to = buffer_for(forming, copy->buffers.items[1]);
    return from == to || add_copy(forming, from, to,
                                  literal_in(forming->program, copy->buffers.items[0]), converted);
}

static bool convert_steps(former *forming, const plan_steps *steps, plan_steps *converted)
{
    FOR_EACH (each, steps) {
        const plan_step *original = *each;
        if (original->kind == STEP_COPY) {
            TRY(convert_copy(forming, original, converted));
            continue;
        }
        if (original->kind != STEP_LAUNCH && original->bodies.count == 0)
            return diagnose(forming->refusal, NOWHERE, "only the host can make a %s",
                            original->kind == STEP_CALL ? "custom call" : "collective");
        plan_step *step = add_step(forming, original->kind, converted);
        step->kernel = original->kernel;
        step->fusion = original->fusion;
        step->trip_count = original->trip_count;
        const bool has_counters = original->kernel && original->kernel->counter_bytes;
        FOR_EACH (buffer, &original->buffers)
            PUSH(forming->memory, &step->buffers,
                 has_counters && buffer == &LAST(&original->buffers)
                     ? add_counters(forming, (*buffer)->bytes)
                     : buffer_for(forming, *buffer));
        FOR_EACH (body, &original->bodies) {
            PUSH(forming->memory, &step->bodies, (plan_steps){0});
            TRY(convert_steps(forming, body, &LAST(&step->bodies)));
        }
    }
    return true;
}

/* The bytes moved */

/* What the steps would read and write of a buffer, were all their accesses distinct. */
typedef struct {
    double read, written;
} traffic;

static void add_traffic(const plan_steps *steps, double times, traffic *by_id)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        for (int i = 0; i < step->buffers.count; i++) {
            const plan_buffer *buffer = step->buffers.items[i];
            traffic *own = &by_id[buffer->original ? buffer->original->id : buffer->id];
            *(plan_step_writes(step, i) ? &own->written : &own->read) +=
                times * (double)bytes_touched(step, i);
        }
        FOR_EACH (body, &step->bodies)
            add_traffic(body, times * (step->kind == STEP_REPEAT ? (double)step->trip_count : 1),
                        by_id);
    }
}

static int64_t count_bytes_moved(const former *forming)
{
    const persistent_kernel *kernel = forming->kernel;
    traffic *by_id = NEW_ARRAY(forming->scratch, traffic, kernel->buffers.count);
    add_traffic(&kernel->steps, (double)kernel->part_count, by_id);
    double moved = 0;
    FOR_EACH (each, &kernel->buffers) {
        const plan_buffer *buffer = *each;
        if (!is_in_device_memory(buffer))
            continue;
        const double whole =
            (double)(buffer->space == SPACE_RESULT
                         ? hlo_shape_bytes(kernel->results->elements.items[buffer->argument])
                     : buffer->space == SPACE_OPERAND ? buffer->bytes
                                                      : buffer->bytes * kernel->part_count);
        moved += fmin(by_id[buffer->id].read, whole) + fmin(by_id[buffer->id].written, whole);
    }
    return (int64_t)moved;
}

/* The whole */

static bool check_counts(const former *forming)
{
    const persistent_kernel *kernel = forming->kernel;
    const int pointers = forming->module->entry->parameters.count +
                         kernel->results->elements.count + kernel->constants.count;
    if (pointers > MOST_POINTERS)
        return diagnose(forming->refusal, NOWHERE,
                        "it has %d operands and results, and may have %d", pointers, MOST_POINTERS);
    return kernel->buffers.count <= MOST_BUFFERS ||
           diagnose(forming->refusal, NOWHERE, "it has %d arrays, and may have %d",
                    kernel->buffers.count, MOST_BUFFERS);
}

static bool form(former *forming)
{
    int64_t shared_bytes;
    TRY(convert_steps(forming, &forming->program->steps, &forming->kernel->steps));
    TRY(check_counts(forming));
    TRY(choose_spaces(forming, &shared_bytes));
    TRY(shape_launch(forming, shared_bytes));
    place_barriers(forming);
    keep_weights(forming);
    plan_prefetches(forming);
    choose_residence(forming);
    forming->kernel->bytes_moved = count_bytes_moved(forming);
    return true;
}

static int *find_starts(const hlo_module *module)
{
    const int count = hlo_result_count(module->entry->root);
    int *starts_from = NEW_ARRAY(module->memory, int, count);
    for (int i = 0; i < count; i++)
        starts_from[i] = -1;
    FOR_EACH (alias, &module->aliases)
        starts_from[*alias->result_index.items] = (int)alias->parameter;
    return starts_from;
}

persistent_kernel *form_persistent_kernel(const persistent_request *request, diagnostic *refusal)
{
    hlo_module *module = request->module;
    const kernel_scope scope = request->program->scope;
    persistent_kernel *kernel = NEW(module->memory, persistent_kernel);
    *kernel = (persistent_kernel){
        .scope = scope.level,
        .cuts = request->cuts,
        .part_count = count_parts(request->cuts),
        .module = module,
        .results = request->results,
        .cluster = scope.level == SCOPE_CLUSTER ? scope.multiprocessors : 0,
        .starts_from = find_starts(module),
        .counter_bytes =
            scope.level == SCOPE_GRID || parts_vote(request->cuts) ? GRID_BARRIER_BYTES : 0};
    arena *scratch = arena_create();
    plan copies = {.target = scope.target, .scope = scope};
    former forming = {.module = module,
                      .program = request->program,
                      .target = scope.target,
                      .memory = module->memory,
                      .scratch = scratch,
                      .refusal = refusal,
                      .kernel = kernel,
                      .copies = kernel_table_create(&copies, module->memory, scratch, refusal),
                      .buffers = {.memory = scratch}};
    const bool is_formed = form(&forming);
    arena_destroy(scratch);
    return is_formed ? kernel : NULL;
}
