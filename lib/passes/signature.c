/* Gives the module a new entry that takes and returns flat lists of arrays as they lie in memory.
 * It turns each into the value that the old entry expects, calls that, and does the reverse:
 *
 *     f32[3,5]{0,1}  lies as  f32[5,3]        s4[3,5]  lies as  u8[8]
 *     c64[3,5]       lies as  f32[3,5,2]      token[]  lies as  pred[0] */
#include "passes/signature.h"

#include "base/integer.h"
#include "hlo/tuple.h"
#include "passes/bits.h"
#include "passes/passes.h"
#include "passes/support.h"

static bool is_packed(hlo_type type)
{
    return hlo_type_bits(type) < 8;
}

static hlo_list physical_sizes(arena *memory, const hlo_shape *array)
{
    return hlo_list_pick(memory, array->sizes, physical_order(memory, array));
}

const hlo_shape *stored_shape(arena *memory, const hlo_shape *leaf)
{
    if (leaf->type == HLO_TOKEN)
        return hlo_array_shape(memory, HLO_PRED, HLO_LIST(0));
    if (is_packed(leaf->type))
        return hlo_array_shape(memory, HLO_U8, HLO_LIST(hlo_shape_packed_bytes(leaf)));
    hlo_list sizes = physical_sizes(memory, leaf);
    if (hlo_is_complex(leaf->type))
        sizes = hlo_list_join(memory, sizes, HLO_LIST(2));
    return hlo_array_shape(memory, hlo_real_type(leaf->type), sizes);
}

static int64_t per_byte(hlo_type packed)
{
    return 8 / hlo_type_bits(packed);
}

hlo_instruction *build_from_stored(arena *memory, hlo_builder *builder, hlo_instruction *x,
                                   const hlo_shape *leaf)
{
    if (holds_no_data(leaf))
        return build_zeros(builder, leaf);
    if (is_packed(leaf->type)) {
        x = build_reinterpretation(builder, x, leaf->type,
                                   HLO_LIST(hlo_size(x, 0) * per_byte(leaf->type)));
        x = hlo_slice_along(builder, x, 0, 0, hlo_element_count(leaf));
    }
    x = build_reinterpretation(builder, x, leaf->type, physical_sizes(memory, leaf));
    return hlo_transpose(builder, x, hlo_list_inverse(memory, physical_order(memory, leaf)));
}

hlo_instruction *build_stored(arena *memory, hlo_builder *builder, hlo_instruction *x,
                              const hlo_shape *leaf)
{
    const hlo_shape *stored = stored_shape(memory, leaf);
    if (holds_no_data(leaf))
        return build_zeros(builder, stored);
    x = hlo_transpose(builder, x, physical_order(memory, leaf));
    if (is_packed(leaf->type)) {
        const int64_t count = hlo_element_count(leaf);
        hlo_instruction *zero = hlo_scalar_bits(builder, leaf->type, 0);
        x = hlo_pad_along(builder, hlo_reshape(builder, x, HLO_LIST(count)), zero, 0, 0,
                          round_up(count, per_byte(leaf->type)) - count);
    }
    return build_reinterpretation(builder, x, stored->type, stored->sizes);
}

/* An old parameter's arrays, and the number of the new parameter that holds the first. */
typedef struct {
    hlo_shape_tree tree;
    int first_number;
} parameter_leaves;

static hlo_instruction *load_parameter(arena *memory, hlo_builder *builder,
                                       const hlo_instruction *old, parameter_leaves *leaves)
{
    *leaves = (parameter_leaves){hlo_shape_tree_create(memory, old->shape),
                                 builder->computation->parameters.count};
    builder->origin = old->origin;
    FOR_EACH (leaf, &leaves->tree.leaves) {
        const hlo_shape *shape = stored_shape(hlo_builder_memory(builder), (*leaf)->shape);
        hlo_instruction *stored = hlo_parameter(builder, shape);
        stored->name = old->name;
        (*leaf)->value = build_from_stored(memory, builder, stored, (*leaf)->shape);
    }
    return hlo_tuple_assemble(builder, &leaves->tree);
}

/* An alias of tuples becomes one for each of their arrays. */
static void renumber_aliases(hlo_module *module, const parameter_leaves *parameters,
                             const hlo_shape_tree *result)
{
    const hlo_alias *old = module->aliases.items;
    const int old_count = module->aliases.count;
    module->aliases = (__typeof__(module->aliases)){0};
    for (int i = 0; i < old_count; i++) {
        const parameter_leaves *leaves = &parameters[old[i].parameter];
        const hlo_shape_node *from = hlo_shape_tree_find(&leaves->tree, old[i].parameter_index);
        const hlo_shape_node *to = hlo_shape_tree_find(result, old[i].result_index);
        const int count = hlo_leaf_count(to->shape);
        for (int leaf = 0; leaf < count; leaf++) {
            const hlo_list index = hlo_list_copy(module->memory, HLO_LIST(to->first_leaf + leaf));
            PUSH(module->memory, &module->aliases,
                 (hlo_alias){.result_index = index,
                             .parameter = leaves->first_number + from->first_leaf + leaf,
                             .must_alias = old[i].must_alias});
        }
    }
}

bool flatten_signature(pass_context *pass)
{
    arena *scratch = pass->scratch;
    hlo_computation *old = pass->module->entry;
    hlo_builder builder = {hlo_computation_create(pass->module, old->name), pass->error};

    parameter_leaves *parameters = NEW_ARRAY(scratch, parameter_leaves, old->parameters.count);
    hlo_instructions arguments = {0};
    for (int i = 0; i < old->parameters.count; i++)
        PUSH(scratch, &arguments,
             load_parameter(scratch, &builder, old->parameters.items[i], &parameters[i]));

    builder.origin = (hlo_origin){.where = old->root->origin.where};
    hlo_instruction *call = hlo_build(&builder, &(hlo_request){.opcode = HLO_CALL,
                                                               .operands = arguments,
                                                               .called = {&old, 1},
                                                               .shape = old->root->shape});
    const hlo_shape_tree result = hlo_shape_tree_create(scratch, old->root->shape);
    hlo_instructions stored = {0};
    FOR_EACH (leaf, &result.leaves) {
        hlo_instruction *value = hlo_tuple_element_at(&builder, call, (*leaf)->index);
        PUSH(scratch, &stored, build_stored(scratch, &builder, value, (*leaf)->shape));
    }
    builder.computation->root = hlo_tuple(&builder, stored);
    TRY(!pass->error->failed);

    renumber_aliases(pass->module, parameters, &result);
    pass->module->entry = builder.computation;
    pass->changed = true;
    return true;
}
