/* Chooses where each loop and conditional runs. Each way of running it is compiled on trial, as a
 * module of its own, and the estimates decide. Inner loops come first, and an outer one may then
 * take them in. Every trial leaves its estimate, or the reason why it has none, in the placement
 * table. */
#include "compiler/runner.h"

#include "base/integer.h"
#include "base/map.h"
#include "cost/persistent.h"
#include "fusion/fusion.h"
#include "hlo/collective.h"
#include "hlo/printer.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "passes/loops/neighbours.h"
#include "passes/support.h"
#include "schedule/estimate.h"
#include "schedule/launch_times.h"
#include "schedule/persistent/evict.h"
#include "schedule/persistent/verifier.h"
#include "schedule/verifier.h"

#include <inttypes.h>
#include <string.h>

/* A grid saves a part of each launch. So launches must be this much of the time for it to be worth
 * a trial, and a narrower scope must not already take less than this much of their overhead. */
static const double least_overhead_share = 0.2, least_time_left = 1.0 / 3;

/* Estimates do not show all of how launches overlap, nor that the parts of a minor axis access
 * device memory with gaps. So a grid, such parts, and a kernel that evicts arrays to
 * there must win by this much. */
static const double clear_gain = 0.85;

enum { LEAST_LARGE_DEPTH = 256, MOST_INSTRUCTIONS = 8192, SHALLOW_NEST = 8 };

typedef struct {
    pass_context *pass;
    const pipeline_options *options;
    placement_table *table;
    map rows; /* from the canonical text of a region, or from the reason for trying nothing */
} placer;

/* The trials of one region. */
typedef struct {
    const placer *placing;
    arena *memory, *scratch;
    const hlo_computation *region;
    placement *row;
    launches_estimate launches;
} search;

/* One trial */

static double best_seconds(const search *self)
{
    return self->row->trials.items[self->row->chosen].seconds;
}

static void record_refusal(const search *self, const char *name, const char *reason)
{
    PUSH(self->memory, &self->row->trials,
         (placement_trial){.name = name,
                           .refusal = arena_string(self->memory, reason, strlen(reason))});
}

/* That a scope cannot run a loop is only a refusal, but a fault of the compiler's is an error. */
static bool record_failure(const search *self, const char *name, const diagnostic *failure)
{
    diagnostic *error = self->placing->pass->error;
    if (failure->is_internal && !error->failed)
        *error = *failure;
    record_refusal(self, name, failure->message);
    return !error->failed;
}

static bool dump_trial(const search *self, const char *name, const hlo_module *module)
{
    const pipeline_options *options = self->placing->options;
    if (!options->dump)
        return true;
    char *label = arena_format(self->scratch, "placement-%" PRId64 ".%s", self->row->number, name);
    for (char *space = label; (space = strchr(space, ' '));)
        *space = '-';
    text out = {.memory = self->scratch};
    hlo_print_module(module, (hlo_print_options){0}, &out);
    return options->dump(options->dump_context, label, text_string(&out),
                         self->placing->pass->error);
}

/* Takes a module through the rest of the pipeline for a scope. NULL if it leaves a failure, or if
 * the dump cannot be written. */
static plan *compile(const search *self, const char *name, hlo_module *module,
                     const kernel_scope *scope, int64_t parts, diagnostic *failure)
{
    const placer *placing = self->placing;
    pipeline_options options = {.passes = placing->options->passes,
                                .verify_each = placing->options->verify_each};
    options.passes.scope = scope->level;
    options.passes.cluster_blocks = scope->multiprocessors;
    options.passes.keeps_weights =
        scope_is_local(scope) &&
        parts * scope->multiprocessors <= scope->target->machine->multiprocessors;
    const bool is_fused = run_passes_after(module, place_loops, &options, failure);
    if (!dump_trial(self, name, module) || !is_fused)
        return NULL;
    plan *program = plan_module(module, &options.passes, placing->table, failure);
    return program && (!options.verify_each || verify_plan(program, failure)) ? program : NULL;
}

/* Persistent kernels inside the region stay as they are. */
static bool try_launches(search *self)
{
    static const char name[] = "launches";
    hlo_module *module = region_as_module(self->scratch, self->region, CALLS_KEPT);
    alias_updated_state(module);
    diagnostic failure = {0};
    const kernel_scope scope = scope_of(self->placing->options->passes.target, SCOPE_LAUNCH);
    const plan *program = compile(self, name, module, &scope, 1, &failure);
    if (!program)
        return record_failure(self, name, &failure);
    self->launches = estimate_launches(self->scratch, program);
    PUSH(self->memory, &self->row->trials,
         (placement_trial){.name = name, .seconds = self->launches.seconds});
    return true;
}

/* One way to run a region as a persistent kernel. */
typedef struct {
    const char *name;
    kernel_scope scope;
    const hlo_computation *part;
    loop_cuts cuts;
    bool shares_loads; /* its threads do, where those of the ways before it do not */
} alternative;

static persistent_kernel *form(const search *self, const persistent_request *request,
                               diagnostic *failure)
{
    persistent_kernel *kernel = form_persistent_kernel(request, failure);
    if (!kernel ||
        (self->placing->options->verify_each && !verify_persistent_kernel(kernel, failure)))
        return NULL;
    kernel->operations = self->launches.operations;
    kernel->seconds = estimate_persistent_kernel(kernel, request->program->target);
    return kernel;
}

static persistent_kernel *compile_persistent(const search *self, const alternative *way,
                                             diagnostic *failure)
{
    hlo_module *module = region_as_module(self->memory, way->part, CALLS_INLINED);
    if (way->cuts.count == 0)
        alias_updated_state(module);
    plan *program = compile(self, way->name, module, &way->scope, count_parts(way->cuts), failure);
    const persistent_request request = {.module = module,
                                        .program = program,
                                        .cuts = way->cuts,
                                        .results = self->region->root->shape};
    persistent_kernel *kernel = program ? form(self, &request, failure) : NULL;
    if (!kernel || !evict_idle_arrays(self->scratch, program, kernel))
        return kernel;
    persistent_kernel *leaner = form(self, &request, failure);
    return failure->is_internal                                       ? NULL
           : leaner && leaner->seconds < clear_gain * kernel->seconds ? leaner
                                                                      : kernel;
}

static bool is_forced(const search *self)
{
    return self->placing->options->passes.loops != LOOPS_BY_COST;
}

static bool is_allowed(const search *self, scope_level scope)
{
    static const scope_level wanted[] = {[LOOPS_IN_THREADS] = SCOPE_THREAD,
                                         [LOOPS_IN_WARPS] = SCOPE_WARP,
                                         [LOOPS_IN_BLOCKS] = SCOPE_BLOCK,
                                         [LOOPS_IN_CLUSTERS] = SCOPE_CLUSTER,
                                         [LOOPS_IN_GRID] = SCOPE_GRID};
    return !is_forced(self) || wanted[self->placing->options->passes.loops] == scope;
}

/* A trial takes longer than fusing the loop does, so one that cannot win is left out. */
static const char *why_hopeless(const search *self, const alternative *way)
{
    const launches_estimate *launches = &self->launches;
    const kernel_scope *scope = &way->scope;
    if (scope->level != SCOPE_GRID &&
        least_persistent_seconds(launches->operations, scope, count_parts(way->cuts)) >
            best_seconds(self))
        return "its arithmetic alone would take longer";
    if (!spans_blocks(scope->level))
        return NULL;
    if (launches->overhead <= least_overhead_share * launches->seconds)
        return "the kernels are long enough to hide their launches";
    const double barriers = launches->overhead * start_seconds(scope->level, scope->target) /
                            start_seconds(SCOPE_GRID, scope->target);
    return best_seconds(self) <= least_time_left * barriers ? "its barriers alone would take longer"
                                                            : NULL;
}

static bool try_persistent(const search *self, alternative way)
{
    const char *hopeless = is_forced(self) ? NULL : why_hopeless(self, &way);
    if (hopeless) {
        record_refusal(self, way.name, hopeless);
        return true;
    }
    diagnostic failure = {0};
    const persistent_kernel *kernel = compile_persistent(self, &way, &failure);
    if (!kernel)
        return record_failure(self, way.name, &failure);
    placement *row = self->row;
    const double margin = way.scope.level == SCOPE_GRID && !row->kernel ? clear_gain
                          : way.shares_loads && row->kernel && row->kernel->cuts.count > 1
                              ? 1 / clear_gain
                              : 1;
    if (kernel->seconds < margin * best_seconds(self) || (is_forced(self) && !row->kernel)) {
        row->kernel = kernel;
        row->chosen = row->trials.count;
    }
    PUSH(self->memory, &row->trials,
         (placement_trial){.name = way.name, .seconds = kernel->seconds});
    return true;
}

/* All the trials of a region */

static const struct {
    loop_cuts (*cut)(arena *scratch, hlo_module *module);
    const char *name, *parts, *refusal;
} cutters[] = {
    {cut_trips, "independent trips", "trips", "it is not a map that only stacks its outputs"},
    {cut_loop, "independent parts", "parts", "no axis of its largest state is independent"},
};

/* Tries a scope for each part, or for the whole if `each` is NULL. A cluster is as large as leaves
 * every block a multiprocessor to itself. */
static bool try_scope(const search *self, scope_level level, const char *each, alternative way)
{
    static const char *const nouns[] = {[SCOPE_CLUSTER] = "cluster",
                                        [SCOPE_BLOCK] = "block",
                                        [SCOPE_WARP] = "warp",
                                        [SCOPE_THREAD] = "thread"};
    const gpu_target *target = self->placing->options->passes.target;
    int blocks = MOST_CLUSTER_BLOCKS;
    while (blocks * count_parts(way.cuts) > target->machine->multiprocessors)
        blocks /= 2;
    if (!is_allowed(self, level) || (parts_vote(way.cuts) && level != SCOPE_THREAD) ||
        (level == SCOPE_CLUSTER && (blocks < 2 || !target_has(target, FEATURE_CLUSTER_BARRIER))))
        return true;
    way.scope = sized_scope(target, level, blocks);
    way.name = level == SCOPE_GRID ? "the grid"
               : each              ? arena_format(self->memory, "a %s %s", nouns[level], each)
                                   : arena_format(self->memory, "one %s", nouns[level]);
    return try_persistent(self, way);
}

static bool try_parts(const search *self, const char *noun, alternative way)
{
    const char *each =
        arena_format(self->memory, "for each of %" PRId64 " %s", count_parts(way.cuts), noun);
    for (scope_level level = SCOPE_THREAD; level >= SCOPE_CLUSTER; level--)
        TRY(try_scope(self, level, each, way));
    return true;
}

static alternative cut_region_by(const search *self, loop_cuts (*cut)(arena *, hlo_module *))
{
    hlo_module *part = region_as_module(self->memory, self->region, CALLS_INLINED);
    const loop_cuts cuts = cut(self->scratch, part);
    return (alternative){.part = part->entry, .cuts = cuts};
}

static bool try_cuts(const search *self, const hlo_instruction *loop)
{
    if (self->placing->options->passes.loops == LOOPS_IN_GRID)
        return true;
    bool is_cut = false;
    for (size_t i = 0; i < COUNT_OF(cutters); i++) {
        const alternative way = cut_region_by(self, cutters[i].cut);
        is_cut |= way.cuts.count;
        if (way.cuts.count == 0)
            record_refusal(self, cutters[i].name, cutters[i].refusal);
        else
            TRY(try_parts(self, cutters[i].parts, way));
        if (way.cuts.count <= 1 || is_forced(self))
            continue;
        alternative larger = cut_region_by(self, cut_loop_once);
        larger.shares_loads = true;
        TRY(try_parts(self, "larger parts", larger));
    }
    if (is_cut || !hlo_may_hold(loop->called.items[0], HLO_REDUCE))
        return true;
    const alternative way = cut_region_by(self, cut_loop_in_step);
    return way.cuts.count == 0 || try_parts(self, "parts that vote", way);
}

static bool try_all(search *self, const hlo_instruction *control)
{
    TRY(try_launches(self));
    if (LAST(&self->row->trials).refusal)
        return true; /* the main compilation will meet the same, as an error */
    if (control->opcode == HLO_WHILE)
        TRY(try_cuts(self, control));

    /* Parts that each repeat much common work may be slower than one block, but not one warp. */
    for (scope_level level = self->row->kernel ? SCOPE_BLOCK : SCOPE_THREAD; level >= SCOPE_GRID;
         level--)
        TRY(try_scope(self, level, NULL, (alternative){.part = self->region}));
    return true;
}

/* Which regions */

/* A deep product has the best of the tensor cores only in a launch of its own. This one is so long
 * that the launch is too small a share of its time for a trial. */
static bool hides_its_launch(const hlo_instruction *instruction, const gpu_target *target)
{
    REQUIRE(instruction->opcode == HLO_DOT || instruction->opcode == HLO_CONVOLUTION);
    const int64_t depth = index_depth(instruction);
    const double multiply_adds = (double)hlo_element_count(instruction->shape) * (double)depth;
    return depth >= LEAST_LARGE_DEPTH &&
           start_seconds(SCOPE_LAUNCH, target) <=
               least_overhead_share * least_product_seconds(multiply_adds, target);
}

static const char *why_not_worth_trying(const placer *placing, arena *scratch, hlo_computation *top)
{
    const hlo_computations all = hlo_callees_first(scratch, (hlo_computations){&top, 1});
    int64_t count = 0;
    FOR_EACH (computation, &all) {
        count += (*computation)->instruction_count;
        HLO_FOR_EACH_INSTRUCTION (instruction, *computation) {
            if (hlo_involves_ranks(instruction))
                return "it involves other ranks";
            if (placing->options->passes.loops == LOOPS_BY_COST &&
                hides_its_launch(instruction, placing->options->passes.target))
                return "it has a product that hides its launch";
        }
    }
    return count > MOST_INSTRUCTIONS ? "it has too many instructions for one kernel" : NULL;
}

/* A trial compiles all that a loop nests. So that the time stays in proportion to the depth, a deep
 * nest is tried only where its depth doubles, and as a whole. `depth` counts the loop itself. */
static const char *why_not_outlined(const hlo_instruction *control, int depth)
{
    if (depth > SHALLOW_NEST && depth != next_power_of_two(depth) &&
        control->parent != control->parent->module->entry)
        return "a deep nest is tried only where its depth doubles";
    if (control->attributes->mark == HLO_MARK_SHORTCUT && control->parent->module->sizes)
        return "all the work before it would run at its bounds";
    return control->users.count == 0 || hlo_has_side_effect(control) ? "it has a side effect"
                                                                     : NULL;
}

/* The table */

static placement *add_row(const placer *placing)
{
    arena *memory = placing->pass->module->memory;
    placement *row = NEW(memory, placement);
    row->number = placing->table->rows.count + 1;
    PUSH(memory, &placing->table->rows, row);
    return row;
}

static const placement *untried_row(placer *placing, const char *reason)
{
    void **slot = map_slot(&placing->rows, reason, strlen(reason));
    if (!*slot) {
        placement *row = *slot = add_row(placing);
        row->refusal = reason;
    }
    return *slot;
}

/* NULL on error. */
static const placement *row_for(placer *placing, arena *scratch, const hlo_instruction *control,
                                hlo_computation *outlined)
{
    const char *reason = why_not_worth_trying(placing, scratch, outlined);
    if (reason)
        return untried_row(placing, reason);
    text key = {.memory = scratch};
    hlo_print_computation(outlined, (hlo_print_options){.canonical = true}, &key);
    void **slot = map_slot(&placing->rows, key.characters, key.length);
    if (*slot)
        return *slot;
    search self = {.placing = placing,
                   .memory = placing->pass->module->memory,
                   .scratch = scratch,
                   .region = outlined,
                   .row = add_row(placing)};
    return *slot = try_all(&self, control) ? self.row : NULL;
}

/* The module */

static bool replace_with_call(pass_context *pass, hlo_instruction *control, region *outlined,
                              const placement *row)
{
    hlo_builder outer = hlo_builder_at(control, pass->error), inner = outer;
    inner.computation = outlined->computation;
    FOR_EACH (literal, &row->kernel->constants) {
        hlo_parameter(&inner, (*literal)->shape);
        PUSH(pass->scratch, &outlined->operands, hlo_constant(&outer, *literal));
    }
    hlo_instruction *call = hlo_build(&outer, &(hlo_request){.opcode = HLO_CALL,
                                                             .operands = outlined->operands,
                                                             .called = {&outlined->computation, 1},
                                                             .attributes.placement = row->number});
    TRY(!pass->error->failed);
    for (int i = 0; i < outlined->results.count; i++)
        hlo_replace_uses(outlined->results.items[i], hlo_element(&outer, call, i));
    FOR_EACH (result, &outlined->results)
        hlo_remove_if_dead(*result);
    return true;
}

static bool place_control(placer *placing, hlo_instruction *control, int depth)
{
    pass_context *pass = placing->pass;
    pass->changed = true;
    const char *reason = why_not_outlined(control, depth);
    if (reason) {
        editable_attributes(control)->placement = untried_row(placing, reason)->number;
        return true;
    }
    const int computations_before = pass->module->computations.count;
    region outlined = outline_region(pass->scratch, control);
    arena *scratch = arena_create();
    const placement *row = row_for(placing, scratch, control, outlined.computation);
    arena_destroy(scratch);
    TRY(row);
    if (row->kernel)
        return replace_with_call(pass, control, &outlined, row);
    pass->module->computations.count = computations_before;
    editable_attributes(control)->placement = row->number;
    return true;
}

/* Loops with their neighbours */

/* The launches are the loops as they were placed, and the kernels between them. */
static bool try_neighbourhood(search *self, const neighbourhood *around, int64_t size)
{
    hlo_module *part = region_as_module(self->memory, self->region, CALLS_INLINED);
    const loop_cuts cuts = cut_region(self->scratch, part, size, around->axes, around->has_maps);
    if (cuts.count == 0)
        return true;
    TRY(try_launches(self));
    const char *each = arena_format(
        self->memory, "for each of %" PRId64 " parts, with the work around the loop", size);
    for (scope_level level = SCOPE_THREAD;
         level >= SCOPE_BLOCK && !self->row->trials.items[0].refusal; level--)
        TRY(try_scope(self, level, each, (alternative){.part = part->entry, .cuts = cuts}));
    return true;
}

/* `cuts` loses the loops that have had their trial. */
static bool place_neighbours(placer *placing, arena *scratch, hlo_instruction *loop, map *cuts)
{
    hlo_module *module = placing->pass->module;
    const int computations_before = module->computations.count;
    const int64_t size = ((const loop_cut *)MAP_GET(cuts, loop))->size;
    neighbourhood around;
    if (!outline_neighbours(scratch, loop, cuts, &around))
        return true;
    FOR_EACH (member, &around.members)
        *MAP_SLOT(cuts, *member) = NULL;
    search self = {.placing = placing,
                   .memory = module->memory,
                   .scratch = scratch,
                   .region = around.outlined.computation,
                   .row = add_row(placing)};
    if (!why_not_worth_trying(placing, scratch, around.outlined.computation))
        TRY(try_neighbourhood(&self, &around, size));
    if (self.row->kernel)
        return replace_with_call(placing->pass, loop, &around.outlined, self.row);
    module->computations.count = computations_before;
    placing->table->rows.count--;
    return true;
}

/* A region must not hold only one border of a domain. */
static bool widen_loops(placer *placing, const hlo_computation *computation)
{
    arena *memory = placing->pass->scratch;
    const hlo_instructions order = hlo_post_order(memory, computation);
    map cuts = {.memory = memory};
    FOR_EACH (each, &order) {
        if ((*each)->opcode == HLO_DOMAIN)
            return true;
        const persistent_kernel *kernel = persistent_kernel_of(placing->table, *each);
        if (kernel && kernel->cuts.count)
            *MAP_SLOT(&cuts, *each) = kernel->cuts.items;
    }
    FOR_EACH (each, &order) {
        if (!MAP_GET(&cuts, *each))
            continue;
        arena *scratch = arena_create();
        const bool succeeded = place_neighbours(placing, scratch, *each, &cuts);
        arena_destroy(scratch);
        TRY(succeeded);
    }
    return true;
}

/* With itself. `depths` has that of each computation that it calls. */
static int depth_of_nest(const map *depths, const hlo_instruction *control)
{
    int inner = 0;
    FOR_EACH (called, &control->called)
        inner = (int)maximum(inner, *(const int *)MAP_GET(depths, *called));
    return 1 + inner;
}

bool place_loops(pass_context *pass, const pipeline_options *options, placement_table *table)
{
    if (pass->options->loops == LOOPS_AS_LAUNCHES || pass->options->loops == LOOPS_AS_TASKS ||
        pass->options->fusion == FUSION_OFF)
        return true;
    placer placing = {
        .pass = pass, .options = options, .table = table, .rows = {.memory = pass->scratch}};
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
            TRY(place_control(&placing, *instruction, depth));
        }
    }
    const hlo_computations launching = launching_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &launching)
        TRY(widen_loops(&placing, *computation));
    return true;
}
