/* The frontier between the load and the run starts as late as it can, and retreats until it is
 * sound: a node that is banned gives way to its operands, and a weight can always be stored. */
#include "weights/split.h"

#include "base/integer.h"
#include "passes/state.h"
#include "weights/layout.h"
#include "weights/recipes.h"
#include "weights/regions.h"

/* As the driver aligns an allocation, so that an array is as good as one of the caller's. */
enum { ARRAY_ALIGNMENT = 256 };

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

static bool takes_room(const weight_node *node)
{
    return node->is_stored && node_bytes(node) > SMALL_ARRAY_BYTES;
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
        if (takes_room(*node)) {
            own->stored_bytes += node_bytes(*node);
            own->deepest = (int)maximum(own->deepest, (*node)->depth);
        }
    }
    bool has_banned = false;
    FOR_EACH (node, &graph->nodes) {
        const family *own = takes_room(*node) ? family_of(all, *node) : NULL;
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
        if (*follows && node->is_stored)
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

static void place_arrays(weight_graph *graph, preparation *result)
{
    text explanation = {.memory = graph->memory};
    for (int i = 0, count = graph->nodes.count; i < count; i++) {
        weight_node *node = graph->nodes.items[i];
        if (!node->is_stored)
            continue;
        choose_form(graph, node);
        node->offset = round_up(result->bytes, ARRAY_ALIGNMENT);
        result->bytes = node->offset + node_bytes(node->form);
        add_pieces(graph, node->form, node->offset, result);
        if (is_weight(node->form))
            continue;
        text_format(&explanation,
                    "  %s = ", hlo_shape_string(graph->memory, node->form->value->shape));
        print_node(node->form, &explanation);
        text_append(&explanation, "\n");
    }
    result->explanation =
        arena_format(graph->memory, "%lld bytes on the device%s\n%s", (long long)result->bytes,
                     explanation.length ? ". The load prepares:" : ", with nothing to prepare.",
                     text_string(&explanation));
}

bool split_off_weights(arena *memory, weight_readers readers, const char *const *names,
                       const pass_options *options, preparation *result, diagnostic *error)
{
    *result = (preparation){.graph = hlo_module_create("weights")};
    weight_graph graph = {.memory = memory,
                          .builder = {hlo_computation_create(result->graph, "weights"), error},
                          .by_hash = {.memory = memory},
                          .by_parameter = {.memory = memory}};
    regions entries = {0};
    FOR_EACH (reader, &readers)
        PUSH(memory, &entries, find_regions(&graph, reader, names));
    settle_frontier(&graph, entries, options);
    place_arrays(&graph, result);
    FOR_EACH (entry, &entries)
        read_prepared_arrays(&graph, *entry);
    return !error->failed;
}
