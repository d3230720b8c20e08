#include "weights/regions.h"

#include "hlo/visitor.h"
#include "passes/state.h"
#include "weights/layout.h"

static bool is_loop(const passage *way)
{
    return way->caller->opcode == HLO_WHILE;
}

/* The passage that an instruction takes an element from, inside it or after a loop; or NULL. */
static passage *passage_read_by(const region *self, const hlo_instruction *instruction)
{
    if (instruction->opcode != HLO_GET_TUPLE_ELEMENT)
        return NULL;
    const hlo_instruction *tuple = hlo_operand(instruction, 0);
    const passages exits = self->exits[tuple->id];
    return tuple->opcode == HLO_PARAMETER              ? self->entrance
           : tuple->opcode == HLO_WHILE && exits.count ? exits.items[0]
                                                       : NULL;
}

/* Finding the nodes */

static bool is_plain_branch(const hlo_instruction *conditional, int branch)
{
    return hlo_operand(conditional, 1 + branch)->opcode == HLO_TUPLE &&
           is_read_by_element(conditional->called.items[branch]->parameters.items[0]);
}

/* The tuple and the computations are changed in place later, so the caller gets its own. */
static passage *add_passage(arena *memory, region *outer, hlo_instruction *caller, int position,
                            hlo_computations callees)
{
    hlo_instruction *shared = hlo_operand(caller, position);
    passage *way = NEW(memory, passage);
    *way = (passage){.outer = outer,
                     .caller = caller,
                     .tuple = hlo_clone_instruction(caller->parent, shared, shared->operands.items),
                     .count = shared->operands.count,
                     .nodes = NEW_ARRAY(memory, weight_node *, shared->operands.count),
                     .is_read = NEW_ARRAY(memory, bool, shared->operands.count)};
    hlo_set_operand(caller, position, way->tuple);
    hlo_remove_if_dead(shared);
    FOR_EACH (callee, &callees) {
        *callee = hlo_computation_clone(*callee);
        PUSH(memory, &way->inner, NEW(memory, region));
        *LAST(&way->inner) = (region){.computation = *callee, .entrance = way};
    }
    return way;
}

static void add_passages(arena *memory, region *self)
{
    self->exits = NEW_ARRAY(memory, passages, self->computation->id_limit);
    HLO_FOR_EACH_INSTRUCTION (caller, self->computation) {
        if (caller->opcode == HLO_WHILE && has_plain_state(caller))
            PUSH(memory, &self->exits[caller->id],
                 add_passage(memory, self, caller, 0, caller->called));
        for (int i = 0; caller->opcode == HLO_CONDITIONAL && i < caller->called.count; i++)
            if (is_plain_branch(caller, i))
                PUSH(memory, &self->exits[caller->id],
                     add_passage(memory, self, caller, 1 + i,
                                 (hlo_computations){&caller->called.items[i], 1}));
    }
}

static passages exits_of(const region *self, const hlo_instruction *instruction)
{
    return instruction->called.count ? self->exits[instruction->id] : (passages){0};
}

static weight_node *find_node(weight_graph *graph, const region *self,
                              const hlo_instruction *instruction)
{
    const int64_t number = instruction->attributes->number;
    if (instruction->opcode == HLO_PARAMETER)
        return self->entry ? self->entry->parameters.items[number] : NULL;
    const passage *way = passage_read_by(self, instruction);
    if (way)
        return way->nodes[number];
    if (!can_be_prepared(instruction))
        return NULL;
    weight_nodes operands = {0};
    FOR_EACH (operand, &instruction->operands) {
        if (!self->nodes[(*operand)->id])
            return NULL;
        PUSH(graph->memory, &operands, self->nodes[(*operand)->id]);
    }
    return node_like(graph, instruction, operands, false);
}

static void explore(weight_graph *graph, region *self, regions *all)
{
    arena *memory = graph->memory;
    PUSH(memory, all, self);
    add_passages(memory, self);
    self->id_limit = self->computation->id_limit;
    self->order = hlo_post_order(memory, self->computation);
    self->nodes = NEW_ARRAY(memory, weight_node *, self->id_limit);
    self->arrays.memory = memory;
    FOR_EACH (each, &self->order) {
        self->nodes[(*each)->id] = find_node(graph, self, *each);
        const passages exits = exits_of(self, *each);
        FOR_EACH (way, &exits) {
            for (int i = 0; i < (*way)->count; i++) {
                weight_node *node = self->nodes[hlo_operand((*way)->tuple, i)->id];
                if (depends_on_weights(node) && (!is_loop(*way) || is_unchanged(*each, i)))
                    (*way)->nodes[i] = node;
            }
            FOR_EACH (inner, &(*way)->inner)
                explore(graph, *inner, all);
        }
    }
}

regions find_regions(weight_graph *graph, entry_of_graph *entry)
{
    region *outermost = NEW(graph->memory, region);
    *outermost = (region){.computation = entry->computation, .entry = entry};
    regions all = {0};
    explore(graph, outermost, &all);
    return all;
}

/* Finding the frontier */

/* What the run asks of an instruction. */
typedef struct {
    bool is_needed;
    layout_wish wish;
} demand;

/* The passage whose tuple this is, or which this takes round a loop again; or NULL. */
static const passage *passage_made_by(const region *self, const hlo_instruction *instruction)
{
    if (instruction->opcode != HLO_TUPLE)
        return NULL;
    if (hlo_is_root(instruction))
        return self->entrance && is_loop(self->entrance) ? self->entrance : NULL;
    const passages exits =
        instruction->users.count ? exits_of(self, instruction->users.items[0]) : (passages){0};
    FOR_EACH (way, &exits)
        if ((*way)->tuple == instruction)
            return *way;
    return NULL;
}

static bool is_dropped(const passage *way, int position)
{
    return position < way->count && way->nodes[position] && !way->is_read[position];
}

/* The run keeps this instruction, and so needs what it reads. */
static void pass_demand_on(arena *memory, const region *self, const hlo_instruction *user,
                           demand *demands, const pass_options *options)
{
    passage *read = passage_read_by(self, user);
    if (read)
        read->is_read[user->attributes->number] = true;
    const passage *made = passage_made_by(self, user);
    for (int i = 0; i < user->operands.count; i++) {
        if (made && made->nodes[i] && (made == self->entrance || is_dropped(made, i)))
            continue;
        demand *of_operand = &demands[hlo_operand(user, i)->id];
        of_operand->is_needed = true;
        add_wish(&of_operand->wish,
                 wish_for_operand(memory, user, i, demands[user->id].wish, options));
    }
}

void find_frontier(weight_graph *graph, region *self, const pass_options *options)
{
    demand *demands = NEW_ARRAY(graph->memory, demand, self->id_limit);
    self->is_replaced = NEW_ARRAY(graph->memory, bool, self->id_limit);
    demands[self->computation->root->id].is_needed = true;
    for (int i = self->order.count - 1; i >= 0; i--) {
        const hlo_instruction *instruction = self->order.items[i];
        const passages exits = exits_of(self, instruction);
        FOR_EACH (way, &exits)
            FOR_EACH (inner, &(*way)->inner)
                find_frontier(graph, *inner, options);

        weight_node *node = self->nodes[instruction->id];
        const demand own = demands[instruction->id];
        if (depends_on_weights(node) && !own.is_needed)
            continue;
        if (node && !is_view(instruction, own.wish) && is_storable(graph, node)) {
            self->is_replaced[instruction->id] = node->is_stored = true;
            add_wish(&node->wish, own.wish);
            continue;
        }
        if (node)
            node->is_computed_in_run = true;
        pass_demand_on(graph->memory, self, instruction, demands, options);
    }
}

/* Rewriting */

static hlo_instruction *add_element(hlo_instruction *tuple, int64_t position,
                                    const hlo_instruction *like)
{
    hlo_instruction *element =
        hlo_add_instruction(tuple->parent, HLO_GET_TUPLE_ELEMENT, like->shape, &tuple, 1,
                            hlo_numbered(tuple->parent->module->memory, position));
    element->origin = like->origin;
    return element;
}

/* A prepared array as a region has it: a new parameter of the entry, or a new element of the tuple
 * that passes in. A value that is exact and one that is not may meet only at a border, so each
 * kind of user gets its own. */
static hlo_instruction *array_in(weight_graph *graph, region *self, const weight_node *node,
                                 const hlo_instruction *user)
{
    const int64_t key[] = {node->value->id, hlo_is_exact(user)};
    hlo_instruction *array = MAP_GET(&self->arrays, key);
    passage *way = self->entrance;
    if (array)
        return array;
    if (!way) {
        hlo_builder builder = {self->computation, graph->builder.error, user->origin};
        PUSH(graph->memory, &self->entry->parameters, node->form);
        node->form->is_committed = true;
        array = hlo_parameter(&builder, node->form->value->shape);
        array->name = "prepared";
        return *MAP_SLOT(&self->arrays, key) = array;
    }
    hlo_instruction *outside = array_in(graph, way->outer, node, user);
    const int position = way->tuple->operands.count;
    hlo_append_operand(way->tuple, outside);
    FOR_EACH (inner, &way->inner)
        *MAP_SLOT(&(*inner)->arrays, key) =
            add_element((*inner)->computation->parameters.items[0], position, outside);
    if (is_loop(way))
        hlo_append_operand(LAST(&way->inner)->computation->root,
                           MAP_GET(&LAST(&way->inner)->arrays, key));
    return MAP_GET(&self->arrays, key);
}

static void drop_elements(arena *memory, const passage *way, hlo_instruction *tuple)
{
    hlo_instructions kept = {0};
    VECTOR(const hlo_shape *) shapes = {0};
    for (int i = 0; i < tuple->operands.count; i++)
        if (!is_dropped(way, i)) {
            PUSH(memory, &kept, hlo_operand(tuple, i));
            PUSH(memory, &shapes, hlo_operand(tuple, i)->shape);
        }
    hlo_set_operands(tuple, kept.items, kept.count);
    tuple->shape = hlo_tuple_shape(tuple->parent->module->memory, shapes.items, shapes.count);
}

static void renumber_elements(arena *memory, const passage *way, hlo_instruction *state)
{
    int *drops_before = NEW_ARRAY(memory, int, way->count + 1);
    for (int i = 0; i < way->count; i++)
        drops_before[i + 1] = drops_before[i] + is_dropped(way, i);
    state->shape = way->tuple->shape;
    FOR_EACH (element, &state->users) {
        const int64_t position = (*element)->attributes->number;
        (*element)->attributes =
            hlo_numbered(state->parent->module->memory,
                         position - drops_before[position < way->count ? position : way->count]);
    }
}

static void remove_unused(arena *memory, const region *self)
{
    const hlo_instructions order = hlo_post_order(memory, self->computation);
    for (int i = order.count - 1; i >= 0; i--)
        if (order.items[i]->parent)
            hlo_remove_if_dead(order.items[i]);
}

static void replace_instructions(weight_graph *graph, region *self)
{
    FOR_EACH (each, &self->order) {
        const passages exits = exits_of(self, *each);
        FOR_EACH (way, &exits)
            FOR_EACH (inner, &(*way)->inner)
                replace_instructions(graph, *inner);
        if (!self->is_replaced[(*each)->id])
            continue;
        const weight_node *node = self->nodes[(*each)->id];
        hlo_builder builder = hlo_builder_at(*each, graph->builder.error);
        hlo_replace_uses(*each, build_view(&builder, node, array_in(graph, self, node, *each)));
    }
}

/* The elements of dropped weights have no users left but one another, and so die. */
static void close_passages(arena *memory, const region *self)
{
    FOR_EACH (each, &self->order) {
        const passages exits = exits_of(self, *each);
        FOR_EACH (way, &exits) {
            drop_elements(memory, *way, (*way)->tuple);
            if (is_loop(*way)) {
                drop_elements(memory, *way, LAST(&(*way)->inner)->computation->root);
                renumber_elements(memory, *way, *each);
            }
            FOR_EACH (inner, &(*way)->inner) {
                renumber_elements(memory, *way, (*inner)->computation->parameters.items[0]);
                close_passages(memory, *inner);
            }
        }
    }
    remove_unused(memory, self);
}

void read_prepared_arrays(weight_graph *graph, region *outermost)
{
    entry_of_graph *entry = outermost->entry;
    const int old_count = entry->parameters.count;
    entry->parameters.count = entry->own_parameter_count;
    replace_instructions(graph, outermost);
    close_passages(graph->memory, outermost);
    for (int i = old_count - 1; i >= entry->own_parameter_count; i--)
        hlo_remove_instruction(entry->computation->parameters.items[i]);
}
