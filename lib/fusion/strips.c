#include "fusion/strips.h"

#include "base/integer.h"
#include "fusion/fusible.h"
#include "hlo/builder.h"
#include "hlo/query.h"
#include "kernel/pairs/layout.h"
#include "passes/support.h"

#include <math.h>

enum {
    FEW_COMPONENTS = 4,

    /* More strips share the work out more evenly. With so many tiles for each multiprocessor there
     * is little left to even out. That bounds the strips, so the workspace is linear in the points.
     */
    MOST_TURNS = 16,
    STRIPS_TRIED_SINGLY = 64,

    FORCED_STRIPS = 3, /* so that a few points have the long strips of many */
};

/* Each strip also has a total for every point, so more of them must gain this share of the time. */
static const double least_gain = 0.03;

/* The terms as [batch, points, points, components]. A small batch of scalars, as a product with a
 * few vectors has, may have much in common, and so counts as components. */
typedef struct {
    int first; /* of the two dimensions of points */
    int64_t leading, trailing;
    bool leads_with_components;
    int64_t batch, other, own, components;
    bool sums_second; /* so that it has the other points */
    hlo_opcode reducer;
} pairs_view;

static bool reduces(const hlo_instruction *sum, int dimension)
{
    return hlo_list_find(sum->attributes->dimensions, dimension) >= 0;
}

static bool has_plain_reducer(const hlo_instruction *sum, hlo_opcode *reducer)
{
    const hlo_type type = hlo_type_of(sum);
    return hlo_type_bits(type) >= 32 && hlo_simple_reducer(sum->called.items[0], reducer) &&
           hlo_identity_bits(*reducer, type, &(uint64_t){0});
}

/* A sum that starts from +0 cannot show the signs of its terms' zeros, so its strips do so too. */
static uint64_t neutral_bits(const hlo_instruction *sum, hlo_opcode reducer)
{
    const double initial = hlo_splat_value(hlo_operand(sum, 1));
    uint64_t bits = 0;
    if (reducer != HLO_ADD || initial != 0 || signbit(initial))
        hlo_identity_bits(reducer, hlo_type_of(sum), &bits);
    return bits;
}

static bool view_pairs(const hlo_instruction *sum, pairs_view *view)
{
    REQUIRE(has_plain_reducer(sum, &view->reducer));
    const hlo_list sizes = hlo_sizes(hlo_operand(sum, 0));
    view->trailing = 1;
    int second = sizes.count - 1;
    while (second > 1 && view->trailing * sizes.items[second] <= MOST_PAIR_FEATURES)
        view->trailing *= sizes.items[second--];
    REQUIRE(second > 0);
    view->first = second - 1;
    view->leading = hlo_list_product((hlo_list){sizes.items, view->first});
    view->leads_with_components = view->trailing == 1 && view->leading <= FEW_COMPONENTS;
    view->batch = view->leads_with_components ? 1 : view->leading;
    view->components = view->leading * view->trailing / view->batch;
    view->sums_second = reduces(sum, second);
    view->other = sizes.items[view->first + view->sums_second];
    view->own = sizes.items[second - view->sums_second];
    return minimum(view->own, view->other) > STRIP_GRANULE &&
           maximum(view->own, view->other) < INT32_MAX / 2 &&
           (view->sums_second || reduces(sum, view->first));
}

static pairs_view view_of(const hlo_instruction *sum)
{
    pairs_view view;
    view_pairs(sum, &view);
    return view;
}

bool may_sum_in_strips(const hlo_instruction *sum)
{
    return view_pairs(sum, &(pairs_view){0});
}

bool have_same_pairs(const hlo_instruction *a, const hlo_instruction *b)
{
    const pairs_view x = view_of(a), y = view_of(b);
    return hlo_is_exact(a) == hlo_is_exact(b) && x.batch == y.batch &&
           ((x.own == y.own && x.other == y.other) || (x.own == y.other && x.other == y.own));
}

/* Row and column kernels already make a pair once if it has one order, one side, and few totals. */
static bool has_work_to_share(hlo_instructions sums)
{
    FOR_EACH (sum, &sums)
        if (view_of(*sum).other == view_of(sums.items[0]).own ||
            view_of(*sum).components > FEW_COMPONENTS)
            return true;
    return false;
}

double price_merge(const pass_context *pass, const merge *merging, kernel_kind *kind)
{
    hlo_module *trial = hlo_module_create("trial");
    const hlo_computation *draft = merge_draft(trial->memory, merging, trial);
    const kernel_problem problem = analyze_fusion(trial->memory, draft, &pass->scope);
    const bool is_possible = !problem.refusal && !why_too_large(draft, &problem, &pass->scope) &&
                             !why_too_many_buffers(trial->memory, merging);
    hlo_module_destroy(trial);
    *kind = problem.kind;
    return is_possible ? problem.seconds : INFINITY;
}

/* The two steps of some sums, which nothing uses yet. */
typedef struct {
    merge first;
    hlo_instructions second; /* for each sum */
    double seconds;
} two_steps;

/* Adds to a merge all that lies between its terms and a new result. */
static void add_result(arena *memory, merge *merging, hlo_instruction *result,
                       const hlo_instruction *terms)
{
    PUSH(memory, &merging->results, result);
    for (hlo_instruction *x = result; x != terms; x = hlo_operand(x, 0))
        PUSH(memory, &merging->members, x);
}

static hlo_instruction *sum_strips(hlo_builder *builder, const hlo_instruction *sum, int64_t length)
{
    const pairs_view view = view_of(sum);
    const int64_t strips = ceiling_divide(view.other, length);
    hlo_instruction *x = hlo_operand(sum, 0);
    hlo_instruction *initial =
        hlo_scalar_bits(builder, hlo_type_of(sum), neutral_bits(sum, view.reducer));
    x = hlo_reshape(builder, x,
                    HLO_LIST(view.leading, hlo_size(x, view.first), hlo_size(x, view.first + 1),
                             view.trailing));
    const int batch = view.leads_with_components ? 3 : 0;
    x = hlo_transpose(builder, x,
                      HLO_LIST(batch, 1 + view.sums_second, 2 - view.sums_second, 3 - batch));
    if (view.other % length) {
        x = hlo_pad_along(builder, x, initial, 1, 0, strips * length - view.other);
        editable_attributes(x)->mark = HLO_MARK_FILLS_STRIP;
    }
    x = hlo_reshape(builder, x, HLO_LIST(view.batch, strips, length, view.own, view.components));
    return hlo_build(builder, &(hlo_request){HLO_REDUCE, HLO_OPERANDS(x, initial), sum->called,
                                             .attributes = {.dimensions = HLO_LIST(2),
                                                            .mark = HLO_MARK_SUMS_STRIPS}});
}

/* The strips take the place of the first dimension of points, whichever one was summed. */
static hlo_instruction *sum_rest(hlo_builder *builder, const hlo_instruction *sum,
                                 hlo_instruction *parts)
{
    arena *memory = hlo_builder_memory(builder);
    const pairs_view view = view_of(sum);
    hlo_list reduced = sum->attributes->dimensions, sizes = hlo_sizes(hlo_operand(sum, 0));
    if (!reduces(sum, view.first))
        reduced =
            hlo_list_with(memory, reduced, hlo_list_find(reduced, view.first + 1), view.first);
    sizes = hlo_list_with(memory, sizes, view.first, hlo_size(parts, 1));
    sizes = hlo_list_with(memory, sizes, view.first + 1, view.own);
    if (view.leads_with_components && view.components > 1)
        parts = hlo_transpose(builder, parts, HLO_LIST(3, 1, 2, 0));
    parts = hlo_reshape(builder, parts, sizes);
    return hlo_build(builder, &(hlo_request){HLO_REDUCE, HLO_OPERANDS(parts, hlo_operand(sum, 1)),
                                             sum->called, .attributes.dimensions = reduced});
}

static two_steps draft_steps(pass_context *pass, hlo_instructions sums, hlo_instructions terms,
                             int64_t length)
{
    two_steps steps = {0};
    kernel_kind kind;
    FOR_EACH (sum, &sums) {
        hlo_builder builder = hlo_builder_at(*sum, pass->error);
        hlo_instruction *strip_sums = sum_strips(&builder, *sum, length);
        add_result(pass->scratch, &steps.first, strip_sums, hlo_operand(*sum, 0));
        PUSH(pass->scratch, &steps.second, sum_rest(&builder, *sum, strip_sums));
        merge rest = {0};
        add_result(pass->scratch, &rest, LAST(&steps.second), strip_sums);
        steps.seconds += price_merge(pass, &rest, &kind);
    }
    FOR_EACH (term, &terms)
        PUSH(pass->scratch, &steps.first.members, *term);
    steps.seconds += price_merge(pass, &steps.first, &kind);
    return steps;
}

static bool has_too_many_tiles(const pass_context *pass, const pairs_view *view, int64_t length)
{
    const int64_t tiles = count_pairs_tiles(view->own, view->other, length);
    return tiles > (int64_t)MOST_TURNS * pass->scope.multiprocessors;
}

/* The best length of a strip, or 0 if none takes less than some seconds. */
static int64_t choose_length(pass_context *pass, hlo_instructions sums, hlo_instructions terms,
                             double seconds)
{
    const pairs_view view = view_of(sums.items[0]);
    const int64_t points = maximum(view.own, view.other);
    const int64_t most = pass->options->forced_choices & FORCE_STRIP_SUMS
                             ? FORCED_STRIPS
                             : ceiling_divide(points, STRIP_GRANULE);
    int64_t best = 0, tried = 0;
    for (int64_t strips = 2; strips <= most; strips += 1 + strips / STRIPS_TRIED_SINGLY) {
        const int64_t length = round_up(ceiling_divide(points, strips), STRIP_GRANULE);
        if (has_too_many_tiles(pass, &view, length))
            break;
        if (length == tried)
            continue;
        tried = length;
        const two_steps steps = draft_steps(pass, sums, terms, length);
        if (steps.seconds < seconds) {
            seconds = (1 - least_gain) * steps.seconds;
            best = length;
        }
        FOR_EACH (unused, &steps.second)
            hlo_remove_if_dead(*unused);
    }
    return best;
}

bool fuse_in_strips(pass_context *pass, hlo_instructions sums, hlo_instructions terms,
                    double seconds_to_beat)
{
    const int64_t length =
        has_work_to_share(sums) ? choose_length(pass, sums, terms, seconds_to_beat) : 0;
    REQUIRE(length);
    const two_steps steps = draft_steps(pass, sums, terms, length);
    for (int i = 0; i < sums.count; i++) {
        hlo_replace_uses(sums.items[i], steps.second.items[i]);
        hlo_remove_if_dead(sums.items[i]);
    }
    merge_commit(&steps.first, KERNEL_PAIRS);
    pass->changed = true;
    return true;
}
