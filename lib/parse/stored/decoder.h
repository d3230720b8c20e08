/* What the parts of the bytecode decoder share. The format is described in MLIR's document "MLIR
 * Bytecode Format".
 *
 * Errors are sticky. After one, every read gives zero or nothing, so each loop ends by itself, and
 * the code reads as the format does, with no check after each number. */
#pragma once

#include "parse/stablehlo/tree.h"

/* The versions of the container, by what each brought. */
enum {
    BYTECODE_DIALECT_VERSIONS = 1,
    BYTECODE_NESTED_SECTIONS = 2,
    BYTECODE_USE_LISTS = 3,
    BYTECODE_OPTIONAL_LOCATIONS = 4,
    BYTECODE_PROPERTIES = 5,
    BYTECODE_NEWEST = 6,
};

typedef struct {
    const uint8_t *at, *end;
} cursor;

/* An attribute or a type. Each is spelled when it is first wanted. */
typedef struct {
    const char *dialect;
    cursor bytes;
    bool is_encoded; /* by its dialect; otherwise the bytes are its text */
    const char *spelling;
} table_entry;

typedef VECTOR(table_entry) entry_table;

typedef struct {
    const char *dialect, *name;
    const char *plain;      /* its name in StableHLO text */
    const char *properties; /* their names, with spaces between; or NULL */
} operation_name;

typedef struct {
    const char *name; /* of the file */
    byte_span file;
    arena *memory;
    diagnostic *error;
    uint64_t version;
    VECTOR(span) strings;
    VECTOR(operation_name) operations;
    entry_table attributes, types;
    VECTOR(cursor) properties;
    mlir_tree shapes; /* holds the types that have been read back from their spellings */
    size_t room;      /* how much more text it may make, since entries can share their parts */
    int depth;        /* of entries within entries */
} decoder;

typedef struct {
    const char *name;
    table_entry *value;
} named_attribute;

typedef VECTOR(named_attribute) named_attributes;

/* cursor.c. Each of these records an error and returns false. */
bool decoder_fails(decoder *self, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool is_damaged(decoder *self, const cursor *in, const char *what);
bool is_too_new(decoder *self, const char *what);

cursor take_bytes(decoder *self, cursor *in, uint64_t count);
uint8_t take_byte(decoder *self, cursor *in);
uint64_t take_number(decoder *self, cursor *in);
int64_t take_signed(decoder *self, cursor *in);
uint64_t take_flagged(decoder *self, cursor *in, bool *flag); /* its lowest bit is the flag */
cursor take_section(decoder *self, cursor *in, int *identifier);

/* The length of a list whose items follow, and so take a byte or more each. */
int take_count(decoder *self, cursor *in);
int checked_count(decoder *self, const cursor *in, uint64_t count);

/* What a number that was read at `in` stands for. These are harmless if it is out of range. */
span string_at(decoder *self, const cursor *in, uint64_t index);
table_entry *entry_at(decoder *self, const cursor *in, const entry_table *table, uint64_t index);
table_entry *take_attribute(decoder *self, cursor *in);
table_entry *take_type(decoder *self, cursor *in);

void emit(decoder *self, text *out, const char *string);

static inline bool is_well(const decoder *self)
{
    return !self->error->failed;
}
static inline size_t bytes_left(const cursor *in)
{
    return (size_t)(in->end - in->at);
}

/* entries.c */
const char *spell_attribute(decoder *self, table_entry *attribute);
const char *spell_type(decoder *self, table_entry *type);
const char *spell_name(decoder *self, const char *name); /* in quotes, if it needs them */
void list_dictionary(decoder *self, const table_entry *dictionary, named_attributes *into);

/* The value of a constant, with its elements left in the file. */
const char *spell_constant(decoder *self, table_entry *attribute);

/* vhlo.c */
operation_name describe_operation(decoder *self, const char *dialect, const char *name);

/* Names the attributes that an operation keeps as its properties. */
void list_properties(decoder *self, operation_name operation, cursor in, named_attributes *into);

/* Writes " {name = value, ...}" as StableHLO has them, which VHLO flattens and fills in. */
void emit_attributes(decoder *self, named_attributes attributes, text *out);

/* operations.c. Writes the operations of the file's outermost block. */
void emit_operations(decoder *self, cursor in, text *out);
