/* The walk over a region, and where each of its instructions came from. */
#include "parse/stablehlo/translator.h"

#include "hlo/print_values.h"
#include "hlo/verifier.h"

static bool is_plain_name(span name)
{
    for (size_t i = 0; i < name.length; i++)
        REQUIRE(hlo_continues_name(name.characters[i]));
    return name.length;
}

/* As HLO text has them: {name="value",...}. A mark of precision reaches all that an operation
 * calls or holds, unless that has its own. */
static const char *frontend_attributes(translator *context, mlir_dictionary attributes)
{
    mlir_tree *tree = context->tree;
    const mlir_dictionary inner =
        mlir_fields_of(tree, mlir_find(attributes, "composite_attributes"));
    const span own = mlir_find(attributes, "mhlo.frontend_attributes");
    const mlir_dictionary fields =
        mlir_fields_of(tree, mlir_has(own) ? own : mlir_find(inner, "mhlo.frontend_attributes"));
    if (!fields.count)
        return context->is_exact ? "{precision=\"exact\"}" : NULL;

    const span precision = mlir_find(fields, "precision");
    const bool inherits = context->is_exact && !mlir_has(precision);
    context->is_exact = inherits || !strcmp(mlir_string(tree, precision), "exact");
    text out = {.memory = context->scratch};
    text_append(&out, inherits ? ",precision=\"exact\"" : "");
    FOR_EACH (each, &fields) {
        if (!is_plain_name(each->name) || *each->value.characters != '"')
            continue;
        text_format(&out, ",%.*s=", (int)each->name.length, each->name.characters);
        hlo_print_quoted(mlir_string(tree, each->value), &out);
    }
    return out.length ? arena_format(context->module->memory, "{%s}", out.characters + 1) : NULL;
}

/* Sets `is_exact` for what lies within. */
hlo_origin origin_of(translator *context, const char *position, span source,
                     mlir_dictionary attributes)
{
    const scanner in = {context->tree->file};
    hlo_origin origin = {.where = scan_location(&in, position),
                         .frontend_attributes = frontend_attributes(context, attributes)};
    origin.sharding = translate_sharding(context, attributes);
    mlir_apply_location(context->tree, context->module->memory, source, &origin);
    return origin;
}

hlo_instruction *one_or_tuple(hlo_builder *builder, hlo_instructions values)
{
    return values.count == 1 ? values.items[0] : hlo_tuple(builder, values);
}

static hlo_instructions instructions_of(const translator *context, mlir_values values)
{
    hlo_instructions found = {NEW_ARRAY(context->scratch, hlo_instruction *, values.count),
                              values.count, values.count};
    for (int i = 0; i < values.count; i++)
        found.items[i] = context->values[values.items[i]->id];
    return found;
}

static const hlo_shape *declared_result(arena *memory, mlir_values results)
{
    if (results.count == 1)
        return results.items[0]->type;
    const hlo_shape **types = NEW_ARRAY(memory, const hlo_shape *, results.count);
    for (int i = 0; i < results.count; i++)
        types[i] = results.items[i]->type;
    return hlo_tuple_shape(memory, types, results.count);
}

static bool bind_results(site *at, const hlo_shape *declared, hlo_instruction *made)
{
    arena *scratch = at->context->scratch;
    const mlir_values results = at->source->results;
    made = conform_to_type(at, made, declared);
    if (!mlir_type_admits(declared, made->shape))
        return site_fails(at, "the result is %s, not %s", hlo_shape_string(scratch, made->shape),
                          mlir_type_string(scratch, declared));
    for (int i = 0; i < results.count; i++)
        at->context->values[results.items[i]->id] =
            results.count == 1 ? made : hlo_element(&at->builder, made, i);
    return true;
}

/* A scalar that follows from the sizes is worked out on the host, once for each run. */
static bool settle_varying_results(site *at)
{
    translator *context = at->context;
    FOR_EACH (result, &at->source->results) {
        hlo_instruction **value = &context->values[(*result)->id];
        const size_list formulas = size_values(context, *value);
        if (!run_shape_of(context, *value) && formulas.count && !hlo_rank(*value) &&
            !known_value(context, *value))
            *value = build_size(&at->builder, formulas.items[0], hlo_type_of(*value));
    }
    return !has_failed(at);
}

/* One function can be translated for many shapes, so the text's length alone is no bound. */
static bool check_growth(const site *at)
{
    const size_t limit = ((size_t)256 << 20) + 64 * at->tree->file->length;
    return arena_bytes(at->context->scratch) + arena_bytes(at->context->module->memory) <= limit ||
           site_fails(at, "the module expands past the limit of %zu MiB for its length",
                      limit >> 20);
}

/* Adds the user's own line to an error: that of the innermost operation that has one. */
static bool blame_source(const site *at)
{
    const hlo_origin *origin = &at->builder.origin;
    if (origin->source_file && !at->context->has_blamed_source) {
        at->context->has_blamed_source = true;
        diagnostic_append(at->tree->error, " (from %s:%d)", origin->source_file,
                          origin->source_line);
    }
    return false;
}

static bool translate_operation(translator *context, hlo_computation *computation,
                                const mlir_operation *operation)
{
    const bool was_exact = context->is_exact;
    const hlo_instruction *last = computation->last;
    const hlo_shape *declared = declared_result(context->scratch, operation->results);
    site at = {
        context,
        context->tree,
        operation,
        operation->attributes,
        {computation, context->tree->error,
         origin_of(context, operation->name.characters, operation->source, operation->attributes)},
        {.operands = instructions_of(context, operation->operands), .shape = declared},
    };
    const operation_rule *rule = find_rule(context, operation->name);
    if (!rule) {
        mlir_fails(at.tree, operation->name, "the operation '%.*s' is not supported",
                   SPAN_TEXT(operation->name));
        return blame_source(&at);
    }
    hlo_instruction *made =
        is_quantized(&at) ? apply_to_quantized(&at, rule) : apply_rule(&at, rule);
    context->is_exact = was_exact;
    if (has_failed(&at) || !bind_results(&at, declared, made))
        return blame_source(&at);

    for (last = last ? last->next : computation->first; last; last = last->next)
        note_if_known(context, last);
    return (settle_varying_results(&at) || blame_source(&at)) && check_growth(&at);
}

static bool is_return(const mlir_operation *operation)
{
    const span name = operation->name;
    return span_is(name, "return") || span_is(name, "func.return") ||
           span_is(name, "stablehlo.return") || span_is(name, "mhlo.return") ||
           span_is(name, "sdy.return") || span_is(name, "shape.assuming_yield");
}

static bool bind_arguments(translator *context, const hlo_builder *builder, mlir_values declared,
                           hlo_instructions given)
{
    if (declared.count != given.count)
        return diagnose(builder->error, builder->origin.where,
                        "a region or function with %d arguments is given %d", declared.count,
                        given.count);
    for (int i = 0; i < given.count; i++) {
        if (!mlir_type_admits(declared.items[i]->type, given.items[i]->shape))
            return diagnose(builder->error, builder->origin.where, "argument %d must be %s, not %s",
                            i, mlir_type_string(context->scratch, declared.items[i]->type),
                            hlo_shape_string(context->scratch, given.items[i]->shape));
        context->values[declared.items[i]->id] = given.items[i];
    }
    return true;
}

bool translate_region(translator *context, const hlo_builder *builder, const mlir_region *region,
                      hlo_instructions arguments, hlo_instructions *results)
{
    const int count = region->operations.count;
    TRY(!builder->error->failed);
    if (!count || !is_return(LAST(&region->operations)))
        return diagnose(builder->error, builder->origin.where,
                        "a region or function must end with a return");
    if (++context->depth > HLO_MAX_CALL_DEPTH)
        return diagnose(builder->error, builder->origin.where,
                        "calls and regions nest deeper than the limit of %d", HLO_MAX_CALL_DEPTH);
    TRY(bind_arguments(context, builder, region->arguments, arguments));
    for (int i = 0; i < count - 1; i++)
        TRY(translate_operation(context, builder->computation, region->operations.items[i]));
    context->depth--;
    *results = instructions_of(context, LAST(&region->operations)->operands);
    return true;
}
