#include "base/source.h"

#include <iconv.h>
#include <string.h>

static bool starts_with(byte_span contents, const char *prefix)
{
    return contents.size >= strlen(prefix) && !memcmp(contents.bytes, prefix, strlen(prefix));
}

/* What cannot be decoded ends the text with a control character, which its reader then locates. */
static byte_span decode_utf16(arena *memory, byte_span contents, const char *encoding)
{
    size_t unread = contents.size, room = contents.size / 2 * 3;
    char *const decoded = NEW_ARRAY(memory, char, room + 2);
    char *from = (char *)contents.bytes, *to = decoded;
    iconv_t decoder = iconv_open("UTF-8", encoding);
    iconv(decoder, &from, &unread, &to, &room);
    iconv_close(decoder);
    if (unread > 1) /* an odd last byte is a line end that some other tool added */
        *to++ = '\x1a';
    return (byte_span){decoded, (size_t)(to - decoded)};
}

/* Text starts with ASCII, so that every other byte is zero there also tells UTF-16. */
const source_file *decode_source(arena *memory, const char *name, byte_span contents)
{
    const char *start = contents.size >= 4 ? contents.bytes : "text";
    if (starts_with(contents, "\xfe\xff") || (!start[0] && start[1] && !start[2] && start[3]))
        contents = decode_utf16(memory, contents, "UTF-16BE");
    else if (starts_with(contents, "\xff\xfe") || (start[0] && !start[1] && start[2] && !start[3]))
        contents = decode_utf16(memory, contents, "UTF-16LE");
    else
        contents.bytes = arena_string(memory, contents.bytes, contents.size);
    const size_t mark = starts_with(contents, "\xef\xbb\xbf") ? 3 : 0;
    source_file *file = NEW(memory, source_file);
    *file = (source_file){.name = arena_string(memory, name, strlen(name)),
                          .characters = (const char *)contents.bytes + mark,
                          .length = contents.size - mark};
    return file;
}
