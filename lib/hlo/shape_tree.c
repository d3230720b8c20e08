#include "hlo/shape_tree.h"

static int count_nodes(const hlo_shape *shape)
{
    int count = 1;
    for (int i = 0; i < shape->elements.count; i++)
        count += count_nodes(shape->elements.items[i]);
    return count;
}

int hlo_leaf_count(const hlo_shape *shape)
{
    int count = !hlo_is_tuple(shape);
    for (int i = 0; i < shape->elements.count; i++)
        count += hlo_leaf_count(shape->elements.items[i]);
    return count;
}

static hlo_shape_node *add_node(arena *memory, hlo_shape_tree *tree, const hlo_shape *shape,
                                hlo_list index)
{
    hlo_shape_node *node = NEW(memory, hlo_shape_node);
    *node = (hlo_shape_node){.shape = shape, .index = index, .first_leaf = tree->leaves.count};
    tree->nodes.items[tree->nodes.count++] = node;
    if (!hlo_is_tuple(shape)) {
        tree->leaves.items[tree->leaves.count++] = node;
        return node;
    }
    node->children = NEW_ARRAY(memory, hlo_shape_node *, shape->elements.count);
    for (int i = 0; i < shape->elements.count; i++)
        node->children[i] = add_node(memory, tree, shape->elements.items[i],
                                     hlo_list_join(memory, index, HLO_LIST(i)));
    return node;
}

hlo_shape_tree hlo_shape_tree_create(arena *memory, const hlo_shape *shape)
{
    const int count = count_nodes(shape);
    hlo_shape_tree tree = {0};
    tree.nodes.items = NEW_ARRAY(memory, hlo_shape_node *, count);
    tree.leaves.items = NEW_ARRAY(memory, hlo_shape_node *, count);
    add_node(memory, &tree, shape, HLO_NO_LIST);
    return tree;
}

hlo_shape_node *hlo_shape_tree_find(const hlo_shape_tree *tree, hlo_list index)
{
    hlo_shape_node *node = tree->nodes.items[0];
    for (int i = 0; i < index.count; i++) {
        if (index.items[i] < 0 || index.items[i] >= node->shape->elements.count)
            return NULL;
        node = node->children[index.items[i]];
    }
    return node;
}
