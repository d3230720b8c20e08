/* The sizes of each value at run time, where --shape gives ranges. An operation whose request has
 * any that vary is built by sizes/padder.h. The shapes of all else are derived when they are asked
 * for, and whatever might then mix live and dead elements is refused. */
#include "parse/stablehlo/translator.h"

#include "hlo/library_call.h"
#include "hlo/query.h"

struct run_shape {
    size_list sizes;                    /* of an array */
    VECTOR(const run_shape *) elements; /* of a tuple */
};

/* What the map has for a value whose sizes are all static. */
static const run_shape fixed;

static padder padder_at(site *at)
{
    const span name = at->source->name;
    return padder_for(&at->builder, at->context->scratch,
                      arena_string(at->context->scratch, name.characters, name.length));
}

void set_run_shape(translator *context, const hlo_instruction *value, const run_shape *shape)
{
    if (context->module->sizes)
        *MAP_SLOT(&context->run_shapes, value) = (void *)(shape ? shape : &fixed);
}

static const run_shape *array_shape(translator *context, size_list sizes)
{
    return size_list_varies(sizes) ? COPY_ARRAY(context->scratch, (&(run_shape){sizes}), 1) : NULL;
}

void set_run_sizes(translator *context, const hlo_instruction *array, size_list sizes)
{
    set_run_shape(context, array, array_shape(context, sizes));
}

static const run_shape *tuple_shape(translator *context, hlo_instructions elements)
{
    run_shape *shape = NEW(context->scratch, run_shape);
    bool varies = false;
    FOR_EACH (element, &elements) {
        PUSH(context->scratch, &shape->elements, run_shape_of(context, *element));
        varies |= LAST(&shape->elements) != NULL;
    }
    return varies ? shape : NULL;
}

static const run_shape *derive(translator *context, const hlo_instruction *instruction)
{
    switch (instruction->opcode) {
    case HLO_TUPLE: return tuple_shape(context, instruction->operands);
    case HLO_GET_TUPLE_ELEMENT: {
        const run_shape *whole = run_shape_of(context, hlo_operand(instruction, 0));
        return whole ? whole->elements.items[instruction->attributes->number] : NULL;
    }
    case HLO_CALL:
    case HLO_CONDITIONAL: return run_shape_of(context, instruction->called.items[0]->root);
    case HLO_ADD_DEPENDENCY:
    case HLO_COPY:
    case HLO_OPT_BARRIER:
    case HLO_WHILE: return run_shape_of(context, hlo_operand(instruction, 0));
    default: break;
    }
    const run_shape *first = NULL;
    FOR_EACH (operand, &instruction->operands)
        first = first ? first : run_shape_of(context, *operand);
    if (!first || (hlo_opcode_is(instruction->opcode, HLO_ELEMENTWISE) &&
                   first->sizes.count == hlo_rank(instruction)))
        return first; /* a scalar that an expansion has spread takes the sizes of what it meets */
    if (instruction->opcode == HLO_TRANSPOSE)
        return array_shape(context, size_list_pick(formulas_of(context), first->sizes,
                                                   instruction->attributes->dimensions));
    diagnose(
        context->tree->error, instruction->origin.where,
        "this operation cannot take sizes that vary at run time; give --shape one value for each");
    return NULL;
}

const run_shape *run_shape_of(translator *context, const hlo_instruction *value)
{
    if (!context->module->sizes || context->tree->error->failed)
        return NULL;
    const run_shape *shape = MAP_GET(&context->run_shapes, value);
    if (!shape)
        set_run_shape(context, value, shape = derive(context, value));
    return shape == &fixed ? NULL : shape;
}

size_list run_sizes_of(translator *context, const hlo_instruction *array)
{
    const run_shape *shape = run_shape_of(context, array);
    return shape                    ? shape->sizes
           : context->module->sizes ? size_list_of(formulas_of(context), hlo_sizes(array))
                                    : (size_list){0};
}

void print_run_shape(const run_shape *shape, text *key)
{
    if (!shape)
        return;
    FOR_EACH (size, &shape->sizes)
        text_format(key, "#%d", (*size)->id);
    FOR_EACH (element, &shape->elements) {
        text_append(key, ";");
        print_run_shape(*element, key);
    }
}

void list_run_sizes(size_table *table, const hlo_shape *bounds, const run_shape *shape)
{
    arena *memory = table->formulas.memory;
    for (int i = 0; i < bounds->elements.count; i++)
        list_run_sizes(table, bounds->elements.items[i], shape ? shape->elements.items[i] : NULL);
    if (hlo_is_tuple(bounds))
        return;
    const int count = shape ? shape->sizes.count : 0;
    PUSH(memory, &table->arrays,
         (size_list){count ? COPY_ARRAY(memory, shape->sizes.items, count) : NULL, count, count});
}

static void require_equal_shapes(site *at, const hlo_shape *bounds,
                                 const run_shape *const shapes[2])
{
    if (!shapes[0] && !shapes[1])
        return;
    const padder padding = padder_at(at);
    const size_list constants = size_list_of(padding.formulas, bounds->sizes);
    for (int i = 0; i < constants.count; i++)
        require_equal(&padding, (shapes[0] ? shapes[0]->sizes : constants).items[i],
                      (shapes[1] ? shapes[1]->sizes : constants).items[i]);
    for (int i = 0; i < bounds->elements.count; i++)
        require_equal_shapes(
            at, bounds->elements.items[i],
            (const run_shape *[]){shapes[0] ? shapes[0]->elements.items[i] : NULL,
                                  shapes[1] ? shapes[1]->elements.items[i] : NULL});
}

void require_same_run_shape(site *at, const hlo_instruction *x, const hlo_instruction *y)
{
    if (!has_failed(at) && hlo_shape_compatible(x->shape, y->shape))
        require_equal_shapes(
            at, x->shape,
            (const run_shape *[]){run_shape_of(at->context, x), run_shape_of(at->context, y)});
}

/* Building */

static bounded bounded_value(site *at, hlo_instruction *array)
{
    return (bounded){array, run_sizes_of(at->context, array)};
}

/* An operation that changes only the sizes gives back its operand, and then needs a copy. */
static hlo_instruction *adopt(site *at, bounded result)
{
    if (MAP_GET(&at->context->run_shapes, result.array))
        result.array = hlo_unary(&at->builder, HLO_COPY, result.array);
    set_run_sizes(at->context, result.array, result.sizes);
    return result.array;
}

static bool passes_shapes_on(hlo_opcode opcode)
{
    return opcode == HLO_TUPLE || opcode == HLO_GET_TUPLE_ELEMENT || opcode == HLO_CONDITIONAL ||
           opcode == HLO_ADD_DEPENDENCY || opcode == HLO_COPY;
}

bool has_varying_sizes(site *at, hlo_instructions operands, size_attributes given)
{
    FOR_EACH (operand, &operands)
        if (run_shape_of(at->context, *operand))
            return true;
    return size_list_varies(given.sizes) || size_list_varies(given.starts) ||
           size_list_varies(given.limits) || size_list_varies(given.low) ||
           size_list_varies(given.high);
}

hlo_instruction *build_sized(site *at, const hlo_request *request, size_attributes given)
{
    if (passes_shapes_on(request->opcode) || !has_varying_sizes(at, request->operands, given))
        return hlo_build(&at->builder, request);
    const padder padding = padder_at(at);
    bounded_request sized = {*request, .given = given};
    FOR_EACH (operand, &request->operands)
        PUSH(padding.memory, &sized.operands, bounded_value(at, *operand));
    const bounded_list results = build_bounded(&padding, sized);
    hlo_instructions arrays = {0};
    FOR_EACH (result, &results)
        PUSH(padding.memory, &arrays, adopt(at, *result));
    return has_failed(at) ? hlo_build(&at->builder, request) : one_or_tuple(&at->builder, arrays);
}

hlo_instruction *reshape_sized(site *at, hlo_instruction *x, hlo_list sizes, size_list formulas)
{
    const size_attributes given = {.sizes = formulas};
    if (!has_varying_sizes(at, HLO_OPERANDS(x), given))
        return hlo_reshape(&at->builder, x, sizes);
    return build_sized(
        at,
        &(hlo_request){HLO_RESHAPE, HLO_OPERANDS(x), .shape = &(hlo_shape){hlo_type_of(x), sizes}},
        given);
}

hlo_instruction *conform_to_type(site *at, hlo_instruction *value, const hlo_shape *type)
{
    const run_shape *shape = run_shape_of(at->context, value);
    if (!shape || !hlo_is_array(type) || type == &mlir_unwritten_type ||
        type->sizes.count != shape->sizes.count)
        return value;
    const padder padding = padder_at(at);
    size_list sizes = shape->sizes;
    for (int i = 0; i < sizes.count; i++) {
        if (type->sizes.items[i] == MLIR_DYNAMIC || !size_varies(sizes.items[i]))
            continue;
        sizes = size_list_with(padding.formulas, sizes, i,
                               size_constant(padding.formulas, type->sizes.items[i]));
        require_equal(&padding, shape->sizes.items[i], sizes.items[i]);
    }
    return sizes.items == shape->sizes.items ? value : adopt(at, fitted(&padding, value, sizes));
}

/* Custom calls */

/* Dead matrices are zeros, on which every routine ends at once. */
void clear_call_operands(site *at)
{
    FOR_EACH (operand, &at->request.operands) {
        if (!hlo_is_array((*operand)->shape) || !run_shape_of(at->context, *operand))
            continue;
        const padder padding = padder_at(at);
        const bounded x = bounded_value(at, *operand);
        *operand = adopt(
            at, (bounded){masked(&padding, x, all_dimensions(&padding, x.sizes), NULL), x.sizes});
    }
}

static bool varies_past(size_list sizes, int rank)
{
    return sizes.count > rank &&
           size_list_varies((size_list){sizes.items + rank, sizes.count - rank});
}

static const char *what_cannot_vary(site *at, const hlo_instruction *call)
{
    const char *target = call->attributes->custom_call_target;
    if (application_serves(at->context->options, target))
        return "the size of an array that goes to the application";
    hlo_library_call routine;
    if (!hlo_is_library_call(call))
        return strstr(target, "callback") || !strcmp(target, "dce_sink")
                   ? NULL
                   : "the size of an array of this call";
    if (hlo_decode_library_call(call, &routine, at->tree->error))
        FOR_EACH (operand, &call->operands)
            if (varies_past(run_sizes_of(at->context, *operand), routine.batch_rank))
                return "the size of a matrix that is factorised or solved";
    return NULL;
}

void set_call_sizes(site *at, const hlo_instruction *call, const size_list *results)
{
    translator *context = at->context;
    run_shape *tuple = NEW(context->scratch, run_shape);
    bool varies = false;
    for (int i = 0; i < hlo_result_count(call); i++) {
        PUSH(context->scratch, &tuple->elements, results ? array_shape(context, results[i]) : NULL);
        varies |= LAST(&tuple->elements) != NULL;
    }
    if (!varies && !has_varying_sizes(at, call->operands, (size_attributes){0}))
        return;
    if (hlo_is_annotation(call) && call->operands.count == 1) {
        set_run_shape(context, call, run_shape_of(context, hlo_operand(call, 0)));
        return;
    }
    const padder padding = padder_at(at);
    const char *obstacle = what_cannot_vary(at, call);
    if (obstacle)
        cannot_vary(&padding, obstacle);
    set_run_shape(context, call,
                  !varies                     ? NULL
                  : hlo_is_tuple(call->shape) ? tuple
                                              : tuple->elements.items[0]);
}
