/* Chooses where each loop runs. Each way of running it is compiled on trial, and the estimates
 * decide. Inner loops come first, and an outer one may then take them in. */
#include "compiler/runner.h"

#include "base/activity.h"
#include "base/integer.h"
#include "base/map.h"
#include "fusion/fusion.h"
#include "hlo/collective.h"
#include "hlo/query.h"
#include "hlo/verifier.h"
#include "hlo/visitor.h"
#include "loops/crew.h"
#include "loops/region.h"
#include "schedule/verifier.h"

#include <math.h>

/* A grid saves a part of each launch, so launches must be this much of the time to be worth it. */
static const double least_overhead_share = 0.2;

/* Such a product hides its launch, and needs the tensor cores as only a kernel of its own has them.
 */
static const double large_product_multiplies = 4e9;

enum {
    LEAST_LARGE_DEPTH = 256,
    MOST_INSTRUCTIONS = 8192,
    SHALLOW_NEST = 8,
    MOST_POINTERS = 384, /* of the 512 that a kernel can take */
};

typedef struct {
    pass_context *pass;
    bool verifies; /* each trial */
    const hlo_computation *region;
    launch_estimate launches;
    resident_loop *best;
    double seconds; /* of that, or at first of the launches */
} contest;

/* NULL if the module cannot be compiled for the device, which is no error. A trial that compiles
 * but does not verify is one. */
static const plan *compile(const contest *choosing, hlo_module *module, scope_level scope)
{
    diagnostic *error = choosing->pass->error, refusal = {0};
    pipeline_options options = {*choosing->pass->options};
    options.passes.scope = scope;
    if (error->failed || !run_passes_after(module, make_loops_resident, &options, &refusal))
        return NULL;
    if (choosing->verifies && !(hlo_verify(module, error) || blame_compiler(error)))
        return NULL;
    const plan *program = plan_module(module, &options.passes, &refusal);
    return program && (!choosing->verifies || verify_plan(program, error)) ? program : NULL;
}

static void try_crew(contest *choosing, const hlo_computation *part, crew_reach crew,
                     loop_cuts cuts)
{
    const pass_options *options = choosing->pass->options;
    const bool is_forced = options->loops != LOOPS_BY_COST;
    if (is_forced && options->loops != (loop_placement)(LOOPS_IN_THREADS + crew))
        return;
    if (!is_forced && crew != REACH_GRID &&
        least_crew_seconds(choosing->launches.operations, crew, count_parts(cuts),
                           options->device) > choosing->seconds)
        return;
    arena *memory = choosing->pass->module->memory;
    hlo_module *module = region_as_module(memory, part, false);
    if (cuts.count == 0)
        alias_updated_state(module);
    const plan *program = compile(choosing, module, crew_scope(crew));
    resident_loop *loop = program ? form_crew(module, program, crew, cuts, options->device) : NULL;
    if (!loop ||
        part->parameters.count + part->root->operands.count + loop->constants.count > MOST_POINTERS)
        return;
    const double seconds = estimate_crew(loop, options->device);
    if (seconds < choosing->seconds || (is_forced && !choosing->best)) {
        choosing->best = loop;
        choosing->seconds = seconds;
    }
}

static void try_parts(contest *choosing, arena *scratch, loop_cuts (*cut)(arena *, hlo_module *))
{
    hlo_module *part = region_as_module(choosing->pass->module->memory, choosing->region, false);
    const loop_cuts cuts = cut(scratch, part);
    if (cuts.count) {
        try_crew(choosing, part->entry, REACH_THREAD, cuts);
        try_crew(choosing, part->entry, REACH_BLOCK, cuts);
    }
}

static bool is_large_product(const hlo_instruction *instruction)
{
    REQUIRE(instruction->opcode == HLO_DOT || instruction->opcode == HLO_CONVOLUTION);
    const int64_t depth = index_depth(instruction);
    return depth >= LEAST_LARGE_DEPTH &&
           (double)hlo_element_count(instruction->shape) * (double)depth >=
               large_product_multiplies;
}

/* The trials take longer than fusing the loop does, so hopeless ones are left out. */
static bool is_worth_trying(const pass_context *pass, arena *scratch, hlo_computation *top)
{
    const hlo_computations all = hlo_callees_first(scratch, (hlo_computations){&top, 1});
    int64_t count = 0;
    FOR_EACH (computation, &all) {
        count += (*computation)->instruction_count;
        HLO_FOR_EACH_INSTRUCTION (instruction, *computation)
            REQUIRE(!hlo_involves_ranks(instruction) &&
                    (pass->options->loops != LOOPS_BY_COST || !is_large_product(instruction)));
    }
    return count <= MOST_INSTRUCTIONS;
}

static void hold_contest(contest *choosing, arena *scratch, bool is_loop)
{
    const pass_context *pass = choosing->pass;
    hlo_module *whole = region_as_module(scratch, choosing->region, true);
    alias_updated_state(whole);
    const plan *launched = compile(choosing, whole, SCOPE_LAUNCH);
    if (!launched)
        return;
    choosing->launches = estimate_launches(launched);
    choosing->seconds = choosing->launches.seconds;

    if (is_loop) {
        try_parts(choosing, scratch, cut_trips);
        try_parts(choosing, scratch, cut_loop);
    }

    /* Parts that each repeat much common work may be slower than one block. */
    if (!choosing->best)
        try_crew(choosing, choosing->region, REACH_THREAD, (loop_cuts){0});
    try_crew(choosing, choosing->region, REACH_BLOCK, (loop_cuts){0});
    if (pass->options->loops == LOOPS_IN_GRID ||
        (choosing->launches.overhead > least_overhead_share * choosing->launches.seconds &&
         choosing->launches.overhead < 3 * choosing->seconds))
        try_crew(choosing, choosing->region, REACH_GRID, (loop_cuts){0});
}

/* The bytes that the steps would read and write of an array, were all their accesses distinct. */
typedef struct {
    double read, written;
} traffic;

static void add_traffic(const crew_steps *steps, double times, traffic *by_id)
{
    FOR_EACH (each, steps) {
        const crew_step *step = *each;
        for (int i = 0; i < step->arrays.count; i++) {
            const crew_array *array = step->arrays.items[i];
            traffic *own = &by_id[array->original ? array->original->id : array->id];
            *(guest_writes(step, i) ? &own->written : &own->read) +=
                times * (double)bytes_touched(step, i);
        }
        FOR_EACH (body, &step->bodies)
            add_traffic(body, times * (step->kind == STEP_REPEAT ? (double)step->trip_count : 1),
                        by_id);
    }
}

static int64_t count_bytes_moved(arena *scratch, const resident_loop *loop)
{
    traffic *by_id = NEW_ARRAY(scratch, traffic, loop->arrays.count);
    add_traffic(&loop->steps, (double)loop->crew_count, by_id);
    double moved = 0;
    FOR_EACH (each, &loop->arrays) {
        const crew_array *array = *each;
        const double whole =
            (double)(array->home == HOME_RESULT
                         ? hlo_shape_bytes(loop->analysis.outputs.items[array->number]->shape)
                     : array->home == HOME_OPERAND ? array->bytes
                                                   : array->bytes * loop->crew_count);
        if (is_in_device_memory(array))
            moved += fmin(by_id[array->id].read, whole) + fmin(by_id[array->id].written, whole);
    }
    return (int64_t)moved;
}

/* What the planner asks of any kernel. A byte counts once, however many trips touch it. */
static void summarise(const contest *choosing, const hlo_instruction *call)
{
    resident_loop *loop = choosing->best;
    arena *memory = choosing->pass->module->memory;
    fusion_analysis *analysis = &loop->analysis;
    *analysis = (fusion_analysis){.kind = KERNEL_RESIDENT,
                                  .outputs = fusion_outputs(choosing->region),
                                  .elements = loop->crew_count,
                                  .findings = loop,
                                  .operands = NEW_ARRAY(memory, operand_use, call->operands.count),
                                  .code_size = MAX_FUSION_CODE_SIZE,
                                  .work.operations = choosing->launches.operations,
                                  .seconds = choosing->seconds};
    for (int i = 0; i < call->operands.count; i++)
        analysis->operands[i].reads_elsewhere = true;
    analysis->work.bytes = count_bytes_moved(choosing->pass->scratch, loop);
}

static void commit(const contest *choosing, hlo_instruction *control, region *outlined)
{
    pass_context *pass = choosing->pass;
    hlo_builder outer = hlo_builder_at(control, pass->error), inner = outer;
    inner.computation = outlined->computation;
    FOR_EACH (literal, &choosing->best->constants) {
        hlo_parameter(&inner, (*literal)->shape);
        PUSH(pass->scratch, &outlined->operands, hlo_constant(&outer, *literal));
    }
    hlo_instruction *call =
        hlo_build(&outer, &(hlo_request){HLO_CALL,
                                         outlined->operands,
                                         {&outlined->computation, 1},
                                         .attributes.resident = choosing->best});
    if (pass->error->failed)
        return;
    summarise(choosing, call);
    for (int i = 0; i < outlined->results.count; i++)
        hlo_replace_uses(outlined->results.items[i], hlo_element(&outer, call, i));
    FOR_EACH (result, &outlined->results)
        hlo_remove_if_dead(*result);
    pass->changed = true;
}

static void place_control(pass_context *pass, bool verifies, hlo_instruction *control)
{
    if (control->users.count == 0 || hlo_has_side_effect(control))
        return;
    const int computations_before = pass->module->computations.count;
    region outlined = outline_region(pass->scratch, control);
    contest choosing = {pass, verifies, outlined.computation};
    arena *scratch = arena_create();
    if (is_worth_trying(pass, scratch, outlined.computation))
        hold_contest(&choosing, scratch, control->opcode == HLO_WHILE);
    arena_destroy(scratch);
    if (choosing.best)
        commit(&choosing, control, &outlined);
    else
        pass->module->computations.count = computations_before;
}

/* A trial compiles all that a loop nests. So that the time stays in proportion to the depth, a deep
 * nest is tried only where its depth doubles, and as a whole. */
static bool is_tried(const hlo_instruction *control, int depth)
{
    return depth <= SHALLOW_NEST || depth == next_power_of_two(depth) ||
           control->parent == control->parent->module->entry;
}

/* With itself. `depths` has that of each computation that it calls. */
static int depth_of_nest(const map *depths, const hlo_instruction *control)
{
    int inner = 0;
    FOR_EACH (called, &control->called)
        inner = (int)maximum(inner, *(const int *)MAP_GET(depths, *called));
    return 1 + inner;
}

bool make_loops_resident(pass_context *pass, const pipeline_options *options)
{
    if (pass->options->loops == LOOPS_AS_LAUNCHES || pass->options->fusion == FUSION_OFF)
        return true;
    map depths = {.memory = pass->scratch};
    const hlo_computations computations = hlo_reachable_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &computations) {
        int *deepest = *MAP_SLOT(&depths, *computation) = NEW(pass->scratch, int);
        const hlo_instructions order = hlo_post_order(pass->scratch, *computation);
        FOR_EACH (instruction, &order) {
            if (!(*instruction)->parent || !is_control(*instruction))
                continue;
            const int depth = depth_of_nest(&depths, *instruction);
            *deepest = (int)maximum(*deepest, depth);
            if (is_tried(*instruction, depth))
                place_control(pass, options->verify_each, *instruction);
        }
    }
    return !pass->error->failed;
}
