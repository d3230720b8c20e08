#include "runtime/checkpoint/json.h"

#include <stdlib.h>
#include <string.h>

static bool is_one_of(const json_cursor *text, const char *characters)
{
    return *text->at && strchr(characters, *text->at);
}

static void skip_spaces(json_cursor *text)
{
    text->at += strspn(text->at, " \t\r\n");
}

bool hlo2ptx_json_accept(json_cursor *text, char character)
{
    skip_spaces(text);
    const bool is_there = *text->at == character;
    text->at += is_there && character;
    return is_there;
}

/* A \u and its four hexadecimal digits. */
static bool read_code_unit(json_cursor *text, uint32_t *unit)
{
    char digits[5] = "";
    if (strncmp(text->at, "\\u", 2) != 0)
        return false;
    text->at += 2;
    for (int i = 0; i < 4; i++) {
        if (!is_one_of(text, "0123456789abcdefABCDEF"))
            return false;
        digits[i] = *text->at++;
    }
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

static bool read_escape(json_cursor *text, uint32_t *code)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = text->at[1] ? strchr(letters, text->at[1]) : NULL;
    if (letter) {
        *code = (uint32_t)meanings[letter - letters];
        text->at += 2;
        return true;
    }
    if (!read_code_unit(text, code))
        return false;
    if (*code < 0xd800 || *code > 0xdbff)
        return *code != 0;
    uint32_t low;
    if (!read_code_unit(text, &low))
        return false;
    *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
    return true;
}

static char *write_utf8(char *bytes, uint32_t code)
{
    const int count = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (int i = count - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(count == 1 ? code : 0xff00 >> count | code);
    return bytes + count;
}

/* No escape is shorter than what it stands for, so writing never overtakes reading. */
char *hlo2ptx_json_string(json_cursor *text)
{
    if (!hlo2ptx_json_accept(text, '"'))
        return NULL;
    char *const string = text->at, *end = string;
    while (*text->at != '"') {
        uint32_t code;
        if (*text->at && *text->at != '\\')
            *end++ = *text->at++;
        else if (*text->at && read_escape(text, &code))
            end = write_utf8(end, code);
        else
            return NULL;
    }
    text->at++;
    *end = '\0';
    return string;
}

bool hlo2ptx_json_sizes(json_cursor *text, int64_t *sizes, int capacity, int *count)
{
    if (!hlo2ptx_json_accept(text, '['))
        return false;
    for (*count = 0; !hlo2ptx_json_accept(text, ']'); ++*count) {
        if (*count == capacity || (*count && !hlo2ptx_json_accept(text, ',')))
            return false;
        skip_spaces(text);
        const char *start = text->at;
        int64_t number = 0;
        while (is_one_of(text, "0123456789") && number < INT64_MAX / 10)
            number = 10 * number + (*text->at++ - '0');
        if (text->at == start)
            return false;
        sizes[*count] = number;
    }
    return true;
}

bool hlo2ptx_json_skip(json_cursor *text)
{
    skip_spaces(text);
    const char *start = text->at;
    for (int64_t depth = 0; *text->at;) {
        if (depth == 0 && is_one_of(text, ",]}"))
            return text->at > start;
        if (*text->at != '"') {
            depth += is_one_of(text, "[{") - is_one_of(text, "]}");
            text->at++;
        } else if (!hlo2ptx_json_string(text)) {
            return false;
        }
    }
    return false;
}

bool hlo2ptx_json_object(json_cursor *text, json_member_reader *read_value, void *context)
{
    if (!hlo2ptx_json_accept(text, '{'))
        return false;
    for (bool is_first = true; !hlo2ptx_json_accept(text, '}'); is_first = false) {
        const char *key =
            is_first || hlo2ptx_json_accept(text, ',') ? hlo2ptx_json_string(text) : NULL;
        if (!key || !hlo2ptx_json_accept(text, ':') || !read_value(context, key, text))
            return false;
    }
    return true;
}
