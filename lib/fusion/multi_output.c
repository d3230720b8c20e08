#include "fusion/fusion.h"

#include "base/integer.h"
#include "hlo/visitor.h"

/* An array with many readers offers each of them only its first few as siblings. */
enum { MAX_SIBLINGS = 12 };

/* Every user is on a higher level than its operands, so a search for a path can stop early. */
typedef struct {
    int level;
    int search; /* the last one that came here */
} node;

typedef struct {
    fusion_judge judge;
    VECTOR(node) nodes; /* by instruction id */
    hlo_instructions stack;
    int search;
} joiner;

static node *node_of(joiner *joining, const hlo_instruction *instruction)
{
    while (joining->nodes.count < instruction->parent->id_limit)
        PUSH(joining->judge.memory, &joining->nodes, (node){0});
    return &joining->nodes.items[instruction->id];
}

static void place_above_operands(joiner *joining, const hlo_instruction *instruction)
{
    node *own = node_of(joining, instruction);
    FOR_EACH (operand, &instruction->operands)
        own->level = (int)maximum(own->level, node_of(joining, *operand)->level + 1);
}

/* Gives a new fusion its level, and lifts what uses it as far as is needed. */
static void restore_levels(joiner *joining, hlo_instruction *fusion)
{
    place_above_operands(joining, fusion);
    hlo_instructions *pending = &joining->stack;
    pending->count = 0;
    PUSH(joining->judge.memory, pending, fusion);
    for (int next = 0; next < pending->count; next++) {
        const hlo_instruction *lifted = pending->items[next];
        const int level = node_of(joining, lifted)->level;
        FOR_EACH (user, &lifted->users) {
            if (node_of(joining, *user)->level <= level) {
                node_of(joining, *user)->level = level + 1;
                PUSH(joining->judge.memory, pending, *user);
            }
        }
    }
}

/* Does `to` depend on `from` by way of a third? Joining them would then make a cycle. */
static bool has_detour(joiner *joining, hlo_instruction *from, const hlo_instruction *to)
{
    const int limit = node_of(joining, to)->level;
    joining->search++;
    joining->stack.count = 0;
    PUSH(joining->judge.memory, &joining->stack, from);
    while (joining->stack.count) {
        hlo_instruction *reached = POP(&joining->stack);
        FOR_EACH (user, &reached->users) {
            if (*user == to && maker_of(reached) != from)
                return true;
            node *next = node_of(joining, *user);
            if (next->level < limit && next->search != joining->search) {
                next->search = joining->search;
                PUSH(joining->judge.memory, &joining->stack, *user);
            }
        }
    }
    return false;
}

bool joining_makes_cycle(hlo_instruction *producer, const hlo_instruction *consumer)
{
    joiner joining = {.judge.memory = arena_create()};
    node_of(&joining, consumer)->level = 1; /* above all others, so that the search has no limit */
    const bool found = has_detour(&joining, producer, consumer);
    arena_destroy(joining.judge.memory);
    return found;
}

typedef struct {
    hlo_instruction *partner;
    fusion_verdict verdict;
} offer;

static void consider(joiner *joining, hlo_instruction *fusion, hlo_instruction *other, offer *best)
{
    if (other == fusion || other == best->partner || other->opcode != HLO_FUSION ||
        has_detour(joining, fusion, other) || has_detour(joining, other, fusion))
        return;
    const fusion_verdict verdict = judge_together(&joining->judge, fusion, other);
    if (!verdict.refusal && verdict.seconds_saved > best->verdict.seconds_saved)
        *best = (offer){other, verdict};
}

/* Large arrays that share only a far smaller one have nothing to gain but longer lives. Horizontal
 * fusion saves their launches, and does watch the workspace. */
static bool is_worth_sharing(const hlo_instruction *fusion, const hlo_instruction *operand)
{
    enum { LARGE_BYTES = 1 << 20, NEGLIGIBLE_RATIO = 256 };
    if (hlo_element_count(operand->shape) == 1)
        return hlo_list_product(index_sizes(fusion)) == 1;
    const int64_t made = hlo_shape_bytes(fusion->shape);
    return made < LARGE_BYTES || made < NEGLIGIBLE_RATIO * hlo_shape_bytes(operand->shape);
}

static offer best_offer(joiner *joining, hlo_instruction *fusion)
{
    offer best = {0};
    FOR_EACH (operand, &fusion->operands) {
        consider(joining, fusion, maker_of(*operand), &best);
        if (!is_worth_sharing(fusion, *operand))
            continue;
        for (int i = 0; i < minimum((*operand)->users.count, MAX_SIBLINGS); i++)
            consider(joining, fusion, (*operand)->users.items[i], &best);
    }
    return best;
}

static bool ends_in_update(const hlo_instruction *x)
{
    return x->opcode == HLO_FUSION &&
           (is_scatter(x) || x->called.items[0]->root->opcode == HLO_DYNAMIC_UPDATE_SLICE);
}

static bool join_fusions(pass_context *pass, const hlo_computation *computation)
{
    joiner joining = {fusion_judge_create(pass->scratch, &pass->scope)};
    hlo_instructions pending = hlo_post_order(pass->scratch, computation);
    FOR_EACH (instruction, &pending)
        place_above_operands(&joining, *instruction);

    bool changed = false;
    while (pending.count) {
        hlo_instruction *fusion = POP(&pending);
        if (!fusion->parent || fusion->opcode != HLO_FUSION)
            continue;
        const offer best = best_offer(&joining, fusion);
        if (!best.partner)
            continue;
        const merge merging = merge_together(pass->scratch, HLO_OPERANDS(fusion, best.partner));
        hlo_instruction *joined = merge_commit(&merging, best.verdict.kind);
        restore_levels(&joining, joined);

        /* A consumer that would take neither alone may take both, such as a complex number's parts.
         * So may an update that had to wait for a GEMM and for the norm of its results. */
        const hlo_instructions consumers = consumers_of(pass->scratch, joined);
        FOR_EACH (consumer, &consumers)
            if (consumers.count == 1 ||
                ((best.verdict.kind == KERNEL_GEMM || is_reduction_fusion(joined)) &&
                 ends_in_update(*consumer)))
                PUSH(pass->scratch, &pending, *consumer);
        PUSH(pass->scratch, &pending, joined);
        changed = true;
    }
    return changed;
}

bool fuse_outputs(pass_context *pass)
{
    if (pass->options->fusion == FUSION_OFF)
        return true;
    const hlo_computations computations = launching_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &computations)
        pass->changed |= join_fusions(pass, *computation);
    return true;
}
