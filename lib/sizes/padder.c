/* The table of rules, and what they are made of. */
#include "sizes/padder.h"

#include "expand/vocabulary.h"
#include "hlo/infer.h"

typedef const size_formula *formula;

padder padder_for(hlo_builder *builder, arena *memory, const char *operation)
{
    size_table *table = builder->computation->module->sizes;
    return (padder){builder, table, &table->formulas, memory, operation};
}

bounded_list cannot_vary(const padder *self, const char *what)
{
    diagnose(self->builder->error, self->builder->origin.where,
             "%s: %s cannot vary at run time; give --shape one value for it", self->operation,
             what);
    return (bounded_list){0};
}

static void require(const padder *self, formula x, const char *relation, formula y, formula holds)
{
    const hlo_origin *origin = &self->builder->origin;
    arena *memory = self->formulas->memory;
    if (size_range_of(self->formulas, holds).high <= 0) {
        diagnose(self->builder->error, origin->where, "%s: suits none of the sizes from --shape",
                 self->operation);
        return;
    }
    const char *place = origin->source_file ? arena_format(memory, " at %s:%d", origin->source_file,
                                                           origin->source_line)
                                            : "";
    size_requirement requirement = {
        holds,
        arena_format(memory, "the %s%s needs one size to be %s another, and they are {0} and {1}",
                     self->operation, place, relation)};
    PUSH(memory, &requirement.values, x);
    PUSH(memory, &requirement.values, y);
    require_of_sizes(self->table, requirement);
}

void require_at_most(const padder *self, formula x, formula y)
{
    if (x != y)
        require(self, x, "at most", y, size_not(self->formulas, size_less(self->formulas, y, x)));
}

void require_equal(const padder *self, formula x, formula y)
{
    if (x != y)
        require(self, x, "equal to", y, size_equal(self->formulas, x, y));
}

hlo_list all_dimensions(const padder *self, size_list sizes)
{
    return hlo_list_range(self->memory, 0, sizes.count);
}

bounded_list one_result(const padder *self, bounded result)
{
    return (bounded_list){COPY_ARRAY(self->memory, &result, 1), 1, 1};
}

bounded fitted(const padder *self, hlo_instruction *x, size_list sizes)
{
    hlo_builder *builder = self->builder;
    for (int i = 0; i < sizes.count && !builder->error->failed; i++) {
        const int64_t bound = size_bound(self->formulas, sizes.items[i]), size = hlo_size(x, i);
        if (size > bound)
            x = hlo_slice_along(builder, x, i, 0, bound);
        else if (size < bound)
            x = hlo_pad_along(builder, x, hlo_scalar_bits(builder, hlo_type_of(x), 0), i, 0,
                              bound - size);
    }
    return (bounded){x, sizes};
}

static void resize(const padder *self, bounded *x, int64_t dimension, formula size)
{
    if (x->sizes.items[dimension] != size)
        *x = fitted(self, x->array, size_list_with(self->formulas, x->sizes, dimension, size));
}

void unify(const padder *self, bounded *x, int64_t x_dimension, bounded *y, int64_t y_dimension)
{
    formula a = x->sizes.items[x_dimension], b = y->sizes.items[y_dimension];
    require_equal(self, a, b);
    const bool keeps_first =
        !size_varies(a) ||
        (size_varies(b) && size_bound(self->formulas, a) <= size_bound(self->formulas, b));
    resize(self, x, x_dimension, keeps_first ? a : b);
    resize(self, y, y_dimension, keeps_first ? a : b);
}

void unify_all(const padder *self, bounded_list arrays, int64_t except)
{
    for (int sweep = 0; sweep < 2; sweep++) { /* the first gathers the choices in one array */
        bounded *first = NULL;
        FOR_EACH (each, &arrays) {
            first = first || !each->sizes.count ? first : each;
            for (int i = 0; i < each->sizes.count; i++)
                if (i != except)
                    unify(self, first, i, each, i);
        }
    }
}

hlo_instruction *build_is_live(const padder *self, size_list sizes, hlo_list dimensions)
{
    hlo_builder *builder = self->builder;
    const hlo_list bounds = size_bounds(self->formulas, sizes);
    hlo_instruction *all = NULL;
    FOR_EACH (dimension, &dimensions) {
        if (!size_varies(sizes.items[*dimension]))
            continue;
        const hlo_type type = index_type(bounds.items[*dimension]);
        hlo_instruction *positions = hlo_iota(builder, type, HLO_LIST(bounds.items[*dimension]), 0);
        hlo_instruction *is_live = hlo_compare(builder, HLO_LT, positions,
                                               build_size(builder, sizes.items[*dimension], type));
        is_live = hlo_broadcast(builder, is_live, bounds, HLO_LIST(*dimension));
        all = all ? hlo_binary(builder, HLO_AND, all, is_live) : is_live;
    }
    return all;
}

hlo_instruction *masked(const padder *self, bounded x, hlo_list dimensions, hlo_instruction *filler)
{
    hlo_instruction *is_live = build_is_live(self, x.sizes, dimensions);
    if (!is_live)
        return x.array;
    filler = filler ? filler : hlo_scalar_bits(self->builder, hlo_type_of(x.array), 0);
    return hlo_select(self->builder, is_live, x.array, filler);
}

/* Requests */

/* The shape whose sizes a request gives, if any. */
static const hlo_shape *given_shape(const hlo_request *request)
{
    const hlo_opcode opcode = request->opcode;
    if (opcode == HLO_RNG_BIT_GENERATOR && request->shape->elements.count == 2)
        return request->shape->elements.items[1];
    return opcode == HLO_BROADCAST || opcode == HLO_RESHAPE || opcode == HLO_IOTA ||
                   opcode == HLO_RNG
               ? request->shape
               : NULL;
}

typedef struct {
    size_list *formulas;
    hlo_list *numbers;
} list_pair;

enum { PAIR_COUNT = 5 };

/* Where each of the formulas stands among the attributes. `other` serves those that do not. */
static void pair_lists(bounded_request *request, hlo_list *other, list_pair pairs[PAIR_COUNT])
{
    const hlo_opcode opcode = request->request.opcode;
    hlo_attributes *numbers = &request->request.attributes;
    size_attributes *given = &request->given;
    const bool is_pad = opcode == HLO_PAD;
    pairs[0] =
        (list_pair){&given->sizes, given_shape(&request->request) || opcode == HLO_TOPK ? other
                                   : opcode == HLO_GATHER || opcode == HLO_DYNAMIC_SLICE
                                       ? &numbers->slice_sizes
                                       : &numbers->window.sizes};
    pairs[1] = (list_pair){&given->starts, &numbers->starts};
    pairs[2] = (list_pair){&given->limits, &numbers->limits};
    pairs[3] =
        (list_pair){&given->low, is_pad ? &numbers->padding_low : &numbers->window.padding_low};
    pairs[4] =
        (list_pair){&given->high, is_pad ? &numbers->padding_high : &numbers->window.padding_high};
}

static void fill_formulas(const padder *self, bounded_request *request)
{
    hlo_fill_defaults(self->memory, request->request.opcode, &request->request.attributes);
    const hlo_shape *shape = given_shape(&request->request);
    hlo_list other = shape ? shape->sizes : (hlo_list){&request->request.attributes.k, 1};
    list_pair pairs[PAIR_COUNT];
    pair_lists(request, &other, pairs);
    for (int i = 0; i < PAIR_COUNT; i++)
        if (pairs[i].formulas->count == 0)
            *pairs[i].formulas = size_list_of(self->formulas, *pairs[i].numbers);
}

/* At some values of the symbols, or with NULL at the greatest that each formula has. */
static hlo_list values_of(const padder *self, size_list list, const int64_t *symbols)
{
    int64_t *values = NEW_ARRAY(self->memory, int64_t, list.count);
    for (int i = 0; i < list.count; i++)
        values[i] = symbols ? size_value_at(self->formulas, list.items[i], symbols)
                            : size_range_of(self->formulas, list.items[i]).high;
    return (hlo_list){values, list.count};
}

static hlo_request static_request(const padder *self, bounded_request request,
                                  const int64_t *symbols)
{
    hlo_request *made = &request.request;
    hlo_list other = HLO_NO_LIST;
    list_pair pairs[PAIR_COUNT];
    pair_lists(&request, &other, pairs);
    for (int i = 0; i < PAIR_COUNT; i++)
        *pairs[i].numbers = values_of(self, *pairs[i].formulas, symbols);
    const hlo_shape *shape = given_shape(made);
    if (shape && hlo_is_array(shape)) {
        const hlo_shape *results[] = {request.operands.count ? request.operands.items->array->shape
                                                             : NULL,
                                      hlo_array_shape(self->memory, shape->type, other)};
        made->shape = shape == made->shape ? results[1] : hlo_tuple_shape(self->memory, results, 2);
    }
    made->attributes.k = made->opcode == HLO_TOPK ? other.items[0] : made->attributes.k;
    made->operands = (hlo_instructions){0};
    FOR_EACH (operand, &request.operands)
        PUSH(self->memory, &made->operands, operand->array);
    return *made;
}

bounded_list build_at_bounds(const padder *self, const bounded_request *request, size_list sizes)
{
    const hlo_request at_bounds = static_request(self, *request, NULL);
    const hlo_instructions arrays =
        unpack_results(self->builder, hlo_build(self->builder, &at_bounds));
    bounded_list results = {0};
    FOR_EACH (array, &arrays)
        PUSH(self->memory, &results, fitted(self, *array, sizes));
    return results;
}

static bool is_valid_at(const padder *self, const bounded_request *request, const int64_t *symbols,
                        diagnostic *error)
{
    const hlo_request sized = static_request(self, *request, symbols);
    for (int i = 0; i < sized.operands.count; i++) {
        hlo_instruction **operand = &sized.operands.items[i];
        *operand = COPY_ARRAY(self->memory, *operand, 1);
        if (hlo_is_array((*operand)->shape))
            (*operand)->shape =
                hlo_array_shape(self->memory, hlo_type_of(*operand),
                                values_of(self, request->operands.items[i].sizes, symbols));
    }
    const hlo_instruction draft = {.opcode = sized.opcode,
                                   .shape = sized.shape,
                                   .attributes = &sized.attributes,
                                   .operands = sized.operands,
                                   .called = sized.called,
                                   .origin = self->builder->origin};
    return hlo_infer_shape(self->memory, &draft, error);
}

/* The usual inference checks the ranks, types and dimension numbers, so that no rule has to. */
static bool check_at_some_sizes(const padder *self, const bounded_request *request)
{
    enum { MOST_SAMPLES = 64 };
    int64_t symbols[MAX_SIZE_SYMBOLS];
    for (int number = 0; number < MOST_SAMPLES; number++) {
        sample_sizes(self->table, number, symbols);
        if (is_valid_at(self, request, symbols, &(diagnostic){.failed = true}))
            return true;
    }
    sample_sizes(self->table, 1, symbols);
    return is_valid_at(self, request, symbols, self->builder->error);
}

static bounded_list bounded_elementwise(const padder *self, bounded_request *request)
{
    unify_all(self, request->operands, -1);
    size_list sizes = {0};
    FOR_EACH (operand, &request->operands)
        sizes = operand->sizes.count ? operand->sizes : sizes;
    return build_at_bounds(self, request, sizes);
}

/* Between types of different widths, the narrower has one more dimension. */
static bounded_list bounded_bitcast(const padder *self, bounded_request *request)
{
    size_list sizes = request->operands.items->sizes;
    const int from = hlo_type_bits(hlo_type_of(request->operands.items->array));
    const int to = hlo_type_bits(request->request.shape->type);
    sizes.capacity = sizes.count;
    if (from > to)
        PUSH(self->memory, &sizes, size_constant(self->formulas, from / to));
    else if (from < to && size_varies(POP(&sizes)))
        return cannot_vary(self, "the dimension that makes up one element");
    return build_at_bounds(self, request, sizes);
}

static bounded_list as_given(const padder *self, bounded_request *request)
{
    return build_at_bounds(self, request, request->given.sizes);
}

static bounded_list as_first_operand(const padder *self, bounded_request *request)
{
    return build_at_bounds(self, request, request->operands.items->sizes);
}

static bounded_rule *const rules[HLO_OPCODE_COUNT] = {
    [HLO_BATCH_NORM_INFERENCE] = as_first_operand,
    [HLO_BITCAST_CONVERT] = bounded_bitcast,
    [HLO_BROADCAST] = bounded_broadcast,
    [HLO_CHOLESKY] = bounded_triangular,
    [HLO_CONCATENATE] = bounded_concatenate,
    [HLO_CONVOLUTION] = bounded_convolution,
    [HLO_DOT] = bounded_dot,
    [HLO_DYNAMIC_SLICE] = bounded_dynamic_slice,
    [HLO_DYNAMIC_UPDATE_SLICE] = bounded_update_slice,
    [HLO_FFT] = bounded_fft,
    [HLO_GATHER] = bounded_gather,
    [HLO_IOTA] = as_given,
    [HLO_MAP] = bounded_elementwise,
    [HLO_PAD] = bounded_pad,
    [HLO_REDUCE] = bounded_reduce,
    [HLO_REDUCE_WINDOW] = bounded_reduce_window,
    [HLO_RESHAPE] = bounded_reshape,
    [HLO_REVERSE] = bounded_reverse,
    [HLO_RNG] = as_given,
    [HLO_RNG_BIT_GENERATOR] = bounded_random_bits,
    [HLO_SCAN] = bounded_scan,
    [HLO_SCATTER] = bounded_scatter,
    [HLO_SELECT_AND_SCATTER] = bounded_select_and_scatter,
    [HLO_SLICE] = bounded_slice,
    [HLO_SORT] = bounded_sort,
    [HLO_TOPK] = bounded_top_k,
    [HLO_TRANSPOSE] = bounded_transpose,
    [HLO_TRIANGULAR_SOLVE] = bounded_triangular,
};

bounded_list build_bounded(const padder *self, bounded_request request)
{
    const hlo_opcode opcode = request.request.opcode;
    bounded_rule *rule = rules[opcode]                            ? rules[opcode]
                         : hlo_opcode_is(opcode, HLO_ELEMENTWISE) ? bounded_elementwise
                                                                  : NULL;
    if (!rule)
        return cannot_vary(self, "the size of an operand");
    if (self->builder->error->failed)
        return (bounded_list){0};
    fill_formulas(self, &request);
    const bounded_list results =
        check_at_some_sizes(self, &request) ? rule(self, &request) : (bounded_list){0};
    return self->builder->error->failed ? (bounded_list){0} : results;
}
