/* A serialised `jax.export.Exported`, which is a FlatBuffer. Beside the bytecode, it has the names
 * of the platforms and the formulas of the symbolic sizes.
 *
 * Everything in a FlatBuffer is found by position. Here a position of 0 is something that is
 * absent, and is read as zero or as empty. A read out of bounds gives the same, and is noted. */
#include "parse/stored/stored.h"

#include <stdint.h>
#include <stdio.h>

/* JAX counts each change to the schema, and each to the meaning of main's arguments. */
enum { NEWEST_SCHEMA = 13, NEWEST_CALLING_CONVENTION = 10 };

/* The fields of the table Exported that are read, and that of AbstractValue. */
enum {
    SCHEMA_VERSION = 0,
    ARGUMENTS = 3, /* until version 10, which has indices among the distinct ones */
    PLATFORMS = 9,
    BYTECODE = 13,
    CALLING_CONVENTION = 14,
    KEPT_ARGUMENTS = 15,
    DISTINCT_VALUES = 19,
    ARGUMENT_INDICES = 22,
    SHAPE_OF_VALUE = 1,
};

/* Strings may be shared, so a short file could name a great many. These are far beyond need. */
enum { MAX_WORDS = 256, MAX_WORD_LENGTH = 4096 };

typedef struct {
    arena *memory;
    byte_span file;
    bool is_damaged;
} flat_buffer;

typedef struct {
    size_t first, count;
} flat_vector;

static uint32_t number_at(flat_buffer *self, size_t position, size_t width)
{
    const uint8_t *bytes = self->file.bytes;
    uint32_t value = 0;
    if (position > self->file.size || width > self->file.size - position)
        self->is_damaged = true;
    else
        while (width--)
            value = value << 8 | bytes[position + width];
    return value;
}

static size_t follow(flat_buffer *self, size_t position)
{
    return position ? position + number_at(self, position, 4) : 0;
}

/* A table starts with the distance back to a list of its fields' offsets. */
static size_t field_of(flat_buffer *self, size_t table, size_t field)
{
    if (!table)
        return 0;
    const size_t offsets = table - (size_t)(int32_t)number_at(self, table, 4), slot = 4 + 2 * field;
    const size_t offset =
        slot < number_at(self, offsets, 2) ? number_at(self, offsets + slot, 2) : 0;
    return offset ? table + offset : 0;
}

static uint32_t short_field(flat_buffer *self, size_t table, size_t field)
{
    const size_t position = field_of(self, table, field);
    return position ? number_at(self, position, 2) : 0;
}

/* What the offset at `position` points to, with items of `width` bytes. */
static flat_vector vector_at(flat_buffer *self, size_t position, size_t width)
{
    const size_t start = follow(self, position), count = start ? number_at(self, start, 4) : 0;
    if (count && count > (self->file.size - start - 4) / width)
        self->is_damaged = true;
    return self->is_damaged ? (flat_vector){0} : (flat_vector){start + 4, count};
}

static size_t item_of(flat_buffer *self, flat_vector vector, size_t index, size_t width)
{
    self->is_damaged |= index >= vector.count;
    return self->is_damaged ? 0 : vector.first + index * width;
}

/* The strings are the file's own, since each ends in a NUL there. */
static word_list words_at(flat_buffer *self, size_t position)
{
    const flat_vector strings = vector_at(self, position, 4);
    word_list words = {0};
    for (size_t i = 0; i < strings.count && !self->is_damaged; i++) {
        const flat_vector word = vector_at(self, item_of(self, strings, i, 4), 1);
        const bool has_end = !number_at(self, word.first + word.count, 1);
        self->is_damaged |= !has_end || i == MAX_WORDS || word.count > MAX_WORD_LENGTH;
        PUSH(self->memory, &words, (const char *)self->file.bytes + word.first);
    }
    return words;
}

/* The module has only those arguments that its function uses. */
static void read_argument_sizes(flat_buffer *self, size_t root, stored_facts *facts)
{
    const flat_vector kept = vector_at(self, field_of(self, root, KEPT_ARGUMENTS), 2);
    const flat_vector indices = vector_at(self, field_of(self, root, ARGUMENT_INDICES), 4);
    const flat_vector values =
        vector_at(self, field_of(self, root, indices.count ? DISTINCT_VALUES : ARGUMENTS), 4);
    self->is_damaged |= kept.count > UINT16_MAX + 1;
    for (size_t i = 0; i < kept.count && !self->is_damaged; i++) {
        size_t index = number_at(self, item_of(self, kept, i, 2), 2);
        if (indices.count)
            index = number_at(self, item_of(self, indices, index, 4), 4);
        const size_t value = follow(self, item_of(self, values, index, 4));
        PUSH(self->memory, &facts->argument_sizes,
             words_at(self, field_of(self, value, SHAPE_OF_VALUE)));
    }
}

static bool read_export(flat_buffer *self, stored_facts *facts, diagnostic *error)
{
    const size_t root = number_at(self, 0, 4);
    const flat_vector bytecode = vector_at(self, field_of(self, root, BYTECODE), 1);
    const uint32_t schema = short_field(self, root, SCHEMA_VERSION);
    const uint32_t convention = short_field(self, root, CALLING_CONVENTION);
    facts->bytecode = (byte_span){(const char *)self->file.bytes + bytecode.first, bytecode.count};
    if (is_bytecode(facts->bytecode)) {
        if (schema > NEWEST_SCHEMA)
            return diagnose(error, NOWHERE,
                            "this JAX export is too new: its version is %u, and this hlo2ptx reads "
                            "up to %d; write exported.mlir_module_serialized instead",
                            schema, NEWEST_SCHEMA);
        if (convention > NEWEST_CALLING_CONVENTION)
            return diagnose(error, NOWHERE,
                            "this JAX export is too new: its calling convention is version %u, and "
                            "this hlo2ptx knows up to %d",
                            convention, NEWEST_CALLING_CONVENTION);
        facts->platforms = words_at(self, field_of(self, root, PLATFORMS));
        read_argument_sizes(self, root, facts);
    }
    return (is_bytecode(facts->bytecode) && !self->is_damaged) ||
           diagnose(error, NOWHERE,
                    "this file has MLIR bytecode inside, but it is no serialised JAX export, or it "
                    "is damaged");
}

bool open_export(arena *memory, const char *name, byte_span contents, stored_facts *facts,
                 diagnostic *error)
{
    if (read_export(&(flat_buffer){.memory = memory, .file = contents}, facts, error))
        return true;
    snprintf(error->place, sizeof error->place, "%s", name);
    return false;
}
