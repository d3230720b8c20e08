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
#include "fusion/attention/sweep.h"
#include "fusion/fusion.h"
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

/* Two products over the queries share their scores, if their sums fit in the registers together. */
static bool can_share_sweep(const score_region *region, const region_sink *a, const region_sink *b)
{
    return b->instruction && a->sums_over == ROLE_QUERY && b->sums_over == ROLE_QUERY &&
           view_extent(a->view, ROLE_FEATURE) + view_extent(b->view, ROLE_FEATURE) <= WIDEST_HEAD &&
           is_last_to_be_needed(region, a) && is_last_to_be_needed(region, b);
}

static void sweep_the_rest(region_rewrite *rewrite)
{
    const score_region *region = &rewrite->region;
    FOR_EACH (sink, &region->sinks) {
        if (!sink->instruction)
            continue;
        region_sink *together[MAX_SWEPT_PRODUCTS] = {sink};
        int count = 1;
        FOR_EACH (other, &region->sinks)
            if (other > sink && count < MAX_SWEPT_PRODUCTS && can_share_sweep(region, sink, other))
                together[count++] = other;
        sweep_again(rewrite, together, count);
    }
}

static bool rewrite_attention(pass_context *pass, hlo_instruction *dot)
{
    arena *memory = arena_create();
    hlo_computation *computation = dot->parent;
    const int first_id = computation->id_limit;
    region_rewrite rewrite = {.builder = hlo_builder_at(dot, pass->error),
                              .indices = index_context_create(memory),
                              .reciprocals = {.memory = memory}};
    bool changed = false;
    if (find_region(memory, dot, &pass->scope, &rewrite.region)) {
        rewrite.ceiling = find_ceiling(&rewrite.region, &rewrite.builder);
        if (sweep_with_softmax(&rewrite)) {
            sweep_the_rest(&rewrite);
            changed = commit_sweeps(memory, rewrite.drafts, &pass->scope);
        }
        remove_unused_from(memory, computation, first_id);
    }
    arena_destroy(memory);
    return changed;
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
                pass->changed |= rewrite_attention(pass, *instruction);
    }
    return !pass->error->failed;
}
