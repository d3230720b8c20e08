#include "compiler/one_fusion.h"

#include "base/recovery.h"
#include "hlo/builder.h"
#include "hlo/query.h"
#include "llvm/kernels.h"

/* A partition trusts the counts that it is given. Between kernels, an element of under 8 bits has a
 * byte to itself, which no program's parameter has. */
bool can_stand_alone(const plan_kernel *kernel)
{
    const hlo_instruction *fusion = kernel->fusion;
    REQUIRE(fusion && !kernel->persistent && !hlo_may_hold(fusion->called.items[0], HLO_PARTITION));
    FOR_EACH (operand, &fusion->operands)
        REQUIRE(hlo_type_bits(hlo_type_of(*operand)) >= 8);
    for (int i = 0; i < hlo_result_count(fusion); i++)
        REQUIRE(hlo_type_bits(hlo_result_shape(fusion, i)->type) >= 8);
    return true;
}

static bool wrap_fusion(hlo_module *module, const hlo_instruction *original, diagnostic *error)
{
    hlo_builder builder = {module->entry = hlo_computation_create(module, "alone"), error};
    FOR_EACH (operand, &original->operands)
        hlo_parameter(&builder, (*operand)->shape);
    hlo_instruction *fusion =
        hlo_clone_instruction(module->entry, original, module->entry->parameters.items);
    hlo_instructions outputs = {0};
    for (int i = 0; i < hlo_result_count(fusion); i++)
        PUSH(module->memory, &outputs,
             hlo_is_tuple(fusion->shape) ? hlo_element(&builder, fusion, i) : fusion);
    module->entry->root = hlo_tuple(&builder, outputs);
    return !error->failed;
}

/* Gives each operand that may be written the first free output of its shape. */
static void alias_written_operands(const plan_kernel *kernel, signature *interface)
{
    signature_array *arrays = interface->arrays.items;
    for (int i = 0; i < interface->parameter_count; i++)
        for (int j = interface->parameter_count; j < interface->arrays.count; j++)
            if (kernel->operand_is_written[i] && arrays[i].alias < 0 && arrays[j].alias < 0 &&
                hlo_shape_equal(arrays[i].shape, arrays[j].shape)) {
                arrays[i].alias = j;
                arrays[j].alias = i;
            }
}

bool plan_alone(arena *memory, const plan_kernel *kernel, const pass_options *options,
                host_program *program, diagnostic *error)
{
    hlo_module *module = hlo_module_create("alone");
    arena_adopt(memory, module->memory);
    module->run_sizes = kernel->fusion->parent->module->run_sizes; /* which stay at their bounds */
    TRY(wrap_fusion(module, kernel->fusion, error));
    host_entry entry = {.name = "alone", .interface = signature_of(memory, module)};
    alias_written_operands(kernel, &entry.interface);
    signature_write_aliases(&entry.interface, module);
    for (int i = 0; i < entry.interface.arrays.count; i++)
        PUSH(memory, &entry.weight_of, NULL);

    const plan *launches = plan_module(module, options, &(placement_table){0}, error);
    TRY(launches);
    PUSH(memory, &entry.variants, (host_variant){.program = launches, .ptx = {.memory = memory}});
    *program = (host_program){.name = "alone", .rank_count = 1};
    PUSH(memory, &program->entries, entry);
    return true;
}

bool emit_alone(host_program *program, const math_library *math, diagnostic *error)
{
    host_variant *variant = program->entries.items->variants.items;
    return emit_kernels(&(kernel_request){.program = variant->program, .ptx = &variant->ptx}, 1,
                        math, error);
}
