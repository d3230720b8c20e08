#include "compiler/safetensors.h"
#include "tests/support/hlo.h"

#include <string.h>

static byte_span file_of(const char *header)
{
    text file = {.memory = test_memory()};
    text_append_bytes(&file, &(uint64_t){strlen(header)}, sizeof(uint64_t));
    text_format(&file, "%sabcdefgh", header);
    return (byte_span){file.characters, file.length};
}

#define TENSOR(name, dtype, shape, offsets) \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

/* clang-format off */
static const char GOOD[] = "{\"__metadata__\":{\"format\":\"pt\"},"
    TENSOR("\\u00e9", "BF16", "[1,3]", "[2,8]") ","
    TENSOR("rare", "F6_E2M3", "[4]", "[0,3]") ","
    TENSOR("none", "BOOL", "[0]", "[0,0]") "}  ";

static const char *const refused[][2] = {
    {"[]", "not a .safetensors file"},
    {"{\"a\":}", "not valid, at byte 14"},
    {"{\"a\":3}", "no valid dtype, shape and data_offsets for a"},
    {"{" TENSOR("a", "U8", "[1]", "[0,1]") "," TENSOR("a", "U8", "[1]", "[1,2]") "}", "duplicate"},
    {"{" TENSOR("a", "F32", "[1]", "[0,8]") "}", "a 8 bytes, and f32[1] takes 4"},
    {"{" TENSOR("a", "F32", "[3]", "[0,12]") "}", "cut short, before the end of the tensor a"},
    {"{" TENSOR("a", "F32", "[1]", "[4,0]") "}", "no valid"},
    {"{" TENSOR("a", "F32", "[-1]", "[0,4]") "}", "no valid"},
    {"{" TENSOR("a", "F32", "[1.0]", "[0,4]") "}", "no valid"},
    {"{" TENSOR("a", "U8", "[4294967296,4294967296]", "[0,0]") "}", "no valid"},
};
/* clang-format on */

TEST(tensors_point_into_the_file)
{
    weights_file file;
    ck_assert(safetensors_decode(test_memory(), file_of(GOOD), "w", &file, &(diagnostic){0}));
    ck_assert_int_eq(file.tensors.count, 3);
    const host_weight *first = file.tensors.items;
    ck_assert_str_eq(first->name, "\303\251");
    ck_assert_str_eq(hlo_shape_string(test_memory(), first->shape), "bf16[1,3]");
    ck_assert_mem_eq(first->data.bytes, "cdefgh", 6);
    ck_assert_ptr_null(first[1].shape);
}

TEST_EACH(a_wrong_header_is_refused, refused)
{
    diagnostic error = {0};
    weights_file file;
    ck_assert(!safetensors_decode(test_memory(), file_of(refused[_i][0]), "w", &file, &error));
    ck_assert_msg(strstr(error.message, refused[_i][1]), "%s", error.message);
}

TEST(a_nul_is_no_white_space)
{
    const byte_span contents = file_of("{" TENSOR("a", "U8", "[1?]", "[0,1]") "}");
    *(char *)memchr((const char *)contents.bytes + 8, '?', contents.size - 8) = '\0';
    weights_file file;
    ck_assert(!safetensors_decode(test_memory(), contents, "w", &file, &(diagnostic){0}));
}

TEST(a_file_that_is_cut_anywhere_is_refused)
{
    weights_file file;
    for (byte_span part = file_of(GOOD); part.size--;)
        ck_assert(!safetensors_decode(test_memory(), part, "w", &file, &(diagnostic){0}));
}
