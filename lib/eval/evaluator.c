/* The walk over a computation, and the instructions that only pass values on: tuples, calls and
 * control flow. The others compute a new value, each by its handler in the table below. */
#include "eval/evaluator.h"

#include "eval/ranks.h"
#include "hlo/query.h"
#include "hlo/visitor.h"

#include <math.h>
#include <string.h>

static bool leave_zero(const operation *step)
{
    (void)step;
    return true;
}

static bool put_rank(const operation *step)
{
    hlo_literal_set_bits(step->result, 0, (uint64_t)step->own->rank);
    return true;
}

/* An elementwise opcode needs no entry, nor does a collective. */
static eval_handler *const handlers[HLO_OPCODE_COUNT] = {
    [HLO_ACCUMULATE] = eval_accumulate,
    [HLO_AFTER_ALL] = leave_zero,
    [HLO_ARGSORT] = eval_argsort,
    [HLO_BATCH_NORM_GRAD] = eval_batch_norm,
    [HLO_BATCH_NORM_INFERENCE] = eval_batch_norm,
    [HLO_BATCH_NORM_TRAINING] = eval_batch_norm,
    [HLO_BITCAST] = eval_bitcast,
    [HLO_BITCAST_CONVERT] = eval_bitcast_convert,
    [HLO_BROADCAST] = eval_broadcast,
    [HLO_CHOLESKY] = eval_cholesky,
    [HLO_CONCATENATE] = eval_concatenate,
    [HLO_CONVOLUTION] = eval_convolution,
    [HLO_COUNT_DIGITS] = eval_count_digits,
    [HLO_CUSTOM_CALL] = eval_custom_call,
    [HLO_DFT] = eval_dft,
    [HLO_ELIMINATE] = eval_eliminate,
    [HLO_DOT] = eval_dot,
    [HLO_DYNAMIC_SLICE] = eval_dynamic_slice,
    [HLO_DYNAMIC_UPDATE_SLICE] = eval_dynamic_update_slice,
    [HLO_FFT] = eval_fft,
    [HLO_GATHER] = eval_gather,
    [HLO_GET_DIMENSION_SIZE] = eval_dimension_size,
    [HLO_IOTA] = eval_iota,
    [HLO_MAP] = eval_map,
    [HLO_PAD] = eval_pad,
    [HLO_PARTITION] = eval_partition,
    [HLO_PARTITION_ID] = leave_zero,
    [HLO_RAGGED_DOT] = eval_ragged_dot,
    [HLO_REDUCE] = eval_reduce,
    [HLO_REDUCE_WINDOW] = eval_reduce_window,
    [HLO_REPLICA_ID] = put_rank,
    [HLO_RESHAPE] = eval_reshape,
    [HLO_REVERSE] = eval_reverse,
    [HLO_RNG] = eval_rng,
    [HLO_RNG_BIT_GENERATOR] = eval_rng_bit_generator,
    [HLO_SCAN] = eval_scan,
    [HLO_SCATTER] = eval_scatter,
    [HLO_SELECT_AND_SCATTER] = eval_select_and_scatter,
    [HLO_SLICE] = eval_slice,
    [HLO_SORT] = eval_sort,
    [HLO_TOPK] = eval_top_k,
    [HLO_TRANSPOSE] = eval_transpose,
    [HLO_TRIANGULAR_SOLVE] = eval_triangular_solve,
};

bool eval_out_of_memory(const operation *step)
{
    return diagnose(step->error, step->instruction->origin.where,
                    "there is not enough memory to evaluate this %s",
                    hlo_opcode_name(step->instruction->opcode));
}

void *eval_scratch(const operation *step, int64_t count, size_t size)
{
    void *memory = eval_fits_in_memory(count, size)
                       ? arena_try_allocate(step->scratch, (size_t)count, size)
                       : NULL;
    if (!memory)
        eval_out_of_memory(step);
    return memory;
}

static hlo_literal *refuse(const operation *step)
{
    const hlo_opcode opcode = step->instruction->opcode;
    const char *reason = hlo_opcode_is(opcode, HLO_COLLECTIVE)   ? "it has no other ranks"
                         : hlo_opcode_is(opcode, HLO_NEEDS_HOST) ? "it has no host to talk to"
                                                                 : "its shapes are all static";
    diagnose(step->error, step->instruction->origin.where,
             "the reference evaluator cannot run %s: %s", hlo_opcode_name(opcode), reason);
    return NULL;
}

static hlo_literal *compute(operation step)
{
    const hlo_instruction *instruction = step.instruction;
    eval_handler *handler = handlers[instruction->opcode];
    if (!handler && hlo_opcode_is(instruction->opcode, HLO_ELEMENTWISE))
        handler = eval_elementwise;
    if (step.own->others && hlo_opcode_is(instruction->opcode, HLO_COLLECTIVE))
        handler = eval_collective;
    if (!handler)
        return refuse(&step);
    step.result = eval_value_create(instruction->shape);
    if (!step.result ||
        (!hlo_shape_bytes(instruction->shape) && instruction->opcode != HLO_CUSTOM_CALL))
        return step.result;
    step.scratch = arena_create();
    const bool succeeded = handler(&step) && !step.error->failed;
    arena_destroy(step.scratch);
    if (!succeeded)
        eval_value_release(step.result);
    else if (step.own->watcher)
        step.own->watcher->see(step.own->watcher->context, instruction, step.operands, step.result);
    return succeeded ? step.result : NULL;
}

static hlo_literal *run_while(const operation *step)
{
    hlo_computation *const *called = step->instruction->called.items;
    hlo_literal *state = eval_value_retain(step->operands[0]);
    while (state) {
        const hlo_literal *argument = state;
        const hlo_literal *condition = eval_call(step, called[0], &argument);
        const bool finished = condition && !eval_get(condition, 0).bits;
        if (!finished)
            state = condition ? eval_call(step, called[1], &argument) : NULL;
        eval_value_release(condition);
        if (finished)
            break;
        eval_value_release(argument);
    }
    return state;
}

/* An index that is out of range takes the last branch. */
static hlo_literal *run_conditional(const operation *step)
{
    const hlo_computations branches = step->instruction->called;
    int64_t branch = eval_get_index(step->operands[0], 0);
    if (step->operands[0]->shape->type == HLO_PRED)
        branch = !branch;
    if (branch < 0 || branch >= branches.count)
        branch = branches.count - 1;
    return eval_call(step, branches.items[branch], &step->operands[1 + branch]);
}

static bool is_annotation(const hlo_instruction *call)
{
    return hlo_is_annotation(call) && call->operands.count == 1 &&
           hlo_shape_compatible(call->shape, hlo_operand(call, 0)->shape);
}

/* NULL with no error means that memory is short. */
static hlo_literal *dispatch(const operation *step)
{
    const hlo_instruction *instruction = step->instruction;
    switch (instruction->opcode) {
    case HLO_CONSTANT: return eval_value_borrow(step->attributes->literal);
    case HLO_TUPLE: return eval_value_tuple(instruction->shape, step->operands);
    case HLO_GET_TUPLE_ELEMENT:
        return eval_value_retain(step->operands[0]->elements[step->attributes->number]);
    case HLO_ADD_DEPENDENCY:
    case HLO_COPY:
    case HLO_DOMAIN:
    case HLO_OPT_BARRIER: return eval_value_retain(step->operands[0]);
    case HLO_CALL:
    case HLO_FUSION: return eval_call(step, instruction->called.items[0], step->operands);
    case HLO_WHILE: return run_while(step);
    case HLO_CONDITIONAL: return run_conditional(step);
    case HLO_CUSTOM_CALL:
        return is_annotation(instruction) ? eval_value_retain(step->operands[0]) : compute(*step);
    case HLO_PARAMETER:
        diagnose(step->error, instruction->origin.where, "a parameter has no value by itself");
        return NULL;
    default: return compute(*step);
    }
}

static hlo_literal *run_instruction(const hlo_instruction *instruction,
                                    const hlo_literal *const *operands, evaluation *own,
                                    diagnostic *error)
{
    const operation step = {.instruction = instruction,
                            .attributes = instruction->attributes,
                            .operands = operands,
                            .operand_count = instruction->operands.count,
                            .error = error,
                            .own = own};
    hlo_literal *value = dispatch(&step);
    if (!value)
        eval_out_of_memory(&step);
    return value;
}

typedef struct {
    hlo_literal *value;
    hlo_literal *factors[2]; /* of a product that its user takes unrounded */
    int users_done;
    const hlo_instruction *last_user;
} slot;

/* One run of a computation. */
typedef struct {
    arena *memory;
    const hlo_literal *const *arguments;
    slot *slots; /* by instruction id */
    VECTOR(const hlo_literal *) operands;
    evaluation *own;
    diagnostic *error;
} frame;

static bool visit_parameter(void *context, const hlo_instruction *parameter)
{
    frame *run = context;
    run->slots[parameter->id].value =
        eval_value_retain(run->arguments[parameter->attributes->number]);
    return true;
}

static bool visit_instruction(void *context, const hlo_instruction *instruction)
{
    frame *run = context;
    run->operands.count = 0;
    FOR_EACH (operand, &instruction->operands)
        PUSH(run->memory, &run->operands, run->slots[(*operand)->id].value);
    run->slots[instruction->id].value =
        run_instruction(instruction, run->operands.items, run->own, run->error);
    return run->slots[instruction->id].value;
}

static bool is_sum(const hlo_instruction *instruction)
{
    return (instruction->opcode == HLO_ADD || instruction->opcode == HLO_SUBTRACT) &&
           hlo_operand(instruction, 0) != hlo_operand(instruction, 1) &&
           !hlo_is_exact(instruction) && !hlo_products_may_cancel(instruction);
}

/* As in XLA, an f32 or f64 product is not rounded on its way into a sum that is its only user. */
static bool visit_product(void *context, const hlo_instruction *product)
{
    const frame *run = context;
    const hlo_type type = hlo_type_of(product);
    if ((type == HLO_F32 || type == HLO_F64) && product->users.count == 1 &&
        is_sum(product->users.items[0]) && !hlo_is_exact(product) && !run->own->watcher)
        for (int i = 0; i < 2; i++)
            run->slots[product->id].factors[i] =
                eval_value_retain(run->slots[hlo_operand(product, i)->id].value);
    return visit_instruction(context, product);
}

static bool visit_sum(void *context, const hlo_instruction *sum)
{
    const frame *run = context;
    const int side = run->slots[hlo_operand(sum, 0)->id].factors[0] ? 0 : 1;
    hlo_literal *const *factors = run->slots[hlo_operand(sum, side)->id].factors;
    if (!factors[0])
        return visit_instruction(context, sum);
    const hlo_literal *other = run->slots[hlo_operand(sum, !side)->id].value;
    hlo_literal *result = run->slots[sum->id].value = eval_value_create(sum->shape);
    if (!result)
        return eval_out_of_memory(&(operation){.instruction = sum, .error = run->error});
    const double signs[2] = {1, sum->opcode == HLO_SUBTRACT ? -1 : 1};
    for (int64_t i = 0, count = eval_count(result); i < count; i++) {
        const double x = signs[side] * hlo_literal_real(factors[0], i);
        const double y = hlo_literal_real(factors[1], i);
        const double z = signs[!side] * hlo_literal_real(other, i);
        hlo_literal_set_real(result, i,
                             hlo_type_of(sum) == HLO_F64 ? fma(x, y, z)
                                                         : fmaf((float)x, (float)y, (float)z));
    }
    return true;
}

static void release_slot(slot *held)
{
    eval_value_release(held->value);
    eval_value_release(held->factors[0]);
    eval_value_release(held->factors[1]);
    *held = (slot){0};
}

/* Lets go of the operands that have now had their last use. */
static bool release_operands(void *context, const hlo_instruction *user)
{
    frame *run = context;
    FOR_EACH (operand, &user->operands) {
        slot *held = &run->slots[(*operand)->id];
        if (held->last_user != user && ++held->users_done == (*operand)->users.count)
            release_slot(held);
        held->last_user = user;
    }
    return true;
}

static hlo_literal *run_computation(const hlo_computation *computation,
                                    const hlo_literal *const *arguments, evaluation *own,
                                    diagnostic *error)
{
    static const hlo_visitor visitor = {.on = {[HLO_PARAMETER] = visit_parameter,
                                               [HLO_MULTIPLY] = visit_product,
                                               [HLO_ADD] = visit_sum,
                                               [HLO_SUBTRACT] = visit_sum},
                                        .otherwise = visit_instruction,
                                        .after = release_operands};
    frame run = {.memory = arena_create(), .arguments = arguments, .own = own, .error = error};
    run.slots = NEW_ARRAY(run.memory, slot, computation->id_limit);
    hlo_literal *result = NULL;
    if (hlo_visit(computation, &visitor, &run, error))
        result = eval_value_retain(run.slots[computation->root->id].value);
    for (int id = 0; id < computation->id_limit; id++)
        release_slot(&run.slots[id]);
    arena_destroy(run.memory);
    return result;
}

hlo_literal *eval_call(const operation *step, const hlo_computation *callee,
                       const hlo_literal *const *arguments)
{
    return run_computation(callee, arguments, step->own, step->error);
}

/* Evaluates `root` alone, or all of `computation` if there is one. */
static const hlo_literal *evaluate(arena *memory, const hlo_computation *computation,
                                   const hlo_instruction *root, const hlo_literal *const *inputs,
                                   evaluation *own, diagnostic *error)
{
    const int count = computation ? computation->parameters.count : root->operands.count;
    const hlo_literal **borrowed = NEW_ARRAY(memory, const hlo_literal *, count);
    int ready = 0;
    while (ready < count && (borrowed[ready] = eval_value_borrow(inputs[ready])))
        ready++;
    const hlo_literal *value = ready < count ? NULL
                               : computation ? run_computation(computation, borrowed, own, error)
                                             : run_instruction(root, borrowed, own, error);
    hlo_literal *result = value ? hlo_literal_create(memory, root->shape) : NULL;
    if (result)
        eval_value_copy(result, value);
    else
        eval_out_of_memory(&(operation){.instruction = root, .error = error});
    eval_value_release(value);
    while (ready)
        eval_value_release(borrowed[--ready]);
    return result;
}

const hlo_literal *evaluate_computation(arena *memory, const hlo_computation *computation,
                                        const hlo_literal *const *arguments, diagnostic *error)
{
    return evaluate(memory, computation, computation->root, arguments, &(evaluation){0}, error);
}

const hlo_literal *evaluate_instruction(arena *memory, const hlo_instruction *instruction,
                                        const hlo_literal *const *operands, diagnostic *error)
{
    return evaluate(memory, NULL, instruction, operands, &(evaluation){0}, error);
}

const hlo_literal *evaluate_watched(arena *memory, const hlo_instruction *instruction,
                                    const hlo_literal *const *operands, const eval_watcher *watcher,
                                    diagnostic *error)
{
    return evaluate(memory, NULL, instruction, operands, &(evaluation){.watcher = watcher}, error);
}

typedef struct {
    arena *memory;
    const hlo_computation *entry;
    const hlo_literal *const *arguments, **results;
    diagnostic *error;
} module_run;

static bool evaluate_rank(void *context, evaluation *own)
{
    const module_run *run = context;
    const hlo_computation *entry = run->entry;
    return (run->results[own->rank] =
                evaluate(run->memory, entry, entry->root,
                         run->arguments + own->rank * entry->parameters.count, own, run->error));
}

bool evaluate_module(arena *memory, const hlo_module *module, const hlo_literal *const *arguments,
                     const hlo_literal **results, diagnostic *error)
{
    module_run run = {memory, module->entry, arguments, results, error};
    return module->is_localised
               ? eval_each_rank(memory, module->replica_count, evaluate_rank, &run, error)
               : evaluate_rank(&run, &(evaluation){0});
}
