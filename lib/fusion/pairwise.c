/* Sums over all pairs of some points: forces, and the gradients of kernels and of distances. Their
 * terms are a square array that is made from a few vectors, and a gradient sums it along both of
 * its sides. Ordinary fusion would store it, since it is costly and has two users. Here each
 * direction becomes one fusion that computes the terms again, so that memory stays linear in the
 * points.
 *
 * Terms that are short vectors are summed a component at a time, in one kernel. A thread then has
 * all the components of its pair, and finds their distance once:
 *
 *     reduce(t[i, j, 3])  =>  concatenate(reduce(t[i, j, 0]), reduce(t[i, j, 1]), ...)
 *
 * All the directions may instead be one kernel that visits each pair once, and of a square array
 * each unordered pair (strips.h). The cost model chooses.
 *
 * Roundings are settled by now, so the copies of a term agree. */
#include "fusion/fusion.h"
#include "fusion/strips.h"
#include "hlo/builder.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "kernel/pairs/layout.h"

#include <math.h>

enum {
    LEAST_GROWTH = 64, /* from the arrays that the terms are made of */
    MOST_COMPONENTS = 4,
    MOST_COPIES = 4,
};

/* Sums that do not depend on one another, over the same dimensions of equal shapes. */
typedef struct {
    hlo_instructions sums;
    hlo_instructions terms; /* the pairwise arrays that they are made from */
    int level;
    bool is_fused;
} direction;

typedef struct {
    bool is_pairwise; /* it is large, and a few instructions make any element from small arrays */
    bool is_mask;     /* of any size, it is made cheaply from positions and scalars alone */
    bool is_costly;   /* the instructions of a pairwise array are */
    bool is_stored;   /* something other than a sum needs it */
    int level;        /* how many pairwise sums come before it, in a chain */

    /* Of the directions that it is a term of. */
    int copies;
    const direction *latest;
    bool is_crossed; /* they reduce different dimensions */
} array_facts;

typedef struct {
    pass_context *pass;
    int features;    /* the most that a reduce within a pair may take */
    array_facts *of; /* by instruction id */
    VECTOR(direction *) directions;
    bool has_pairs;
} finder;

/* Terms that L2 can hold, beside what is made of them, take no trip to memory and little workspace.
 * They are left to ordinary fusion, which prices storing them against computing them again. */
static bool outgrows_cache(int64_t terms, const pass_options *options)
{
    if (options->forced_choices & FORCE_STRIP_SUMS)
        return terms > (int64_t)STRIP_GRANULE * STRIP_GRANULE;
    return 2 * (double)terms * sizeof(float) > options->target->machine->cache_bytes;
}

static bool is_short_reduction(const finder *finding, const hlo_instruction *x)
{
    return (x->opcode == HLO_REDUCE && index_depth(x) <= finding->features) ||
           (x->opcode == HLO_DOT && index_depth(x) <= SHORT_DEPTH);
}

static bool is_pairwise_sum(const finder *finding, const hlo_instruction *x)
{
    return x->opcode == HLO_REDUCE && !hlo_is_tuple(x->shape) && !is_short_reduction(finding, x) &&
           finding->of[hlo_operand(x, 0)->id].is_pairwise;
}

/* A mask that a few batches share is too large to count as a source, and is made again too. */
static bool is_mask(const finder *finding, const hlo_instruction *x)
{
    REQUIRE(x->opcode == HLO_IOTA || hlo_is_free_move(x) ||
            (hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) && !hlo_opcode_is(x->opcode, HLO_COSTLY)));
    FOR_EACH (operand, &x->operands)
        REQUIRE(finding->of[(*operand)->id].is_mask || hlo_rank(*operand) == 0);
    return hlo_rank(x) > 0;
}

static bool is_term(const array_facts *facts)
{
    return facts->is_pairwise || facts->is_mask;
}

static void find_facts(const finder *finding, const hlo_instruction *x)
{
    array_facts *own = &finding->of[x->id];
    own->is_costly = hlo_opcode_is(x->opcode, HLO_COSTLY) || is_short_reduction(finding, x);
    own->is_mask = is_mask(finding, x);
    own->is_pairwise = !hlo_is_tuple(x->shape) &&
                       outgrows_cache(hlo_element_count(x->shape), finding->pass->options) &&
                       (hlo_opcode_is(x->opcode, HLO_ELEMENTWISE | HLO_MOVES) ||
                        x->opcode == HLO_IOTA || is_short_reduction(finding, x));
    FOR_EACH (operand, &x->operands) {
        const array_facts *other = &finding->of[(*operand)->id];
        const int level = other->level + is_pairwise_sum(finding, *operand);
        own->level = level > own->level ? level : own->level;
        own->is_costly |= other->is_pairwise && other->is_costly;
        if (own->is_pairwise && !is_term(other))
            own->is_pairwise =
                hlo_element_count((*operand)->shape) <= hlo_element_count(x->shape) / LEAST_GROWTH;
    }
}

static bool is_stored(const finder *finding, const hlo_instruction *x)
{
    FOR_EACH (user, &x->users)
        if (finding->of[(*user)->id].is_pairwise ? finding->of[(*user)->id].is_stored
                                                 : !is_pairwise_sum(finding, *user))
            return true;
    return hlo_is_root(x);
}

static bool reduce_alike(const hlo_instruction *a, const hlo_instruction *b)
{
    return hlo_list_equal(a->attributes->dimensions, b->attributes->dimensions);
}

static void add_sum(finder *finding, hlo_instruction *sum)
{
    arena *memory = finding->pass->scratch;
    const int level = finding->of[sum->id].level;
    FOR_EACH (each, &finding->directions) {
        const hlo_instruction *other = (*each)->sums.items[0];
        if ((*each)->level == level && reduce_alike(sum, other) &&
            hlo_is_exact(sum) == hlo_is_exact(other) &&
            hlo_list_equal(hlo_sizes(hlo_operand(sum, 0)), hlo_sizes(hlo_operand(other, 0)))) {
            PUSH(memory, &(*each)->sums, sum);
            return;
        }
    }
    direction *added = NEW(memory, direction);
    added->level = level;
    PUSH(memory, &added->sums, sum);
    PUSH(memory, &finding->directions, added);
}

static void add_terms_of(const finder *finding, direction *way, const hlo_instruction *user)
{
    FOR_EACH (operand, &user->operands) {
        array_facts *own = &finding->of[(*operand)->id];
        if (!is_term(own) || own->latest == way)
            continue;
        own->is_crossed |=
            own->latest && !reduce_alike(own->latest->sums.items[0], way->sums.items[0]);
        own->latest = way;
        own->copies++;
        PUSH(finding->pass->scratch, &way->terms, *operand);
    }
}

/* 1 unless the terms are short vectors, which the sum keeps. */
static int64_t component_count(const hlo_instruction *sum)
{
    const hlo_list sizes = hlo_sizes(hlo_operand(sum, 0));
    const bool is_kept = hlo_list_find(sum->attributes->dimensions, sizes.count - 1) < 0;
    return is_kept && LAST(&sizes) <= MOST_COMPONENTS ? LAST(&sizes) : 1;
}

static bool may_recompute(const finder *finding, const direction *way)
{
    FOR_EACH (term, &way->terms) {
        const array_facts *own = &finding->of[(*term)->id];
        REQUIRE(!own->is_costly || (!own->is_stored && own->copies <= MOST_COPIES));
    }
    return true;
}

static bool gains_by_recomputing(const finder *finding, const direction *way)
{
    bool gains = false;
    FOR_EACH (term, &way->terms) {
        const array_facts *own = &finding->of[(*term)->id];
        gains |= own->is_costly && (own->is_crossed || component_count(way->sums.items[0]) > 1);
    }
    return gains && may_recompute(finding, way);
}

/* One direction by itself */

/* Adds a sum to a merge, or its components in its place. */
static void split_components(pass_context *pass, hlo_instruction *sum, merge *merging)
{
    const int64_t count = component_count(sum);
    hlo_builder builder = hlo_builder_at(sum, pass->error);
    hlo_instruction *terms = hlo_operand(sum, 0);
    for (int64_t i = 0; i < count; i++) {
        hlo_instruction *component = sum;
        if (count > 1) {
            hlo_instruction *slice =
                hlo_slice_along(&builder, terms, hlo_rank(terms) - 1, i, i + 1);
            PUSH(pass->scratch, &merging->members, slice);
            component = hlo_build(
                &builder, &(hlo_request){HLO_REDUCE, HLO_OPERANDS(slice, hlo_operand(sum, 1)),
                                         sum->called, .attributes = *sum->attributes});
        }
        PUSH(pass->scratch, &merging->members, component);
        PUSH(pass->scratch, &merging->results, component);
    }
}

/* Nothing uses the components yet. Earlier fusions may have taken the place of the terms' operands,
 * but not of the terms. */
static merge draft_direction(pass_context *pass, const direction *way)
{
    merge merging = {0};
    FOR_EACH (sum, &way->sums)
        split_components(pass, *sum, &merging);
    FOR_EACH (term, &way->terms)
        PUSH(pass->scratch, &merging.members, *term);
    return merging;
}

static double price_direction(pass_context *pass, const direction *way)
{
    const merge merging = draft_direction(pass, way);
    const double seconds = price_merge(pass, &merging, &(kernel_kind){0});
    FOR_EACH (result, &merging.results)
        hlo_remove_if_dead(*result);
    return seconds;
}

static void fuse_direction(pass_context *pass, const direction *way)
{
    const merge merging = draft_direction(pass, way);
    hlo_instruction **components = merging.results.items;
    FOR_EACH (sum, &way->sums) {
        const int count = (int)component_count(*sum);
        if (count > 1) {
            hlo_builder builder = hlo_builder_at(*sum, pass->error);
            hlo_replace_uses(*sum, hlo_concatenate(&builder, (hlo_instructions){components, count},
                                                   hlo_rank(*sum) - 1));
            hlo_remove_if_dead(*sum);
        }
        components += count;
    }
    pass->changed = true;
    kernel_kind kind;
    if (isfinite(price_merge(pass, &merging, &kind)))
        merge_commit(&merging, kind);
}

/* All the directions together */

static bool may_go_in_strips(const finder *finding, const direction *way)
{
    REQUIRE(!way->is_fused && may_recompute(finding, way));
    FOR_EACH (sum, &way->sums)
        REQUIRE(may_sum_in_strips(*sum));
    return true;
}

/* Tries a direction with all those that have its pairs, and that it neither feeds nor follows. */
static void try_strips(const finder *finding, const direction *lead)
{
    pass_context *pass = finding->pass;
    VECTOR(direction *) ways = {0};
    hlo_instructions sums = {0}, terms = {0};
    double seconds = pass->options->forced_choices & FORCE_STRIP_SUMS ? INFINITY : 0;
    FOR_EACH (each, &finding->directions) {
        if ((*each)->level != lead->level || !may_go_in_strips(finding, *each) ||
            !have_same_pairs((*each)->sums.items[0], lead->sums.items[0]))
            continue;
        if (!ways.count && *each != lead)
            return; /* they have had their turn */
        PUSH(pass->scratch, &ways, *each);
        FOR_EACH (sum, &(*each)->sums)
            PUSH(pass->scratch, &sums, *sum);
        FOR_EACH (term, &(*each)->terms)
            PUSH(pass->scratch, &terms, *term);
        seconds += price_direction(pass, *each);
    }
    if (fuse_in_strips(pass, sums, terms, seconds))
        FOR_EACH (way, &ways)
            (*way)->is_fused = true;
}

/* Row kernels skip what the sizes of a run leave dead, and pairs kernels do not. */
static bool has_strips(const pass_context *pass)
{
    return kind_runs_in(KERNEL_PAIRS, pass->scope.level) && !pass->module->sizes;
}

static finder find_directions(pass_context *pass, const hlo_computation *computation, int features)
{
    const hlo_instructions order = hlo_post_order(pass->scratch, computation);
    finder finding = {pass, features, NEW_ARRAY(pass->scratch, array_facts, computation->id_limit)};
    FOR_EACH (each, &order) {
        find_facts(&finding, *each);
        finding.has_pairs |= finding.of[(*each)->id].is_pairwise;
        if (is_pairwise_sum(&finding, *each))
            add_sum(&finding, *each);
    }
    for (int i = order.count - 1; i >= 0 && finding.directions.count; i--)
        finding.of[order.items[i]->id].is_stored = is_stored(&finding, order.items[i]);
    FOR_EACH (each, &finding.directions) {
        FOR_EACH (sum, &(*each)->sums)
            add_terms_of(&finding, *each, *sum);
        for (int i = 0; i < (*each)->terms.count; i++)
            add_terms_of(&finding, *each, (*each)->terms.items[i]);
    }
    return finding;
}

static void fuse_in(pass_context *pass, const hlo_computation *computation)
{
    if (has_strips(pass)) {
        const finder wide = find_directions(pass, computation, MOST_PAIR_FEATURES);
        if (!wide.has_pairs)
            return;
        FOR_EACH (each, &wide.directions)
            if (may_go_in_strips(&wide, *each))
                try_strips(&wide, *each);
    }
    const finder rest = find_directions(pass, computation, SHORT_DEPTH);
    FOR_EACH (each, &rest.directions)
        if (gains_by_recomputing(&rest, *each))
            fuse_direction(pass, *each);
}

bool fuse_pairwise_sums(pass_context *pass)
{
    if (pass->options->fusion == FUSION_OFF)
        return true;
    const hlo_computations computations = launching_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &computations)
        fuse_in(pass, *computation);
    return !pass->error->failed;
}
