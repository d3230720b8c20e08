/* Manual regions. A parameter that ranks share out becomes a conversion of a rank's part to the
 * whole, and a result the reverse. Most conversions then meet their opposites and cancel:
 *
 *     to_local(to_global(x)) => x        if both have one sharding
 *
 * What is left runs replicated: to_global gathers the parts, and to_local slices one out. */
#include "hlo/query.h"
#include "hlo/tuple.h"
#include "hlo/visitor.h"
#include "passes/passes.h"
#include "passes/support.h"
#include "ranks/localiser.h"

static const hlo_shape *resized(arena *memory, const hlo_shape *array, hlo_list sizes)
{
    hlo_shape shape = *array;
    shape.sizes = sizes;
    return hlo_shape_copy(memory, &shape);
}

/* That of an array, and nothing for a tuple. */
static hlo_sharding annotation_of(localiser *self, const hlo_instruction *instruction)
{
    hlo_shardings all;
    return hlo_is_array(instruction->shape) && read_shardings(self, instruction, &all)
               ? all.items[0]
               : (hlo_sharding){HLO_UNSTATED};
}

/* One that keeps its shape divides nothing, whatever its annotation. */
static hlo_sharding sharding_of(localiser *self, const hlo_instruction *conversion)
{
    const hlo_shape *from = hlo_operand(conversion, 0)->shape, *to = conversion->shape;
    if (hlo_shape_compatible(from, to))
        return HLO_WHOLE_SHARDING;
    arena *scratch = self->pass.scratch;
    const hlo_shape *whole = hlo_is_to_local(conversion) ? from : to;
    const hlo_shape *part = whole == from ? to : from;
    const hlo_sharding sharding = annotation_of(self, conversion);
    hlo_list sizes;
    if (sharding.form == HLO_TILED && from->type == to->type &&
        hlo_tile_sizes(scratch, sharding, whole->sizes, &sizes) &&
        hlo_list_equal(sizes, part->sizes))
        return sharding;
    refuse(self->pass.error, conversion, "the sharding %.200s does not divide %s into parts of %s",
           hlo_sharding_string(scratch, sharding), hlo_shape_string(scratch, whole),
           hlo_shape_string(scratch, part));
    return HLO_WHOLE_SHARDING;
}

/* Bringing conversions together */

typedef struct {
    localiser *whole;
    map has_conversions; /* by computation */
    int64_t copied;
    hlo_shape_tree results; /* a copy at each leaf, which has the result's name and layout */
    map is_result;
    hlo_sharding *wishes; /* for each leaf */
} divider;

static hlo_instruction *inline_around_regions(void *context, hlo_builder *builder,
                                              hlo_instruction *instruction)
{
    divider *self = context;
    hlo_computation *callee = instruction->opcode == HLO_CALL ? instruction->called.items[0] : NULL;
    if (!is_conversion(instruction) && !(callee && MAP_GET(&self->has_conversions, callee)))
        return NULL;
    *MAP_SLOT(&self->has_conversions, builder->computation) = self;
    if (!callee || hlo_is_exact(instruction) || /* whose mark has yet to reach what it calls */
        !count_copy(&self->whole->pass, &self->copied, instruction, callee))
        return NULL;
    return hlo_inline_computation(builder->computation, callee, instruction->operands.items);
}

static bool feeds(const hlo_instruction *instruction, bool (*is_such)(const hlo_instruction *))
{
    FOR_EACH (user, &instruction->users)
        if (is_such(*user))
            return true;
    return false;
}

static bool reads_layout(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_BITCAST;
}

static bool changes_nothing(const hlo_instruction *instruction)
{
    const hlo_opcode opcode = instruction->opcode;
    return (opcode == HLO_COPY || opcode == HLO_RESHAPE ||
            (opcode == HLO_CUSTOM_CALL && hlo_is_annotation(instruction))) &&
           instruction->operands.count == 1 &&
           hlo_shape_compatible(instruction->shape, hlo_operand(instruction, 0)->shape) &&
           !feeds(instruction, reads_layout);
}

static hlo_instruction *look_through(void *context, hlo_builder *builder,
                                     hlo_instruction *instruction)
{
    divider *self = context;
    localiser *whole = self->whole;
    hlo_instruction *x = instruction->operands.count ? hlo_operand(instruction, 0) : NULL;
    if (!x || MAP_GET(&self->is_result, instruction))
        return NULL;
    if (instruction->opcode == HLO_GET_TUPLE_ELEMENT && x->opcode == HLO_TUPLE)
        return hlo_element(builder, x, instruction->attributes->number);
    if (changes_nothing(instruction))
        return x;
    const bool cancels = hlo_is_to_local(instruction) && is_conversion(x) && hlo_is_to_global(x) &&
                         hlo_shardings_agree(whole->pass.scratch, sharding_of(whole, instruction),
                                             sharding_of(whole, x));
    return cancels && !builder->error->failed && is_conversion(instruction) ? hlo_operand(x, 0)
                                                                            : NULL;
}

static bool rewrite_with(divider *self, hlo_rule *rule)
{
    pass_context *pass = &self->whole->pass;
    return hlo_rewrite_module(pass->module, &(hlo_rewriter){.otherwise = rule}, self,
                              &pass->changed, pass->error) &&
           remove_dead_code(pass);
}

/* Results */

/* JAX's HLO lists a result that was left open as replicated, and marks the others with a call. */
static hlo_sharding wish_for(localiser *self, const hlo_instruction *maker, hlo_sharding listed)
{
    const hlo_sharding own = maker ? annotation_of(self, maker) : (hlo_sharding){HLO_UNSTATED};
    if (own.form == HLO_TILED || own.form == HLO_WHOLE)
        return own;
    const bool is_marked = maker && maker->opcode == HLO_CUSTOM_CALL && hlo_is_annotation(maker);
    return listed.form == HLO_TILED || is_marked ? listed : (hlo_sharding){HLO_UNSTATED};
}

static bool hold_results(divider *self)
{
    localiser *whole = self->whole;
    hlo_instruction *root = whole->pass.module->entry->root;
    hlo_shardings listed;
    TRY(read_shardings(whole, root, &listed));
    self->results = hlo_shape_tree_create(whole->pass.scratch, root->shape);
    self->wishes = listed.items;
    hlo_builder builder = {root->parent, whole->pass.error};
    FOR_EACH (leaf, &self->results.leaves) {
        const hlo_instruction *maker = hlo_tuple_find(root, (*leaf)->index);
        hlo_sharding *wish = &self->wishes[(*leaf)->first_leaf];
        *wish = wish_for(whole, maker, *wish);
        builder.origin = (hlo_origin){(maker ? maker : root)->origin.where};
        hlo_instruction *value = hlo_tuple_element_at(&builder, root, (*leaf)->index);
        builder.origin.op_name =
            maker && maker->opcode != HLO_PARAMETER ? maker->origin.op_name : NULL;
        (*leaf)->value = hlo_build(
            &builder, &(hlo_request){HLO_COPY, HLO_OPERANDS(value), .shape = (*leaf)->shape});
        *MAP_SLOT(&self->is_result, (*leaf)->value) = self;
    }
    builder.origin = (hlo_origin){root->origin.where};
    builder.computation->root = hlo_tuple_assemble(&builder, &self->results);
    return !whole->pass.error->failed;
}

/* The sharding, if the array can be so divided, with the shape of a part; or else HLO_WHOLE. */
static hlo_sharding fitted(localiser *self, hlo_sharding wish, const hlo_shape **shape)
{
    hlo_list sizes;
    if (wish.form != HLO_TILED ||
        !hlo_tile_sizes(self->pass.scratch, wish, (*shape)->sizes, &sizes))
        return HLO_WHOLE_SHARDING;
    *shape = resized(self->pass.module->memory, *shape, sizes);
    return wish;
}

/* A result that is left open is divided as it was made. */
static void divide_results(divider *self)
{
    localiser *whole = self->whole;
    hlo_module *module = whole->pass.module;
    hlo_builder builder = hlo_builder_at(module->entry->root, whole->pass.error);
    FOR_EACH (leaf, &self->results.leaves) {
        hlo_instruction *copy = (*leaf)->value, *value = hlo_operand(copy, 0);
        hlo_sharding wish = self->wishes[(*leaf)->first_leaf];
        if (wish.form == HLO_UNSTATED && is_conversion(value) && hlo_is_to_global(value))
            wish = sharding_of(whole, value);
        wish = fitted(whole, wish, &copy->shape);
        PUSH(whole->pass.scratch, &whole->interface, wish);
        if (wish.form == HLO_TILED)
            hlo_set_operand(copy, 0,
                            hlo_conversion(&builder, HLO_TO_LOCAL_TARGET, value,
                                           hlo_sharding_string(module->memory, wish), copy->shape));
    }
    module->entry->root = hlo_tuple_assemble(&builder, &self->results);
}

/* Parameters */

/* One that is left open is divided if all that use it want the same parts. */
static hlo_sharding wish_of_parameter(divider *self, const hlo_instruction *parameter)
{
    localiser *whole = self->whole;
    hlo_sharding wish = annotation_of(whole, parameter);
    if (wish.form != HLO_UNSTATED)
        return wish;
    FOR_EACH (user, &parameter->users) {
        if (MAP_GET(&self->is_result, *user))
            continue;
        if (!is_conversion(*user) || !hlo_is_to_local(*user))
            return HLO_WHOLE_SHARDING;
        const hlo_sharding wanted = sharding_of(whole, *user);
        if (wish.form != HLO_UNSTATED && !hlo_shardings_agree(whole->pass.scratch, wish, wanted))
            return HLO_WHOLE_SHARDING;
        wish = wanted;
    }
    return wish;
}

/* A result that may take a parameter's memory is divided alike, so that it can be passed in again.
 * It must have the same sizes for that. */
static void bind_aliased_results(divider *self, const hlo_instruction *parameter,
                                 const hlo_shape *whole, hlo_sharding sharding)
{
    FOR_EACH (alias, &parameter->parent->module->aliases) {
        if (alias->parameter != parameter->attributes->number)
            continue;
        const hlo_shape_node *result = hlo_shape_tree_find(&self->results, alias->result_index);
        if (sharding.form != HLO_TILED || hlo_list_equal(result->shape->sizes, whole->sizes))
            self->wishes[result->first_leaf] = sharding;
    }
}

static void drop_unequal_aliases(hlo_module *module)
{
    const hlo_computation *entry = module->entry;
    int kept = 0;
    FOR_EACH (alias, &module->aliases) {
        const hlo_shape *from =
            hlo_subshape(entry->parameters.items[alias->parameter]->shape, alias->parameter_index);
        const hlo_shape *to = hlo_subshape(entry->root->shape, alias->result_index);
        if (hlo_shape_packed_bytes(from) == hlo_shape_packed_bytes(to))
            module->aliases.items[kept++] = *alias;
    }
    module->aliases.count = kept;
}

static void divide_parameter(divider *self, hlo_instruction *parameter)
{
    localiser *whole = self->whole;
    const hlo_shape *shape = parameter->shape;
    const hlo_sharding sharding =
        fitted(whole, wish_of_parameter(self, parameter), &parameter->shape);
    for (int i = hlo_leaf_count(shape); i > 0; i--)
        PUSH(whole->pass.scratch, &whole->interface, sharding);
    bind_aliased_results(self, parameter, shape, sharding);
    if (sharding.form != HLO_TILED)
        return;
    hlo_builder builder = hlo_builder_at(parameter, whole->pass.error);
    parameter->origin.sharding = hlo_sharding_string(hlo_builder_memory(&builder), sharding);
    hlo_replace_uses(parameter, hlo_conversion(&builder, HLO_TO_GLOBAL_TARGET, parameter,
                                               parameter->origin.sharding, shape));
}

static hlo_instruction *note_constraint(void *context, UNUSED hlo_builder *builder,
                                        hlo_instruction *call)
{
    localiser *whole = ((divider *)context)->whole;
    if (call->opcode == HLO_CUSTOM_CALL && changes_nothing(call) && !is_conversion(call) &&
        !feeds(call, hlo_is_to_local) && annotation_of(whole, call).form == HLO_TILED)
        add_note(whole, call, "this sharding is ignored, so each rank holds all of this %s",
                 hlo_shape_string(whole->pass.scratch, call->shape));
    return NULL;
}

bool divide_interface(localiser *whole)
{
    const map empty = {.memory = whole->pass.scratch};
    divider self = {whole, .has_conversions = empty, .is_result = empty};
    TRY(hold_results(&self) && rewrite_with(&self, inline_around_regions) &&
        rewrite_with(&self, note_constraint) && rewrite_with(&self, look_through));
    FOR_EACH (parameter, &whole->pass.module->entry->parameters)
        divide_parameter(&self, *parameter);
    divide_results(&self);
    TRY(!whole->pass.error->failed);
    drop_unequal_aliases(whole->pass.module);
    return rewrite_with(&self, look_through);
}

/* What is left */

static hlo_list for_each_replica(const localiser *self, hlo_list by_partition, int64_t step)
{
    const int count = by_partition.count * (int)self->replicas;
    int64_t *all = NEW_ARRAY(self->pass.scratch, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        all[i] = by_partition.items[i % by_partition.count] + i / by_partition.count * step;
    return (hlo_list){all, count};
}

static hlo_instruction *slice_own(localiser *self, hlo_builder *builder, hlo_instruction *whole,
                                  hlo_sharding sharding, hlo_list sizes)
{
    arena *scratch = self->pass.scratch;
    hlo_instructions starts = {0};
    for (int i = 0; i < sizes.count; i++) {
        const hlo_list positions =
            for_each_replica(self, hlo_tile_positions(scratch, sharding, i), 0);
        hlo_instruction *position = hlo_convert(builder, hlo_by_rank(builder, positions), HLO_S64);
        PUSH(scratch, &starts,
             hlo_multiply(builder, position, hlo_scalar(builder, HLO_S64, (double)sizes.items[i])));
    }
    return hlo_dynamic_slice(builder, whole, starts, sizes);
}

/* Tiles arrive in row-major order, and each axis of them then goes in front of its dimension. */
static hlo_instruction *gather_whole(localiser *self, hlo_builder *builder, hlo_instruction *part,
                                     hlo_sharding sharding, hlo_list sizes)
{
    arena *scratch = self->pass.scratch;
    const int64_t tile_count = hlo_list_product(sharding.tiles);
    const hlo_list members = hlo_column_groups(scratch, sharding.holders, tile_count).members;
    hlo_instruction *all = hlo_all_gather(
        builder, part, 0,
        hlo_even_groups(scratch, for_each_replica(self, members, self->partitions), tile_count));
    int64_t *order = NEW_ARRAY(scratch, int64_t, 2 * sizes.count);
    for (int i = 0; i < 2 * sizes.count; i++)
        order[i] = i / 2 + i % 2 * sizes.count;
    all = hlo_reshape(builder, all, hlo_list_join(scratch, sharding.tiles, hlo_sizes(part)));
    return hlo_reshape(builder, hlo_transpose(builder, all, (hlo_list){order, 2 * sizes.count}),
                       sizes);
}

static hlo_instruction *expand_conversion(void *context, hlo_builder *builder,
                                          hlo_instruction *call)
{
    localiser *self = context;
    const hlo_sharding sharding =
        is_conversion(call) ? sharding_of(self, call) : HLO_WHOLE_SHARDING;
    if (sharding.form != HLO_TILED)
        return NULL;
    hlo_instruction *x = hlo_operand(call, 0);
    builder->origin.sharding = NULL;
    if (hlo_is_to_local(call))
        return slice_own(self, builder, x, sharding, hlo_sizes(call));
    add_note(self, call,
             "this %s is needed whole, outside a shard_map or under another sharding, so each rank "
             "gathers it: %lld bytes, where its own part has %lld",
             hlo_shape_string(self->pass.scratch, call->shape),
             (long long)hlo_shape_bytes(call->shape), (long long)hlo_shape_bytes(x->shape));
    return gather_whole(self, builder, x, sharding, hlo_sizes(call));
}

bool expand_conversions(localiser *self)
{
    static const hlo_rewriter rewriter = {.on[HLO_CUSTOM_CALL] = expand_conversion};
    return hlo_rewrite_module(self->pass.module, &rewriter, self, &self->pass.changed,
                              self->pass.error);
}
