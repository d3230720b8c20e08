/* The numbers, strings and sections that bytecode is made of. */
#include "parse/stored/decoder.h"

#include <stdio.h>

enum { MAX_COUNT = 1 << 28, SECTION_IS_ALIGNED = 0x80 };

bool decoder_fails(decoder *self, const char *format, ...)
{
    TRY(is_well(self));
    va_list arguments;
    va_start(arguments, format);
    vdiagnose(self->error, NOWHERE, format, arguments);
    va_end(arguments);
    snprintf(self->error->place, sizeof self->error->place, "%s", self->name);
    return false;
}

bool is_damaged(decoder *self, const cursor *in, const char *what)
{
    return decoder_fails(self, "this MLIR bytecode is damaged: %s, at its byte %td", what,
                         in->at - (const uint8_t *)self->file.bytes);
}

bool is_too_new(decoder *self, const char *what)
{
    return decoder_fails(
        self,
        "this MLIR bytecode is too new for this hlo2ptx, which does not know %.200s; "
        "serialise the module for an older version of StableHLO, or as text",
        what);
}

cursor take_bytes(decoder *self, cursor *in, uint64_t count)
{
    if (count > bytes_left(in))
        is_damaged(self, in, "it ends too soon");
    if (!is_well(self))
        return (cursor){in->at, in->at};
    in->at += count;
    return (cursor){in->at - count, in->at};
}

static uint64_t take_little_endian(decoder *self, cursor *in, int count)
{
    cursor bytes = take_bytes(self, in, (uint64_t)count);
    uint64_t value = 0;
    while (bytes_left(&bytes))
        value = value << 8 | *--bytes.end;
    return value;
}

uint8_t take_byte(decoder *self, cursor *in)
{
    return (uint8_t)take_little_endian(self, in, 1);
}

/* The first byte has a zero bit at its low end for each byte that follows, and then a one. */
uint64_t take_number(decoder *self, cursor *in)
{
    const uint8_t first = take_byte(self, in);
    if (!first)
        return take_little_endian(self, in, 8);
    const int more = __builtin_ctz(first);
    return (take_little_endian(self, in, more) << 8 | first) >> (more + 1);
}

uint64_t take_flagged(decoder *self, cursor *in, bool *flag)
{
    const uint64_t both = take_number(self, in);
    *flag = both & 1;
    return both >> 1;
}

int64_t take_signed(decoder *self, cursor *in)
{
    bool is_negative;
    const uint64_t rest = take_flagged(self, in, &is_negative);
    return (int64_t)(is_negative ? ~rest : rest);
}

int checked_count(decoder *self, const cursor *in, uint64_t count)
{
    if (count > bytes_left(in) || count > MAX_COUNT)
        is_damaged(self, in, "a list is longer than what holds it");
    return is_well(self) ? (int)count : 0;
}

int take_count(decoder *self, cursor *in)
{
    return checked_count(self, in, take_number(self, in));
}

cursor take_section(decoder *self, cursor *in, int *identifier)
{
    const uint8_t heading = take_byte(self, in);
    const uint64_t length = take_number(self, in);
    const uint64_t alignment = heading & SECTION_IS_ALIGNED ? take_number(self, in) : 1;
    const uint64_t offset = (uint64_t)(in->at - (const uint8_t *)self->file.bytes);
    take_bytes(self, in, -offset & (alignment - 1));
    *identifier = heading & ~SECTION_IS_ALIGNED;
    return take_bytes(self, in, length);
}

span string_at(decoder *self, const cursor *in, uint64_t index)
{
    if (index >= (uint64_t)self->strings.count)
        is_damaged(self, in, "there is no such string");
    return is_well(self) ? self->strings.items[index] : (span){"", 0};
}

table_entry *entry_at(decoder *self, const cursor *in, const entry_table *table, uint64_t index)
{
    if (index >= (uint64_t)table->count)
        is_damaged(self, in, "there is no such attribute or type");
    if (is_well(self))
        return &table->items[index];
    table_entry *nothing = NEW(self->memory, table_entry);
    *nothing = (table_entry){.dialect = "", .bytes = {in->at, in->at}, .spelling = ""};
    return nothing;
}

table_entry *take_attribute(decoder *self, cursor *in)
{
    return entry_at(self, in, &self->attributes, take_number(self, in));
}

table_entry *take_type(decoder *self, cursor *in)
{
    return entry_at(self, in, &self->types, take_number(self, in));
}

void emit(decoder *self, text *out, const char *string)
{
    const size_t length = strlen(string);
    if (length > self->room)
        decoder_fails(self, "this MLIR bytecode expands past the limit for its length");
    if (!is_well(self))
        return;
    self->room -= length;
    text_append_bytes(out, string, length);
}
