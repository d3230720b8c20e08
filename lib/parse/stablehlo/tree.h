/* MLIR text as a tree of operations, before any of them has a meaning.
 *
 * An attribute stays a stretch of the text until the translator asks for it as a number, a list or
 * a dictionary, so those that no operation needs can be in any syntax. */
#pragma once

#include "base/map.h"
#include "hlo/module.h"
#include "parse/scanner.h"
#include "parse/stored/stored.h"

/* A type is a shape that may have this among its sizes. */
enum { MLIR_DYNAMIC = -1 };

/* The type of a result that the pretty form does not write. It admits any shape. */
extern const hlo_shape mlir_unwritten_type;

/* The integers of a quantised type stand for (integer - zero point) * scale. */
typedef struct {
    hlo_type expressed;
    int64_t least, greatest; /* of the integers */
    int64_t dimension;       /* along which the scales and zero points go, or -1 for one of each */
    VECTOR(double) scales, zero_points;
} mlir_quantization;

/* In the pretty form, the attributes that have no name are "#0", "#1" and so on. */
typedef struct {
    span name, value;
} mlir_attribute;

typedef VECTOR(mlir_attribute) mlir_dictionary;
typedef VECTOR(span) mlir_items;

typedef struct {
    int id; /* below the tree's `value_count` */
    const hlo_shape *type;
    const char *position;
    span source;                /* of an argument: what is inside loc(...), if anything */
    mlir_dictionary attributes; /* of a function's argument or result */
} mlir_value;

typedef VECTOR(mlir_value *) mlir_values;
typedef struct mlir_operation mlir_operation;

/* A single block, as all of StableHLO's regions are. */
typedef struct {
    mlir_values arguments;
    mlir_values captures; /* the values from outside that it reads, at any depth */
    VECTOR(mlir_operation *) operations;
} mlir_region;

struct mlir_operation {
    span name;
    mlir_values operands;
    mlir_values results; /* for a function, those that a call of it has */
    mlir_dictionary attributes;
    VECTOR(mlir_region *) regions;
    span source;
};

typedef struct {
    const source_file *file;
    diagnostic *error;
    arena *memory;
    const stored_facts *stored;
    mlir_operation *module;
    int value_count;
    map aliases;       /* from "#name" to its span */
    map resources;     /* from a name to the span of its string */
    map types;         /* by spelling */
    map quantizations; /* by type, whose elements are the integers */
} mlir_tree;

typedef enum {
    MLIR_HLO, /* StableHLO, CHLO and MHLO, with functions and modules */
    MLIR_SHARDY,
    MLIR_UPSTREAM, /* MLIR's own, in which some producers compute sizes */
    MLIR_SERIALISED,
    MLIR_FOREIGN,
} mlir_dialect;

/* reader.c. The dialect of an operation's name. */
mlir_dialect mlir_dialect_of(span name);

/* Fills a tree that has its file, error, memory and stored facts. */
bool mlir_read(mlir_tree *tree);

/* types.c */
bool mlir_read_type(mlir_tree *tree, scanner *in, const hlo_shape **type);
bool mlir_is_static(const hlo_shape *type);
bool mlir_type_admits(const hlo_shape *type, const hlo_shape *shape);
const char *mlir_type_string(arena *memory, const hlo_shape *type); /* "f32[?,4]" */

/* attributes.c: reading past text. */
span mlir_peek_name(const char *position); /* letters, digits, '_', '$' and '.'; maybe none */

/* Reads up to one of `stops` or a closing bracket, outside any brackets or quotes of its own. */
bool mlir_read_balanced(scanner *in, const char *stops, span *value);

/* `name = value, flag, ...` after the opening bracket. A flag has the value "true". */
bool mlir_read_fields(mlir_tree *tree, scanner *in, char closing, mlir_dictionary *into);

/* attributes.c: what a value says. As with the builder, a failure is recorded in the tree's error
 * and gives a harmless result. So does an absent value, but with no error. */
static inline bool mlir_has(span value)
{
    return value.characters;
}

scanner mlir_scan(const mlir_tree *tree, span value); /* at the value, or what it is an alias of */
bool mlir_fails(const mlir_tree *tree, span value, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* `names` lists the spellings of one attribute: "permutation|dims". */
span mlir_find(mlir_dictionary dictionary, const char *names);

int64_t mlir_integer(const mlir_tree *tree, span value); /* true, false and [1] too */
double mlir_real(const mlir_tree *tree, span value);
const char *mlir_string(const mlir_tree *tree, span value); /* a string, a name or an @symbol */

/* Which of `choices` is the last word, as in #stablehlo<precision HIGH>. */
unsigned mlir_choice(const mlir_tree *tree, span value, const char *const *choices);

/* The integers in order, of [[1, 2]], array<i64: 1, 2>, dense<1> : tensor<2xi64>, or 1 alone. */
hlo_list mlir_integers(mlir_tree *tree, span value);

mlir_items mlir_items_of(const mlir_tree *tree, span value); /* [a, b] */
mlir_dictionary mlir_fields_of(mlir_tree *tree, span value); /* {a = 1} or #name<a = 1> */

/* dense.c. The elements of dense<...>, dense_resource<...>, dense_stored<...> or a bare number, for
 * a static array type: a scalar if the text has one for all. NULL is an error. */
const hlo_literal *mlir_dense(const mlir_tree *tree, arena *memory, span value,
                              const hlo_shape *type);

/* The same from bytes as MLIR keeps them; or NULL if they are not as many as the type has, or do
 * not fit in memory. */
hlo_literal *mlir_unpack(arena *memory, const hlo_shape *type, byte_span bytes);

/* locations.c. Sets the op_name, source file and source line that a location has. */
void mlir_apply_location(const mlir_tree *tree, arena *memory, span source, hlo_origin *origin);
bool mlir_is_library(span path);
