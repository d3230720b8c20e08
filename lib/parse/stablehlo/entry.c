/* The module and its main function: the names, shapes, layouts and aliases of a program's arrays.
 */
#include "parse/stablehlo/stablehlo.h"

#include "parse/closed_over.h"
#include "parse/shardy.h"
#include "parse/stablehlo/symbols.h"
#include "parse/stablehlo/translator.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

typedef struct {
    translator *context;
    mlir_tree *tree;
    const mlir_operation *main;
    hlo_builder builder;
    map inner_arguments; /* from an argument of main to its like in the function that main wraps */
    map symbols;         /* the values of an export's symbols, by name */
    bool *shapes_used;   /* for each of the options' */
    bool has_platforms;
    int closed_over_count; /* of the first parameters */
} entry;

/* On one partition, shardings say nothing, and are not read. */
static bool read_mesh(translator *context, const char *name, span value)
{
    if (context->module->partition_count == 1 || !mlir_has(value))
        return true;
    scanner in = mlir_scan(context->tree, value);
    return parse_shardy_mesh(&in, (span){name, strlen(name)}, &context->meshes);
}

static bool has_body(const mlir_operation *function)
{
    return function->regions.count && function->regions.items[0]->operations.count;
}

static bool list_functions(entry *self)
{
    mlir_tree *tree = self->tree;
    const mlir_operation *public = NULL;
    int public_count = 0;
    FOR_EACH (each, &tree->module->regions.items[0]->operations) {
        const mlir_operation *function = *each;
        const char *name = mlir_string(tree, mlir_find(function->attributes, "sym_name"));
        if (span_is(function->name, "sdy.mesh")) {
            TRY(read_mesh(self->context, name, mlir_find(function->attributes, "mesh")));
            continue;
        }
        const bool is_function = span_is(function->name, "func.func");
        if (is_function ? !has_body(function) : !function->results.count)
            continue; /* a declaration, or a module within the module */
        if (!is_function)
            return mlir_fails(tree, function->name, "expected a function, but found '%.*s'",
                              SPAN_TEXT(function->name));
        void **slot = map_slot(&self->context->functions, name, strlen(name));
        if (*slot)
            return mlir_fails(tree, function->name, "there is already a function named '%.100s'",
                              name);
        *slot = *each;
        if (strcmp(mlir_string(tree, mlir_find(function->attributes, "sym_visibility")),
                   "private")) {
            public = function;
            public_count++;
        }
    }
    self->main = map_get(&self->context->functions, "main", strlen("main"));
    self->main = self->main || public_count != 1 ? self->main : public;
    return self->main || mlir_fails(tree, tree->module->name,
                                    "the module needs a function named main, or one public one");
}

static bool read_device_count(mlir_tree *tree, const char *name, int64_t *count)
{
    const span value = mlir_find(tree->module->attributes, name);
    *count = mlir_has(value) ? mlir_integer(tree, value) : 1;
    return (*count >= 1 && *count <= INT_MAX) ||
           mlir_fails(tree, value, "this number of devices is out of range");
}

/* With symbolic shapes, main only checks them and calls a function that has the names. */
static void find_inner_arguments(entry *self)
{
    FOR_EACH (each, &self->main->regions.items[0]->operations) {
        const mlir_operation *call = *each;
        if (!span_is(call->name, "call") && !span_is(call->name, "func.call"))
            continue;
        const char *name = mlir_string(self->tree, mlir_find(call->attributes, "callee|#0"));
        const mlir_operation *callee = map_get(&self->context->functions, name, strlen(name));
        if (!callee || !strstr(name, "wrapped_jax_export_main"))
            continue;
        const mlir_values inner = callee->regions.items[0]->arguments;
        for (int i = 0; i < inner.count && i < call->operands.count; i++)
            *MAP_SLOT(&self->inner_arguments, call->operands.items[i]) = inner.items[i];
    }
}

static bool is_in_word(char byte)
{
    return isalnum((unsigned char)byte) || (byte & 0x80);
}

/* Do two names have the same letters and digits in the same runs, as x['a'][0] and x_a_0 do? */
static bool same_words(const char *a, const char *a_end, const char *b)
{
    for (bool in_word = false;; a++, b++, in_word = true) {
        const char *const a_start = a, *const b_start = b;
        while (a < a_end && !is_in_word(*a))
            a++;
        while (*b && !is_in_word(*b))
            b++;
        if (a == a_end || !*b)
            return a == a_end && !*b && in_word;
        REQUIRE(*a == *b && (!in_word || (a == a_start) == (b == b_start)));
    }
}

/* The sizes that --shape gives for a parameter, by its path or as argN; or NULL. */
static const char *find_shape_option(entry *self, const char *path, const char *by_position)
{
    const char *found = NULL;
    for (int i = 0; i < self->context->options->shapes.count; i++) {
        const char *option = self->context->options->shapes.items[i],
                   *equals = strrchr(option, '=');
        if (equals && (same_words(option, equals, by_position) ||
                       (path && same_words(option, equals, path)))) {
            self->shapes_used[i] = true;
            found = equals + 1;
        }
    }
    return found;
}

static bool read_sizes(arena *memory, const char *next, hlo_list *sizes)
{
    VECTOR(int64_t) items = {0};
    while (*next) {
        char *end;
        REQUIRE((!items.count || *next++ == ',') && is_digit(*next));
        PUSH(memory, &items, strtoll(next, &end, 10));
        next = end;
    }
    *sizes = (hlo_list){items.items, items.count};
    return hlo_sizes_are_valid(*sizes);
}

/* The formulas that a serialised export has for the sizes of main's argument at `position`. Its
 * hidden arguments come first, and have none. */
static word_list formulas_of(const entry *self, int position)
{
    const stored_facts *stored = self->tree->stored;
    const int index =
        position - (self->main->regions.items[0]->arguments.count - stored->argument_sizes.count);
    return index >= 0 ? stored->argument_sizes.items[index] : (word_list){0};
}

/* A type with the sizes that its formulas give; or NULL if one is not known. */
static const hlo_shape *shape_by_formulas(const entry *self, const hlo_shape *type,
                                          word_list formulas)
{
    arena *scratch = self->context->scratch;
    int64_t *sizes = COPY_ARRAY(scratch, type->sizes.items, type->sizes.count);
    for (int i = 0; i < type->sizes.count && i < formulas.count; i++)
        if (sizes[i] == MLIR_DYNAMIC &&
            !evaluate_formula(&self->symbols, formulas.items[i], &sizes[i]))
            return NULL;
    const hlo_list list = {sizes, type->sizes.count};
    return hlo_is_array(type) && hlo_sizes_are_valid(list)
               ? hlo_array_shape(scratch, type->type, list)
               : NULL;
}

static bool asks_for_sizes(const entry *self, const char *name, const hlo_shape *type,
                           word_list formulas)
{
    text shape = {.memory = self->context->scratch};
    FOR_EACH (formula, &formulas)
        text_format(&shape, "%s%.100s", formula == formulas.items ? "" : ",", *formula);
    return diagnose(self->tree->error, self->builder.origin.where,
                    "the parameter %s has the symbolic shape %s; give its sizes with "
                    "--shape \"%s=SIZE,SIZE,...\"%s",
                    name,
                    formulas.count ? arena_format(shape.memory, "%s[%s]", hlo_type_name(type->type),
                                                  shape.characters)
                                   : mlir_type_string(shape.memory, type),
                    name, formulas.count ? ", or each symbol's with --shape SYMBOL=SIZE" : "");
}

static bool settle_shape(entry *self, const char *by_position, word_list formulas,
                         const hlo_shape **shape)
{
    arena *scratch = self->context->scratch;
    const hlo_shape *type = *shape;
    const hlo_origin *origin = &self->builder.origin;
    const char *name = origin->op_name ? origin->op_name : by_position;
    const char *given = find_shape_option(self, origin->op_name, by_position);
    if (!given) {
        const hlo_shape *known =
            mlir_is_static(type) ? type : shape_by_formulas(self, type, formulas);
        *shape = known ? known : type;
        return known || asks_for_sizes(self, name, type, formulas);
    }
    hlo_list sizes;
    if (hlo_is_array(type) && read_sizes(scratch, given, &sizes)) {
        *shape = hlo_array_shape(scratch, type->type, sizes);
        if (mlir_type_admits(type, *shape))
            return true;
    }
    return diagnose(self->tree->error, origin->where,
                    "the parameter %s is %s, so --shape cannot give it the sizes '%s'", name,
                    mlir_type_string(scratch, type), given);
}

/* mhlo.layout_mode is "default", "auto", or a layout such as "{0,1}". */
static bool settle_layout(entry *self, const mlir_value *declared, const hlo_shape **shape)
{
    arena *memory = hlo_builder_memory(&self->builder);
    const span value = mlir_find(declared->attributes, "mhlo.layout_mode");
    const char *mode = mlir_string(self->tree, value);
    if (*mode != '{' || !hlo_is_array(*shape))
        return true;
    const int rank = (*shape)->sizes.count;
    hlo_list layout;
    if (!read_sizes(memory, arena_string(memory, mode + 1, strcspn(mode + 1, ":}")), &layout) ||
        layout.count != rank || hlo_list_others(memory, rank, layout).count)
        return mlir_fails(self->tree, value, "this layout does not list each of %d dimensions once",
                          rank);
    *shape = hlo_shape_with_layout(memory, *shape, layout);
    return true;
}

static bool is_platform_index(mlir_tree *tree, const mlir_value *argument)
{
    return !strcmp(mlir_string(tree, mlir_find(argument->attributes, "jax.global_constant")),
                   "_platform_index");
}

/* The export does not list its platforms, but a case on the index has a branch for each. Gives 0
 * if there is none. */
static int count_platforms(const entry *self, const mlir_value *index)
{
    const mlir_value *inner = MAP_GET(&self->inner_arguments, index);
    FOR_EACH (function, &self->tree->module->regions.items[0]->operations)
        FOR_EACH (body, &(*function)->regions)
            FOR_EACH (each, &(*body)->operations)
                if (span_is((*each)->name, "stablehlo.case") && (*each)->operands.count &&
                    ((*each)->operands.items[0] == index || (*each)->operands.items[0] == inner))
                    return (*each)->regions.count;
    return 0;
}

/* The position of "cuda" among a serialised export's platforms, as an option has it; or NULL. */
static const char *position_of_cuda(const entry *self)
{
    const word_list platforms = self->tree->stored->platforms;
    for (int i = 0; i < platforms.count; i++)
        if (!strcmp(platforms.items[i], "cuda"))
            return arena_format(self->context->scratch, "%d", i);
    return NULL;
}

static hlo_instruction *platform_index(entry *self, const mlir_value *argument)
{
    const char *option = self->context->options->platform_index;
    const char *given = option ? option : position_of_cuda(self);
    const int listed = self->tree->stored->platforms.count;
    const int count = listed ? listed : count_platforms(self, argument);
    hlo_list index = HLO_NO_LIST;
    self->has_platforms = true;
    if (!given && listed)
        diagnose(self->tree->error, self->builder.origin.where,
                 "this export is for several platforms, and 'cuda' is not one; give "
                 "--platform-index N, the position of the one to compile, from 0");
    else if (!given)
        diagnose(self->tree->error, self->builder.origin.where,
                 "this export is for several platforms, and its hidden first argument chooses one; "
                 "give --platform-index N, the position of 'cuda' among its platforms, from 0");
    else if (!read_sizes(self->context->scratch, given, &index) || index.count != 1 ||
             index.items[0] > INT32_MAX)
        diagnose(self->tree->error, NOWHERE, "--platform-index takes a number from 0, not '%s'",
                 given);
    else if (count && index.items[0] >= count)
        diagnose(self->tree->error, self->builder.origin.where,
                 "this export is for %d platforms, so --platform-index must be 0 to %d", count,
                 count - 1);
    return hlo_scalar(&self->builder, argument->type->type,
                      index.count ? (double)index.items[0] : 0);
}

static void add_alias(entry *self, const mlir_value *argument)
{
    hlo_module *module = self->context->module;
    const span value = mlir_find(argument->attributes, "tf.aliasing_output");
    if (!mlir_has(value))
        return;
    const int64_t result = mlir_integer(self->tree, value);
    const bool is_whole = self->main->results.count == 1 && result == 0;
    PUSH(module->memory, &module->aliases,
         (hlo_alias){.result_index = hlo_list_repeat(module->memory, result, !is_whole),
                     .parameter = module->entry->parameters.count,
                     .where = self->builder.origin.where});
}

static hlo_origin origin_of_argument(entry *self, const mlir_value *argument)
{
    const mlir_value *inner = MAP_GET(&self->inner_arguments, argument);
    hlo_origin origin =
        origin_of(self->context, argument->position, argument->source, argument->attributes);
    self->context->is_exact = false;
    if (inner)
        mlir_apply_location(self->tree, self->context->module->memory, inner->source, &origin);
    return origin;
}

static bool is_symbol(const entry *self, span name)
{
    FOR_EACH (formulas, &self->tree->stored->argument_sizes)
        FOR_EACH (formula, formulas)
            if (formula_mentions(*formula, name))
                return true;
    return false;
}

/* A symbol has its value from a parameter that --shape gives sizes, or from --shape SYMBOL=SIZE. If
 * a parameter and a symbol share a name, the option is for the parameter. */
static void bind_symbols(entry *self)
{
    arena *scratch = self->context->scratch;
    const mlir_values arguments = self->main->regions.items[0]->arguments;
    hlo_list sizes;
    for (int i = 0, number = 0; i < arguments.count; i++) {
        if (is_platform_index(self->tree, arguments.items[i]))
            continue;
        const char *path = origin_of_argument(self, arguments.items[i]).op_name;
        const char *given = find_shape_option(self, path, arena_format(scratch, "arg%d", number++));
        const word_list formulas = formulas_of(self, i);
        if (given && read_sizes(scratch, given, &sizes))
            for (int axis = 0; axis < sizes.count && axis < formulas.count; axis++)
                bind_symbol(&self->symbols,
                            (span){formulas.items[axis], strlen(formulas.items[axis])},
                            sizes.items[axis]);
    }
    const word_list options = self->context->options->shapes;
    for (int i = 0; i < options.count; i++) {
        const char *option = options.items[i];
        const span name = {option, strcspn(option, "=")};
        if (self->shapes_used[i] || !option[name.length] || !is_symbol(self, name) ||
            !read_sizes(scratch, option + name.length + 1, &sizes) || sizes.count != 1)
            continue;
        const int64_t *bound = map_get(&self->symbols, name.characters, name.length);
        if (bound && *bound != sizes.items[0])
            mlir_fails(self->tree, self->main->name,
                       "--shape %.200s disagrees with another, by which %.*s is %" PRId64, option,
                       SPAN_TEXT(name), *bound);
        bind_symbol(&self->symbols, name, sizes.items[0]);
        self->shapes_used[i] = true;
    }
}

static hlo_instruction *translate_argument(entry *self, int position)
{
    const mlir_value *argument = self->main->regions.items[0]->arguments.items[position];
    self->builder.origin = origin_of_argument(self, argument);
    if (is_platform_index(self->tree, argument))
        return platform_index(self, argument);

    const hlo_module *module = self->context->module;
    const char *name = arena_format(module->memory, "arg%d", module->entry->parameters.count);
    const hlo_shape *shape = argument->type;
    if (mlir_integer(self->tree, mlir_find(argument->attributes, "jax.const")))
        self->closed_over_count++;
    if (settle_shape(self, name, formulas_of(self, position), &shape) &&
        settle_layout(self, argument, &shape))
        add_alias(self, argument);
    hlo_instruction *parameter = hlo_parameter(&self->builder, shape);
    parameter->name = name;
    return parameter;
}

/* A result with a path, a layout or a sharding is a copy that has them, since its value may have
 * its own. */
static hlo_instruction *translate_result(entry *self, const mlir_value *declared,
                                         hlo_instruction *value)
{
    arena *memory = hlo_builder_memory(&self->builder);
    const char *path = mlir_string(self->tree, mlir_find(declared->attributes, "jax.result_info"));
    const hlo_shape *shape = hlo_is_array(value->shape)
                                 ? hlo_array_shape(memory, hlo_type_of(value), hlo_sizes(value))
                                 : value->shape;
    settle_layout(self, declared, &shape);
    const bool has_path = *path && strcmp(path, "result");
    self->builder.origin.sharding = translate_sharding(self->context, declared->attributes);
    if (!has_path && !self->builder.origin.sharding && hlo_shape_equal(shape, value->shape))
        return value;
    const char *prefix = strncmp(path, "result", strlen("result")) ? "result" : ""; /* older JAX */
    self->builder.origin.op_name = has_path ? arena_format(memory, "%s%s", prefix, path) : NULL;
    return hlo_build(&self->builder, &(hlo_request){HLO_COPY, HLO_OPERANDS(value), .shape = shape});
}

static bool check_options_were_used(const entry *self)
{
    for (int i = 0; i < self->context->options->shapes.count; i++)
        if (!self->shapes_used[i])
            return mlir_fails(self->tree, self->main->name,
                              "--shape %.200s names no parameter; it takes PARAMETER=SIZE,SIZE,...",
                              self->context->options->shapes.items[i]);
    return self->has_platforms || !self->context->options->platform_index ||
           mlir_fails(self->tree, self->main->name,
                      "--platform-index was given, but this export is for one platform");
}

static bool translate_main(entry *self)
{
    translator *context = self->context;
    const mlir_region *body = self->main->regions.items[0];
    hlo_instructions arguments = {0}, results = {0};
    find_inner_arguments(self);
    if (self->tree->stored->argument_sizes.count)
        bind_symbols(self);
    for (int i = 0; i < body->arguments.count; i++)
        PUSH(context->scratch, &arguments, translate_argument(self, i));
    TRY(check_options_were_used(self));
    warn_of_closed_over_arrays(context->module, self->closed_over_count, self->context->options);

    const hlo_origin origin =
        origin_of(context, self->main->name.characters, (span){0}, (mlir_dictionary){0});
    self->builder.origin = origin;
    *MAP_SLOT(&context->active, self->main) = context;
    TRY(translate_region(context, &self->builder, body, arguments, &results));
    TRY(check_returned(context, self->main, results));
    for (int i = 0; i < results.count; i++)
        results.items[i] = translate_result(self, self->main->results.items[i], results.items[i]);
    self->builder.origin = origin;
    context->module->entry->root = one_or_tuple(&self->builder, results);
    return !self->tree->error->failed;
}

static bool translate_module(hlo_module *module, mlir_tree *tree, const parse_options *options)
{
    const map empty = {.memory = tree->memory};
    translator context = {
        .tree = tree,
        .options = options,
        .module = module,
        .scratch = tree->memory,
        .values = NEW_ARRAY(tree->memory, hlo_instruction *, tree->value_count),
        .functions = empty,
        .meshes = empty,
        .active = empty,
        .rules = empty,
        .constants = empty,
        .translations = empty,
        .known = empty,
        .evaluated = empty,
        .costs = empty,
        .is_polymorphic =
            options->shapes.count || options->platform_index || tree->stored->platforms.count > 1,
    };
    module->entry = hlo_computation_create(module, "main");
    entry self = {&context,
                  tree,
                  .builder = {module->entry, tree->error},
                  .inner_arguments = empty,
                  .symbols = empty,
                  .shapes_used = NEW_ARRAY(tree->memory, bool, options->shapes.count)};
    const char *name = mlir_string(tree, mlir_find(tree->module->attributes, "sym_name"));
    if (*name)
        module->name = arena_string(module->memory, name, strlen(name));
    return read_device_count(tree, "mhlo.num_partitions", &module->partition_count) &&
           read_device_count(tree, "mhlo.num_replicas", &module->replica_count) &&
           list_functions(&self) && translate_main(&self);
}

bool parse_stablehlo(hlo_module *module, const source_file *file, const stored_facts *stored,
                     const parse_options *options, diagnostic *error)
{
    mlir_tree tree = {.file = file, .error = error, .memory = arena_create(), .stored = stored};
    const bool succeeded = mlir_read(&tree) && translate_module(module, &tree, options);
    arena_destroy(tree.memory);
    return succeeded;
}
