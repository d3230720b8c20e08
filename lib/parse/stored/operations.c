/* Operations, regions and blocks, as text in the generic form.
 *
 * A value is named for its number. A region's values follow those of the regions around it, and
 * start again from 0 within an operation that is isolated from them, where the names hide the
 * outer ones just as the numbers do. */
#include "parse/stored/decoder.h"

#include <inttypes.h>
#include <stdio.h>

/* What an operation has. */
enum {
    HAS_ATTRIBUTES = 1 << 0,
    HAS_RESULTS = 1 << 1,
    HAS_OPERANDS = 1 << 2,
    HAS_SUCCESSORS = 1 << 3,
    HAS_REGIONS = 1 << 4,
    HAS_USE_LISTS = 1 << 5,
    HAS_PROPERTIES = 1 << 6,
};

typedef struct {
    uint64_t next_value;
    uint64_t end; /* of this region's numbers, where those of a region within it start */
    int depth;
} numbering;

static void emit_value(decoder *self, const char *before, uint64_t number, text *out)
{
    char spelled[32];
    snprintf(spelled, sizeof spelled, "%s%%%" PRIu64, before, number);
    emit(self, out, spelled);
}

static void emit_location(decoder *self, table_entry *source, text *out)
{
    const char *spelling = spell_attribute(self, source);
    emit(self, out, " loc(");
    emit(self, out, spelling);
    emit(self, out, ")");
}

/* The order in which MLIR linked the uses of some values, which means nothing here. */
static void skip_use_lists(decoder *self, cursor *in, int value_count)
{
    for (int lists = value_count > 1 ? take_count(self, in) : 1; lists && is_well(self); lists--) {
        if (value_count > 1)
            take_number(self, in);
        for (int uses = checked_count(self, in, take_flagged(self, in, &(bool){false})); uses;
             uses--)
            take_number(self, in);
    }
}

static void emit_arguments(decoder *self, cursor *in, numbering *scope, text *out)
{
    const int count = take_count(self, in);
    emit(self, out, "^entry(");
    for (int i = 0; i < count && is_well(self); i++) {
        bool has_location = true;
        const uint64_t type = self->version >= BYTECODE_OPTIONAL_LOCATIONS
                                  ? take_flagged(self, in, &has_location)
                                  : take_number(self, in);
        emit_value(self, i ? ", " : "", scope->next_value++, out);
        emit(self, out, ": ");
        emit(self, out, spell_type(self, entry_at(self, in, &self->types, type)));
        if (has_location)
            emit_location(self, take_attribute(self, in), out);
    }
    emit(self, out, "):\n");
    if (self->version >= BYTECODE_USE_LISTS && take_byte(self, in))
        skip_use_lists(self, in, count);
}

static void emit_block(decoder *self, cursor *in, numbering *scope, text *out);

static void emit_region(decoder *self, cursor *in, uint64_t first_value, int depth, text *out)
{
    const int block_count = take_count(self, in);
    if (block_count > 1)
        decoder_fails(self, "a region has %d blocks, where StableHLO has one", block_count);
    emit(self, out, "{\n");
    if (block_count) {
        numbering scope = {.next_value = first_value,
                           .end = first_value + (uint64_t)take_count(self, in),
                           .depth = depth};
        emit_block(self, in, &scope, out);
    }
    emit(self, out, "}");
}

static void emit_regions(decoder *self, cursor *in, const numbering *scope, text *out)
{
    bool is_isolated;
    const int count = checked_count(self, in, take_flagged(self, in, &is_isolated));
    cursor section;
    if (is_isolated && self->version >= BYTECODE_NESTED_SECTIONS) {
        section = take_section(self, in, &(int){0});
        in = &section;
    }
    if (scope->depth == HLO_MAX_NESTING)
        decoder_fails(self, "regions nest deeper than the limit of %d", HLO_MAX_NESTING);
    emit(self, out, " (");
    for (int i = 0; i < count && is_well(self); i++) {
        emit(self, out, i ? ", " : "");
        emit_region(self, in, is_isolated ? 0 : scope->end, scope->depth + 1, out);
    }
    emit(self, out, ")");
}

static named_attributes take_attributes(decoder *self, cursor *in, operation_name operation,
                                        uint8_t parts)
{
    named_attributes attributes = {0};
    if (parts & HAS_ATTRIBUTES)
        list_dictionary(self, take_attribute(self, in), &attributes);
    if (parts & HAS_PROPERTIES) {
        const uint64_t index = take_number(self, in);
        if (index < (uint64_t)self->properties.count)
            list_properties(self, operation, self->properties.items[index], &attributes);
        else
            is_damaged(self, in, "there are no such properties");
    }
    return attributes;
}

/* The types of the operands are left out, since the reader has those of the values. */
static void emit_operation(decoder *self, cursor *in, numbering *scope, text *out)
{
    const uint64_t index = take_number(self, in);
    if (index >= (uint64_t)self->operations.count)
        is_damaged(self, in, "there is no such operation");
    if (!is_well(self))
        return;
    const operation_name operation = self->operations.items[index];
    const uint8_t parts = take_byte(self, in);
    table_entry *source = take_attribute(self, in);
    const named_attributes attributes = take_attributes(self, in, operation, parts);

    const int result_count = parts & HAS_RESULTS ? take_count(self, in) : 0;
    cursor result_types = *in;
    for (int i = 0; i < result_count; i++) {
        take_number(self, in);
        emit_value(self, i ? ", " : "", scope->next_value++, out);
    }
    emit(self, out, result_count ? " = \"" : "\"");
    emit(self, out, operation.plain);
    emit(self, out, "\"(");
    const int operand_count = parts & HAS_OPERANDS ? take_count(self, in) : 0;
    for (int i = 0; i < operand_count; i++)
        emit_value(self, i ? ", " : "", take_number(self, in), out);
    emit(self, out, ")");

    if (parts & HAS_SUCCESSORS)
        decoder_fails(self, "an operation branches to a block, which none of StableHLO's does");
    if (parts & HAS_USE_LISTS)
        skip_use_lists(self, in, result_count);
    if (parts & HAS_REGIONS)
        emit_regions(self, in, scope, out);
    emit_attributes(self, attributes, out);
    emit(self, out, " : () -> (");
    for (int i = 0; i < result_count && is_well(self); i++) {
        emit(self, out, i ? ", " : "");
        emit(self, out, spell_type(self, take_type(self, &result_types)));
    }
    emit(self, out, ")");
    emit_location(self, source, out);
    emit(self, out, "\n");
}

static void emit_block(decoder *self, cursor *in, numbering *scope, text *out)
{
    bool has_arguments;
    int count = checked_count(self, in, take_flagged(self, in, &has_arguments));
    if (has_arguments)
        emit_arguments(self, in, scope, out);
    for (; count && is_well(self); count--)
        emit_operation(self, in, scope, out);
}

void emit_operations(decoder *self, cursor in, text *out)
{
    emit_block(self, &in, &(numbering){0}, out);
}
