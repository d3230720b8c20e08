/* The libFuzzer target for every format of module. Any bytes give either an error, or a module
 * whose text parses again and prints the same.
 *
 * A first line such as "//x=3,4" or "//1" is the argument of --shape or --platform-index, and the
 * module follows it. */
#include "hlo/printer.h"
#include "parse/parse.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const char *bytes, size_t length);
size_t LLVMFuzzerMutate(char *bytes, size_t length, size_t room);
size_t LLVMFuzzerCustomMutator(char *bytes, size_t length, size_t room, unsigned seed);

static void require(bool holds, const char *what, const char *detail)
{
    if (!holds) {
        fprintf(stderr, "%s\n%s\n", what, detail);
        abort();
    }
}

static text printed(arena *memory, hlo_module *module)
{
    text out = {.memory = memory};
    hlo_print_module(module, (hlo_print_options){0}, &out);
    hlo_module_destroy(module);
    return out;
}

static parse_options take_options(arena *memory, source_file *file)
{
    parse_options options = {.drop_callbacks = file->length % 2};
    const char *start = file->characters, *end = memchr(start, '\n', file->length);
    if (!end || end - start < 2 || memcmp(start, "//", 2))
        return options;
    const char *word = arena_string(memory, start + 2, (size_t)(end - start - 2));
    if (strchr(word, '='))
        PUSH(memory, &options.shapes, word);
    else
        options.platform_index = word;
    file->characters = end + 1;
    file->length -= (size_t)(end + 1 - start);
    return options;
}

int LLVMFuzzerTestOneInput(const char *bytes, size_t length)
{
    arena *memory = arena_create();
    source_file file = {"input", bytes, length};
    const parse_options options = take_options(memory, &file);
    diagnostic error = {0};
    hlo_module *module = parse_module_with(&file, &options, &error);
    require(!module == error.failed, "a module and an error, or neither", error.message);
    if (module) {
        const text once = printed(memory, module);
        module = parse_module("printed", once.characters, once.length, &error);
        require(module, error.message, once.characters);
        const text twice = printed(memory, module);
        require(!strcmp(once.characters, twice.characters), once.characters, twice.characters);
    }
    arena_destroy(memory);
    return 0;
}

static bool continues_word(char byte, bool is_number)
{
    return isdigit((unsigned char)byte) ||
           (!is_number && (isalpha((unsigned char)byte) || byte == '_' || byte == '%'));
}

/* Finds a word or a number at or after a random place, and returns its length. */
static size_t pick_word(const char *bytes, size_t length, bool is_number, unsigned *seed,
                        size_t *start)
{
    size_t end = (size_t)rand_r(seed) % length;
    while (end < length && !continues_word(bytes[end], is_number))
        end++;
    for (*start = end; *start > 0 && continues_word(bytes[*start - 1], is_number);)
        --*start;
    while (end < length && continues_word(bytes[end], is_number))
        end++;
    return end - *start;
}

/* Changing bytes seldom gets past the syntax, so most often this changes a whole word for another
 * of the text, or a number for an awkward one. A binary file has no words. */
size_t LLVMFuzzerCustomMutator(char *bytes, size_t length, size_t room, unsigned seed)
{
    static const char *const numbers[] = {
        "",
        "0",
        "1",
        "2",
        "3",
        "-1",
        "?",
        "64",
        "0, 1",
        "1x1",
        "2147483648",
        "281474976710656",
        "9223372036854775807",
        "-9223372036854775807",
    };
    const int kind = rand_r(&seed) % 4;
    if (!length || kind == 0 || memchr(bytes, 0, length))
        return LLVMFuzzerMutate(bytes, length, room);
    char word[64];
    size_t start;
    const size_t other_length = pick_word(bytes, length, false, &seed, &start);
    if (kind == 1)
        snprintf(word, sizeof word, "%.*s", (int)other_length, bytes + start);
    else
        snprintf(word, sizeof word, "%s", numbers[(size_t)rand_r(&seed) % COUNT_OF(numbers)]);
    const size_t removed = pick_word(bytes, length, kind != 1, &seed, &start), added = strlen(word);
    if (length - removed + added > room)
        return length;
    memmove(bytes + start + added, bytes + start + removed, length - start - removed);
    for (size_t i = 0; i < added; i++)
        bytes[start + i] = word[i];
    return length - removed + added;
}
