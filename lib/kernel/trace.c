#include "kernel/trace.h"

#include "base/integer.h"
#include "kernel/choose.h"
#include "kernel/prologue.h"

#include <math.h>
#include <stdlib.h>

typedef const index_expression *expression;

/* The trace gives up on a computation that has grown far past any limit. */
enum { HOPELESS_DEMANDS = 256, HOPELESS_INDEX_SIZE = 4096 };

/* What one thread usually makes in all, in a loop kernel and in the others. */
enum { LOOP_ELEMENTS = 8, OTHER_ELEMENTS = 64 };

static kernel_prologue find_prologue(const kind_search *search)
{
    kernel_prologue found = {0};
    FOR_EACH (each, &search->order)
        if (is_prologue_reduce(*each))
            PUSH(search->context->memory, &found.reduces, *each);
    found.shared_bytes = (int)prologue_offset(found.reduces, NULL, 0);
    return found;
}

trace trace_begin(const kind_search *search, kernel_kind kind, int64_t elements)
{
    arena *memory = search->context->memory;
    const hlo_computation *computation = search->computation;
    const kernel_prologue prologue = find_prologue(search);
    kernel_scope scope = search->scope ? *search->scope : (kernel_scope){0};
    scope.shared_bytes -= prologue.shared_bytes;
    return (trace){search->context,
                   computation,
                   search->order,
                   NEW_ARRAY(memory, demands, computation->id_limit),
                   {.kind = kind,
                    .computation = computation,
                    .scope = scope,
                    .prologue = prologue,
                    .outputs = search->outputs,
                    .updates = search->updates,
                    .elements = elements,
                    .operands = NEW_ARRAY(memory, operand_use, computation->parameters.count)}};
}

/* Enough elements for the narrowest array to have the widest accesses, but no more than two such
 * accesses' worth of the widest array: a warp's accesses to that one would leave gaps. */
static int widest_vector(const kernel_problem *problem)
{
    const hlo_computation *computation = problem->computation;
    int64_t narrowest = WIDEST_ACCESS_BYTES, widest = 1;
    const hlo_instructions *sides[] = {&computation->parameters, &problem->outputs};
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        for (int i = 0; i < sides[side]->count; i++) {
            const hlo_shape *array = sides[side]->items[i]->shape;
            if (side == 0 ? problem->operands[i].is_streamed
                          : hlo_element_count(array) >= problem->elements) {
                narrowest = minimum(narrowest, hlo_type_bytes(array->type));
                widest = maximum(widest, hlo_type_bytes(array->type));
            }
        }
    }
    int64_t vector = minimum(WIDEST_ACCESS_BYTES / narrowest, 2 * WIDEST_ACCESS_BYTES / widest);
    while (vector > 1 && vector * problem->code_size > MAX_UNROLLED_CODE_SIZE)
        vector /= 2;
    return (int)vector;
}

/* Results that fit stay in L2. So does all that a persistent kernel uses on each trip, if it fits.
 */
static int64_t likely_cached_bytes(const kernel_problem *problem)
{
    const kernel_work *work = &problem->traced;
    if ((double)work->bytes > problem->scope.target->machine->cache_bytes)
        return 0;
    return scope_is_nested(&problem->scope) ? work->bytes : work->written_bytes;
}

void trace_end(kind_search *search, trace *tracing)
{
    kernel_problem *result = &tracing->result, *best = &search->best;
    result->code_size = (int)fmin(tracing->code_size + 1, 1e9);
    if (!result->refusal) {
        result->vector = widest_vector(result);
        result->traced.operations += tracing->accounts[ONCE].operations;
        result->traced.scattered_accesses += tracing->accounts[ONCE].scattered_accesses;
        result->traced.lookups += tracing->accounts[ONCE].lookups;
        result->operations = result->traced.operations + tracing->accounts[FOR_ROWS].operations +
                             tracing->accounts[FOR_COLUMNS].operations;
        result->prologue.operations = tracing->accounts[FOR_PROLOGUE].operations;
        result->prologue.lookups = tracing->accounts[FOR_PROLOGUE].lookups;
        result->traced.cached_bytes = likely_cached_bytes(result);
        guess_config(result);
    }
    if (best->refusal || (!result->refusal && result->seconds < best->seconds))
        *best = *result;
}

bool trace_refuse(trace *tracing, const char *reason)
{
    tracing->result.refusal = reason;
    return false;
}

/* Values are cached by instruction and point, so asking twice for one costs nothing more; but
 * each branch has its own code for it. */
void trace_want(trace *tracing, const hlo_instruction *instruction, demand added)
{
    demands *wanted = &tracing->wanted[instruction->id];
    FOR_EACH (known, wanted) {
        if (known->point == added.point) {
            const bool is_apart = added.branch && known->branch && added.branch != known->branch;
            const double copies =
                is_apart ? added.copies + known->copies : fmax(added.copies, known->copies);
            const void *branch = known->branch ? added.branch : NULL;
            if (added.evaluations > known->evaluations)
                *known = added;
            known->copies = copies;
            known->branch = branch;
            return;
        }
    }
    PUSH(tracing->context->memory, wanted, added);
}

/* Parameters */

int64_t stride_along(expression offset, expression variable)
{
    return variable ? llabs(index_stride(offset, variable)) : 0;
}

static bool is_scattered(expression offset, const demand *wanted, hlo_type type)
{
    const int64_t far = SECTOR_BYTES / hlo_type_bytes(type);
    const int64_t by_step = stride_along(offset, wanted->step);
    return stride_along(offset, wanted->lane) >= far && (by_step == 0 || by_step >= far);
}

/* A warp's access looks up each cache line that it touches. Steps that are adjacent share one. */
static double lookups_for_each(expression offset, const demand *wanted, hlo_type type)
{
    const int bytes = hlo_type_bytes(type), widest = WIDEST_ACCESS_BYTES / bytes;
    const int64_t stride = stride_along(offset, wanted->lane);
    if (stride == 1)
        return (double)maximum(bytes, 2) / CACHE_LINE_BYTES;
    const double lines =
        fmax(fmin(1, (double)(stride * bytes) / CACHE_LINE_BYTES), 1.0 / WARP_SIZE);
    return lines / (stride_along(offset, wanted->step) == 1 ? widest : 1);
}

/* A warp finds any entries of a short table in one cache line. */
static void count_access(trace *tracing, expression offset, const demand *wanted, hlo_type type)
{
    element_work *account = &tracing->accounts[wanted->account];
    if (offset->kind == INDEX_ELEMENT && is_scattered(offset, wanted, type) &&
        (offset->high - offset->low) * hlo_type_bytes(type) < CACHE_LINE_BYTES) {
        account->lookups += wanted->evaluations / WARP_SIZE;
        return;
    }
    account->lookups += lookups_for_each(offset, wanted, type) * wanted->evaluations;
    if (is_scattered(offset, wanted, type))
        account->scattered_accesses += wanted->evaluations;
}

/* How many start indices must be read, one after another, before an index is known. */
static int nested_starts(expression x)
{
    int64_t deepest = 0;
    if (x->kind == INDEX_ELEMENT) {
        FOR_EACH (coordinate, x->point)
            deepest = maximum(deepest, nested_starts(*coordinate));
        return 1 + (int)deepest;
    }
    FOR_EACH (term, &x->terms)
        deepest = maximum(deepest, nested_starts(term->atom));
    return x->operand ? (int)maximum(deepest, nested_starts(x->operand)) : (int)deepest;
}

/* The chain of loads that one is part of. An index may itself be at a place that was loaded, as in
 * a gather of a gather. In a local scope that is left out: such loads are short there, and to part
 * the chain would take shared memory from other parts, which no one kernel's price can show. */
static int dependent_loads(const trace *tracing, expression offset, const demand *wanted)
{
    const bool may_nest = wanted->indirections && !scope_is_local(&tracing->result.scope);
    return 1 + wanted->indirections + (may_nest ? nested_starts(offset) : 0);
}

/* How far an index can move in one launch, where the start of a dynamic slice is fixed. */
static int64_t reach_in_launch(expression x)
{
    int64_t reach = 0;
    switch (x->kind) {
    case INDEX_SUM:
        FOR_EACH (term, &x->terms)
            reach += llabs(term->coefficient) * reach_in_launch(term->atom);
        return minimum(reach, x->high - x->low);
    case INDEX_QUOTIENT:
        return minimum(ceiling_divide(reach_in_launch(x->operand), x->constant), x->high - x->low);
    case INDEX_CLAMP: return minimum(reach_in_launch(x->operand), x->high - x->low);
    case INDEX_ELEMENT: return x->point->count ? x->high - x->low : 0;
    default: return x->high - x->low;
    }
}

/* A product's operand may use each element of a slice often, as it does packed words and scales. */
static double distinct_reads(expression offset, const demand *wanted)
{
    const bool is_of_operand = wanted->account == FOR_ROWS || wanted->account == FOR_COLUMNS;
    const int64_t reach = is_of_operand ? reach_in_launch(offset) : offset->high - offset->low;
    return fmin(wanted->evaluations, (double)(reach + 1));
}

static bool trace_parameter(trace *tracing, const hlo_instruction *parameter)
{
    kernel_problem *result = &tracing->result;
    operand_use *use = &result->operands[parameter->attributes->number];
    const double elements = (double)hlo_element_count(parameter->shape);
    double evaluations = 0, repeats = 0;
    FOR_EACH (wanted, &tracing->wanted[parameter->id]) {
        expression offset = index_linearize(tracing->context, wanted->point, hlo_sizes(parameter));
        if (offset->size > HOPELESS_INDEX_SIZE)
            return trace_refuse(tracing, "an index would be too intricate");
        result->index_size = (int)maximum(result->index_size, offset->size);
        const bool is_adjacent = stride_along(offset, wanted->lane) == 1;
        const double operations = 1 + (is_adjacent ? 1.0 / TYPICAL_VECTOR : 1) * offset->size;

        /* The copies of a read share most of their index, and a vector is one instruction. */
        const double issued =
            (is_adjacent ? 1.0 / TYPICAL_VECTOR : 1) * (1 + offset->size / sqrt(wanted->copies));

        tracing->accounts[wanted->account].operations += issued * wanted->evaluations;
        result->read_operations += wanted->account == ONCE ? issued * wanted->evaluations : 0;
        count_access(tracing, offset, wanted, hlo_type_of(parameter));
        if (wanted->account == ONCE) /* a slice of a broadcast, as in a roll, takes fewer copies */
            repeats = fmax(repeats, fmin(wanted->repeats, wanted->evaluations / elements - 1));
        tracing->code_size += operations * wanted->copies;
        result->traced.loads =
            fmax(result->traced.loads, wanted->trips * dependent_loads(tracing, offset, wanted));
        evaluations += distinct_reads(offset, wanted);
        const bool is_stacked = tracing->on_broadcast && wanted->account == FOR_ROWS;
        const double uses = is_stacked ? 1 + wanted->repeats : 1;
        use->is_streamed |= is_adjacent && 2 * uses * elements >= (double)result->elements;
        use->is_read_apart |= offset != tracing->own_offset;
        if (tracing->on_read)
            tracing->on_read(tracing, parameter, offset, wanted);
    }
    use->bytes_read = (int64_t)fmin(evaluations, elements) * hlo_type_bytes(hlo_type_of(parameter));
    result->traced.bytes += use->bytes_read;
    if (result->scope.target &&
        (double)use->bytes_read > result->scope.target->machine->cache_bytes / 2)
        result->traced.streamed_bytes += repeats * (double)use->bytes_read;
    return true;
}

/* Instructions */

/* Start indices appear in a read's point and condition, and are wanted as often as the read is. */
static void want_start_indices(trace *tracing, const hlo_instruction *reader, expression x,
                               demand wanted)
{
    if (x->kind == INDEX_ELEMENT) {
        wanted.point = x->point;
        wanted.indirections++;
        FOR_EACH (operand, &reader->operands)
            if (*operand == x->array)
                trace_want(tracing, x->array, wanted);
        return;
    }
    FOR_EACH (term, &x->terms)
        want_start_indices(tracing, reader, term->atom, wanted);
    if (x->operand)
        want_start_indices(tracing, reader, x->operand, wanted);
    if (x->other)
        want_start_indices(tracing, reader, x->other, wanted);
}

static bool moves_with_lane(const demand *wanted)
{
    FOR_EACH (coordinate, wanted->point)
        if (stride_along(*coordinate, wanted->lane))
            return true;
    return false;
}

static bool has_start_indices(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_GATHER || instruction->opcode == HLO_SCATTER ||
           instruction->opcode == HLO_DYNAMIC_SLICE ||
           instruction->opcode == HLO_DYNAMIC_UPDATE_SLICE;
}

bool trace_starts(trace *tracing, const hlo_instruction *reader, const index_read *read,
                  demand wanted)
{
    if (has_start_indices(reader))
        want_start_indices(tracing, reader, read->condition, wanted);
    if (read->point == wanted.point)
        return true;
    FOR_EACH (coordinate, read->point) {
        if ((*coordinate)->size > HOPELESS_INDEX_SIZE)
            return trace_refuse(tracing, "an index would be too intricate");
        if (has_start_indices(reader))
            want_start_indices(tracing, reader, *coordinate, wanted);
    }
    return true;
}

static void count_alternation(kernel_problem *problem, const hlo_instruction *concatenation,
                              double copies)
{
    const hlo_list sizes = hlo_sizes(concatenation);
    const int joined = (int)concatenation->attributes->dimensions.items[0];
    const int64_t period = hlo_list_product((hlo_list){sizes.items + joined, sizes.count - joined});
    if (period > WARP_SIZE || period == hlo_list_product(sizes))
        return;
    problem->alternations += copies * (1 - 1.0 / concatenation->operands.count);
    const bool is_whole = hlo_list_product(sizes) == problem->elements;
    problem->period = (int)maximum(problem->period, is_whole ? period : INT32_MAX);
}

static bool trace_read(trace *tracing, const hlo_instruction *reader, const index_read *read,
                       demand wanted)
{
    if (read->condition->high == 0)
        return true;
    REQUIRE(trace_starts(tracing, reader, read, wanted));
    wanted.point = read->point;

    /* Only the part of a concatenation that holds an element is evaluated for it. */
    if (reader->opcode == HLO_CONCATENATE && read->condition->low == 0) {
        wanted.evaluations *= (double)hlo_element_count(read->array->shape) /
                              (double)hlo_element_count(reader->shape);
        wanted.branch = read;
        count_alternation(&tracing->result, reader, wanted.copies);
    }

    if (reader->opcode == HLO_BROADCAST && reader->attributes->dimensions.count)
        wanted.repeats =
            (wanted.repeats + 1) *
                (double)hlo_list_product((hlo_list){hlo_sizes(reader).items,
                                                    (int)reader->attributes->dimensions.items[0]}) -
            1;

    if (reader->opcode == HLO_BROADCAST && tracing->on_broadcast)
        tracing->on_broadcast(tracing, &wanted);

    /* A thread makes a tiny array once, however long it runs. */
    if (reader->opcode == HLO_BROADCAST && hlo_element_count(read->array->shape) <= TYPICAL_VECTOR)
        wanted.evaluations =
            fmin(wanted.evaluations,
                 (double)(hlo_element_count(read->array->shape) *
                          ceiling_divide(tracing->result.elements,
                                         tracing->result.kind == KERNEL_LOOP ? LOOP_ELEMENTS
                                                                             : OTHER_ELEMENTS)));

    /* What does not move with the lane is evaluated once for a thread's whole tile. */
    if (reader->opcode == HLO_BROADCAST && wanted.lane && !moves_with_lane(&wanted)) {
        const double distinct =
            fmin(wanted.evaluations, (double)hlo_element_count(read->array->shape));
        wanted.evaluations = fmax(distinct, ceil(wanted.evaluations / TYPICAL_VECTOR));
        wanted.lane = NULL;
    }
    trace_want(tracing, read->array, wanted);
    return true;
}

bool trace_element(trace *tracing, const hlo_instruction *instruction, demand wanted,
                   expression step)
{
    const index_reads reads = index_reads_of(tracing->context, instruction, wanted.point, step);
    const bool misses_padding = instruction->opcode == HLO_PAD && reads.items->condition->low == 1;
    const int operations = misses_padding ? 0 : estimate_operations(instruction);
    tracing->accounts[wanted.account].operations +=
        (tracing->count_operations && !misses_padding ? tracing->count_operations(instruction)
                                                      : operations) *
        wanted.evaluations;
    tracing->code_size += operations * wanted.copies;
    if (wanted.indirections || hlo_opcode_is(instruction->opcode, HLO_MOVES))
        tracing->result.placing_operations += operations * wanted.evaluations;

    FOR_EACH (read, &reads)
        REQUIRE(trace_read(tracing, instruction, read, wanted));
    if (step) {
        const demand initial = {index_point_of(tracing->context, NULL, 0), 1, 1, 1, NULL, NULL};
        for (int i = reads.count; i < instruction->operands.count; i++)
            trace_want(tracing, hlo_operand(instruction, i), initial);
    }
    return true;
}

static bool trace_serial_reduction(trace *tracing, const hlo_instruction *reduction, demand wanted)
{
    const int64_t depth = index_depth(reduction);
    expression step = index_variable(tracing->context, depth);
    wanted.evaluations *= (double)depth;
    const int steps = steps_per_trip(reduction);
    wanted.copies *= (double)(steps + depth % steps);
    if (steps == depth)
        wanted.step = step;
    else
        wanted.trips *= (double)ceiling_divide(depth, steps);
    if (steps < depth)
        tracing->result.serial_depth = maximum(tracing->result.serial_depth, depth);
    return trace_element(tracing, reduction, wanted, step);
}

static bool trace_prologue_reduce(trace *tracing, const hlo_instruction *reduce)
{
    if (!kind_is(tracing->result.kind, KIND_TAKES_PROLOGUE))
        return trace_refuse(tracing, "its blocks cannot each take a reduce");
    const int64_t depth = index_depth(reduce), results = hlo_list_product(index_sizes(reduce));
    expression step = index_variable(tracing->context, depth);
    const demand all = {.point = index_any_point(tracing->context, index_sizes(reduce)),
                        .evaluations = (double)(results * depth),
                        .copies = 2,
                        .trips = 1,
                        .lane = step,
                        .account = FOR_PROLOGUE};
    return trace_element(tracing, reduce, all, step);
}

static bool trace_instruction(trace *tracing, hlo_instruction *instruction)
{
    const demands *all = &tracing->wanted[instruction->id];
    if (all->count == 0)
        return true;
    if (all->count > HOPELESS_DEMANDS)
        return trace_refuse(tracing, "one value would be needed at too many places");
    if (instruction->opcode == HLO_PARAMETER)
        return trace_parameter(tracing, instruction);
    if (is_prologue_reduce(instruction))
        return trace_prologue_reduce(tracing, instruction);
    if (tracing->take_hero && tracing->take_hero(tracing, instruction))
        return !tracing->result.refusal;
    if (instruction->opcode == HLO_SCATTER)
        return trace_refuse(tracing, "a scatter can only be a root, on an operand in memory");
    if (hlo_opcode_is(instruction->opcode, HLO_ON_LINES))
        return trace_refuse(tracing, "an operation on lines needs a kernel of its own kind");
    FOR_EACH (wanted, all)
        REQUIRE(index_is_reduction(instruction)
                    ? trace_serial_reduction(tracing, instruction, *wanted)
                    : trace_element(tracing, instruction, *wanted, NULL));
    return true;
}

bool trace_back(trace *tracing, int first, int last)
{
    while (last-- > first)
        REQUIRE(trace_instruction(tracing, tracing->order.items[last]));
    return true;
}

/* Outputs */

void trace_output(trace *tracing, const hlo_instruction *output, const index_point *point,
                  expression lane)
{
    const demand wanted = {point, (double)hlo_element_count(output->shape), 1, 1, lane, NULL};
    trace_want(tracing, output, wanted);
    for (int i = 0; tracing->result.updates && i < tracing->result.outputs.count; i++) {
        const hlo_instruction *update = tracing->result.updates[i];
        if (!update || tracing->result.outputs.items[i] != output)
            continue;
        const index_read target = index_target_of(tracing->context, update, point);
        trace_starts(tracing, update, &target, wanted);
    }
    tracing->result.traced.bytes += hlo_shape_bytes(output->shape);
    count_access(tracing, index_linearize(tracing->context, point, hlo_sizes(output)), &wanted,
                 hlo_type_of(output));
    tracing->result.traced.written_bytes += hlo_shape_bytes(output->shape);
}

bool trace_outputs_at(trace *tracing, expression offset, expression lane)
{
    FOR_EACH (output, &tracing->result.outputs) {
        if (hlo_element_count((*output)->shape) != tracing->result.elements)
            return trace_refuse(tracing, "the outputs differ in size");
        trace_output(tracing, *output,
                     index_delinearize(tracing->context, offset, hlo_sizes(*output)), lane);
    }
    return true;
}
