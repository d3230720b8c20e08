#include "hlo/verifier.h"

#include "base/map.h"
#include "hlo/infer.h"
#include "hlo/visitor.h"

#include <inttypes.h>

typedef struct {
    arena *memory;
    diagnostic *error;
    map depths; /* from each computation that has passed, to how deep calls go from it */
} verifier;

static const char *name_of(const hlo_instruction *instruction)
{
    return instruction->name ? instruction->name : hlo_opcode_name(instruction->opcode);
}

static const char *computation_name(const hlo_computation *computation)
{
    return computation->name ? computation->name : "a computation";
}

static bool fault(const verifier *state, const hlo_instruction *instruction, const char *what)
{
    return diagnose(state->error, instruction->origin.where, "%s %s", name_of(instruction), what);
}

static bool all_within(hlo_instructions list, const hlo_computation *computation)
{
    FOR_EACH (each, &list)
        REQUIRE(*each && (*each)->parent == computation);
    return true;
}

/* Edges are compared as sums of their hashes, which takes no search in a long list. */
static uint64_t edge_hash(const hlo_instruction *from, const hlo_instruction *to, bool is_control)
{
    const int ids[] = {from->id, to->id};
    return hash_bytes(is_control, ids, sizeof ids);
}

static bool check_edges(const verifier *state, const hlo_computation *computation)
{
    typedef struct {
        uint64_t balance; /* the edges that others say leave it, less those that it says do */
        const hlo_instruction *owner, *last_user;
    } tally;
    tally *tallies = NEW_ARRAY(state->memory, tally, computation->id_limit);
    HLO_FOR_EACH_INSTRUCTION (each, computation) {
        if (!all_within(each->operands, computation) || !all_within(each->users, computation) ||
            !all_within(each->control_predecessors, computation) ||
            !all_within(each->control_successors, computation))
            return fault(state, each, "is joined to an instruction outside its computation");
        tallies[each->id].owner = each;
        FOR_EACH (operand, &each->operands) {
            tally *other = &tallies[(*operand)->id];
            other->balance += other->last_user == each ? 0 : edge_hash(*operand, each, false);
            other->last_user = each;
        }
        FOR_EACH (before, &each->control_predecessors)
            tallies[(*before)->id].balance += edge_hash(*before, each, true);
        FOR_EACH (user, &each->users)
            tallies[each->id].balance -= edge_hash(each, *user, false);
        FOR_EACH (after, &each->control_successors)
            tallies[each->id].balance -= edge_hash(each, *after, true);
    }
    for (int id = 0; id < computation->id_limit; id++)
        if (tallies[id].balance)
            return fault(state, tallies[id].owner,
                         "disagrees with its users or control successors");
    return true;
}

static bool check_parameters(const verifier *state, const hlo_computation *computation)
{
    const hlo_instructions parameters = computation->parameters;
    for (int i = 0; i < parameters.count; i++) {
        const hlo_instruction *each = parameters.items[i];
        if (!each || each->parent != computation || each->opcode != HLO_PARAMETER ||
            each->attributes->number != i)
            return diagnose(state->error, computation->root->origin.where, "%s lacks parameter %d",
                            computation_name(computation), i);
    }
    HLO_FOR_EACH_INSTRUCTION (each, computation) {
        const int64_t number = each->attributes->number;
        if (each->opcode == HLO_PARAMETER &&
            (number < 0 || number >= parameters.count || parameters.items[number] != each))
            return fault(state, each, "is not among its computation's parameters");
    }
    return true;
}

/* Callees are checked first, so one that has not passed yet is also a caller. */
static bool check_calls(verifier *state, const hlo_computation *computation)
{
    int *depth = NEW(state->memory, int);
    HLO_FOR_EACH_INSTRUCTION (each, computation) {
        FOR_EACH (callee, &each->called) {
            const int *below = MAP_GET(&state->depths, *callee);
            if (!below)
                return diagnose(state->error, each->origin.where,
                                "%s calls itself, and recursion is not supported",
                                computation_name(*callee));
            if (*below >= HLO_MAX_CALL_DEPTH)
                return diagnose(state->error, each->origin.where,
                                "computations nest deeper than the limit of %d",
                                HLO_MAX_CALL_DEPTH);
            if (*below >= *depth)
                *depth = *below + 1;
        }
    }
    *MAP_SLOT(&state->depths, computation) = depth;
    return true;
}

static bool check_shape(void *context, const hlo_instruction *instruction)
{
    const verifier *state = context;
    const hlo_shape *inferred = hlo_infer_shape(state->memory, instruction, state->error);
    TRY(inferred);
    return hlo_shape_compatible(inferred, instruction->shape) ||
           diagnose(state->error, instruction->origin.where, "%s: the result is %s, not %s",
                    hlo_opcode_name(instruction->opcode), hlo_shape_string(state->memory, inferred),
                    hlo_shape_string(state->memory, instruction->shape));
}

static bool check_computation(verifier *state, const hlo_computation *computation)
{
    static const hlo_visitor shapes = {.otherwise = check_shape, .visits_unreachable = true};
    if (!computation->root || computation->root->parent != computation)
        return diagnose(state->error, NOWHERE, "%s has no root", computation_name(computation));
    return check_edges(state, computation) && check_parameters(state, computation) &&
           check_calls(state, computation) && hlo_visit(computation, &shapes, state, state->error);
}

/* Notes that an array is in an alias, unless it is already. The result's `owner` is -1. */
static bool claim(arena *memory, map *claimed, int64_t owner, hlo_list index)
{
    const hlo_list key = hlo_list_join(memory, HLO_LIST(owner), index);
    void **slot = map_slot(claimed, key.items, (size_t)key.count * sizeof *key.items);
    REQUIRE(!*slot);
    *slot = claimed;
    return true;
}

static bool check_alias(const verifier *state, const hlo_computation *entry, const hlo_alias *alias,
                        map *claimed)
{
    const location where = alias->where.file ? alias->where : entry->root->origin.where;
    if (alias->parameter < 0 || alias->parameter >= entry->parameters.count)
        return diagnose(state->error, where, "input_output_alias: there is no parameter %" PRId64,
                        alias->parameter);
    const hlo_shape *from =
        hlo_subshape(entry->parameters.items[alias->parameter]->shape, alias->parameter_index);
    const hlo_shape *to = hlo_subshape(entry->root->shape, alias->result_index);
    if (!from || !to || hlo_is_tuple(from) || hlo_is_tuple(to))
        return diagnose(state->error, where,
                        "input_output_alias: a shape index does not lead to an array");
    if (hlo_shape_packed_bytes(from) != hlo_shape_packed_bytes(to))
        return diagnose(state->error, where, "input_output_alias: %s and %s differ in size",
                        hlo_shape_string(state->memory, from), hlo_shape_string(state->memory, to));
    return (claim(state->memory, claimed, -1, alias->result_index) &&
            claim(state->memory, claimed, alias->parameter, alias->parameter_index)) ||
           diagnose(state->error, where, "input_output_alias: an array is aliased twice");
}

static bool check_module(verifier *state, const hlo_module *module)
{
    if (!module->entry)
        return diagnose(state->error, NOWHERE, "the module has no entry computation");
    const hlo_computations computations = hlo_reachable_computations(state->memory, module);
    FOR_EACH (computation, &computations)
        TRY(check_computation(state, *computation));
    map claimed = {.memory = state->memory};
    FOR_EACH (alias, &module->aliases)
        TRY(check_alias(state, module->entry, alias, &claimed));
    return true;
}

bool hlo_verify(const hlo_module *module, diagnostic *error)
{
    arena *scratch = arena_create();
    verifier state = {.memory = scratch, .error = error, .depths = {.memory = scratch}};
    const bool is_sound = check_module(&state, module);
    arena_destroy(scratch);
    return is_sound;
}
