#include "parse/scanner.h"

#include "hlo/syntax.h"

#include <stdlib.h>
#include <strings.h>

scanner scan_start(const source_file *file, diagnostic *error)
{
    scanner in = {.file = file, .error = error};
    scan_move_to(&in, file->characters);
    return in;
}

static bool is_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* It rests on a comment that has no end, where nothing can be accepted. */
void scan_move_to(scanner *in, const char *position)
{
    for (;;) {
        while (is_space(*position))
            position++;
        const char *end;
        if (position[0] == '/' && position[1] == '/')
            position += strcspn(position, "\r\n");
        else if (position[0] == '/' && position[1] == '*' && (end = strstr(position + 2, "*/")))
            position = end + 2;
        else
            break;
    }
    in->at = position;
}

bool scan_at_end(const scanner *in)
{
    return in->at == in->file->characters + in->file->length;
}

location scan_location(const scanner *in, const char *position)
{
    const size_t offset = (uintptr_t)position - (uintptr_t)in->file->characters;
    return offset <= in->file->length ? (location){in->file, offset} : NOWHERE;
}

bool scan_fails(const scanner *in, const char *position, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vdiagnose(in->error, scan_location(in, position), format, arguments);
    va_end(arguments);
    return false;
}

bool scan_expected(const scanner *in, const char *what)
{
    const unsigned char first = (unsigned char)*in->at;
    if (scan_at_end(in))
        return scan_fails(in, in->at, "expected %s, but found the end of the file", what);
    if (first < ' ' || first == 0x7f)
        return scan_fails(in, in->at, "expected %s, but found the byte 0x%02x", what, first);
    if (first == '/' && in->at[1] == '*')
        return scan_fails(in, in->at, "expected %s, but found a comment with no end", what);
    span found = {in->at, 1};
    while (hlo_continues_name(*in->at) && hlo_continues_name(in->at[found.length]))
        found.length++;
    return scan_fails(in, in->at, "expected %s, but found '%.*s'", what, SPAN_TEXT(found));
}

bool scan_accept(scanner *in, char mark)
{
    REQUIRE(*in->at == mark);
    scan_move_to(in, in->at + 1);
    return true;
}

bool scan_accept_word(scanner *in, const char *word)
{
    const size_t length = strlen(word);
    REQUIRE(!strncmp(in->at, word, length) && !hlo_continues_name(in->at[length]));
    scan_move_to(in, in->at + length);
    return true;
}

bool scan_expect(scanner *in, char mark)
{
    return scan_accept(in, mark) || scan_expected(in, (const char[]){'\'', mark, '\'', '\0'});
}

span scan_peek_name(const scanner *in)
{
    const bool is_marked = *in->at == '%';
    span name = {in->at + is_marked, 0};
    if (is_marked || hlo_starts_name(*in->at))
        while (hlo_continues_name(name.characters[name.length]))
            name.length++;
    return name;
}

char scan_peek_past_name(const scanner *in)
{
    const span name = scan_peek_name(in);
    scanner ahead = *in;
    scan_move_to(&ahead, name.characters + name.length);
    return *ahead.at;
}

bool scan_name(scanner *in, const char *what, span *name)
{
    *name = scan_peek_name(in);
    if (!name->length)
        return scan_expected(in, what);
    scan_move_to(in, name->characters + name->length);
    return true;
}

bool scan_key(scanner *in, span *name)
{
    return scan_name(in, "the name of an attribute", name) && scan_expect(in, '=');
}

bool scan_choice(scanner *in, const char *const *choices, unsigned *chosen)
{
    const span word = scan_peek_name(in);
    for (*chosen = 0; choices[*chosen]; ++*chosen) {
        const char *choice = choices[*chosen];
        if (strlen(choice) == word.length && !strncasecmp(choice, word.characters, word.length)) {
            scan_move_to(in, word.characters + word.length);
            return true;
        }
    }
    text expected = {.memory = arena_create()};
    for (int i = 0; choices[i]; i++)
        text_format(&expected, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    scan_expected(in, text_string(&expected));
    arena_destroy(expected.memory);
    return false;
}

bool scan_boolean(scanner *in, bool *value)
{
    unsigned chosen;
    TRY(scan_choice(in, (const char *const[]){"false", "true", NULL}, &chosen));
    *value = chosen;
    return true;
}

bool scan_magnitude(scanner *in, bool *is_negative, uint64_t *magnitude)
{
    *is_negative = *in->at == '-';
    *magnitude = 0;
    const char *next = in->at + *is_negative;
    if (!is_digit(*next))
        return scan_expected(in, "an integer");
    for (; is_digit(*next); next++)
        if (__builtin_mul_overflow(*magnitude, 10, magnitude) ||
            __builtin_add_overflow(*magnitude, *next - '0', magnitude))
            return scan_fails(in, in->at, "this integer is too large for 64 bits");
    if (*next == '.')
        return scan_expected(in, "an integer");
    scan_move_to(in, next);
    return true;
}

bool scan_integer(scanner *in, int64_t *value)
{
    const char *start = in->at;
    bool is_negative;
    uint64_t magnitude;
    TRY(scan_magnitude(in, &is_negative, &magnitude));
    *value = (int64_t)(is_negative ? -magnitude : magnitude);
    return magnitude <= INT64_MAX || scan_fails(in, start, "this integer is too large for 64 bits");
}

bool scan_real(scanner *in, double *value)
{
    char *end;
    *value = strtod(in->at, &end);
    if (end == in->at)
        return scan_expected(in, "a number");
    scan_move_to(in, end);
    return true;
}

bool scan_string_end(const scanner *in, const char *quote, const char **end)
{
    for (*end = quote + 1; **end != '"'; *end += 2) {
        *end += strcspn(*end, "\"\\");
        if (**end == '"')
            break;
        if (!(*end)[0] || !(*end)[1])
            return scan_fails(in, quote, "this string has no end");
    }
    return true;
}

/* Up to `limit` digits of a base, which is 8 or 16. */
static char read_digits(const char **next, unsigned base, int limit)
{
    unsigned value = 0;
    for (; limit > 0; limit--, ++*next) {
        const unsigned digit = (unsigned)hexadecimal_digit(**next);
        if (digit >= base)
            break;
        value = value * base + digit;
    }
    return (char)value;
}

/* What follows a backslash, as in C. */
static char read_escape(const char **next)
{
    static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
    if (**next >= '0' && **next <= '7')
        return read_digits(next, 8, 3);
    const char letter = *(*next)++, *known = strchr(letters, letter);
    return letter == 'x' ? read_digits(next, 16, 2) : known ? meanings[known - letters] : letter;
}

bool scan_string(scanner *in, arena *memory, const char **unescaped)
{
    if (*in->at != '"')
        return scan_expected(in, "a string");
    const char *next = in->at + 1, *end;
    TRY(scan_string_end(in, in->at, &end));
    char *out = NEW_ARRAY(memory, char, end - next + 1);
    *unescaped = out;
    while (next < end) {
        const char byte = *next++;
        *out++ = byte == '\\' ? read_escape(&next) : byte;
    }
    scan_move_to(in, end + 1);
    return true;
}

/* A value goes on past one space if braces follow, as in "s32[2] {1, 2}". */
static bool ends_value(const char *next)
{
    if (is_space(*next))
        return next[0] != ' ' || next[1] != '{';
    return strchr(",)]}", *next) || (next[0] == '/' && (next[1] == '/' || next[1] == '*'));
}

bool scan_verbatim(scanner *in, span *value)
{
    const char *next = in->at;
    for (size_t depth = 0; depth || !ends_value(next); next++) {
        switch (*next) {
        case '\0': return scan_fails(in, in->at, "this value has a bracket that is never closed");
        case '"': TRY(scan_string_end(in, next, &next)); break;
        case '(':
        case '[':
        case '{': depth++; break;
        case ')':
        case ']':
        case '}': depth--; break;
        }
    }
    if (next == in->at)
        return scan_expected(in, "a value");
    *value = (span){in->at, (size_t)(next - in->at)};
    scan_move_to(in, next);
    return true;
}

bool scan_next_item(scanner *in, char closing, int64_t count)
{
    if (scan_accept(in, closing))
        return false;
    char expected[] = "',' or ' '";
    expected[8] = closing;
    return count == 0 || scan_accept(in, ',') || scan_expected(in, expected);
}
