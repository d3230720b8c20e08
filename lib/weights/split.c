/* The frontier between the load and the run starts as late as it can, and retreats until it is
 * sound: a node that is banned gives way to its operands, and a weight can always be stored. */
#include "weights/split.h"

#include "base/integer.h"
#include "passes/state.h"
#include "weights/layout.h"
#include "weights/recipes.h"
#include "weights/rewrites.h"

/* As the driver aligns an allocation, so that an array is as good as one of the caller's. */
enum { ARRAY_ALIGNMENT = 256 };

struct weight_splitter {
    weight_graph graph;
    VECTOR(entry_of_graph) entries;
    const pass_options *options;
    bool has_sorted; /* rows by their groups, which is done once */
};

/* Weights that some stored node combines, and what is stored of them. */
typedef struct family {
    struct family *parent; /* or NULL for the one that stands for all */
    int64_t weight_bytes, stored_bytes;
    int deepest;
} family;

static family *family_of(family *all, const weight_node *node)
{
    family *own = &all[node->sources.items[0]], *head = own;
    while (head->parent)
        head = head->parent;
    if (own != head)
        own->parent = head;
    return head;
}

/* The fields of packed weights count however small they are, since a product wants them packed. */
static bool takes_room(const weight_node *node)
{
    return node->is_stored && !node->stack &&
           (node_bytes(node) > SMALL_ARRAY_BYTES || node->unpacks);
}

/* Where the stored forms of some weights together are over a quarter larger than those, as when two
 * users each want their own, this bans the forms that are furthest from the weights. */
static bool ban_what_is_too_large(const weight_graph *graph)
{
    family *all = NEW_ARRAY(graph->memory, family, graph->weights.count);
    FOR_EACH (node, &graph->nodes)
        for (int i = 1; takes_room(*node) && i < (*node)->sources.count; i++) {
            family *head = family_of(all, *node);
            family *other = family_of(all, graph->weights.items[(*node)->sources.items[i]]);
            if (other != head)
                other->parent = head;
        }
    FOR_EACH (node, &graph->nodes) {
        family *own = (*node)->sources.count ? family_of(all, *node) : NULL;
        if (is_weight(*node))
            own->weight_bytes += node_bytes(*node);
        if (takes_room(*node))
            own->stored_bytes += node_bytes(*node);
        if (takes_room(*node) && !(*node)->is_committed)
            own->deepest = (int)maximum(own->deepest, (*node)->depth);
    }
    bool has_banned = false;
    FOR_EACH (node, &graph->nodes) {
        const family *own =
            takes_room(*node) && !(*node)->is_committed ? family_of(all, *node) : NULL;
        if (own && own->stored_bytes > own->weight_bytes + own->weight_bytes / 4 &&
            (*node)->depth == own->deepest)
            has_banned = (*node)->is_banned = true;
    }
    return has_banned;
}

/* Every user of a value must see the same value. So if the run rounds one, the load must not. */
static bool ban_second_roundings(const weight_graph *graph)
{
    bool *follows_run = NEW_ARRAY(graph->memory, bool, graph->builder.computation->id_limit);
    bool has_banned = false;
    FOR_EACH (each, &graph->nodes) {
        weight_node *node = *each;
        bool *follows = &follows_run[node->value->id];
        *follows = node->is_computed_in_run && copies_may_differ(node->value);
        FOR_EACH (operand, &node->operands)
            *follows |= follows_run[(*operand)->value->id];
        if (*follows && node->is_stored && !node->is_committed)
            has_banned = node->is_banned = true;
    }
    return has_banned;
}

static void settle_frontier(weight_graph *graph, regions entries, const pass_options *options)
{
    do {
        FOR_EACH (node, &graph->nodes) {
            (*node)->is_stored = (*node)->is_computed_in_run = false;
            (*node)->wish = (layout_wish){0};
        }
        FOR_EACH (entry, &entries)
            find_frontier(graph, *entry, options);
    } while (ban_what_is_too_large(graph) || ban_second_roundings(graph));
}

/* Those of all the entries. */
static regions all_regions(weight_splitter *self)
{
    regions all = {0};
    FOR_EACH (entry, &self->entries) {
        const regions own = find_regions(&self->graph, entry);
        FOR_EACH (each, &own)
            PUSH(self->graph.memory, &all, *each);
    }
    return all;
}

static void move_frontier(weight_splitter *self)
{
    weight_graph *graph = &self->graph;
    const regions all = all_regions(self);
    regions outermost = {0};
    FOR_EACH (each, &all)
        if ((*each)->entry)
            PUSH(graph->memory, &outermost, *each);
    settle_frontier(graph, outermost, self->options);
    for (int i = 0, count = graph->nodes.count; i < count; i++)
        if (graph->nodes.items[i]->is_stored)
            choose_form(graph, graph->nodes.items[i]);
    FOR_EACH (each, &outermost)
        read_prepared_arrays(graph, *each);
}

weight_splitter *begin_split(arena *memory, hlo_module *graph, weight_readers readers,
                             const char *const *names, const pass_options *options,
                             diagnostic *error)
{
    weight_splitter *self = NEW(memory, weight_splitter);
    *self =
        (weight_splitter){.graph = {.memory = memory,
                                    .builder = {hlo_computation_create(graph, "weights"), error},
                                    .by_hash = {.memory = memory},
                                    .by_parameter = {.memory = memory}},
                          .options = options};
    FOR_EACH (reader, &readers) {
        entry_of_graph entry = {.computation = reader->module->entry,
                                .own_parameter_count = reader->weights.count};
        for (int i = 0; i < reader->weights.count; i++) {
            const int number = (int)reader->weights.items[i];
            const hlo_shape *shape = entry.computation->parameters.items[i]->shape;
            PUSH(memory, &entry.parameters,
                 number < 0 ? NULL : weight_node_of(&self->graph, number, names[number], shape));
        }
        PUSH(memory, &self->entries, entry);
    }
    return self;
}

bool split_off_weights(weight_splitter *self)
{
    const regions all = all_regions(self);
    if (!self->has_sorted && self->options->fusion != FUSION_OFF)
        sort_rows_by_group(&self->graph, all, self->options);
    self->has_sorted = true;
    FOR_EACH (each, &all)
        narrow_before_slicing(&self->graph, *each);
    move_frontier(self);
    return !self->graph.builder.error->failed;
}

/* Gives its offset. */
static int64_t place_array(weight_graph *graph, weight_node *array, preparation *result,
                           text *explanation)
{
    if (array->is_placed)
        return array->offset;
    array->is_placed = true;
    if (array->stack) {
        array->offset = place_array(graph, array->stack, result, explanation);
        for (weight_node **before = array->stack->operands.items; *before != array; before++)
            array->offset += node_bytes(*before);
        return array->offset;
    }
    array->offset = round_up(result->bytes, ARRAY_ALIGNMENT);
    result->bytes = array->offset + node_bytes(array);
    add_pieces(graph, array, array->offset, result);
    if (!is_weight(array)) {
        text_format(explanation, "  %s = ", hlo_shape_string(graph->memory, array->value->shape));
        print_node(array, explanation);
        text_append(explanation, "\n");
    }
    return array->offset;
}

bool finish_split(weight_splitter *self, preparation *result)
{
    weight_graph *graph = &self->graph;
    *result = (preparation){0};
    TRY(split_off_weights(self));
    const regions all = all_regions(self);
    bool has_stacked = false;
    FOR_EACH (each, &all)
        has_stacked |= stack_products(graph, *each);
    if (has_stacked)
        move_frontier(self);

    text explanation = {.memory = graph->memory};
    FOR_EACH (entry, &self->entries) {
        VECTOR(int64_t) offsets = {0};
        for (int i = entry->own_parameter_count; i < entry->parameters.count; i++)
            PUSH(graph->memory, &offsets,
                 place_array(graph, entry->parameters.items[i], result, &explanation));
        PUSH(graph->memory, &result->offsets, (hlo_list){offsets.items, offsets.count});
    }
    result->explanation =
        arena_format(graph->memory, "%lld bytes on the device%s\n%s", (long long)result->bytes,
                     explanation.length ? ". The load prepares:" : ", with nothing to prepare.",
                     text_string(&explanation));
    return !graph->builder.error->failed;
}
