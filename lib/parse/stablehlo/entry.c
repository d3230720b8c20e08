/* The module and its main function: the names, shapes, layouts and aliases of a program's arrays.
 */
#include "parse/stablehlo/stablehlo.h"

#include "hlo/shape_tree.h"
#include "parse/closed_over.h"
#include "parse/shardy.h"
#include "parse/stablehlo/shapes.h"
#include "parse/stablehlo/translator.h"

#include <limits.h>

typedef struct {
    translator *context;
    mlir_tree *tree;
    const mlir_operation *main;
    hlo_builder builder;
    map inner_arguments; /* from an argument of main to its like in the function that main wraps */
    open_parameters parameters; /* the arguments of main but for a platform index */
    size_table *table;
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

/* The module has a table only if some size is left for each run to choose. */
static bool settle_parameters(entry *self)
{
    hlo_module *module = self->context->module;
    FOR_EACH (argument, &self->main->regions.items[0]->arguments) {
        const hlo_origin origin = origin_of_argument(self, *argument);
        if (!is_platform_index(self->tree, *argument))
            PUSH(self->context->scratch, &self->parameters,
                 (open_parameter){origin.op_name, origin.where, (*argument)->type});
    }
    self->table = size_table_create(module->memory);
    TRY(settle_shapes(self->tree, self->main, self->context->options, self->parameters,
                      self->table));
    module->sizes = self->table->free.count ? self->table : NULL;
    return !module->sizes || module->replica_count * module->partition_count == 1 ||
           mlir_fails(self->tree, self->main->name,
                      "the sizes of a program for several devices cannot vary at run time; give "
                      "--shape one value for each");
}

static hlo_instruction *translate_argument(entry *self, int position)
{
    const mlir_value *argument = self->main->regions.items[0]->arguments.items[position];
    self->builder.origin = origin_of_argument(self, argument);
    if (is_platform_index(self->tree, argument))
        return platform_index(self, argument);

    const hlo_module *module = self->context->module;
    const char *name = arena_format(module->memory, "arg%d", module->entry->parameters.count);
    const size_list sizes = self->parameters.items[module->entry->parameters.count].sizes;
    const hlo_shape *shape = sizes.count
                                 ? hlo_array_shape(self->context->scratch, argument->type->type,
                                                   size_bounds(&self->table->formulas, sizes))
                                 : argument->type;
    if (mlir_integer(self->tree, mlir_find(argument->attributes, "jax.const")))
        self->closed_over_count++;
    if (settle_layout(self, argument, &shape))
        add_alias(self, argument);
    hlo_instruction *parameter = hlo_parameter(&self->builder, shape);
    parameter->name = name;
    set_run_sizes(self->context, parameter, sizes);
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
    return self->has_platforms || !self->context->options->platform_index ||
           mlir_fails(self->tree, self->main->name,
                      "--platform-index was given, but this export is for one platform");
}

static bool list_array(entry *self, const hlo_instruction *array)
{
    const run_shape *shape = run_shape_of(self->context, array);
    list_run_sizes(self->table, array->shape, shape);
    const hlo_shape_tree tree = hlo_shape_tree_create(self->context->scratch, array->shape);
    const size_list *sizes =
        self->table->arrays.items + self->table->arrays.count - tree.leaves.count;
    for (int i = 0; i < tree.leaves.count; i++) {
        const hlo_shape *leaf = tree.leaves.items[i]->shape;
        const bool is_packed = hlo_type_bits(leaf->type) < 8;
        if (sizes[i].count &&
            (is_packed || (leaf->layout.count && !self->context->options->row_major)))
            return diagnose(
                self->tree->error, array->origin.where,
                "the sizes of a parameter or result that is %s cannot vary at run time, %s",
                hlo_shape_string(self->context->scratch, leaf),
                is_packed ? "since its elements share bytes" : "unless it is given --row-major");
    }
    return !self->tree->error->failed;
}

static bool list_arrays(entry *self)
{
    FOR_EACH (parameter, &self->context->module->entry->parameters)
        TRY(list_array(self, *parameter));
    return list_array(self, self->context->module->entry->root);
}

static bool translate_main(entry *self)
{
    translator *context = self->context;
    const mlir_region *body = self->main->regions.items[0];
    hlo_instructions arguments = {0}, results = {0};
    for (int i = 0; i < body->arguments.count; i++)
        PUSH(context->scratch, &arguments, translate_argument(self, i));
    TRY(check_options_were_used(self));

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
    warn_of_closed_over_arrays(context->module, self->closed_over_count, self->context->options);
    return !self->tree->error->failed && (!context->module->sizes || list_arrays(self));
}

/* Where a constraint narrows the ranges, the bounds of all that is built so far are too high. */
static bool translate_within_constraints(entry *self)
{
    translator *context = self->context;
    hlo_module *module = context->module;
    const translator fresh = *context;
    for (;;) {
        module->entry = self->builder.computation = hlo_computation_create(module, "main");
        if (translate_main(self) || !context->has_narrowed)
            return !self->tree->error->failed;
        *self->tree->error = (diagnostic){0};
        *context = fresh;
        module->computations.count = module->aliases.count = self->closed_over_count = 0;
    }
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
        .run_shapes = empty,
        .size_values = empty,
        .is_polymorphic = options->shapes.count || options->leaves_sizes_open ||
                          options->platform_index || tree->stored->platforms.count > 1,
    };
    entry self = {&context, tree, .builder = {.error = tree->error}, .inner_arguments = empty};
    const char *name = mlir_string(tree, mlir_find(tree->module->attributes, "sym_name"));
    if (*name)
        module->name = arena_string(module->memory, name, strlen(name));
    TRY(read_device_count(tree, "mhlo.num_partitions", &module->partition_count) &&
        read_device_count(tree, "mhlo.num_replicas", &module->replica_count) &&
        list_functions(&self));
    find_inner_arguments(&self);
    return settle_parameters(&self) && translate_within_constraints(&self);
}

bool parse_stablehlo(hlo_module *module, const source_file *file, const stored_facts *stored,
                     const parse_options *options, diagnostic *error)
{
    mlir_tree tree = {.file = file, .error = error, .memory = arena_create(), .stored = stored};
    const bool succeeded = mlir_read(&tree) && translate_module(module, &tree, options);
    arena_destroy(tree.memory);
    return succeeded;
}
