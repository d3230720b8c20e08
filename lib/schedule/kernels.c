#include "schedule/kernels.h"

#include "base/activity.h"
#include "hlo/builder.h"
#include "hlo/printer.h"
#include "kernel/choose.h"
#include "schedule/placement.h"

kernel_table kernel_table_create(plan *program, arena *memory, arena *scratch, diagnostic *error)
{
    return (kernel_table){program,
                          memory,
                          scratch,
                          error,
                          {.memory = scratch},
                          {.memory = scratch},
                          {.memory = scratch}};
}

/* What all fusions with one text have in common. */
typedef struct {
    const hlo_instruction *analysed; /* the one that `analysis` points into, or NULL until asked */
    kernel_problem problem;
} family;

static family *family_of(kernel_table *table, const hlo_instruction *fusion)
{
    void **known = MAP_SLOT(&table->family_of, fusion);
    if (!*known) {
        text key = {.memory = arena_create()};
        hlo_print_computation(fusion->called.items[0], (hlo_print_options){.canonical = true},
                              &key);
        void **slot = map_slot(&table->families, key.characters, key.length);
        *known = *slot = *slot ? *slot : NEW(table->scratch, family);
        arena_destroy(key.memory);
    }
    return *known;
}

const kernel_problem *problem_of(kernel_table *table, const hlo_instruction *fusion)
{
    family *equals = family_of(table, fusion);
    if (!equals->analysed) {
        *equals = (family){
            fusion, analyze_fusion(table->memory, fusion->called.items[0], &table->program->scope)};
        if (!equals->problem.refusal)
            choose_config(&equals->problem, table->program->preference);
    }
    return &equals->problem;
}

/* A kernel's analysis has to point into its own fusion. */
static kernel_problem own_analysis(kernel_table *table, const hlo_instruction *fusion)
{
    const kernel_problem *shared = problem_of(table, fusion);
    if (family_of(table, fusion)->analysed == fusion)
        return *shared;
    kernel_problem own =
        analyze_fusion(table->memory, fusion->called.items[0], &table->program->scope);
    if (!own.refusal)
        configure(&own, &shared->config);
    return own;
}

/* Such as "row_divide_3": its kind, what it makes, and its number. */
static const char *kernel_name(arena *memory, const char *kind, const plan_kernel *kernel)
{
    const hlo_instruction *made =
        maker_of(fusion_outputs(kernel->fusion->called.items[0]).items[0]);
    char *name =
        arena_format(memory, "%s_%s_%d", kind, hlo_opcode_name(made->opcode), kernel->number);
    for (char *each = name; *each; each++)
        if (*each == '-')
            *each = '_';
    return name;
}

static bool lay_out_fusion(kernel_table *table, plan_kernel *kernel)
{
    const kernel_problem problem = own_analysis(table, kernel->fusion);
    if (problem.refusal)
        return diagnose_internal(table->error, kernel->fusion->origin.where,
                                 "cannot make a kernel for this fusion: %s", problem.refusal);
    kernel->name = kernel_name(table->memory, kind_name(problem.kind), kernel);
    return tile_kernel(table->memory, kernel, &problem, &table->program->scope, table->error);
}

static void lay_out_persistent(arena *memory, plan_kernel *kernel, const persistent_kernel *inside)
{
    kernel->persistent = inside;
    kernel->name = kernel_name(memory, "persistent", kernel);
    kernel->operand_count = kernel->fusion->operands.count;
    kernel->output_count = inside->results->elements.count;
    kernel->blocks = inside->blocks;
    kernel->most_blocks = inside->most_blocks;
    kernel->config.cluster = inside->cluster;
    kernel->threads = inside->threads;
    kernel->shared_bytes = inside->shared_bytes;
    kernel->bytes_moved = inside->bytes_moved;
    kernel->scratch_bytes = inside->scratch_bytes * inside->part_count;
    kernel->counter_bytes = inside->counter_bytes;
    kernel->is_cooperative = inside->scope == SCOPE_GRID || parts_vote(inside->cuts);
}

static plan_kernel *add_kernel(kernel_table *table, const hlo_instruction *fusion,
                               const bool *operand_is_written)
{
    plan_kernel *kernel = NEW(table->memory, plan_kernel);
    kernel->fusion = fusion;
    kernel->number = table->program->kernels.count;
    kernel->operand_is_written =
        COPY_ARRAY(table->memory, operand_is_written, fusion->operands.count);
    const persistent_kernel *inside = persistent_kernel_of(table->program->placements, fusion);
    if (inside)
        lay_out_persistent(table->memory, kernel, inside);
    else if (!lay_out_fusion(table, kernel))
        return NULL;
    if (kernel_pointer_count(kernel) > MAX_KERNEL_POINTERS) {
        diagnose(table->error, fusion->origin.where,
                 "this has more than the %d arrays that a kernel can take", MAX_KERNEL_POINTERS);
        return NULL;
    }
    PUSH(table->memory, &table->program->kernels, kernel);
    return kernel;
}

const plan_kernel *kernel_for(kernel_table *table, const hlo_instruction *fusion,
                              const bool *operand_is_written)
{
    text key = {.memory = arena_create()};
    const persistent_kernel *inside = persistent_kernel_of(table->program->placements, fusion);
    const uintptr_t equals = inside ? (uintptr_t)inside : (uintptr_t)family_of(table, fusion);
    text_append_bytes(&key, &equals, sizeof equals);
    text_append_bytes(&key, operand_is_written, (size_t)fusion->operands.count * sizeof(bool));
    void **slot = map_slot(&table->kernels, key.characters, key.length);
    const activity outer = begin_instruction("fusion", fusion->origin.where);
    if (!*slot)
        *slot = add_kernel(table, fusion, operand_is_written);
    current_activity = outer;
    arena_destroy(key.memory);
    return *slot;
}

const plan_kernel *copying_kernel(kernel_table *table, hlo_module *module, const hlo_shape *shape,
                                  const hlo_literal *value)
{
    hlo_builder outer = {hlo_computation_create(module, "copy"), table->error};
    hlo_builder inner = hlo_builder_for_new(&outer, "fused");
    inner.computation->root = value ? hlo_constant(&inner, value) : hlo_parameter(&inner, shape);
    if (!value)
        hlo_parameter(&outer, shape);
    outer.computation->root = hlo_build(
        &outer, &(hlo_request){HLO_FUSION, outer.computation->parameters, {&inner.computation, 1}});
    return kernel_for(table, outer.computation->root, &(bool){false});
}

const hlo_shape *shape_of_words(arena *memory, int64_t bytes)
{
    const hlo_type word = bytes % hlo_type_bytes(HLO_U32) ? HLO_U8 : HLO_U32;
    return hlo_array_shape(memory, word, HLO_LIST(bytes / hlo_type_bytes(word)));
}
