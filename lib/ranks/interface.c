/* Which box of which whole array each rank holds. Replicas have arrays of their own, which are
 * stacked, as pmap has them. So are those of partitions, where nothing says how they relate. */
#include "hlo/tuple.h"
#include "passes/support.h"
#include "ranks/localiser.h"

typedef VECTOR(const hlo_shape_node *) leaf_list;

static leaf_list interface_leaves(arena *memory, const hlo_computation *entry)
{
    leaf_list all = {0};
    for (int i = 0; i <= entry->parameters.count; i++) {
        const hlo_instruction *each =
            i < entry->parameters.count ? entry->parameters.items[i] : entry->root;
        const hlo_shape_tree tree = hlo_shape_tree_create(memory, each->shape);
        FOR_EACH (leaf, &tree.leaves)
            PUSH(memory, &all, *leaf);
    }
    return all;
}

static bool is_stated(hlo_sharding sharding)
{
    return sharding.form == HLO_WHOLE || sharding.form == HLO_TILED;
}

/* XLA prints no sharding for a result, and the rest of the text does not imply one. Not even an
 * update in place need be divided like its parameter: a reshape, or a shard_map whose out_specs
 * differ from its in_specs, may leave no trace on a partition. Only that all ranks hold the same
 * array can be proved. */
bool read_interface(localiser *self)
{
    arena *scratch = self->pass.scratch;
    const hlo_computation *entry = self->pass.module->entry;
    hlo_shardings own;
    FOR_EACH (parameter, &entry->parameters) {
        TRY(read_shardings(self, *parameter, &own));
        FOR_EACH (each, &own)
            PUSH(scratch, &self->interface, *each);
    }

    TRY(read_shardings(self, entry->root, &own));
    const hlo_shape_tree results = hlo_shape_tree_create(scratch, entry->root->shape);
    const bool *is_common = find_common_values(self);
    FOR_EACH (leaf, &results.leaves) {
        const hlo_instruction *maker = hlo_tuple_find(entry->root, (*leaf)->index);
        const hlo_sharding stated = own.items[(*leaf)->first_leaf];
        PUSH(scratch, &self->interface,
             !is_stated(stated) && is_common[(maker ? maker : entry->root)->id] ? HLO_WHOLE_SHARDING
                                                                                : stated);
    }
    return true;
}

static bool place(localiser *self, const hlo_shape *array, hlo_sharding sharding, hlo_boxes *boxes)
{
    arena *memory = self->pass.module->memory, *scratch = self->pass.scratch;
    const int64_t ranks = self->replicas * self->partitions;
    const int64_t layers = !hlo_is_array(array) ? 1 : is_stated(sharding) ? self->replicas : ranks;
    const int stacks = layers > 1, width = stacks + array->sizes.count;
    hlo_list sizes;
    REQUIRE(hlo_whole_sizes(scratch, sharding, array->sizes, &sizes));
    *boxes = (hlo_boxes){hlo_list_join(memory, (hlo_list){&layers, stacks}, sizes)};
    if (!stacks && sharding.form != HLO_TILED)
        return true;

    int64_t *starts = NEW_ARRAY(memory, int64_t, ranks *width);
    for (int64_t rank = 0; stacks && rank < ranks; rank++)
        starts[rank * width] = rank / (ranks / layers);
    for (int i = 0; i < sharding.tiles.count; i++) {
        const hlo_list positions = hlo_tile_positions(scratch, sharding, i);
        for (int64_t rank = 0; rank < ranks; rank++)
            starts[rank * width + stacks + i] =
                positions.items[rank % self->partitions] * array->sizes.items[i];
    }
    boxes->starts = (hlo_list){starts, (int)ranks * width};
    return hlo_sizes_are_valid(boxes->whole_sizes);
}

/* An interface that was never filled in has only whole arrays. */
bool place_boxes(localiser *self)
{
    hlo_module *module = self->pass.module;
    const leaf_list leaves = interface_leaves(self->pass.scratch, module->entry);
    for (int i = 0; i < leaves.count; i++) {
        const hlo_shape *array = leaves.items[i]->shape;
        const hlo_sharding sharding =
            self->interface.count ? self->interface.items[i] : HLO_WHOLE_SHARDING;
        PUSH(module->memory, &module->boxes, (hlo_boxes){0});
        if (!place(self, array, sharding, &LAST(&module->boxes)))
            return refuse(self->pass.error, module->entry->root,
                          "array %d of the parameters and results, %s, cannot be a part of one "
                          "with the sharding %.200s",
                          i, hlo_shape_string(self->pass.scratch, array),
                          hlo_sharding_string(self->pass.scratch, sharding));
    }
    return true;
}
