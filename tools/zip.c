/* The layouts are those of PKWARE's APPNOTE.TXT, section 4.3. */
#include "tools/zip.h"

#include <limits.h>
#include <string.h>
#include <zlib.h>

#define MEMBER_MARK "PK\3\4"
#define DIRECTORY_MARK "PK\1\2"
#define END_MARK "PK\5\6"
#define LONG_END_MARK "PK\6\6"
#define LOCATOR_MARK "PK\6\7"

enum { MARK_BYTES = 4, END_BYTES = 22, LOCATOR_BYTES = 20, LONG_END_BYTES = 56 };
enum { STORED = 0, DEFLATED = 8, MOST_EXPANSION = 1032 };

/* The field that has the numbers which do not fit in 32 bits, and the version that brought it. */
enum { LONG_FIELD = 1, LONG_VERSION = 45 };

/* A read past the end gives zeros, and is noted. */
typedef struct {
    byte_span file;
    uint64_t at;
    bool is_short;
} zip_reader;

static byte_span take(zip_reader *in, uint64_t size)
{
    in->is_short |= in->at > in->file.size || size > in->file.size - in->at;
    if (in->is_short)
        return (byte_span){"", 0};
    in->at += size;
    return (byte_span){(const char *)in->file.bytes + in->at - size, size};
}

static uint64_t take_number(zip_reader *in, int width)
{
    const byte_span bytes = take(in, (uint64_t)width);
    uint64_t value = 0;
    memcpy(&value, bytes.bytes, bytes.size);
    return value;
}

static bool take_mark(zip_reader *in, const char *mark)
{
    const byte_span found = take(in, MARK_BYTES);
    return found.size && !memcmp(found.bytes, mark, MARK_BYTES);
}

static bool has_mark(byte_span file, uint64_t at, const char *mark)
{
    return take_mark(&(zip_reader){.file = file, .at = at}, mark);
}

/* A .safetensors file could start with the same bytes, as its header's length, but zeros follow. */
bool is_zip(byte_span file)
{
    return has_mark(file, 0, END_MARK) ||
           (has_mark(file, 0, MEMBER_MARK) && !has_mark(file, 4, "\0\0\0"));
}

/* The last record says where the directory is, and how many members it has. */
static bool find_directory(zip_reader *in, uint64_t *count)
{
    uint64_t end = in->file.size - END_BYTES;
    while (end < in->file.size && !has_mark(in->file, end, END_MARK))
        end--;
    const bool is_long = has_mark(in->file, end - LOCATOR_BYTES, LOCATOR_MARK);
    in->at = is_long ? end - LOCATOR_BYTES + 8 : end;
    if (is_long)
        in->at = take_number(in, 8);
    REQUIRE(take_mark(in, is_long ? LONG_END_MARK : END_MARK));
    take(in, is_long ? 28 : 6);
    *count = take_number(in, is_long ? 8 : 2);
    take(in, is_long ? 8 : 4);
    in->at = take_number(in, is_long ? 8 : 4);
    return !in->is_short;
}

/* Each number that is all ones is given again in an extra field, in this order. */
static void widen(byte_span extras, uint64_t *const numbers[3])
{
    for (zip_reader in = {.file = extras}; !in.is_short;) {
        const uint64_t kind = take_number(&in, 2);
        zip_reader field = {.file = take(&in, take_number(&in, 2))};
        for (int i = 0; kind == LONG_FIELD && i < 3; i++)
            if (*numbers[i] == UINT32_MAX)
                *numbers[i] = take_number(&field, 8);
    }
}

static bool take_member(arena *memory, zip_reader *in, zip_member *member)
{
    REQUIRE(take_mark(in, DIRECTORY_MARK));
    take(in, 6);
    member->method = take_number(in, 2);
    take(in, 4);
    member->checksum = take_number(in, 4);
    uint64_t stored_size = take_number(in, 4);
    member->size = take_number(in, 4);
    const uint64_t name_size = take_number(in, 2), extra_size = take_number(in, 2),
                   comment_size = take_number(in, 2);
    take(in, 8);
    zip_reader own = {.file = in->file, .at = take_number(in, 4)};
    const byte_span name = take(in, name_size);
    member->name = arena_string(memory, name.bytes, name.size);
    widen(take(in, extra_size), (uint64_t *[]){&member->size, &stored_size, &own.at});
    take(in, comment_size);

    REQUIRE(take_mark(&own, MEMBER_MARK));
    take(&own, 22);
    const uint64_t own_name_size = take_number(&own, 2);
    take(&own, own_name_size + take_number(&own, 2));
    member->stored = take(&own, stored_size);
    return !in->is_short && !own.is_short;
}

bool zip_list(arena *memory, byte_span file, const char *path, zip_members *members,
              diagnostic *error)
{
    zip_reader in = {.file = file};
    uint64_t count = 0;
    bool is_whole = find_directory(&in, &count);
    for (; is_whole && count; count--) {
        PUSH(memory, members, (zip_member){0});
        is_whole = take_member(memory, &in, &LAST(members));
    }
    return is_whole || diagnose(error, NOWHERE, "%s is cut short, or damaged", path);
}

/* zlib counts in 32 bits, so it is fed in pieces. */
static bool inflate_all(byte_span from, void *to, size_t size)
{
    z_stream stream = {.next_in = (Bytef *)from.bytes, .next_out = to};
    int status = inflateInit2(&stream, -MAX_WBITS);
    while (status == Z_OK) {
        const size_t unread = from.size - stream.total_in, room = size - stream.total_out;
        stream.avail_in = unread < UINT_MAX ? (uInt)unread : UINT_MAX;
        stream.avail_out = room < UINT_MAX ? (uInt)room : UINT_MAX;
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END && stream.total_out == size;
}

bool zip_extract(arena *memory, const zip_member *member, const char *path, byte_span *contents,
                 diagnostic *error)
{
    if (member->method != STORED && member->method != DEFLATED)
        return diagnose(error, NOWHERE, "%s is compressed as numpy.savez_compressed never does",
                        path);
    *contents = member->stored;
    bool is_whole = member->size / MOST_EXPANSION <= member->stored.size;
    if (is_whole && member->method == DEFLATED) {
        void *bytes = arena_try_allocate(memory, member->size + 1, 1);
        if (!bytes)
            return diagnose(error, NOWHERE, "not enough memory to read %s", path);
        *contents = (byte_span){bytes, member->size};
        is_whole = inflate_all(member->stored, bytes, member->size);
    }
    return (is_whole && crc32_z(0, contents->bytes, contents->size) == member->checksum) ||
           diagnose(error, NOWHERE, "%s is damaged: its checksum is wrong", path);
}

/* Writing. Every size is in the long form, so that there is one case. */

/* A letter for each field: its width in bytes. */
static void put_record(text *out, const char *mark, const char *widths, const uint64_t *values)
{
    text_append(out, mark);
    for (; *widths; widths++)
        text_append_bytes(out, values++, (size_t)(*widths - '0'));
}

#define PUT(out, mark, widths, ...) put_record(out, mark, widths, (const uint64_t[]){__VA_ARGS__})

static void add_part(zip_writer *self, byte_span part)
{
    PUSH(self->memory, &self->parts, part);
    self->size += part.size;
}

void zip_add(zip_writer *self, const char *name, byte_span head, byte_span rest)
{
    enum { FIRST_DAY = 0x21 }; /* of 1980, so that equal results give equal files */
    const uint64_t size = head.size + rest.size, of_head = crc32_z(0, head.bytes, head.size);
    const uint64_t checksum = rest.size ? crc32_z(of_head, rest.bytes, rest.size) : of_head;
    text own = {.memory = self->memory};
    PUT(&own, MEMBER_MARK, "2222244422", LONG_VERSION, 0, STORED, 0, FIRST_DAY, checksum,
        UINT32_MAX, UINT32_MAX, strlen(name), 20);
    PUT(&own, name, "2288", LONG_FIELD, 16, size, size);

    self->directory.memory = self->memory;
    PUT(&self->directory, DIRECTORY_MARK, "2222224442222244", LONG_VERSION, LONG_VERSION, 0, STORED,
        0, FIRST_DAY, checksum, UINT32_MAX, UINT32_MAX, strlen(name), 28, 0, 0, 0, 0, UINT32_MAX);
    PUT(&self->directory, name, "22888", LONG_FIELD, 24, size, size, self->size);
    self->count++;
    add_part(self, (byte_span){own.characters, own.length});
    add_part(self, head);
    add_part(self, rest);
}

byte_spans zip_finish(zip_writer *self, const char *comment)
{
    text *out = &self->directory;
    out->memory = self->memory;
    const uint64_t size = out->length, start = self->size;
    if (self->count) { /* NumPy knows an empty file only by the short record */
        PUT(out, LONG_END_MARK, "822448888", LONG_END_BYTES - 12, LONG_VERSION, LONG_VERSION, 0, 0,
            self->count, self->count, size, start);
        PUT(out, LOCATOR_MARK, "484", 0, start + size, 1);
    }
    const uint64_t see_long = self->count ? UINT64_MAX : 0;
    PUT(out, END_MARK, "2222442", 0, 0, see_long, see_long, see_long, see_long, strlen(comment));
    text_append(out, comment);
    add_part(self, (byte_span){out->characters, out->length});
    return self->parts;
}
