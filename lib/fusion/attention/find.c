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

#include <math.h>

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
    return !sink->is_swept && !is_by_score(sink) && !is_by_score(together[0]) &&
           sink->sums_over == together[0]->sums_over && products <= MAX_SWEPT_PRODUCTS &&
           count + 1 - products <= MAX_SWEPT_REDUCTIONS && features <= WARP_FEATURES &&
           is_last_to_be_needed(region, together[0]) && is_last_to_be_needed(region, sink);
}

typedef struct {
    region_sink *sinks[MAX_SWEPT_PRODUCTS + MAX_SWEPT_REDUCTIONS + 1];
    int count;
    int draft; /* its position */
} sink_group;

typedef VECTOR(sink_group) sink_groups;

static sink_groups sweep_the_rest(region_rewrite *rewrite)
{
    const score_region *region = &rewrite->region;
    sink_groups groups = {0};
    FOR_EACH (sink, &region->sinks) {
        if (sink->is_swept)
            continue;
        sink_group group = {{sink}, 1, rewrite->drafts.count};
        FOR_EACH (other, &region->sinks)
            if (other > sink && can_join(region, group.sinks, group.count, other))
                group.sinks[group.count++] = other;
        sweep_again(rewrite, group.sinks, group.count);
        PUSH(region->memory, &groups, group);
    }
    return groups;
}

static bool starts_with_product(const score_region *region, const sink_group *group)
{
    return group->sinks[0]->kind == SINK_PRODUCT && is_last_to_be_needed(region, group->sinks[0]);
}

/* The sweep for a gradient's keys may take along another's one product, so that the scores are made
 * once less. That is the product for the queries, which has the same weights, or else one that has
 * too many features for the same warps. */
static bool join_sweeps(region_rewrite *rewrite, const sink_group *taker, const sink_group *giver,
                        bool is_forced)
{
    static const double tolerated_slowdown = 1.08; /* as for any fusion */
    const score_region *region = &rewrite->region;
    REQUIRE(giver->count == 1 && starts_with_product(region, giver) &&
            starts_with_product(region, taker) && taker->sinks[0]->sums_over == ROLE_QUERY);
    sink_group both = *taker;
    both.sinks[both.count++] = giver->sinks[0];
    sweep_again(rewrite, both.sinks, both.count);
    const sweep_draft joined = POP(&rewrite->drafts);
    sweep_draft *drafts = rewrite->drafts.items;
    const double seconds = price_sweep(region->memory, &joined, region->scope);
    REQUIRE(isfinite(seconds));
    REQUIRE(is_forced || seconds / tolerated_slowdown <
                             price_sweep(region->memory, &drafts[taker->draft], region->scope) +
                                 price_sweep(region->memory, &drafts[giver->draft], region->scope));
    drafts[taker->draft] = joined;
    rewrite->drafts.count--;
    for (int i = giver->draft; i < rewrite->drafts.count; i++)
        drafts[i] = drafts[i + 1];
    return true;
}

/* A block that takes all the keys of a head cannot leave out what a run's sizes make dead. */
static void join_gradient(const pass_context *pass, region_rewrite *rewrite, sink_groups groups)
{
    const bool is_forced = pass->options->forced_choices & FORCE_SWEEPS;
    FOR_EACH (taker, &groups)
        FOR_EACH (giver, &groups)
            if ((giver->sinks[0]->sums_over == ROLE_QUERY ? giver > taker : !pass->module->sizes) &&
                join_sweeps(rewrite, taker, giver, is_forced))
                return;
}

/* Some softmaxes cannot run online, such as exp(x - logsumexp(x)). Each of their sinks then waits
 * for a sweep of its own, which has to be cheaper than writing the scores and reading them twice.
 */
static bool beats_storing(const region_rewrite *rewrite)
{
    enum { LEAST_TRAFFIC = 3 };
    const score_region *region = &rewrite->region;
    double seconds = 0;
    bool has_product = false;
    FOR_EACH (sink, &region->sinks)
        has_product |= sink->kind == SINK_PRODUCT;
    FOR_EACH (draft, &rewrite->drafts)
        seconds += has_product ? price_sweep(region->memory, draft, region->scope) : INFINITY;
    const double bytes = (double)hlo_shape_bytes(region->members.items[0]->shape);
    return seconds < LEAST_TRAFFIC * bytes / byte_rate(region->scope);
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
    const bool is_online = sweep_with_softmax(&rewrite);
    join_gradient(pass, &rewrite, sweep_the_rest(&rewrite));
    const char *refusal =
        is_online || pass->options->forced_choices & FORCE_SWEEPS || beats_storing(&rewrite)
            ? commit_sweeps(memory, rewrite.drafts, &pass->scope)
            : "its exponential is not of the scores less their maximum, and it "
              "is too small for more sweeps";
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
