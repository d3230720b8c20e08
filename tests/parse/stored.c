/* Bytecode and serialised exports, against the text that they were made from. */
#include "hlo/printer.h"
#include "parse/parse.h"
#include "tests/support/hlo.h"
#include "tools/files.h"

#include <stdlib.h>

static source_file contents_of(const char *name)
{
    const char *folder = getenv("srcdir");
    const char *path =
        arena_format(test_memory(), "%s/tests/parse/exports/%s", folder ? folder : ".", name);
    source_file file;
    diagnostic error = {0};
    ck_assert_msg(read_file(test_memory(), path, &file, &error), "%s", error.message);
    return file;
}

/* The pretty form names a reducer for its operation, so computations are numbered instead. And
 * where a text has no location, MLIR makes one up in the file "-". */
static const char *printed(source_file file)
{
    diagnostic error = {0};
    hlo_module *module = test_keep(parse_module_with(&file, &(parse_options){0}, &error));
    ck_assert_msg(module, "%s: %s\n%s", error.place, error.message, error.excerpt);
    FOR_EACH (computation, &module->computations) {
        (*computation)->name = "computation";
        HLO_FOR_EACH_INSTRUCTION (each, *computation)
            if (each->origin.source_file && !strcmp(each->origin.source_file, "-"))
                each->origin.source_file = NULL;
    }
    text out = {.memory = test_memory()};
    hlo_print_module(module, (hlo_print_options){0}, &out);
    return out.characters;
}

static const char *const versions[] = {
    "forms.0.9.0.bytecode",
    "forms.0.10.0.bytecode",
    "forms.0.12.0.bytecode",
    "forms.0.14.0.bytecode",
    "forms.0.15.0.bytecode",
    "forms.1.14.0.bytecode",
    "composites.1.14.0.bytecode",
    "rare.1.16.0.bytecode",
    "names.bytecode",
    "names.export",
};

TEST_EACH(bytecode_gives_the_module_that_its_text_does, versions)
{
    const char *name = versions[_i];
    const char *as_text = arena_format(test_memory(), "%.*s.mlir", (int)strcspn(name, "."), name);
    const char *ours = printed(contents_of(name)), *wanted = printed(contents_of(as_text));
    size_t same = 0;
    while (ours[same] && ours[same] == wanted[same])
        same++;
    ck_assert_msg(ours[same] == wanted[same], "%s has\n%.200s\nfor\n%.200s", name, ours + same,
                  wanted + same);
}

/* The file with the first `old` changed to `new`, which is as long. */
static source_file patched(source_file file, const char *old, const char *new)
{
    char *bytes = COPY_ARRAY(test_memory(), file.characters, file.length);
    char *place = memmem(bytes, file.length, old, strlen(old));
    ck_assert(place && strlen(old) == strlen(new));
    for (; *new; new++)
        *place++ = *new;
    return (source_file){"model", bytes, file.length};
}

static void expect_refusal(source_file file, const char *words)
{
    diagnostic error = {0};
    ck_assert(!test_keep(parse_module_with(&file, &(parse_options){0}, &error)));
    ck_assert_msg(strstr(error.message, words), "%s", error.message);
    ck_assert(!strncmp(error.place, "model", strlen("model")));
}

TEST(a_later_version_is_read_unless_it_uses_what_it_added)
{
    const source_file known = contents_of("forms.1.14.0.bytecode");
    const source_file later = patched(known, "v1.14.0", "v1.99.0");
    ck_assert(!strcmp(printed(later), printed(known)));
    expect_refusal(patched(later, "add_v1", "add_v2"),
                   "too new for this hlo2ptx, which does not know vhlo.add_v2");
    expect_refusal(patched(later, "add_v1", "odd_v1"), "(the file is of StableHLO 1.99.0, and");
    expect_refusal(patched(known, "v1.14.0", "v2.14.0"), "too new");
    expect_refusal(patched(known, "R\x0d", "R\x0f"), "does not know version 7 of the format");
}

TEST(a_later_export_is_refused)
{
    source_file file = patched(contents_of("names.export"), "", "");
    char *bytes = (char *)file.characters;
    int32_t root, back;
    uint16_t offset;
    memcpy(&root, bytes, sizeof root);
    memcpy(&back, bytes + root, sizeof back);
    memcpy(&offset, bytes + root - back + 4, sizeof offset);
    bytes[root + offset] = 99;
    expect_refusal(file, "this JAX export is too new: its version is 99");
}

TEST(an_error_in_bytecode_names_the_line_of_python)
{
    expect_refusal(patched(contents_of("names.bytecode"), "add_v1", "odd_v1"),
                   "'stablehlo.odd' is not supported (from make-exports:");
}

static const char *const short_files[] = {"rare.1.16.0.bytecode", "names.export"};

/* Each copy is just long enough, so that a sanitiser sees a read past its end. */
TEST_EACH(a_damaged_file_gives_a_module_or_an_error, short_files)
{
    const source_file whole = contents_of(short_files[_i]);
    for (size_t i = 1; i < 2 * whole.length; i++) {
        const bool is_cut = i < whole.length;
        const size_t length = is_cut ? i : whole.length;
        char *bytes = memcpy(malloc(length), whole.characters, length);
        if (!is_cut)
            bytes[i - length] ^= (char)(1 << i % 7);
        diagnostic error = {0};
        hlo_module *module = parse_module("model", bytes, length, &error);
        ck_assert(!module == error.failed);
        ck_assert(!is_cut || !module || !strstr(short_files[_i], "bytecode"));
        hlo_module_destroy(module);
        free(bytes);
    }
}
