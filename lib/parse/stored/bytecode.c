/* The container: its heading, and the tables that its operations refer to. */
#include "parse/stored/decoder.h"

#include <inttypes.h>
#include <stdlib.h>

#define PRODUCER "StableHLO_v"

/* The newest StableHLO that has been tried. */
enum { KNOWN_MAJOR = 1, KNOWN_MINOR = 27 };

/* The text may be this long, in all its copies. Real modules stay under a tenth of it. */
enum { LEAST_ROOM = 32 << 20, ROOM_PER_BYTE = 512 };

enum {
    STRING_SECTION,
    DIALECT_SECTION,
    ENTRY_SECTION,
    ENTRY_SIZE_SECTION,
    OPERATION_SECTION,
    PROPERTY_SECTION = 8,
    SECTION_COUNT
};

bool is_bytecode(byte_span contents)
{
    return contents.size >= strlen(BYTECODE_MARK) &&
           !memcmp(contents.bytes, BYTECODE_MARK, strlen(BYTECODE_MARK));
}

/* VHLO never changes an operation, but adds a version of it. So a later minor version of StableHLO
 * is read, and is too new only if it uses what it added. */
static bool check_producer(decoder *self, const char *producer, stored_facts *facts)
{
    if (strncmp(producer, PRODUCER, strlen(PRODUCER)))
        return true;
    char *end;
    const char *version = producer + strlen(PRODUCER);
    const unsigned long major = strtoul(version, &end, 10);
    const unsigned long minor = *end == '.' ? strtoul(end + 1, NULL, 10) : 0;
    if (major > KNOWN_MAJOR || (major == KNOWN_MAJOR && minor > KNOWN_MINOR))
        facts->version_note = arena_format(
            self->memory, " (the file is of StableHLO %.*s, and the newest that is known is %d.%d)",
            (int)strspn(version, "0123456789."), version, KNOWN_MAJOR, KNOWN_MINOR);
    return major <= KNOWN_MAJOR || is_too_new(self, "its major version");
}

static bool read_heading(decoder *self, cursor *in, stored_facts *facts)
{
    take_bytes(self, in, strlen(BYTECODE_MARK));
    self->version = take_number(self, in);
    const char *producer = (const char *)in->at;
    take_bytes(self, in, strnlen(producer, bytes_left(in)) + 1);
    TRY(is_well(self) && check_producer(self, producer, facts));
    return self->version <= BYTECODE_NEWEST ||
           is_too_new(self, arena_format(self->memory, "version %" PRIu64 " of the format",
                                         self->version));
}

/* The lengths come first, of the last string to the first. Each counts a final NUL. */
static void read_strings(decoder *self, cursor in)
{
    const int count = self->strings.count = take_count(self, &in);
    self->strings.items = NEW_ARRAY(self->memory, span, count);
    for (int i = count - 1; i >= 0 && is_well(self); i--) {
        const uint64_t length = take_number(self, &in);
        if (!length || length > bytes_left(&in) || in.end[-1]) {
            is_damaged(self, &in, "a string lies outside its section");
            return;
        }
        in.end -= length;
        self->strings.items[i] = (span){(const char *)in.end, length - 1};
    }
}

static const char *take_dialect(decoder *self, cursor *in, word_list dialects)
{
    const uint64_t index = take_number(self, in);
    if (index >= (uint64_t)dialects.count)
        is_damaged(self, in, "there is no such dialect");
    return is_well(self) ? dialects.items[index] : "";
}

/* A name, which has a flag beside it from some version on. */
static const char *take_name(decoder *self, cursor *in, uint64_t flagged_since, bool *flag)
{
    *flag = false;
    const uint64_t index =
        self->version >= flagged_since ? take_flagged(self, in, flag) : take_number(self, in);
    return string_at(self, in, index).characters;
}

static word_list read_dialects(decoder *self, cursor in)
{
    word_list dialects = {0};
    for (int count = take_count(self, &in); count && is_well(self); count--) {
        bool has_version;
        PUSH(self->memory, &dialects,
             take_name(self, &in, BYTECODE_DIALECT_VERSIONS, &has_version));
        if (has_version)
            take_section(self, &in, &(int){0});
    }
    if (self->version >= BYTECODE_OPTIONAL_LOCATIONS)
        take_number(self, &in); /* how many operations follow */
    while (bytes_left(&in) && is_well(self)) {
        const char *dialect = take_dialect(self, &in, dialects);
        for (int count = take_count(self, &in); count && is_well(self); count--) {
            const char *name = take_name(self, &in, BYTECODE_PROPERTIES, &(bool){false});
            PUSH(self->memory, &self->operations, describe_operation(self, dialect, name));
        }
    }
    return dialects;
}

/* The attributes and then the types, each in runs of one dialect. */
static void read_entries(decoder *self, cursor sizes, cursor contents, word_list dialects)
{
    entry_table *const tables[] = {&self->attributes, &self->types};
    int totals[COUNT_OF(tables)];
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        totals[i] = take_count(self, &sizes);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        while (tables[i]->count < totals[i] && is_well(self)) {
            table_entry entry = {.dialect = take_dialect(self, &sizes, dialects)};
            for (int count = take_count(self, &sizes); count && is_well(self); count--) {
                const uint64_t size = take_flagged(self, &sizes, &entry.is_encoded);
                entry.bytes = take_bytes(self, &contents, size);
                PUSH(self->memory, tables[i], entry);
            }
        }
}

static void read_properties(decoder *self, cursor in)
{
    for (int count = bytes_left(&in) ? take_count(self, &in) : 0; count && is_well(self); count--)
        PUSH(self->memory, &self->properties, take_bytes(self, &in, take_number(self, &in)));
}

bool decode_bytecode(const char *name, stored_facts *facts, text *out, diagnostic *error)
{
    const map empty = {.memory = out->memory};
    decoder self = {
        .name = name,
        .file = facts->bytecode,
        .memory = out->memory,
        .error = error,
        .shapes = {.memory = out->memory, .types = empty, .quantizations = empty},
        .room = LEAST_ROOM + ROOM_PER_BYTE * facts->bytecode.size,
    };
    const uint8_t *start = self.file.bytes;
    cursor in = {start, start + self.file.size}, sections[SECTION_COUNT];
    TRY(read_heading(&self, &in, facts));
    for (int i = 0; i < SECTION_COUNT; i++)
        sections[i] = (cursor){in.end, in.end};
    while (bytes_left(&in) && is_well(&self)) {
        int identifier;
        const cursor section = take_section(&self, &in, &identifier);
        if (identifier >= SECTION_COUNT)
            return is_damaged(&self, &section, "there is no such section");
        sections[identifier] = section;
    }
    read_strings(&self, sections[STRING_SECTION]);
    const word_list dialects = read_dialects(&self, sections[DIALECT_SECTION]);
    FOR_EACH (dialect, &dialects)
        if (!strcmp(*dialect, "func"))
            return decoder_fails(
                &self, "this MLIR bytecode is not VHLO, so only its writer's version of MLIR can "
                       "read it; write it with stablehlo.serialize_portable_artifact, or as text");
    read_entries(&self, sections[ENTRY_SIZE_SECTION], sections[ENTRY_SECTION], dialects);
    read_properties(&self, sections[PROPERTY_SECTION]);
    emit_operations(&self, sections[OPERATION_SECTION], out);
    return is_well(&self);
}
