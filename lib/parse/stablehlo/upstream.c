/* MLIR's own dialects, in which torch-mlir and TensorFlow compute sizes and scalars. A scalar is an
 * array with no dimensions, an index is s64, a shape is a list of those, and a witness is a pred.
 * The shape dialect is worked out on the spot, in formulas if sizes vary. */
#include "parse/stablehlo/translator.h"

#include "base/integer.h"
#include "parse/stablehlo/arith.h"

static hlo_instruction *sizes_constant(site *at, hlo_list sizes, bool is_scalar)
{
    arena *memory = hlo_builder_memory(&at->builder);
    hlo_literal *literal = hlo_literal_create(
        memory, hlo_array_shape(memory, HLO_S64, is_scalar ? HLO_NO_LIST : HLO_LIST(sizes.count)));
    for (int i = 0; i < sizes.count; i++)
        hlo_literal_set_bits(literal, i, (uint64_t)sizes.items[i]);
    return hlo_constant(&at->builder, literal);
}

static hlo_instruction *index_constant(site *at, int64_t value)
{
    return sizes_constant(at, HLO_LIST(value), true);
}

/* shape */

static hlo_instruction *build_shape(site *at, size_list sizes)
{
    return build_size_values(&at->builder, sizes, &(hlo_shape){HLO_S64, HLO_LIST(sizes.count)});
}

static hlo_instruction *shape_of(site *at)
{
    return run_shape_of(at->context, operand(at, 0))
               ? build_shape(at, run_sizes_of(at->context, operand(at, 0)))
               : sizes_constant(at, hlo_sizes(operand(at, 0)), false);
}

static hlo_instruction *constant_shape(site *at)
{
    return sizes_constant(at, mlir_integers(at->tree, required_attribute(at, "shape|#0")), false);
}

static hlo_instruction *constant_size(site *at)
{
    return index_constant(at, mlir_integer(at->tree, required_attribute(at, "value|#0")));
}

static hlo_instruction *item_of(site *at, hlo_list list, size_list formulas)
{
    const int64_t position = known_scalar(at, operand(at, 1));
    if (position < 0 || position >= list.count)
        return site_fails(at, "this dimension is out of range");
    return formulas.count ? build_size(&at->builder, formulas.items[position], HLO_S64)
                          : index_constant(at, list.items[position]);
}

static hlo_instruction *size_of_dimension(site *at)
{
    return item_of(at, hlo_sizes(operand(at, 0)), run_sizes_of(at->context, operand(at, 0)));
}

static hlo_instruction *extent_of(site *at)
{
    size_list formulas;
    const hlo_list extents = varying_integers(at, operand(at, 0), &formulas);
    return item_of(at, extents, formulas);
}

static hlo_instruction *rank_of_array(site *at)
{
    return index_constant(at, hlo_rank(operand(at, 0)));
}

static hlo_instruction *rank_of_shape(site *at)
{
    return index_constant(at, hlo_element_count(operand(at, 0)->shape));
}

static hlo_instruction *count_elements(site *at)
{
    return hlo_reduce(&at->builder, HLO_MULTIPLY, operand(at, 0), HLO_LIST(0));
}

/* What all the operands broadcast to, as in NumPy. Fails, with no error, if there is no such shape.
 */
static bool broadcast_shapes(site *at, hlo_list *all)
{
    arena *scratch = at->context->scratch;
    *all = HLO_NO_LIST;
    FOR_EACH (each, &at->request.operands) {
        const hlo_list sizes = known_integers(at, *each);
        const int added = (int)maximum(sizes.count - all->count, 0);
        *all = hlo_list_join(scratch, hlo_list_repeat(scratch, 1, added), *all);
        for (int i = 0, place = all->count - sizes.count; i < sizes.count; i++, place++) {
            REQUIRE(sizes.items[i] == 1 || all->items[place] == 1 ||
                    all->items[place] == sizes.items[i]);
            if (sizes.items[i] != 1)
                *all = hlo_list_with(scratch, *all, place, sizes.items[i]);
        }
    }
    return true;
}

static bool has_varying_operand(site *at)
{
    FOR_EACH (each, &at->request.operands)
        if (is_varying_size(at->context, *each))
            return true;
    return false;
}

/* The same in formulas. Sets the conditions that the operands do broadcast, and that they are
 * equal.
 */
static size_list broadcast_formulas(site *at, const size_formula **broadcasts,
                                    const size_formula **are_equal)
{
    size_context *formulas = formulas_of(at->context);
    const size_formula *one = *broadcasts = *are_equal = size_constant(formulas, 1);
    int rank = 0;
    FOR_EACH (each, &at->request.operands)
        rank = (int)maximum(rank, varying_integers(at, *each, &(size_list){0}).count);
    const size_list all = size_list_of(formulas, hlo_list_repeat(at->context->scratch, 1, rank));
    for (int sweep = 0; sweep < 2; sweep++)
        FOR_EACH (each, &at->request.operands) {
            const size_list sizes = size_values(at->context, *each);
            *are_equal = size_affine(formulas, sizes.count == rank, *are_equal, 0);
            for (int i = 0; i < sizes.count; i++) {
                const size_formula **whole = &all.items[rank - sizes.count + i];
                *whole = broadcast_size(at, *whole, sizes.items[i]);
                const size_formula *is_whole =
                    sweep ? size_equal(formulas, sizes.items[i], *whole) : one;
                *are_equal = size_multiply(formulas, *are_equal, is_whole);
                *broadcasts = size_multiply(
                    formulas, *broadcasts,
                    size_maximum(formulas, is_whole, size_equal(formulas, sizes.items[i], one)));
            }
        }
    return all;
}

static hlo_instruction *broadcast_shape(site *at)
{
    const size_formula *ignored[2];
    if (has_varying_operand(at))
        return build_shape(at, broadcast_formulas(at, &ignored[0], &ignored[1]));
    hlo_list all;
    return broadcast_shapes(at, &all) ? sizes_constant(at, all, false)
                                      : site_fails(at, "these shapes do not broadcast");
}

static hlo_instruction *build_condition(site *at, bool asks_for_equality)
{
    const size_formula *conditions[2];
    broadcast_formulas(at, &conditions[0], &conditions[1]);
    return build_size(&at->builder, conditions[asks_for_equality], HLO_PRED);
}

static hlo_instruction *is_broadcastable(site *at)
{
    return has_varying_operand(at)
               ? build_condition(at, false)
               : hlo_scalar(&at->builder, HLO_PRED, broadcast_shapes(at, &(hlo_list){0}));
}

static hlo_instruction *are_equal(site *at)
{
    if (has_varying_operand(at))
        return build_condition(at, true);
    bool equal = true;
    FOR_EACH (each, &at->request.operands)
        equal &= hlo_list_equal(known_integers(at, *each), known_integers(at, operand(at, 0)));
    return hlo_scalar(&at->builder, HLO_PRED, equal);
}

/* Each operand is a condition on sizes. */
static hlo_instruction *require_all(site *at)
{
    const char *message = mlir_string(at->tree, attribute(at, "msg|#0"));
    FOR_EACH (each, &at->request.operands)
        if (is_varying_size(at->context, *each))
            require_holds(at, *each,
                          *message ? message : "the sizes of the arrays do not suit one another",
                          (size_list){0});
        else if (!known_scalar(at, *each))
            return site_fails(at, "%s", *message ? message : "does not hold for these sizes");
    return at->source->results.count ? hlo_scalar(&at->builder, HLO_PRED, 1)
                                     : hlo_tuple(&at->builder, (hlo_instructions){0});
}

static hlo_instruction *assume(site *at)
{
    return require_all(at) ? translate_inline_region(at) : NULL;
}

/* tensor */

static hlo_instruction *from_elements(site *at)
{
    const hlo_instructions elements = at->request.operands;
    const hlo_shape *type = at->request.shape;
    const bool is_shape = type == &mlir_unwritten_type;
    if (!elements.count)
        return is_shape ? sizes_constant(at, HLO_NO_LIST, false)
                        : hlo_splat(&at->builder, type->type, type->sizes, 0);
    FOR_EACH (each, &elements)
        *each = hlo_reshape(&at->builder, *each, HLO_LIST(1));
    hlo_instruction *list = hlo_concatenate(&at->builder, elements, 0);
    return is_shape ? list : hlo_reshape(&at->builder, list, type->sizes);
}

static hlo_instruction *extract(site *at)
{
    const hlo_instructions indices = {at->request.operands.items + 1,
                                      at->request.operands.count - 1};
    const hlo_list ones = hlo_list_repeat(at->context->scratch, 1, hlo_rank(operand(at, 0)));
    return hlo_reshape(&at->builder, hlo_dynamic_slice(&at->builder, operand(at, 0), indices, ones),
                       HLO_NO_LIST);
}

/* Its operands are the element, the array and the indices. */
static hlo_instruction *insert(site *at)
{
    const hlo_instructions indices = {at->request.operands.items + 2,
                                      at->request.operands.count - 2};
    const hlo_list ones = hlo_list_repeat(at->context->scratch, 1, hlo_rank(operand(at, 1)));
    return hlo_dynamic_update_slice(&at->builder, operand(at, 1),
                                    hlo_reshape(&at->builder, operand(at, 0), ones), indices);
}

/* `list` with the value of an operand, from `*next` on, for each item that is `open`. */
static hlo_list filled(site *at, hlo_list list, int64_t open, int *next)
{
    for (int i = 0; i < list.count; i++) {
        if (list.items[i] != open)
            continue;
        if (*next == at->request.operands.count) {
            site_fails(at, "has too few operands");
            return HLO_NO_LIST;
        }
        list =
            hlo_list_with(at->context->scratch, list, i, known_scalar(at, operand(at, (*next)++)));
    }
    return list;
}

/* [2, %n], or in the generic form a list that has the least integer for each operand. */
static hlo_list mixed_list(site *at, const char *names, int *next)
{
    const span value = required_attribute(at, names);
    if (!mlir_has(value) || *value.characters != '[')
        return filled(at, mlir_integers(at->tree, value), INT64_MIN, next);
    const mlir_items items = mlir_items_of(at->tree, value);
    int64_t *numbers = NEW_ARRAY(at->context->scratch, int64_t, items.count);
    for (int i = 0; i < items.count; i++)
        numbers[i] =
            *items.items[i].characters == '%' ? INT64_MIN : mlir_integer(at->tree, items.items[i]);
    return filled(at, (hlo_list){numbers, items.count}, INT64_MIN, next);
}

/* An empty tensor may hold anything. */
static hlo_instruction *fill(site *at)
{
    const bool has_value = at->rule->least_operands;
    int next = has_value;
    const hlo_list sizes = filled(at, at->request.shape->sizes, MLIR_DYNAMIC, &next);
    hlo_instruction *value =
        has_value ? operand(at, 0) : hlo_scalar(&at->builder, at->request.shape->type, 0);
    return hlo_broadcast(&at->builder, value, sizes, HLO_NO_LIST);
}

/* The result's sizes are those written, with at most one that is left to follow from them. */
static hlo_instruction *reshape_as_written(site *at, hlo_instruction *x)
{
    arena *scratch = at->context->scratch;
    hlo_list sizes = at->request.shape->sizes;
    const int open = hlo_list_find(sizes, MLIR_DYNAMIC);
    if (open >= 0) {
        const int64_t rest = hlo_list_product(hlo_list_with(scratch, sizes, open, 1));
        sizes = hlo_list_with(scratch, sizes, open, rest ? hlo_element_count(x->shape) / rest : 0);
    }
    return hlo_reshape(&at->builder, x, sizes);
}

static hlo_instruction *collapse_shape(site *at)
{
    const hlo_instruction *x = operand(at, 0);
    const mlir_items groups = mlir_items_of(at->tree, required_attribute(at, "reassociation|#0"));
    int64_t *sizes = NEW_ARRAY(at->context->scratch, int64_t, groups.count);
    const size_list own = run_sizes_of(at->context, x);
    size_list formulas = {0};
    for (int i = 0, first = 0; i < groups.count; i++) {
        const int count = mlir_integers(at->tree, groups.items[i]).count;
        if (first + count > hlo_rank(x))
            return site_fails(at, "its groups have too many dimensions");
        sizes[i] = hlo_list_product((hlo_list){hlo_sizes(x).items + first, count});
        if (own.count)
            PUSH(
                at->context->scratch, &formulas,
                size_list_product(formulas_of(at->context), (size_list){own.items + first, count}));
        first += count;
    }
    return reshape_sized(at, operand(at, 0), (hlo_list){sizes, groups.count}, formulas);
}

/* Older versions of MLIR leave out `output_shape [...]`. */
static hlo_instruction *expand_shape(site *at)
{
    static const char *const names = "static_output_shape|#2";
    return mlir_has(attribute(at, names))
               ? hlo_reshape(&at->builder, operand(at, 0), mixed_list(at, names, &(int){1}))
               : reshape_as_written(at, operand(at, 0));
}

/* The result may leave out dimensions of size 1. */
static hlo_instruction *extract_slice(site *at)
{
    int next = 1;
    const hlo_list starts = mixed_list(at, "static_offsets|#0", &next);
    const hlo_list sizes = mixed_list(at, "static_sizes|#1", &next);
    const hlo_list strides = mixed_list(at, "static_strides|#2", &next);
    if (sizes.count != starts.count || strides.count != starts.count)
        return site_fails(at, "needs an offset, a size and a stride for each dimension");
    int64_t *limits = NEW_ARRAY(at->context->scratch, int64_t, starts.count);
    for (int i = 0; i < starts.count; i++) {
        int64_t last = -1;
        if (sizes.items[i] < 0 ||
            (sizes.items[i] &&
             __builtin_mul_overflow(sizes.items[i] - 1, strides.items[i], &last)) ||
            __builtin_add_overflow(starts.items[i], last, &last) || last == INT64_MAX)
            return site_fails(at, "this slice is out of range");
        limits[i] = last + 1;
    }
    hlo_instruction *slice =
        hlo_slice(&at->builder, operand(at, 0), starts, (hlo_list){limits, starts.count}, strides);
    return at->request.shape->sizes.count == sizes.count ? slice : reshape_as_written(at, slice);
}

/* The pretty form's first attribute is the word "into". */
static hlo_instruction *insert_slice(site *at)
{
    arena *scratch = at->context->scratch;
    int next = 2;
    const hlo_list starts = mixed_list(at, "static_offsets|#1", &next);
    const hlo_list sizes = mixed_list(at, "static_sizes|#2", &next);
    const hlo_list strides = mixed_list(at, "static_strides|#3", &next);
    const int rank = hlo_rank(operand(at, 1));
    if (starts.count != rank || sizes.count != rank ||
        !hlo_list_equal(strides, hlo_list_repeat(scratch, 1, rank)))
        return site_fails(at, "needs an offset, a size and a stride of 1 for each dimension");
    hlo_instructions indices = {0};
    for (int i = 0; i < rank; i++) {
        if (starts.items[i] < 0 || sizes.items[i] > hlo_size(operand(at, 1), i) - starts.items[i])
            return site_fails(at, "this slice is out of range");
        PUSH(scratch, &indices, index_constant(at, starts.items[i]));
    }
    return hlo_dynamic_update_slice(&at->builder, operand(at, 1),
                                    hlo_reshape(&at->builder, operand(at, 0), sizes), indices);
}

static hlo_instruction *concatenate(site *at)
{
    const int64_t dimension = mlir_integer(at->tree, required_attribute(at, "dim|#1"));
    at->request.attributes.dimensions = hlo_list_repeat(at->context->scratch, dimension, 1);
    return build_request(at);
}

/* clang-format off */
static const operation_rule rules[] = {
    {"cf.assert", HLO_TUPLE, 1, require_all},

    /* Those that have HLO's name need no row. */
    {"math.absf", HLO_ABS},          {"math.absi", HLO_ABS},
    {"math.cos", HLO_COSINE},        {"math.sin", HLO_SINE},
    {"math.exp", HLO_EXPONENTIAL},   {"math.expm1", HLO_EXPONENTIAL_MINUS_ONE},
    {"math.powf", HLO_POWER},        {"math.log1p", HLO_LOG_PLUS_ONE},
    {"math.round", HLO_ROUND_NEAREST_AFZ},
    {"math.roundeven", HLO_ROUND_NEAREST_EVEN},

    {"shape.const_shape", HLO_CONSTANT, 0, constant_shape},
    {"shape.const_size", HLO_CONSTANT, 0, constant_size},
    {"shape.const_witness", HLO_CONSTANT, 0, translate_constant},
    {"shape.shape_of", HLO_GET_DIMENSION_SIZE, 1, shape_of},
    {"shape.dim", HLO_GET_DIMENSION_SIZE, 2, size_of_dimension},
    {"shape.get_extent", HLO_CONSTANT, 2, extent_of},
    {"shape.rank", HLO_CONSTANT, 1, rank_of_shape},
    {"shape.num_elements", HLO_REDUCE, 1, count_elements},
    {"shape.broadcast", HLO_CONSTANT, 1, broadcast_shape},
    {"shape.from_extents", HLO_CONCATENATE, 0, from_elements},
    {"shape.add", HLO_ADD},          {"shape.mul", HLO_MULTIPLY},
    {"shape.max", HLO_MAXIMUM},      {"shape.min", HLO_MINIMUM},
    {"shape.div", HLO_DIVIDE, 2, divide_rounding},
    {"shape.any", HLO_COPY, 1, translate_identity},
    {"shape.from_extent_tensor", HLO_COPY, 1, translate_identity},
    {"shape.to_extent_tensor", HLO_COPY, 1, translate_identity},
    {"shape.index_to_size", HLO_COPY, 1, translate_identity},
    {"shape.size_to_index", HLO_COPY, 1, translate_identity},
    {"shape.shape_eq", HLO_CONSTANT, 1, are_equal},
    {"shape.cstr_eq", HLO_CONSTANT, 1, are_equal},
    {"shape.is_broadcastable", HLO_CONSTANT, 1, is_broadcastable},
    {"shape.cstr_broadcastable", HLO_CONSTANT, 1, is_broadcastable},
    {"shape.cstr_require", HLO_CONSTANT, 1, require_all},
    {"shape.assuming_all", HLO_CONSTANT, 0, require_all},
    {"shape.assuming", HLO_CALL, 1, assume},

    {"tensor.cast", HLO_COPY, 1, translate_identity},
    {"tensor.dim", HLO_GET_DIMENSION_SIZE, 2, size_of_dimension},
    {"tensor.rank", HLO_GET_DIMENSION_SIZE, 1, rank_of_array},
    {"tensor.empty", HLO_BROADCAST, 0, fill},
    {"tensor.splat", HLO_BROADCAST, 1, fill},
    {"tensor.from_elements", HLO_CONCATENATE, 0, from_elements},
    {"tensor.concat", HLO_CONCATENATE, 1, concatenate},
    {"tensor.extract", HLO_DYNAMIC_SLICE, 1, extract},
    {"tensor.extract_slice", HLO_SLICE, 1, extract_slice},
    {"tensor.insert", HLO_DYNAMIC_UPDATE_SLICE, 2, insert},
    {"tensor.insert_slice", HLO_DYNAMIC_UPDATE_SLICE, 2, insert_slice},
    {"tensor.reshape", HLO_RESHAPE, 2, translate_dynamic_result},
    {"tensor.collapse_shape", HLO_RESHAPE, 1, collapse_shape},
    {"tensor.expand_shape", HLO_RESHAPE, 1, expand_shape},
};
/* clang-format on */

const operation_rule *find_upstream_rule(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (!strcmp(rules[i].name, name))
            return &rules[i];
    return find_arith_rule(name);
}
