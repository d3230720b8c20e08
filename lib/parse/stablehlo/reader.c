/* The structure of MLIR text: files, regions, names, and operations in the generic form. */
#include "parse/stablehlo/reader.h"

enum { MAX_RESULTS = 1 << 20 };

/* The values that one name stands for, as %x#0, %x#1 and so on. */
typedef struct binding {
    span name;
    mlir_value **values;
    int count;
    const mlir_scope *scope;
    struct binding *hidden; /* what the name meant before */
} binding;

struct mlir_scope {
    mlir_scope *outer;
    mlir_region *region;
    int depth;
    bool is_isolated; /* as a function is, from all outside it */
    bool is_module;
    VECTOR(binding *) bindings;
};

mlir_value *new_value(mlir_reader *reader, const hlo_shape *type)
{
    mlir_value *value = NEW(reader->tree->memory, mlir_value);
    *value = (mlir_value){reader->tree->value_count++, type, reader->in->at};
    return value;
}

bool read_value_name(scanner *in, span *name)
{
    if (*in->at != '%')
        return scan_expected(in, "a value, such as %0");
    *name = (span){in->at, 0};
    do
        name->length += 1 + mlir_peek_name(in->at + name->length + 1).length;
    while (in->at[name->length] == '-');
    scan_move_to(in, in->at + name->length);
    return true;
}

static bool bind(mlir_reader *reader, span name, mlir_value **values, int count)
{
    void **slot = map_slot(&reader->names, name.characters, name.length);
    binding *hidden = *slot, *made = NEW(reader->tree->memory, binding);
    if (hidden && hidden->scope == reader->scope)
        return scan_fails(reader->in, name.characters, "there is already a value named %.*s",
                          SPAN_TEXT(name));
    *made = (binding){name, values, count, reader->scope, hidden};
    *slot = made;
    PUSH(reader->tree->memory, &reader->scope->bindings, made);
    return true;
}

/* Notes a value in each region between its definition and its use. */
static bool capture(mlir_reader *reader, const binding *found, mlir_value *value)
{
    for (const mlir_scope *scope = reader->scope; scope != found->scope; scope = scope->outer) {
        const void *const pair[] = {scope->region, value};
        REQUIRE(!scope->is_isolated);
        void **slot = MAP_SLOT(&reader->captured, pair);
        if (*slot)
            break;
        *slot = value;
        PUSH(reader->tree->memory, &scope->region->captures, value);
    }
    return true;
}

bool read_operand(mlir_reader *reader, mlir_values *into)
{
    scanner *in = reader->in;
    span name = {0};
    int64_t position = 0;
    TRY(read_value_name(in, &name) && (!scan_accept(in, '#') || scan_integer(in, &position)));
    const binding *found = map_get(&reader->names, name.characters, name.length);
    if (found && (position < 0 || position >= found->count))
        return scan_fails(in, name.characters, "%.*s has only %d values", SPAN_TEXT(name),
                          found->count);
    if (!found || !capture(reader, found, found->values[position]))
        return scan_fails(in, name.characters, "%.*s is not defined", SPAN_TEXT(name));
    PUSH(reader->tree->memory, into, found->values[position]);
    return true;
}

bool read_dictionary(mlir_reader *reader, mlir_dictionary *into)
{
    return !scan_accept(reader->in, '{') || mlir_read_fields(reader->tree, reader->in, '}', into);
}

static bool read_location(scanner *in, span *source)
{
    return !scan_accept_word(in, "loc") ||
           (scan_expect(in, '(') && mlir_read_balanced(in, "", source) && scan_expect(in, ')'));
}

bool read_arguments(mlir_reader *reader, mlir_arguments *into)
{
    scanner *in = reader->in;
    TRY(scan_expect(in, '('));
    for (int count = 0; scan_next_item(in, ')', count); count++) {
        mlir_argument argument = {.value = new_value(reader, NULL)};
        TRY(read_value_name(in, &argument.name) && scan_expect(in, ':'));
        TRY(mlir_read_type(reader->tree, in, &argument.value->type));
        TRY(read_dictionary(reader, &argument.value->attributes));
        TRY(read_location(in, &argument.value->source));
        PUSH(reader->tree->memory, into, argument);
    }
    return scan_is_well(in);
}

bool read_types(mlir_reader *reader, bool may_list, mlir_types *types)
{
    scanner *in = reader->in;
    const bool in_parentheses = scan_accept(in, '(');
    types->count = 0;
    while (in_parentheses ? scan_next_item(in, ')', types->count)
                          : !types->count || (may_list && scan_accept(in, ','))) {
        PUSH(reader->tree->memory, types, NULL);
        TRY(mlir_read_type(reader->tree, in, &LAST(types)));
    }
    return scan_is_well(in);
}

bool accept_arrow(scanner *in)
{
    REQUIRE(in->at[0] == '-' && in->at[1] == '>');
    scan_move_to(in, in->at + 2);
    return true;
}

/* With no arrow, the results have the last of the types. */
bool read_signature(mlir_reader *reader, mlir_operation *operation)
{
    scanner *in = reader->in;
    const char *start = in->at;
    mlir_types types = {0};
    TRY(scan_expect(in, ':') && read_types(reader, true, &types));
    const bool has_arrow =
        accept_arrow(in) || scan_accept_word(in, "to") || scan_accept_word(in, "into");
    TRY(!has_arrow || read_types(reader, false, &types));
    const int count = operation->results.count;
    if (types.count < count || (has_arrow && types.count != count))
        return scan_fails(in, start, "%.*s has %d results, but types for %d",
                          SPAN_TEXT(operation->name), count, types.count);
    for (int i = 0; i < count; i++)
        operation->results.items[i]->type = types.items[types.count - count + i];
    return true;
}

/* The attributes of a function's arguments or results, which the generic form lists apart. */
static void share_out(mlir_tree *tree, span dictionaries, mlir_values values)
{
    const mlir_items items = mlir_items_of(tree, dictionaries);
    for (int i = 0; i < items.count && i < values.count; i++)
        values.items[i]->attributes = mlir_fields_of(tree, items.items[i]);
}

static bool finish_generic_function(mlir_reader *reader, mlir_operation *function)
{
    mlir_tree *tree = reader->tree;
    const span type = mlir_find(function->attributes, "function_type");
    if (!mlir_has(type) || function->regions.count != 1)
        return mlir_fails(tree, function->name, "a function needs a function_type and a body");
    scanner in = mlir_scan(tree, type);
    mlir_reader aside = {tree, &in};
    mlir_types types = {0};
    TRY(read_types(&aside, false, &types) && (accept_arrow(&in) || scan_expected(&in, "'->'")) &&
        read_types(&aside, false, &types));
    FOR_EACH (each, &types)
        PUSH(tree->memory, &function->results, new_value(&aside, *each));
    share_out(tree, mlir_find(function->attributes, "arg_attrs"),
              function->regions.items[0]->arguments);
    share_out(tree, mlir_find(function->attributes, "res_attrs"), function->results);
    return scan_is_well(&in);
}

bool read_region_list(mlir_reader *reader, mlir_operation *owner)
{
    TRY(scan_expect(reader->in, '('));
    while (scan_next_item(reader->in, ')', owner->regions.count))
        TRY(read_region(reader, owner, (mlir_arguments){0}));
    return scan_is_well(reader->in);
}

/* (operands) <{properties}> ({regions}) {attributes} : signature */
static bool read_generic_form(mlir_reader *reader, mlir_operation *operation)
{
    scanner *in = reader->in;
    TRY(scan_expect(in, '('));
    while (scan_next_item(in, ')', operation->operands.count))
        TRY(read_operand(reader, &operation->operands));
    TRY(scan_is_well(in));
    if (scan_accept(in, '<'))
        TRY(read_dictionary(reader, &operation->attributes) && scan_expect(in, '>'));
    TRY(*in->at != '(' || read_region_list(reader, operation));
    TRY(read_dictionary(reader, &operation->attributes));
    TRY(read_signature(reader, operation));
    return !span_is(operation->name, "func.func") || finish_generic_function(reader, operation);
}

mlir_dialect mlir_dialect_of(span name)
{
    static const struct {
        const char *prefix;
        mlir_dialect kind;
    } dialects[] = {
        {"stablehlo.", MLIR_HLO},  {"chlo.", MLIR_HLO},        {"mhlo.", MLIR_HLO},
        {"func.", MLIR_HLO},       {"builtin.", MLIR_HLO},     {"sdy.", MLIR_SHARDY},
        {"arith.", MLIR_UPSTREAM}, {"cf.", MLIR_UPSTREAM},     {"math.", MLIR_UPSTREAM},
        {"shape.", MLIR_UPSTREAM}, {"tensor.", MLIR_UPSTREAM}, {"vhlo.", MLIR_SERIALISED},
    };
    for (size_t i = 0; i < COUNT_OF(dialects); i++)
        if (!strncmp(name.characters, dialects[i].prefix, strlen(dialects[i].prefix)))
            return dialects[i].kind;
    return memchr(name.characters, '.', name.length) ? MLIR_FOREIGN : MLIR_HLO;
}

bool skip_line(scanner *in)
{
    return mlir_read_balanced(in, "\r\n", &(span){0});
}

static bool is_module(const mlir_operation *operation)
{
    return span_is(operation->name, "module") || span_is(operation->name, "builtin.module");
}

/* A name that is bound once its operation has been read. */
typedef struct {
    span name;
    int count;
} result_group;

typedef VECTOR(result_group) result_groups;

/* %a, %b:2 = */
static bool read_results(mlir_reader *reader, mlir_operation *operation, result_groups *groups)
{
    scanner *in = reader->in;
    do {
        span name = {0};
        int64_t count = 1;
        TRY(read_value_name(in, &name) && (!scan_accept(in, ':') || scan_integer(in, &count)));

        /* Each needs a type, so a short text cannot ask for much memory. */
        if (count < 1 || count > MAX_RESULTS ||
            (size_t)(reader->tree->value_count + count) > in->file->length)
            return scan_fails(in, name.characters, "this number of results is out of range");
        PUSH(reader->tree->memory, groups, (result_group){name, (int)count});
        for (; count > 0; count--)
            PUSH(reader->tree->memory, &operation->results, new_value(reader, NULL));
    } while (scan_accept(in, ','));
    return scan_expect(in, '=');
}

static bool read_operation(mlir_reader *reader)
{
    scanner *in = reader->in;
    mlir_operation *operation = NEW(reader->tree->memory, mlir_operation);
    result_groups groups = {0};
    TRY(*in->at != '%' || read_results(reader, operation, &groups));

    const bool is_generic = *in->at == '"';
    operation->name = mlir_peek_name(in->at + is_generic);
    if (is_generic && operation->name.characters[operation->name.length] == '-')
        operation->name.length = strspn(operation->name.characters, "abcdefghijklmnopqrstuvwxyz.-");
    if (!operation->name.length)
        return scan_expected(in, "an operation");

    /* Beside the functions, another dialect has only flags and symbols that no StableHLO uses. */
    const mlir_dialect dialect = mlir_dialect_of(operation->name);
    if (dialect == MLIR_FOREIGN && reader->scope->is_module && !groups.count)
        return skip_line(in);
    if (dialect == MLIR_FOREIGN || dialect == MLIR_SERIALISED)
        return scan_fails(
            in, operation->name.characters, "'%.*s' is not StableHLO%s", SPAN_TEXT(operation->name),
            dialect == MLIR_FOREIGN ? "" : " but VHLO, which is read only as bytecode");
    scan_move_to(in, operation->name.characters + operation->name.length);
    TRY(is_generic ? scan_expect(in, '"') && read_generic_form(reader, operation)
                   : read_pretty_form(reader, operation));
    TRY(read_location(in, &operation->source));

    FOR_EACH (result, &operation->results)
        if (!(*result)->type)
            return mlir_fails(reader->tree, operation->name, "%.*s has no result",
                              SPAN_TEXT(operation->name));
    mlir_value **results = operation->results.items;
    FOR_EACH (group, &groups) {
        TRY(bind(reader, group->name, results, group->count));
        results += group->count;
    }
    PUSH(reader->tree->memory, &reader->scope->region->operations, operation);
    return true;
}

static bool read_block(mlir_reader *reader, mlir_arguments arguments)
{
    scanner *in = reader->in;
    TRY(scan_expect(in, '{'));
    if (scan_accept(in, '^')) {
        TRY(scan_name(in, "the name of a block", &(span){0}));
        TRY((*in->at != '(' || read_arguments(reader, &arguments)) && scan_expect(in, ':'));
    }
    FOR_EACH (argument, &arguments) {
        PUSH(reader->tree->memory, &reader->scope->region->arguments, argument->value);
        TRY(bind(reader, argument->name, COPY_ARRAY(reader->tree->memory, &argument->value, 1), 1));
    }
    while (!scan_accept(in, '}'))
        TRY(read_operation(reader));
    return true;
}

bool read_region(mlir_reader *reader, mlir_operation *owner, mlir_arguments arguments)
{
    mlir_scope scope = {reader->scope, NEW(reader->tree->memory, mlir_region),
                        reader->scope->depth + 1, span_is(owner->name, "func.func"),
                        is_module(owner)};
    if (scope.depth > HLO_MAX_NESTING)
        return scan_fails(reader->in, reader->in->at, "regions nest deeper than the limit of %d",
                          HLO_MAX_NESTING);
    PUSH(reader->tree->memory, &owner->regions, scope.region);
    reader->scope = &scope;
    const bool succeeded = read_block(reader, arguments);
    reader->scope = scope.outer;
    FOR_EACH (each, &scope.bindings)
        *map_slot(&reader->names, (*each)->name.characters, (*each)->name.length) = (*each)->hidden;
    return succeeded;
}

static void define(mlir_tree *tree, map *table, span name, span meaning)
{
    *map_slot(table, name.characters, name.length) = COPY_ARRAY(tree->memory, &meaning, 1);
}

/* #name = attribute */
static bool read_alias(mlir_reader *reader)
{
    scanner *in = reader->in;
    const span name = {in->at, mlir_peek_name(in->at + 1).length + 1};
    span meaning;
    scan_move_to(in, in->at + name.length);
    TRY(scan_expect(in, '=') && mlir_read_balanced(in, " \t\r\n", &meaning));
    define(reader->tree, &reader->tree->aliases, name, meaning);
    return !scan_accept(in, ':') || mlir_read_balanced(in, " \t\r\n", &meaning);
}

/* {-# dialect_resources: { builtin: { name: "0x...", ... } } #-} */
static bool read_resources(mlir_reader *reader)
{
    scanner *in = reader->in;
    for (scan_move_to(in, in->at + strlen("{-#")); !scan_accept(in, '#');) {
        if (scan_accept(in, ',') || scan_accept(in, '}'))
            continue;
        span key, value;
        TRY(mlir_read_balanced(in, ":", &key) && scan_expect(in, ':'));
        if (scan_accept(in, '{'))
            continue;
        const char *name = mlir_string(reader->tree, key);
        TRY(mlir_read_balanced(in, ",", &value));
        define(reader->tree, &reader->tree->resources, (span){name, strlen(name)}, value);
    }
    return scan_expect(in, '-') && scan_expect(in, '}') && scan_is_well(in);
}

/* The functions may stand in a module, or bare. */
bool mlir_read(mlir_tree *tree)
{
    const map empty = {.memory = tree->memory};
    scanner in = scan_start(tree->file, tree->error);
    mlir_scope top = {.region = NEW(tree->memory, mlir_region), .is_module = true};
    mlir_reader reader = {tree, &in, &top, empty, empty};
    tree->aliases = tree->resources = tree->types = tree->quantizations = empty;
    tree->module = NEW(tree->memory, mlir_operation);
    tree->module->name.characters = in.at;
    PUSH(tree->memory, &tree->module->regions, top.region);
    while (!scan_at_end(&in))
        TRY(*in.at == '#'                           ? read_alias(&reader)
            : !strncmp(in.at, "{-#", strlen("{-#")) ? read_resources(&reader)
                                                    : read_operation(&reader));

    mlir_operation *only = top.region->operations.count == 1 ? *top.region->operations.items : NULL;
    if (only && only->regions.count == 1 && is_module(only))
        tree->module = only;
    return true;
}
