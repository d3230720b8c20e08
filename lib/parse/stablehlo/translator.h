/* Translates a tree of StableHLO by running it on the builder: each value stands for an
 * instruction, and each operation builds its own from those of its operands.
 *
 * Shapes are inferred and then checked against the types that were written, so a symbolic size is
 * static as soon as those of the parameters are. A function is translated once for each set of
 * shapes that it is called with. Small integers are evaluated on the way, which gives the dynamic
 * operations their sizes and chooses the branch for a platform. Errors are sticky, as the
 * builder's are.
 *
 * Where --shape gives ranges, shapes are static at their bounds, and each value has formulas for
 * its sizes beside them: see varying.c. */
#pragma once

#include "hlo/builder.h"
#include "hlo/syntax.h"
#include "parse/options.h"
#include "parse/stablehlo/tree.h"
#include "sizes/padder.h"

typedef struct {
    mlir_tree *tree;
    const parse_options *options;
    hlo_module *module;
    arena *scratch;
    hlo_instruction **values; /* by id */
    map functions;            /* by name */
    map meshes;               /* by name */
    map active;               /* the functions that are being translated */
    map rules;                /* by an operation's name */
    map constants;            /* the literal of each constant that has been read */
    map translations;         /* the computation for a function and its arguments */
    map known;                /* the literal of each instruction that has been evaluated */
    map evaluated;            /* likewise, of those that were only when a size needed them */
    map costs;                /* of the computations that are cheap enough to evaluate */
    map run_shapes;           /* of each instruction, if the module has sizes that vary */
    map size_values;          /* likewise: see size_values.c */
    bool has_narrowed;        /* a constraint has cut the ranges, and the translation is void */
    int depth;                /* of regions and calls */
    bool is_polymorphic;      /* has it symbolic sizes, or several platforms? */
    bool is_exact;            /* is it inside an operation that is marked precision="exact"? */
    bool has_blamed_source;   /* does the error name a line of the user's source? */
} translator;

typedef struct operation_rule operation_rule;

/* An operation on its way to HLO. The request starts with all that its rule's row says. */
typedef struct {
    translator *context;
    mlir_tree *tree;
    const mlir_operation *source;
    mlir_dictionary attributes;
    hlo_builder builder;
    hlo_request request;
    const operation_rule *rule;
    size_attributes given; /* the formulas of the request's lists, if they may vary */
} site;

/* Returns the operation's result, or a tuple if it has any other number; or anything after an
 * error. */
typedef hlo_instruction *translation(site *at);

struct operation_rule {
    const char *name; /* less the dialect, if that is one of HLO's */
    hlo_opcode opcode;
    int least_operands;
    translation *translate; /* if NULL, the request is built as it stands */

    /* The attributes that fill a field of the request. A name lists its spellings, and one such as
     * "%2" is an operand that must be known. Those from there on leave the request. */
    const hlo_syntax *fields;
    const char *group; /* an attribute that holds more of them */
};

/* operations.c */
const operation_rule *find_rule(translator *context, span name);
hlo_instruction *apply_rule(site *at, const operation_rule *rule);
hlo_instruction *build_request(site *at);
span required_attribute(const site *at, const char *names);
hlo_instruction *site_fails(const site *at, const char *format, ...) /* returns NULL */
    __attribute__((format(printf, 2, 3)));

static inline span attribute(const site *at, const char *names)
{
    return mlir_find(at->attributes, names);
}
static inline hlo_instruction *operand(const site *at, int position)
{
    return at->request.operands.items[position];
}
static inline bool has_failed(const site *at)
{
    return at->tree->error->failed;
}

/* regions.c. Builds a region in the builder's computation, and gives what it returns. */
bool translate_region(translator *context, const hlo_builder *builder, const mlir_region *region,
                      hlo_instructions arguments, hlo_instructions *results);
hlo_instruction *one_or_tuple(hlo_builder *builder, hlo_instructions values);
hlo_origin origin_of(translator *context, const char *position, span source,
                     mlir_dictionary attributes);

/* known.c. Evaluates an instruction if it is small, integral and has known operands. */
void note_if_known(translator *context, const hlo_instruction *instruction);
void note_cost(translator *context, const hlo_computation *computation);
const hlo_literal *known_value(const translator *context, const hlo_instruction *instruction);
hlo_list known_integers(site *at, const hlo_instruction *instruction); /* an error if it is not */
int64_t known_scalar(site *at, const hlo_instruction *scalar);

/* size_values.c */
static inline size_context *formulas_of(const translator *context)
{
    return context->module->sizes ? &context->module->sizes->formulas : NULL;
}

/* A formula for each element of a small array of integers; or none, if it has none or no size of
 * the module varies. */
size_list size_values(translator *context, const hlo_instruction *instruction);
bool is_varying_size(translator *context, const hlo_instruction *instruction);
hlo_instruction *build_size_values(hlo_builder *builder, size_list values, const hlo_shape *shape);

/* Like `known_integers`, for an operand that may vary. It then gives the greatest values. */
hlo_list varying_integers(site *at, const hlo_instruction *instruction, size_list *formulas);

/* Leaves a condition that `is_varying_size` for each run to check. */
bool require_holds(site *at, const hlo_instruction *condition, const char *message,
                   size_list values);

/* varying.c. The run shape of a value whose sizes are all static is NULL. */
typedef struct run_shape run_shape;
const run_shape *run_shape_of(translator *context, const hlo_instruction *value);
void set_run_shape(translator *context, const hlo_instruction *value, const run_shape *shape);
void print_run_shape(const run_shape *shape, text *key);
void list_run_sizes(size_table *table, const hlo_shape *bounds, const run_shape *shape);

/* The same for an array. The list is empty if no size of the module varies. */
size_list run_sizes_of(translator *context, const hlo_instruction *array);
void set_run_sizes(translator *context, const hlo_instruction *array, size_list sizes);

/* `hlo_build` and `hlo_reshape`, for sizes that may vary. */
bool has_varying_sizes(site *at, hlo_instructions operands, size_attributes given);
hlo_instruction *build_sized(site *at, const hlo_request *request, size_attributes given);
hlo_instruction *reshape_sized(site *at, hlo_instruction *x, hlo_list sizes, size_list formulas);

/* These make requirements of the sizes: those of two values are equal; a value has those that its
 * type states. */
void require_same_run_shape(site *at, const hlo_instruction *x, const hlo_instruction *y);
hlo_instruction *conform_to_type(site *at, hlo_instruction *value, const hlo_shape *type);

/* Before and after a custom call is built. `results` has the sizes of each, or is NULL. */
void clear_call_operands(site *at);
void set_call_sizes(site *at, const hlo_instruction *call, const size_list *results);

/* control.c */
const mlir_operation *find_function(translator *context, span symbol);
hlo_computation *translate_region_apart(site *at, const mlir_region *region,
                                        const hlo_shape *const *shapes);
const hlo_literal *fixed_argument(const translator *context, const hlo_instruction *given);
hlo_instruction *call_region(site *at, const mlir_region *region, hlo_instructions arguments);
hlo_computation *translate_function(site *at, span symbol, const hlo_instructions *arguments);
bool check_returned(translator *context, const mlir_operation *function, hlo_instructions results);
translation translate_call, translate_composite, translate_while, translate_branches,
    translate_barrier, translate_scan, translate_inline_region;

/* arrays.c */
translation translate_constant, translate_broadcast, translate_leading_broadcast,
    translate_dynamic_result, translate_dimension_size, translate_slice, translate_dynamic_slice,
    translate_compare, translate_convert, translate_reduce_precision, translate_sort,
    translate_rng_bits, translate_reduction, translate_map, translate_identity;

/* `x` at `sizes`, where its dimensions are `targets`. Those of size 1 stretch. The formulas of the
 * sizes are those that the site is given. */
hlo_instruction *broadcast_to(site *at, hlo_instruction *x, hlo_list sizes, hlo_list targets);
const hlo_shape *resized(site *at, const hlo_shape *type, const hlo_instruction *sizes,
                         size_list *formulas);

/* products.c */
translation translate_dot, translate_plain_dot, translate_ragged_dot, translate_convolution;
void split_padding(site *at, hlo_list pairs);
void split_padding_operand(site *at, const hlo_instruction *pairs);
const char *translate_accuracy(site *at);

/* custom_calls.c */
translation translate_custom_call;

/* devices.c */
translation translate_collective, translate_all_to_all, translate_ragged_all_to_all,
    translate_replica_sum, translate_host_transfer, translate_manual_computation,
    translate_annotation, translate_sharding_constraint, translate_sharding_group;

/* The sharding among an operation's or an argument's attributes, as HLO spells it; or NULL. */
const char *translate_sharding(translator *context, mlir_dictionary attributes);

/* special.c */
translation translate_special, translate_next_after;

/* implicit.c */
#define IMPLICIT_BROADCAST "chlo.broadcast_" /* and then the name of an operation */
translation translate_implicit_broadcast, translate_constant_like, translate_einsum,
    translate_index_select;

/* What two sizes that may vary broadcast to, if they do. */
const size_formula *broadcast_size(site *at, const size_formula *x, const size_formula *y);

/* upstream.c. The rule for a whole name, or NULL. */
const operation_rule *find_upstream_rule(const char *name);

/* quantized.c. For an operation that has a quantised operand or result. */
bool is_quantized(const site *at);
hlo_instruction *apply_to_quantized(site *at, const operation_rule *rule);
