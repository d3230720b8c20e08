/* Finds the elements of each array that can reach a result, so that kernels may skip the rest.
 *
 * It goes backwards, as any analysis of liveness does. A scatter needs no update that its indices
 * drop, `select(iota < n, x, 0)` needs x only below n, and the index maps carry such limits on. So
 * it trusts nothing that the translation knew, and holds whatever passes have run in between. */
#include "hlo/lines.h"
#include "hlo/visitor.h"
#include "index/map.h"
#include "passes/sizes/sizes.h"
#include "passes/sizes/terms.h"
#include "passes/support.h"
#include "sizes/table.h"

typedef struct {
    bool has_user; /* if not, none of it is needed so far */
    region part;
} need;

/* One computation, with a need for each instruction by id. */
typedef struct {
    const region_context *context;
    hlo_computation *computation;
    need *needs;
    bool is_fused;
} walk;

static const need everything = {true};

static walk walk_back(const region_context *context, hlo_computation *computation,
                      const need *results, bool is_fused);

static need either(const region_context *context, need x, need y)
{
    return !x.has_user ? y : !y.has_user ? x : (need){true, region_union(context, x.part, y.part)};
}

static void want(const walk *self, const hlo_instruction *array, need added)
{
    self->needs[array->id] = either(self->context, self->needs[array->id], added);
}

static need *needs_of_results(const walk *self, const hlo_instruction *x)
{
    need *each = NEW_ARRAY(self->context->memory, need, hlo_result_count(x));
    if (!hlo_is_tuple(x->shape)) {
        *each = self->needs[x->id];
        return each;
    }
    FOR_EACH (user, &x->users)
        for (int i = 0; i < hlo_result_count(x); i++)
            if ((*user)->opcode != HLO_GET_TUPLE_ELEMENT || (*user)->attributes->number == i)
                each[i] = either(self->context, each[i], self->needs[(*user)->id]);
    for (int i = 0; hlo_is_root(x) && i < hlo_result_count(x); i++)
        each[i] = everything;
    return each;
}

/* It leaves out any limit that a kernel could not test. */
static hlo_list list_limits(const region_context *context, hlo_module *module, region part)
{
    VECTOR(int64_t) numbers = {0};
    FOR_EACH (limit, &part) {
        if (module->run_sizes.count >= MAX_RUN_SIZES || limit->size->range.high > INT32_MAX ||
            limit->size->range.low < INT32_MIN || limit->period > INT32_MAX)
            continue;
        const int64_t items[] = {limit->dimension, limit->stride, limit->period,
                                 number_size(module, limit->size)};
        for (size_t i = 0; i < COUNT_OF(items); i++)
            PUSH(context->memory, &numbers, items[i]);
    }
    return (hlo_list){numbers.items, numbers.count};
}

static void mark(const region_context *context, hlo_instruction *x, region part)
{
    hlo_module *module = x->parent->module;
    const hlo_list list = list_limits(context, module, part);
    if (!hlo_list_equal(list, x->attributes->needed))
        editable_attributes(x)->needed = hlo_list_copy(module->memory, list);
}

/* Control */

static const need *needs_of_argument(const region_context *context, hlo_computation *callee,
                                     const need *results)
{
    const walk inner = walk_back(context, callee, results, false);
    return needs_of_results(&inner, callee->parameters.items[0]);
}

static void want_elements(const walk *self, const hlo_instruction *tuple, const need *each)
{
    for (int i = 0; i < tuple->operands.count; i++)
        want(self, hlo_operand(tuple, i), each[i]);
}

/* The state's needs grow until a trip adds nothing. Those that keep growing become everything. */
static void walk_loop(const walk *self, const hlo_instruction *loop)
{
    enum { MOST_ROUNDS = 4 };
    const int count = hlo_result_count(loop);
    need *state = needs_of_results(self, loop);
    const need *added = needs_of_argument(self->context, loop->called.items[0], NULL);
    for (int round = 0, changes = 1; changes; round++) {
        changes = round == 0;
        for (int i = 0; i < count; i++) {
            const need grown = either(self->context, state[i], added[i]);
            if (grown.has_user == state[i].has_user && regions_are_equal(grown.part, state[i].part))
                continue;
            state[i] = round < MOST_ROUNDS ? grown : everything;
            changes++;
        }
        if (changes)
            added = needs_of_argument(self->context, loop->called.items[1], state);
    }
    want_elements(self, hlo_operand(loop, 0), state);
}

static void walk_branches(const walk *self, const hlo_instruction *conditional)
{
    want(self, hlo_operand(conditional, 0), everything);
    for (int i = 0; i < conditional->called.count; i++)
        want_elements(self, hlo_operand(conditional, 1 + i),
                      needs_of_argument(self->context, conditional->called.items[i],
                                        needs_of_results(self, conditional)));
}

static void walk_fusion(const walk *self, const hlo_instruction *fusion)
{
    const walk inner =
        walk_back(self->context, fusion->called.items[0], needs_of_results(self, fusion), true);
    for (int i = 0; i < fusion->operands.count; i++) {
        hlo_instruction *parameter = inner.computation->parameters.items[i];
        want(self, hlo_operand(fusion, i), inner.needs[parameter->id]);
        mark(self->context, parameter, inner.needs[parameter->id].part);
    }
}

/* Arrays. Each of these fills in the regions of some operands, and leaves the rest whole. */

/* For each dimension of the indices of a gather or scatter, that of the slices; or -1. */
static hlo_list places_of_indices(arena *memory, const hlo_instruction *x, int slices_rank)
{
    const hlo_indexing *indexing = &x->attributes->indexing;
    const hlo_list batch = hlo_list_others(memory, slices_rank, indexing->window);
    const int before = (int)indexing->index_vector_dimension;
    return hlo_list_join(memory,
                         hlo_list_join(memory, (hlo_list){batch.items, before}, HLO_LIST(-1)),
                         (hlo_list){batch.items + before, batch.count - before});
}

static region indices_read(const region_context *context, const hlo_instruction *gather,
                           region made)
{
    const hlo_list places = places_of_indices(context->memory, gather, hlo_rank(gather));
    int64_t *sources = NEW_ARRAY(context->memory, int64_t, hlo_rank(gather));
    for (int i = 0; i < hlo_rank(gather); i++)
        sources[i] = hlo_list_find(places, i);
    return region_moved(context, made, (hlo_list){sources, hlo_rank(gather)});
}

/* Where the indices are `select(condition, ..., -1)`. */
static region where_not_dropped(const region_context *context, const hlo_instruction *indices)
{
    if (indices->opcode == HLO_RESHAPE)
        return region_reshaped(context, where_not_dropped(context, hlo_operand(indices, 0)),
                               hlo_sizes(hlo_operand(indices, 0)), hlo_sizes(indices));
    return indices->opcode == HLO_SELECT && hlo_splat_value(hlo_operand(indices, 2)) < 0
               ? region_where(context, hlo_operand(indices, 0))
               : (region){0};
}

static void scatter_reads(const region_context *context, const hlo_instruction *scatter,
                          region made, region *reads)
{
    const int count = index_target_count(scatter);
    const region kept = region_moved(
        context, where_not_dropped(context, hlo_operand(scatter, count)),
        places_of_indices(context->memory, scatter, hlo_rank(index_update_of(scatter, 0))));
    for (int i = 0; i < count; i++) {
        reads[i] = made;
        reads[count + 1 + i] = kept;
    }
}

/* Lines are independent of one another, and a prefix of a scan needs only that of its operands. */
static bool is_passed_back(const hlo_instruction *x, region_limit limit)
{
    if (x->opcode != HLO_ACCUMULATE)
        return limit.dimension == 0 && x->opcode != HLO_DFT && x->opcode != HLO_ELIMINATE;
    const int64_t axis = x->attributes->dimensions.items[0];
    return limit.dimension != axis ||
           (!x->attributes->is_reverse && limit.stride * limit.period == hlo_lines_of(x).length);
}

static void line_reads(const region_context *context, const hlo_instruction *x, region made,
                       region *reads)
{
    const hlo_instruction *live = hlo_live_length(x);
    const size_formula *length = live ? size_in(context, live) : NULL;
    for (int i = 0; i < x->operands.count; i++) {
        if (hlo_rank(hlo_operand(x, i)) == 0)
            continue;
        FOR_EACH (limit, &made)
            if (is_passed_back(x, *limit))
                PUSH(context->memory, &reads[i], *limit);
        const bool is_counts = x->opcode == HLO_PARTITION && i == 1;
        if (length && !is_counts)
            PUSH(context->memory, &reads[i], {1, 1, hlo_lines_of(x).length, length});
    }
}

static region *operand_regions(const region_context *context, const hlo_instruction *x, region made)
{
    region *reads = NEW_ARRAY(context->memory, region, x->operands.count);
    const hlo_opcode opcode = x->opcode;
    if (hlo_opcode_is(opcode, HLO_ELEMENTWISE) || opcode == HLO_DOMAIN || opcode == HLO_OPT_BARRIER)
        for (int i = 0; i < x->operands.count; i++)
            reads[i] = made;
    else if (opcode == HLO_RESHAPE)
        *reads = region_reshaped(context, made, hlo_sizes(x), hlo_sizes(hlo_operand(x, 0)));
    else if (opcode == HLO_SCATTER)
        scatter_reads(context, x, made, reads);
    else if (hlo_opcode_is(opcode, HLO_ON_LINES))
        line_reads(context, x, made, reads);
    else if (opcode == HLO_GATHER ||
             (made.count && (hlo_opcode_is(opcode, HLO_MOVES) || index_is_reduction(x))))
        regions_read(context, x, made, reads);
    if (opcode == HLO_SELECT)
        reads[1] = region_intersection(context, region_where(context, hlo_operand(x, 0)), made);
    /* A wild index is clamped to the bounds, which may be past the end of a caller's array. */
    if (opcode == HLO_GATHER && x->attributes->mark != HLO_MARK_READS_DENSE)
        reads[1] = indices_read(context, x, made);
    return reads;
}

/* This is the one mark that a kernel has to obey, so those that are fused already are left alone.
 */
static void limit_terms(const walk *self, hlo_instruction *product, region *reads)
{
    const region_context *context = self->context;
    hlo_module *module = product->parent->module;
    if (self->is_fused || !is_worth_tiling(context->memory, product, &(index_matrix){0}))
        return;
    const live_terms live = find_live_terms(context, product);
    const hlo_list list = list_limits(context, module, live.steps);
    if (live.steps.count == 0 || hlo_limit_count(list) < live.steps.count)
        return;
    editable_attributes(product)->live_terms = hlo_list_copy(module->memory, list);
    for (int side = 0; side < 2; side++)
        reads[side] = region_intersection(context, live.reads[side], reads[side]);
}

static void walk_array(const walk *self, hlo_instruction *x)
{
    const need *results = needs_of_results(self, x);
    need made = {0};
    for (int i = 0; i < hlo_result_count(x); i++)
        made = either(self->context, made, results[i]);
    region *reads = operand_regions(self->context, x, made.part);
    if (x->opcode == HLO_DOT || x->opcode == HLO_CONVOLUTION)
        limit_terms(self, x, reads);
    for (int i = 0; i < x->operands.count; i++)
        want(self, hlo_operand(x, i), (need){true, reads[i]});
    if (x->opcode == HLO_SCATTER || x->opcode == HLO_DYNAMIC_UPDATE_SLICE)
        mark(self->context, x, reads[x->opcode == HLO_SCATTER ? x->operands.count - 1 : 1]);
    else if (x->opcode != HLO_PARAMETER && x->opcode != HLO_CALL && !hlo_is_free_to_repeat(x))
        mark(self->context, x, made.part);
}

/* With no `results`, all of each is needed. */
static walk walk_back(const region_context *context, hlo_computation *computation,
                      const need *results, bool is_fused)
{
    const walk self = {context, computation,
                       NEW_ARRAY(context->memory, need, computation->id_limit), is_fused};
    const hlo_instruction *root = computation->root;
    for (int i = 0; root->opcode == HLO_TUPLE && i < root->operands.count; i++)
        want(&self, hlo_operand(root, i), results ? results[i] : everything);
    want(&self, root, results && !hlo_is_tuple(root->shape) ? *results : everything);
    for (hlo_instructions order = hlo_post_order(context->memory, computation); order.count;) {
        hlo_instruction *x = POP(&order);
        switch (x->opcode) {
        case HLO_WHILE: walk_loop(&self, x); break;
        case HLO_CONDITIONAL: walk_branches(&self, x); break;
        case HLO_FUSION: walk_fusion(&self, x); break;
        case HLO_GET_TUPLE_ELEMENT: mark(context, x, self.needs[x->id].part); break;
        case HLO_TUPLE: break; /* its user has seen to its elements */
        default: walk_array(&self, x);
        }
    }
    return self;
}

bool mark_needed_elements(pass_context *pass)
{
    hlo_module *module = pass->module;
    if (!module->sizes || module->run_sizes.count == 0)
        return true;
    const region_context context = {pass->scratch, module, &module->sizes->formulas,
                                    index_context_create(pass->scratch)};
    walk_back(&context, module->entry, NULL, false);
    pass->changed = true;
    return module->run_sizes.count <= MAX_RUN_SIZES ||
           diagnose(pass->error, module->entry->root->origin.where,
                    "the program uses %d different sizes that vary, and the limit is %d",
                    module->run_sizes.count, MAX_RUN_SIZES);
}
