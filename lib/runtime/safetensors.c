#include "runtime/safetensors.h"

#include "runtime/boxes.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8, MOST_NUMBERS = 64 };

typedef struct {
    const char *at, *end;
} cursor;

typedef struct {
    int64_t items[MOST_NUMBERS];
    int count;
} number_list;

/* What the header says of one tensor. */
typedef struct {
    char dtype[32];
    number_list shape, offsets;
} tensor_facts;

static bool is_one_of(const cursor *text, const char *characters)
{
    return text->at < text->end && *text->at && strchr(characters, *text->at);
}

static void skip_spaces(cursor *text)
{
    while (is_one_of(text, " \t\r\n"))
        text->at++;
}

static bool accept(cursor *text, char character)
{
    skip_spaces(text);
    const bool is_there = text->at < text->end && *text->at == character;
    text->at += is_there;
    return is_there;
}

/* The four hexadecimal digits of a \u escape. */
static bool read_code_unit(cursor *text, uint32_t *unit)
{
    char digits[5] = "";
    for (int i = 0; i < 4; i++) {
        if (!is_one_of(text, "0123456789abcdefABCDEF"))
            return false;
        digits[i] = *text->at++;
    }
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

static bool read_escape(cursor *text, uint32_t *code)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (is_one_of(text, letters)) {
        *code = (uint32_t)meanings[strchr(letters, *text->at++) - letters];
        return true;
    }
    if (!accept(text, 'u') || !read_code_unit(text, code))
        return false;
    if (*code < 0xd800 || *code > 0xdbff)
        return *code != 0;
    uint32_t low;
    if (!accept(text, '\\') || !accept(text, 'u') || !read_code_unit(text, &low))
        return false;
    *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
    return true;
}

static int encode_utf8(uint32_t code, char *bytes)
{
    const int count = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (int i = count - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(count == 1 ? code : 0xff00 >> count | code);
    return count;
}

/* A string that does not fit is cut to `capacity` - 1 bytes. */
static bool read_string(cursor *text, char *string, size_t capacity)
{
    if (!accept(text, '"'))
        return false;
    size_t length = 0;
    while (text->at < text->end && *text->at && *text->at != '"') {
        char bytes[4] = {*text->at++};
        int count = 1;
        if (bytes[0] == '\\') {
            uint32_t code;
            if (!read_escape(text, &code))
                return false;
            count = encode_utf8(code, bytes);
        }
        for (int i = 0; i < count && length + 1 < capacity; i++)
            string[length++] = bytes[i];
    }
    string[length] = '\0';
    return accept(text, '"');
}

static bool read_numbers(cursor *text, number_list *list)
{
    list->count = 0;
    if (!accept(text, '['))
        return false;
    while (!accept(text, ']')) {
        if (list->count == MOST_NUMBERS || (list->count && !accept(text, ',')))
            return false;
        skip_spaces(text);
        const char *start = text->at;
        int64_t number = 0;
        while (is_one_of(text, "0123456789") && number < INT64_MAX / 10)
            number = 10 * number + (*text->at++ - '0');
        if (text->at == start)
            return false;
        list->items[list->count++] = number;
    }
    return true;
}

/* Any JSON value. It must be balanced, and is not checked further. */
static bool skip_value(cursor *text)
{
    int64_t depth = 0;
    for (skip_spaces(text); text->at < text->end;) {
        if (depth == 0 && is_one_of(text, ",]}"))
            return true;
        if (*text->at != '"') {
            depth += is_one_of(text, "[{") - is_one_of(text, "]}");
            text->at++;
        } else if (!read_string(text, &(char){0}, 1)) {
            return false;
        }
    }
    return false;
}

static bool read_facts(cursor *text, tensor_facts *facts)
{
    *facts = (tensor_facts){.shape.count = -1};
    if (!accept(text, '{'))
        return false;
    do {
        char key[16];
        if (!read_string(text, key, sizeof key) || !accept(text, ':'))
            return false;
        if (!(strcmp(key, "dtype") == 0   ? read_string(text, facts->dtype, sizeof facts->dtype)
              : strcmp(key, "shape") == 0 ? read_numbers(text, &facts->shape)
              : strcmp(key, "data_offsets") == 0 ? read_numbers(text, &facts->offsets)
                                                 : skip_value(text)))
            return false;
    } while (accept(text, ','));
    return accept(text, '}') && facts->shape.count >= 0 && facts->offsets.count == 2;
}

typedef struct {
    char characters[256];
} shape_text;

static shape_text describe(const char *dtype, const int64_t *sizes, int64_t rank)
{
    shape_text out;
    char *at = out.characters, *const last = at + sizeof out.characters - 32;
    at += sprintf(at, "%.31s[", dtype);
    for (int64_t i = 0; i < rank && at < last; i++)
        at += sprintf(at, "%s%lld", i ? "," : "", (long long)sizes[i]);
    sprintf(at, "]");
    return out;
}

static hlo2ptx_status check_tensor(const hlo2ptx_program *program, int64_t number,
                                   const tensor_facts *facts, safetensors_bytes data)
{
    const hlo2ptx_array whole = hlo2ptx_whole_weight(program, number), *weight = &whole;
    const char *dtype = program->weight_places[number].dtype;
    if (strcmp(facts->dtype, dtype) != 0 || facts->shape.count != weight->rank ||
        memcmp(facts->shape.items, weight->sizes, (size_t)weight->rank * sizeof(int64_t)) != 0)
        return hlo2ptx_fail(
            HLO2PTX_BAD_WEIGHTS, "%s has the tensor %s as %s, and %s was compiled for %s",
            data.name, weight->name,
            describe(facts->dtype, facts->shape.items, facts->shape.count).characters,
            program->name, describe(dtype, weight->sizes, weight->rank).characters);
    const int64_t start = facts->offsets.items[0], end = facts->offsets.items[1];
    if (end - start != weight->bytes)
        return hlo2ptx_fail(HLO2PTX_BAD_WEIGHTS, "%s gives the tensor %s %lld bytes, not %lld",
                            data.name, weight->name, (long long)(end - start),
                            (long long)weight->bytes);
    if ((size_t)end > data.size)
        return hlo2ptx_fail(HLO2PTX_BAD_WEIGHTS, "%s is cut short, before the end of the tensor %s",
                            data.name, weight->name);
    return HLO2PTX_OK;
}

static hlo2ptx_status refuse_header(safetensors_bytes file)
{
    return hlo2ptx_fail(HLO2PTX_BAD_WEIGHTS, "%s has no valid .safetensors header", file.name);
}

static int compare_name(const void *name, const void *weight)
{
    return strcmp(name, (*(const hlo2ptx_array *const *)weight)->name);
}

static hlo2ptx_status read_header(const hlo2ptx_program *program, cursor text,
                                  safetensors_bytes data, char *name, size_t name_capacity,
                                  const void **tensors)
{
    if (!accept(&text, '{'))
        return refuse_header(data);
    for (bool is_first = true; !accept(&text, '}'); is_first = false) {
        if (!(is_first || accept(&text, ',')) || !read_string(&text, name, name_capacity) ||
            !accept(&text, ':'))
            return refuse_header(data);
        const hlo2ptx_array *const *found =
            bsearch(name, program->weights, (size_t)program->weight_count, sizeof(hlo2ptx_array *),
                    compare_name);
        tensor_facts facts;
        if (!(found ? read_facts(&text, &facts) : skip_value(&text)))
            return refuse_header(data);
        if (!found)
            continue;
        const int64_t number = found - program->weights;
        if (tensors[number])
            return hlo2ptx_fail(HLO2PTX_BAD_WEIGHTS, "%s has two tensors named %s", data.name,
                                name);
        PROPAGATE(check_tensor(program, number, &facts, data));
        tensors[number] = data.bytes + facts.offsets.items[0];
    }
    for (int64_t i = 0; i < program->weight_count; i++)
        if (!tensors[i])
            return hlo2ptx_fail(HLO2PTX_BAD_WEIGHTS, "%s has no tensor %s, which %s needs",
                                data.name, program->weights[i]->name, program->name);
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_find_tensors(const hlo2ptx_program *program, safetensors_bytes file,
                                    const void **tensors)
{
    uint64_t length;
    if (file.size < LENGTH_BYTES)
        return refuse_header(file);
    memcpy(&length, file.bytes, LENGTH_BYTES);
    if (length > file.size - LENGTH_BYTES)
        return refuse_header(file);
    const cursor text = {file.bytes + LENGTH_BYTES, file.bytes + LENGTH_BYTES + length};
    const safetensors_bytes data = {file.name, text.end, file.size - LENGTH_BYTES - length};

    /* A name that is cut to this is longer than any of ours, and so matches none. */
    size_t capacity = 0;
    for (int64_t i = 0; i < program->weight_count; i++)
        if (strlen(program->weights[i]->name) + 2 > capacity)
            capacity = strlen(program->weights[i]->name) + 2;
    char *name = calloc(capacity + 1, 1);
    if (!name)
        return hlo2ptx_fail_for_memory();
    const hlo2ptx_status status = read_header(program, text, data, name, capacity, tensors);
    free(name);
    return status;
}
