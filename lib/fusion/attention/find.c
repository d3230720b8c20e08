/* Finds attention in plain HLO, and makes it fusions whose scores never reach memory.
 *
 * The first fusion of a region runs the softmax, and takes along whatever is linear in its
 * exponential. That is all of a forward pass. What is left, as in a gradient, is made by further
 * fusions that compute the scores again, and read only each query's maximum and sums.
 *
 * A gradient sums the weights times their own gradient, which on paper is also the dot of the
 * forward result with its gradient. Taking that would save a sweep, but its rounding errors are not
 * those of the terms that it is subtracted from. What fails to cancel is multiplied by the mean of
 * the keys, and can be as large as the answer. */
#include "fusion/attention/columns.h"
#include "fusion/attention/sweep.h"
#include "fusion/fusion.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "kernel/attention/match.h"

/* A sweep with such a sink can wait for any other, and none waits for it. */
static bool is_last_to_be_needed(const score_region *region, const region_sink *sink)
{
    const bool *is_reached = find_descendants(region->memory, sink->instruction);
    FOR_EACH (member, &region->members)
        FOR_EACH (user, &(*member)->users)
            REQUIRE(*user == sink->instruction || !is_reached[(*user)->id]);
    return true;
}

static int features_of(const region_sink *sink)
{
    return (int)view_extent(sink->view, ROLE_FEATURE);
}

/* Sinks over one role share their scores, if the registers hold all their accumulators. */
static bool can_join(const score_region *region, region_sink *const *together, int count,
                     const region_sink *sink)
{
    int products = sink->kind == SINK_PRODUCT, features = features_of(sink) * products;
    for (int i = 0; i < count; i++) {
        products += together[i]->kind == SINK_PRODUCT;
        features += together[i]->kind == SINK_PRODUCT ? features_of(together[i]) : 0;
    }
    return !sink->is_swept && sink->kind != SINK_STORE && together[0]->kind != SINK_STORE &&
           sink->sums_over == together[0]->sums_over && products <= MAX_SWEPT_PRODUCTS &&
           count + 1 - products <= MAX_SWEPT_REDUCTIONS && features <= WARP_FEATURES &&
           is_last_to_be_needed(region, together[0]) && is_last_to_be_needed(region, sink);
}

static void sweep_the_rest(region_rewrite *rewrite)
{
    const score_region *region = &rewrite->region;
    FOR_EACH (sink, &region->sinks) {
        if (sink->is_swept)
            continue;
        region_sink *together[MAX_SWEPT_PRODUCTS + MAX_SWEPT_REDUCTIONS] = {sink};
        int count = 1;
        FOR_EACH (other, &region->sinks)
            if (other > sink && can_join(region, together, count, other))
                together[count++] = other;
        sweep_again(rewrite, together, count);
    }
}

/* Returns NULL, or why the scores stay in memory. */
static const char *fuse_scores(pass_context *pass, arena *memory, hlo_instruction *dot)
{
    hlo_computation *computation = dot->parent;
    const int first_id = computation->id_limit;
    region_rewrite rewrite = {.builder = hlo_builder_at(dot, pass->error),
                              .indices = index_context_create(memory),
                              .reciprocals = {.memory = memory}};
    if (!find_region(memory, dot, &pass->scope, &rewrite.region))
        return rewrite.region.refusal;
    rewrite.ceiling = find_ceiling(&rewrite.region, &rewrite.builder);
    const char *refusal = "its exponential is not of the scores less their maximum";
    if (sweep_with_softmax(&rewrite)) {
        sweep_the_rest(&rewrite);
        refusal = commit_sweeps(memory, rewrite.drafts, &pass->scope);
    }
    remove_unused_from(memory, computation, first_id);
    return refusal;
}

/* What a short walk from a dot meets, through instructions that keep about all of its elements. */
typedef struct {
    hlo_instructions seen;
    hlo_instruction *concatenation; /* the first that comes before any maximum */
    bool has_maximum, has_exponential, has_dot;
} outlook;

static outlook look_ahead(arena *memory, hlo_instruction *dot)
{
    enum { FARTHEST = 96 };
    outlook found = {0};
    PUSH(memory, &found.seen, dot);
    for (int i = 0; i < found.seen.count && i < FARTHEST; i++) {
        FOR_EACH (user, &found.seen.items[i]->users) {
            const hlo_opcode opcode = (*user)->opcode;
            hlo_opcode reducer;
            found.has_maximum |= is_plain_float_reduce(*user, &reducer) && reducer == HLO_MAXIMUM;
            found.has_exponential |= opcode == HLO_EXPONENTIAL;
            found.has_dot |= opcode == HLO_DOT && found.has_exponential;
            if (opcode == HLO_CONCATENATE && !found.has_maximum && !found.concatenation)
                found.concatenation = *user;
            if ((hlo_opcode_is(opcode, HLO_ELEMENTWISE) || only_reorders(*user) ||
                 opcode == HLO_CONCATENATE || opcode == HLO_SLICE) &&
                !has_instruction(found.seen, *user))
                PUSH(memory, &found.seen, *user);
        }
    }
    return found;
}

static void rewrite_attention(pass_context *pass, hlo_instruction *dot)
{
    arena *memory = arena_create();
    const outlook ahead = look_ahead(memory, dot);
    if (ahead.has_maximum && ahead.has_exponential) {
        if (ahead.concatenation && ahead.has_dot)
            pass->changed |= separate_columns(memory, ahead.concatenation, pass->error);
        const char *refusal = fuse_scores(pass, memory, dot);
        pass->changed |= !refusal;
        if (refusal && ahead.has_dot)
            dot->origin.remark = arena_format(
                pass->module->memory, "makes scores that are not fused as attention: %s", refusal);
    }
    arena_destroy(memory);
}

bool find_attention(pass_context *pass)
{
    if (pass->options->fusion == FUSION_OFF)
        return true;
    const hlo_computations computations = launching_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &computations) {
        const hlo_instructions order = hlo_post_order(pass->scratch, *computation);
        FOR_EACH (instruction, &order)
            if ((*instruction)->parent && (*instruction)->opcode == HLO_DOT)
                rewrite_attention(pass, *instruction);
    }
    return !pass->error->failed;
}
