#include "fusion/fusible.h"

#include "fusion/structure.h"
#include "hlo/builder.h"
#include "hlo/query.h"
#include "kernel/matrix/bands.h"

/* The model would trade any amount of recomputing for a launch while the device has idle lanes.
 * Its errors grow with that amount, so the work may grow only by this factor and this much. */
static const double tolerable_growth = 3, negligible_operations = 1e5;

/* Within the model's error, the fewer kernels are taken to be the faster. */
static const double benefit_of_doubt = 0.08;

/* Each kernel also costs code, a node of the graph, and a cold start: this share of a launch. */
static const double unseen_share = 0.5;

/* An update of less than one part in this many of a sizeable array has to stay in place. */
enum { SPARSE_UPDATE_RATIO = 8, SIZEABLE_ARRAY = 4096 };

typedef struct {
    const char *refusal;
    kernel_kind kind;
    double seconds, operations;
    int64_t bytes;
    bool has_reduction, is_costly, only_moves, may_have_bands;
    int sparse_updates;
    kernel_cost cost;
    bool can_be_prologue, has_prologue, computes_operand;
} trial;

fusion_judge fusion_judge_create(arena *memory, const kernel_scope *scope)
{
    return (fusion_judge){memory, scope, {.memory = memory}, {.memory = memory}};
}

static double unseen_seconds(const fusion_judge *judge)
{
    return unseen_share * start_seconds(judge->scope->level, judge->scope->target);
}

static bool is_sparse(const hlo_instruction *update)
{
    const int64_t whole = hlo_element_count(hlo_operand(update, 0)->shape);
    return hlo_is_stacking(update) ||
           (whole > SIZEABLE_ARRAY &&
            whole > SPARSE_UPDATE_RATIO * hlo_element_count(index_update_of(update, 0)->shape));
}

static trial summarize(const fusion_judge *judge, const hlo_computation *computation,
                       arena *scratch)
{
    const kernel_problem problem = analyze_fusion(scratch, computation, judge->scope);
    if (problem.refusal)
        return (trial){.refusal = problem.refusal};
    trial summary = {why_too_large(computation, &problem, judge->scope),
                     problem.kind,
                     problem.seconds + unseen_seconds(judge),
                     problem.operations,
                     problem.work.bytes,
                     .only_moves = true,
                     .computes_operand =
                         (problem.kind == KERNEL_GEMM || problem.kind == KERNEL_DIRECT) &&
                         (problem.work.main_loop.computing > 0 || problem.config.resident_vectors)};
    HLO_FOR_EACH_INSTRUCTION (instruction, computation) {
        const hlo_opcode opcode = instruction->opcode;
        summary.has_reduction |=
            (index_is_reduction(instruction) && !may_be_prologue(instruction)) ||
            hlo_opcode_is(opcode, HLO_ON_LINES);
        summary.can_be_prologue |= may_be_prologue(instruction);
        summary.has_prologue |= is_prologue_reduce(instruction);
        summary.is_costly |=
            hlo_opcode_is(opcode, HLO_COSTLY) && hlo_list_product(index_sizes(instruction)) > 1;
        summary.only_moves &= opcode == HLO_CONVERT || estimate_operations(instruction) == 0;
    }
    for (int i = 0; problem.updates && i < problem.outputs.count; i++)
        summary.sparse_updates += problem.updates[i] && is_sparse(problem.updates[i]);
    summary.cost = cost_in_parts(&problem.work, judge->scope);
    summary.may_have_bands =
        problem.kind == KERNEL_GEMM && may_have_bands(scratch, problem.heroes.items[0]);
    return summary;
}

/* Ids repeat from one computation to the next, so this says whose it is. */
struct known_structure {
    const hlo_instruction *fusion;
    const void *structure;
};

/* One pointer for all the fusions whose computations are equal. */
static const void *structure_of(fusion_judge *judge, const hlo_instruction *fusion)
{
    while (judge->structure_by_id.count <= fusion->id)
        PUSH(judge->memory, &judge->structure_by_id, (struct known_structure){0});
    struct known_structure *known = &judge->structure_by_id.items[fusion->id];
    if (known->fusion != fusion) {
        arena *scratch = arena_create();
        const merge_key key = structure_key(scratch, fusion->called.items[0]);
        void **first =
            map_slot(&judge->structures, key.items, (size_t)key.count * sizeof *key.items);
        if (!*first)
            *first = (void *)fusion;
        *known = (struct known_structure){fusion, *first};
        arena_destroy(scratch);
    }
    return known->structure;
}

typedef enum { ALONE, INTO_CONSUMER, TOGETHER } arrangement;

static trial try_merge(const fusion_judge *judge, arrangement how, const merge *merging)
{
    hlo_module *scratch = hlo_module_create("trial");
    hlo_instruction *const *members = merging->members.items;
    trial summary = {how == ALONE ? NULL
                     : how == TOGETHER
                         ? why_not_together(scratch->memory, members[0], members[1])
                         : why_not_into_consumer(scratch->memory, members[1], members[0])};
    if (!summary.refusal)
        summary = summarize(judge,
                            how == ALONE ? members[0]->called.items[0]
                                         : merge_draft(scratch->memory, merging, scratch),
                            scratch->memory);
    hlo_module_destroy(scratch);
    return summary;
}

static const trial *try_out(fusion_judge *judge, arrangement how, hlo_instruction *a,
                            hlo_instruction *b)
{
    arena *scratch = arena_create();
    const merge merging = how == ALONE      ? (merge){{&a, 1}}
                          : how == TOGETHER ? merge_together(scratch, HLO_OPERANDS(a, b))
                                            : merge_into_consumer(scratch, a, b);
    merge_key key = how == ALONE ? (merge_key){0} : wiring_key(scratch, &merging);
    PUSH(scratch, &key, how);
    FOR_EACH (member, &merging.members)
        PUSH(scratch, &key, (uintptr_t)structure_of(judge, *member));
    void **slot = map_slot(&judge->trials, key.items, (size_t)key.count * sizeof *key.items);
    if (!*slot) {
        const trial summary = try_merge(judge, how, &merging);
        *slot = COPY_ARRAY(judge->memory, &summary, 1);
    }
    arena_destroy(scratch);
    return *slot;
}

static const trial *alone(fusion_judge *judge, hlo_instruction *fusion)
{
    return try_out(judge, ALONE, fusion, NULL);
}

/* The books of a choice: what goes away, and what comes instead. */
typedef struct {
    double seconds_saved, operations_before, operations_after;
    int64_t bytes_saved;
} balance;

static void credit(balance *books, const trial *gone)
{
    books->seconds_saved += gone->seconds;
    books->bytes_saved += gone->bytes;
    books->operations_before += gone->operations;
}

static void debit(balance *books, const trial *added)
{
    books->seconds_saved -= (1 - benefit_of_doubt) * added->seconds;
    books->bytes_saved -= added->bytes;
    books->operations_after += added->operations;
}

/* A product that takes in a prologue, or starts to compute an operand, keeps its loads waiting. So
 * does attention that takes in a costly function. The model's errors do not favour that, so it has
 * to pay for itself. An update that starts to ride saves less than it seems to, since it would have
 * shared a launch with whatever else is ready. */
static void withdraw_favour(const fusion_judge *judge, balance *books, const trial *taken,
                            const trial *before, const trial *fused, int copies)
{
    if (before->kind == KERNEL_UPDATE && fused->kind != KERNEL_UPDATE && fused->sparse_updates)
        books->seconds_saved -= before->seconds - unseen_seconds(judge);
    else if (fused->has_prologue > before->has_prologue ||
             fused->computes_operand > before->computes_operand ||
             (before->kind == KERNEL_ATTENTION && taken->is_costly))
        books->seconds_saved -= benefit_of_doubt * fused->seconds + unseen_seconds(judge) / copies;
}

static fusion_verdict no(const char *reason)
{
    return (fusion_verdict){.refusal = reason};
}

static fusion_verdict settle(const balance *books, kernel_kind kind)
{
    if (books->operations_after >
        tolerable_growth * books->operations_before + negligible_operations)
        return no("too much would be recomputed");
    if (books->seconds_saved <= 0)
        return no("it would take longer");
    return (fusion_verdict){NULL, kind, books->seconds_saved};
}

static const char lost_update[] = "an update in place would become a full copy";

static const char *why_not_absorbed(fusion_judge *judge, hlo_instruction *fusion)
{
    if (fusion->opcode != HLO_FUSION)
        return why_not_fusible(fusion) ? why_not_fusible(fusion) : "it is not a fusion";
    return alone(judge, fusion)->sparse_updates ? lost_update : NULL;
}

static bool is_lone_reshape(const hlo_instruction *fusion)
{
    const hlo_instruction *root = fusion->called.items[0]->root;
    return root->opcode == HLO_RESHAPE && hlo_operand(root, 0)->opcode == HLO_PARAMETER;
}

static fusion_verdict judge_into(fusion_judge *judge, hlo_instruction *producer,
                                 hlo_instructions consumers, bool is_by_bytes)
{
    if (consumers.count > (is_lone_reshape(producer) ? MAX_RESHAPE_DUPLICATES : MAX_DUPLICATES))
        return no("it has too many consumers");
    if (consumers.count > 1 && alone(judge, producer)->has_reduction)
        return no("copies of a reduction could round differently");
    if (consumers.count > 1 && alone(judge, producer)->is_costly && !is_by_bytes &&
        !alone(judge, producer)->can_be_prologue)
        return no("it is costly to duplicate");
    bool is_stored = hlo_is_root(producer);
    FOR_EACH (user, &producer->users)
        is_stored |= hlo_is_root(*user) && (*user)->opcode != HLO_FUSION;
    FOR_EACH (consumer, &consumers)
        is_stored |= (*consumer)->opcode != HLO_FUSION;
    if (is_stored)
        return no("its result has to be in memory");

    balance books = {0};
    credit(&books, alone(judge, producer));
    const trial *fused = NULL;
    FOR_EACH (consumer, &consumers) {
        fused = try_out(judge, INTO_CONSUMER, producer, *consumer);
        if (fused->refusal)
            return no(fused->refusal);
        if (consumers.count > 1 && alone(judge, producer)->can_be_prologue && !fused->has_prologue)
            return no("copies of a reduction could round differently");
        credit(&books, alone(judge, *consumer));
        debit(&books, fused);
        withdraw_favour(judge, &books, alone(judge, producer), alone(judge, *consumer), fused,
                        consumers.count);
    }
    if (!fused)
        return no("it has no consumer");
    return is_by_bytes && books.bytes_saved <= 0 ? no("more bytes would move")
                                                 : settle(&books, fused->kind);
}

static fusion_verdict judge_into_all(fusion_judge *judge, hlo_instruction *producer,
                                     bool is_by_bytes)
{
    const char *refusal = why_not_absorbed(judge, producer);
    if (refusal)
        return no(refusal);
    arena *scratch = arena_create();
    const fusion_verdict verdict =
        judge_into(judge, producer, consumers_of(scratch, producer), is_by_bytes);
    arena_destroy(scratch);
    return verdict;
}

fusion_verdict judge_into_consumers(fusion_judge *judge, hlo_instruction *producer)
{
    return judge_into_all(judge, producer, false);
}

fusion_verdict judge_merger(fusion_judge *judge, hlo_instruction *producer)
{
    return judge_into_all(judge, producer, true);
}

fusion_verdict judge_into_one(fusion_judge *judge, hlo_instruction *producer,
                              hlo_instruction *consumer)
{
    if (consumer->opcode != HLO_FUSION || !alone(judge, producer)->only_moves)
        return no("it would be computed twice");
    const trial *fused = try_out(judge, INTO_CONSUMER, producer, consumer);
    if (fused->refusal)
        return no(fused->refusal);
    balance books = {0};
    credit(&books, alone(judge, consumer));
    debit(&books, fused);
    return books.bytes_saved <= 0 ? no("no fewer bytes would move") : settle(&books, fused->kind);
}

kernel_kind kind_with_producer(fusion_judge *judge, hlo_instruction *producer,
                               hlo_instruction *consumer)
{
    return try_out(judge, INTO_CONSUMER, producer, consumer)->kind;
}

/* Another reader of the array might need the product too, and so come after the update. */
static bool is_sole_reader_of_targets(const hlo_instruction *fusion)
{
    const hlo_instructions outputs = fusion_outputs(fusion->called.items[0]);
    FOR_EACH (output, &outputs) {
        if ((*output)->opcode != HLO_SCATTER && (*output)->opcode != HLO_DYNAMIC_UPDATE_SLICE)
            continue;
        const hlo_instruction *target = hlo_operand(*output, 0);
        REQUIRE(target->opcode == HLO_PARAMETER &&
                hlo_operand(fusion, (int)target->attributes->number)->users.count == 1);
    }
    return true;
}

static bool may_carry_updates(const trial *alone)
{
    return alone->may_have_bands || alone->kind == KERNEL_ROW || alone->kind == KERNEL_COLUMN;
}

/* Only a GEMM of a few vectors, or a reduction, can have other outputs beside an update in place.
 */
static bool may_share_with_updates(fusion_judge *judge, hlo_instruction *a, hlo_instruction *b)
{
    return a->opcode == HLO_FUSION && b->opcode == HLO_FUSION &&
           (may_carry_updates(alone(judge, a)) || may_carry_updates(alone(judge, b))) &&
           is_sole_reader_of_targets(a) && is_sole_reader_of_targets(b);
}

/* The products of keys and of values run side by side as it is, so no launch is saved. */
static double saving_of_siblings(const trial *a, const trial *b, const trial *fused)
{
    return cost_side_by_side(a->cost, b->cost).running - fused->cost.running;
}

fusion_verdict judge_together(fusion_judge *judge, hlo_instruction *a, hlo_instruction *b)
{
    const char *refusal = why_not_absorbed(judge, a);
    if ((refusal || (refusal = why_not_absorbed(judge, b))) && !may_share_with_updates(judge, a, b))
        return no(refusal);
    const trial *fused = try_out(judge, TOGETHER, a, b);
    if (fused->refusal)
        return no(fused->refusal);
    if (fused->sparse_updates < alone(judge, a)->sparse_updates + alone(judge, b)->sparse_updates)
        return no(lost_update);
    balance books = {0};
    credit(&books, alone(judge, a));
    credit(&books, alone(judge, b));
    debit(&books, fused);
    if (fused->sparse_updates && alone(judge, a)->may_have_bands && alone(judge, b)->may_have_bands)
        books.seconds_saved = saving_of_siblings(alone(judge, a), alone(judge, b), fused);
    const trial either = {
        .has_prologue = alone(judge, a)->has_prologue || alone(judge, b)->has_prologue,
        .computes_operand = alone(judge, a)->computes_operand || alone(judge, b)->computes_operand};
    withdraw_favour(judge, &books, &either, &either, fused, 1);
    return settle(&books, fused->kind);
}
