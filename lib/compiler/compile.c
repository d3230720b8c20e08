#include "compiler/compile.h"

#include "base/activity.h"
#include "base/recovery.h"
#include "compiler/aliases.h"
#include "compiler/cubin.h"
#include "compiler/dump.h"
#include "compiler/tiers.h"
#include "compiler/tuned.h"
#include "parse/parse.h"
#include "passes/copy.h"
#include "ranks/ranks.h"
#include "schedule/dependent_launch.h"
#include "schedule/explain.h"
#include "schedule/horizontal.h"
#include "schedule/tasks/kernel.h"
#include "schedule/verifier.h"
#include "schedule/workspace.h"
#include "llvm/host/object.h"
#include "llvm/kernels.h"

#include <string.h>

typedef struct {
    arena *memory;
    const source_file *sources;
    const compile_options *options;
    compilation *result;
    diagnostic *error;
    double stage_start;
    tuned_choices *tuned; /* or NULL */
} compiler;

static void end_stage(compiler *self, const char *name)
{
    const double now = seconds_now();
    const observer *listener = &self->options->listener;
    if (listener->times)
        listener->times(listener->context, arena_format(self->memory, "%10.2f ms  %s\n",
                                                        1e3 * (now - self->stage_start), name));
    self->stage_start = now;
}

/* --shape ENTRY:x=... is for that entry alone. */
static parse_options parse_options_for(const compiler *self, int number)
{
    const compile_options *options = self->options;
    const char *name =
        options->entry_names.count ? options->entry_names.items[number] : options->name;
    parse_options own = options->parse;
    own.shapes = (word_list){0};
    FOR_EACH (shape, &options->parse.shapes) {
        const size_t length = strcspn(*shape, ":=[");
        if ((*shape)[length] != ':')
            PUSH(self->memory, &own.shapes, *shape);
        else if (strlen(name) == length && !strncmp(*shape, name, length))
            PUSH(self->memory, &own.shapes, *shape + length + 1);
    }
    return own;
}

/* With ceilings, it is for a tier, which has nothing new to warn of. */
static hlo_module *parse_entry(compiler *self, int number, hlo_list ceilings)
{
    observe_progress(&self->options->listener, "reading %s",
                     self->result->program.entries.items[number].name);
    text notes = {.memory = self->memory};
    parse_options options = parse_options_for(self, number);
    options.warnings = &notes;
    options.size_ceilings = ceilings;
    hlo_module *module = parse_module_with(&self->sources[number], &options, self->error);
    if (module)
        PUSH(self->memory, &self->result->modules, module);
    end_stage(self, "parsing");
    if (!module || !localise_module(module, &notes, self->error))
        return NULL;
    if (ceilings.count == 0)
        observe_notes(&self->options->listener, &notes);
    return module;
}

/* An entry of one rank runs alike on each of several. */
static bool count_ranks(compiler *self, int number, int64_t count)
{
    int64_t *ranks = &self->result->program.rank_count;
    if (count > 1 && *ranks > 1 && count != *ranks)
        return diagnose(self->error, NOWHERE,
                        "%s is for %lld ranks, but an earlier entry is for %lld",
                        self->sources[number].name, (long long)count, (long long)*ranks);
    *ranks = count > *ranks ? count : *ranks;
    return true;
}

static bool read_entry(compiler *self, int number, bool *alias_is_used, weight_binder *binder)
{
    arena *memory = self->memory;
    const compile_options *options = self->options;
    const char *own_name = options->entry_names.count ? options->entry_names.items[number] : NULL;
    PUSH(memory, &self->result->program.entries,
         (host_entry){.name = own_name ? arena_format(memory, "%s_%s", options->name, own_name)
                                       : options->name,
                      .source = number});
    const hlo_module *module = parse_entry(self, number, HLO_NO_LIST);
    TRY(module && count_ranks(self, number, module->replica_count));
    signature whole = signature_of(memory, module);
    for (int i = 0; i < options->aliases.count; i++)
        TRY(apply_alias(memory, options->aliases.items[i], own_name ? own_name : options->name,
                        &whole, &alias_is_used[i], self->error));
    TRY(bind_weights(binder, self->sources[number].name, &whole,
                     &LAST(&self->result->program.entries)));
    PUSH(memory, &self->result->signatures, whole);
    return true;
}

static const char *name_tier(arena *memory, hlo_list ceilings)
{
    text name = {.memory = memory};
    FOR_EACH (ceiling, &ceilings)
        text_format(&name, "%s%lld", name.length ? "x" : "to", (long long)*ceiling);
    return text_string(&name);
}

/* A tier has its entry's aliases and weights. */
static bool add_tier(compiler *self, int number, const hlo_module *module, hlo_list ceilings,
                     weight_binder *binder)
{
    host_program *program = &self->result->program;
    const signature *model = &self->result->signatures.items[number];
    signature whole = signature_of(self->memory, module);
    for (int i = 0; i < whole.arrays.count; i++) {
        signature_array *array = &whole.arrays.items[i];
        array->alias = model->arrays.items[i].alias;
        if (array->alias >= 0 &&
            !hlo_shape_equal(array->shape, whole.arrays.items[array->alias].shape))
            return diagnose(self->error, NOWHERE,
                            "%s and %s are aliased, but do not have the same sizes in every run",
                            array->field, whole.arrays.items[array->alias].field);
    }
    host_entry *wider = &program->entries.items[number];
    while (wider->narrower)
        wider = &program->entries.items[wider->narrower];
    wider->narrower = program->entries.count;
    PUSH(self->memory, &program->entries,
         (host_entry){.name = wider->name,
                      .tier_name = name_tier(self->memory, ceilings),
                      .source = number});
    program->tier_count++;
    TRY(bind_weights(binder, self->sources[number].name, &whole, &LAST(&program->entries)));
    PUSH(self->memory, &self->result->signatures, whole);
    return true;
}

/* The export's constraints may leave a tier with no sizes at all. It is then left out. */
static bool read_tiers(compiler *self, int number, weight_binder *binder)
{
    size_table *table = self->result->modules.items[number]->sizes;
    if (!table || self->options->parse.leaves_sizes_open)
        return true;
    const tier_list tiers = choose_tiers(self->memory, table);
    FOR_EACH (ceilings, &tiers) {
        const hlo_module *module = parse_entry(self, number, *ceilings);
        TRY(module ? add_tier(self, number, module, *ceilings, binder) : !self->error->is_internal);
        *self->error = (diagnostic){0};
        if (module && module->sizes) {
            note_narrower_tier(table, *ceilings);
            table = module->sizes;
        }
    }
    return true;
}

static bool read_entries(void *context)
{
    compiler *self = context;
    const compile_options *options = self->options;
    bool *alias_is_used = NEW_ARRAY(self->memory, bool, options->aliases.count);
    weight_binder binder;
    TRY(begin_binding(&binder, self->memory, options->weights, &self->result->program,
                      self->error));
    for (int i = 0; i == 0 || i < options->entry_names.count; i++)
        TRY(read_entry(self, i, alias_is_used, &binder));
    for (int i = 0; i < public_entry_count(&self->result->program); i++)
        TRY(read_tiers(self, i, &binder));
    for (int i = 0; i < options->aliases.count; i++)
        if (!alias_is_used[i])
            return diagnose(self->error, NOWHERE,
                            "--alias %s: there is no such parameter; see --list-parameters",
                            options->aliases.items[i]);
    const bool succeeded = finish_binding(&binder, self->sources);
    observe_notes(&options->listener, &binder.notes);
    return succeeded;
}

static plan *plan_launches(hlo_module *module, const pipeline_options *pipeline,
                           const placement_table *placements, diagnostic *error)
{
    plan *program = plan_module(module, &pipeline->passes, placements, error);
    if (!program ||
        (pipeline->passes.fusion != FUSION_OFF && !fuse_horizontally(module, program, error)) ||
        (pipeline->verify_each && !verify_plan(program, error)))
        return NULL;
    form_task_kernels(module, program, &pipeline->passes);
    choose_dependent_launches(module->memory, program);
    return program;
}

/* An entry on its way to one architecture. */
typedef struct {
    hlo_module *module;
    dumper dumps;
    pipeline_options pipeline;
    placement_table placements;
    hlo_list prepared_offsets;
    text llvm_text;
} variant_draft;

static void aim(compiler *self, const host_entry *entry, const gpu_target *target,
                variant_draft *own)
{
    const char *label = self->options->entry_names.count || entry->tier_name
                            ? arena_format(self->memory, "%s.%s", entry_label(self->memory, entry),
                                           target->architecture)
                            : target->architecture;
    own->dumps = (dumper){self->memory, &self->options->listener, label};
    own->pipeline = with_dumps(self->options->pipeline, &own->dumps);
    own->pipeline.passes.target = target;
    own->llvm_text.memory = self->memory;
}

/* The passes work in place, so each target gets a module of its own, as late as may be. */
static bool lower_for_all(compiler *self, hlo_module *module, variant_draft *drafts, int count)
{
    const bool is_shared = !lowering_needs_device(module);
    pipeline_options for_any_target = drafts->pipeline;
    for_any_target.passes.target = NULL;
    TRY(!is_shared || lower_module(module, &for_any_target, self->error));
    drafts->module = module;
    for (int i = 1; i < count; i++) {
        drafts[i].module = copy_module(module);
        PUSH(self->memory, &self->result->modules, drafts[i].module);
    }
    for (int i = 0; i < count && !is_shared; i++)
        TRY(lower_module(drafts[i].module, &drafts[i].pipeline, self->error));
    end_stage(self, "lowering");
    return true;
}

static bool dump_schedule(compiler *self, const plan *program, variant_draft *own)
{
    if (!self->options->listener.dump)
        return true;
    text out = {.memory = self->memory};
    explain_plan(program, &own->pipeline.passes, &out);
    return dump_stage(&own->dumps, "schedule", "txt", text_string(&out), self->error);
}

static bool plan_variant(compiler *self, host_entry *entry, variant_draft *own)
{
    observe_progress(&self->options->listener, "optimising %s for %s", entry->name,
                     own->pipeline.passes.target->architecture);
    TRY(run_fusion_part(own->module, FUSION_ITSELF, &own->pipeline, &own->placements, self->error));
    end_stage(self, "fusion");

    /* Only now, so that the trials of loops and of convolutions do not depend on the file. */
    pass_options *passes = &own->pipeline.passes;
    if (self->tuned)
        passes->preference = tuned_preference(self->tuned, passes->preference);
    const activity outer = begin_pass("plan");
    const plan *program = plan_launches(own->module, &own->pipeline, &own->placements, self->error);
    current_activity = outer;
    TRY(program);
    const char *oversized = describe_oversized_workspace(self->memory, program);
    if (oversized)
        observe_warning(&self->options->listener, "%s", oversized);
    PUSH(self->memory, &entry->variants,
         ((host_variant){.program = program,
                         .ptx = {.memory = self->memory},
                         .prepared_offsets = own->prepared_offsets}));
    end_stage(self, "planning");
    return dump_schedule(self, program, own);
}

static bool generate_ptx(compiler *self, host_entry *entry, variant_draft *drafts)
{
    const int count = entry->variants.count;
    kernel_request *requests = NEW_ARRAY(self->memory, kernel_request, count);
    for (int i = 0; i < count; i++)
        requests[i] =
            (kernel_request){entry->variants.items[i].program, &entry->variants.items[i].ptx,
                             self->options->listener.dump ? &drafts[i].llvm_text : NULL};
    observe_progress(&self->options->listener, "generating %d kernels of %s",
                     requests->program->kernels.count, entry->name);
    const bool succeeded = emit_kernels(requests, count, &self->options->math, self->error);
    end_stage(self, "kernels");
    for (int i = 0; i < count; i++) {
        dumper *dumps = &drafts[i].dumps;
        TRY(dump_stage(dumps, "kernels", "ll", text_string(&drafts[i].llvm_text), self->error));
        TRY(!succeeded ||
            dump_stage(dumps, "kernels", "ptx", text_string(requests[i].ptx), self->error));
    }
    return succeeded;
}

static bool add_cubin(compiler *self, const host_entry *entry, host_variant *variant)
{
    const char *architecture = variant->program->target->architecture;
    observe_progress(&self->options->listener, "running ptxas on %s for %s", entry->name,
                     architecture);
    TRY(assemble_cubin(self->memory, &variant->ptx, architecture, &variant->cubin, self->error));
    end_stage(self, "ptxas");
    return true;
}

/* Gives a lowered target for each architecture. */
static variant_draft *begin_entry(compiler *self, int number)
{
    const host_entry *entry = &self->result->program.entries.items[number];
    hlo_module *module = self->result->modules.items[number];
    signature_write_aliases(&self->result->signatures.items[number], module);
    const device_list targets = self->options->architectures;
    variant_draft *drafts = NEW_ARRAY(self->memory, variant_draft, targets.count);
    for (int i = 0; i < targets.count; i++)
        aim(self, entry, targets.items[i], &drafts[i]);

    observe_progress(&self->options->listener, "lowering %s", entry->name);
    return lower_for_all(self, module, drafts, targets.count) ? drafts : NULL;
}

static bool finish_entry(compiler *self, host_entry *entry, variant_draft *drafts)
{
    for (int i = 0; i < self->options->architectures.count; i++)
        TRY(plan_variant(self, entry, &drafts[i]));
    TRY(generate_ptx(self, entry, drafts));
    FOR_EACH (variant, &entry->variants)
        TRY(!self->options->cubin || add_cubin(self, entry, variant));
    return true;
}

static bool compile_entries(void *context);

/* The recipes are a program of their own, with an entry for each. */
static bool compile_recipes(compiler *self, const gpu_target *target, host_preparation *prepared)
{
    arena *memory = self->memory;
    compile_options options = {.name = arena_format(memory, "%s_recipes", self->options->name),
                               .architectures = {&target, 1},
                               .pipeline = self->options->pipeline,
                               .math = self->options->math,
                               .cubin = self->options->cubin};
    options.pipeline.passes.exact = true;
    compilation *result = NEW(memory, compilation);
    result->program = (host_program){.name = options.name, .rank_count = 1};
    FOR_EACH (recipe, &prepared->split.recipes) {
        TRY(localise_module(*recipe, &(text){.memory = memory}, self->error));
        host_entry entry = {.name = options.name, .interface = signature_of(memory, *recipe)};
        for (int i = 0; i < entry.interface.arrays.count; i++)
            PUSH(memory, &entry.weight_of, NULL);
        PUSH(memory, &result->program.entries, entry);
        PUSH(memory, &result->signatures, entry.interface);
        PUSH(memory, &result->modules, *recipe);
    }
    prepared->recipes = &result->program;
    return compile_entries(
        &(compiler){.memory = memory, .options = &options, .result = result, .error = self->error});
}

static weight_reader reader_of(compiler *self, int number, hlo_module *module)
{
    const host_weight **weights = self->result->program.entries.items[number].weight_of.items;
    const int count = self->result->signatures.items[number].parameter_count;
    int64_t *numbers = NEW_ARRAY(self->memory, int64_t, count);
    for (int i = 0; i < count; i++)
        numbers[i] = weights[i] ? weights[i]->number : -1;
    return (weight_reader){.module = module, .weights = {numbers, count}};
}

/* This and the next two work on every entry's target for one architecture. */
static bool run_part(compiler *self, variant_draft **drafts, int architecture, fusion_part part)
{
    for (int i = 0; i < self->result->program.entries.count; i++) {
        variant_draft *own = &drafts[i][architecture];
        TRY(run_fusion_part(own->module, part, &own->pipeline, &own->placements, self->error));
    }
    return true;
}

static weight_splitter *splitter_for(compiler *self, variant_draft **drafts, int architecture)
{
    arena *memory = self->memory;
    const host_program *program = &self->result->program;
    weight_readers readers = {0};
    for (int i = 0; i < program->entries.count; i++)
        PUSH(memory, &readers, reader_of(self, i, drafts[i][architecture].module));
    word_list names = {0};
    FOR_EACH (weight, &program->weights)
        PUSH(memory, &names, printable(memory, (*weight)->name));
    PUSH(memory, &self->result->modules, hlo_module_create("weights"));
    return begin_split(memory, LAST(&self->result->modules), readers, names.items,
                       &drafts[0][architecture].pipeline.passes, self->error);
}

/* Chooses placements and forms, and gives the load all the work that depends only on weights. */
static bool choose_forms(compiler *self, variant_draft **drafts, int architecture)
{
    host_program *program = &self->result->program;
    const gpu_target *target = self->options->architectures.items[architecture];
    observe_progress(&self->options->listener, "choosing forms for %s", target->architecture);
    TRY(run_part(self, drafts, architecture, BEFORE_PLACEMENT));
    weight_splitter *splitter =
        program->weights.count ? splitter_for(self, drafts, architecture) : NULL;
    TRY((!splitter || split_off_weights(splitter)) &&
        run_part(self, drafts, architecture, PLACEMENT_AND_FORMS));
    end_stage(self, "forms");
    if (!splitter)
        return true;

    PUSH(self->memory, &program->preparations, (host_preparation){0});
    preparation *split = &LAST(&program->preparations).split;
    const bool succeeded = finish_split(splitter, split);
    FOR_EACH (recipe, &split->recipes)
        PUSH(self->memory, &self->result->modules, *recipe);
    TRY(succeeded);
    for (int i = 0; i < program->entries.count; i++)
        drafts[i][architecture].prepared_offsets = split->offsets.items[i];
    if (self->options->made_up_weights)
        split->pieces.count = 0;
    else if (split->recipes.count)
        TRY(compile_recipes(self, target, &LAST(&program->preparations)));
    end_stage(self, "weights");
    return true;
}

static bool compile_entries(void *context)
{
    compiler *self = context;
    const compile_options *options = self->options;
    if (options->tuning)
        self->tuned = tuned_choices_create(self->memory, options->tuning, options->tuning_device,
                                           &options->listener);
    host_program *program = &self->result->program;
    variant_draft **drafts = NEW_ARRAY(self->memory, variant_draft *, program->entries.count);
    for (int i = 0; i < program->entries.count; i++)
        TRY(drafts[i] = begin_entry(self, i));
    for (int i = 0; i < self->options->architectures.count; i++)
        TRY(choose_forms(self, drafts, i));
    if (self->options->made_up_weights)
        program->weights.count = 0;
    for (int i = 0; i < program->entries.count; i++)
        TRY(finish_entry(self, &program->entries.items[i], drafts[i]));
    if (self->tuned)
        warn_of_unused_tuning(self->tuned, options->architectures.items,
                              options->architectures.count);
    return true;
}

static bool make_object(void *context)
{
    compiler *self = context;
    const observer *listener = &self->options->listener;
    observe_progress(listener, "writing the object");
    FOR_EACH (weight, &self->result->program.weights)
        TRY(!embeds_weights(&self->result->program) ||
            read_weight(self->memory, *weight, &(*weight)->data, self->error));
    text llvm_text = {.memory = self->memory};
    dumper dumps = {.memory = self->memory, .listener = listener, .label = "host"};
    const bool succeeded = emit_object(self->memory, &self->result->program, &self->result->object,
                                       listener->dump ? &llvm_text : NULL, self->error);
    end_stage(self, "host object");
    return dump_stage(&dumps, "object", "ll", text_string(&llvm_text), self->error) && succeeded;
}

/* If memory runs out, the modules that the stage made are gone with the rest of its arenas. */
static bool run_stage(bool (*stage)(void *context), compiler self)
{
    const int module_count = self.result->modules.count;
    self.stage_start = seconds_now();
    bool ran_out;
    const bool succeeded = catch_out_of_memory(stage, &self, &ran_out, self.error);
    if (ran_out)
        self.result->modules.count = module_count;
    return succeeded;
}

bool read_program(arena *memory, const source_file *sources, const compile_options *options,
                  compilation *result, diagnostic *error)
{
    *result = (compilation){.program = {.name = options->name,
                                        .has_external_weights = options->external_weights ||
                                                                options->weights.patterns.count,
                                        .triple = options->triple}};
    return run_stage(read_entries, (compiler){memory, sources, options, result, error});
}

bool compile_program(arena *memory, const compile_options *options, compilation *result,
                     diagnostic *error)
{
    return run_stage(compile_entries, (compiler){memory, NULL, options, result, error});
}

bool compile_object(arena *memory, const compile_options *options, compilation *result,
                    diagnostic *error)
{
    return run_stage(make_object, (compiler){memory, NULL, options, result, error});
}

bool compile(arena *memory, const source_file *sources, const compile_options *options,
             compilation *result, diagnostic *error)
{
    return read_program(memory, sources, options, result, error) &&
           compile_program(memory, options, result, error);
}

void compilation_release(compilation *result)
{
    while (result->modules.count)
        hlo_module_destroy(POP(&result->modules));
}

bool list_parameters(arena *memory, const source_file *sources, const compile_options *options,
                     text *out, diagnostic *error)
{
    compilation result;
    compile_options lenient = *options;
    lenient.parse.leaves_sizes_open = true;
    const bool succeeded = read_program(memory, sources, &lenient, &result, error);
    for (int i = 0; succeeded && i < result.signatures.count; i++) {
        if (options->entry_names.count)
            text_format(out, "%s%s:\n", i ? "\n" : "", options->entry_names.items[i]);
        list_arrays(&result.signatures.items[i], &result.program.entries.items[i], out);
    }
    compilation_release(&result);
    return succeeded;
}
