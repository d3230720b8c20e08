/* What the tests of this folder share. */
#pragma once

#include "ranks/ranks.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"

#include <string.h>

/* A module with some attributes, the reducer `f` on one type, and these instructions. */
static inline const char *module_with(const char *attributes, const char *type, const char *reducer,
                                      const char *body)
{
    return test_fill(test_memory(),
                     "HloModule m, $A\n"
                     "f { a = $T[] parameter(0)  b = $T[] parameter(1)  $F }\n"
                     "ENTRY e { $B }",
                     "ATFB", attributes, type, test_fill(test_memory(), reducer, "T", type),
                     test_fill(test_memory(), body, "T", type));
}

#define SUM "ROOT c = $T[] add(a, b)"

/* The elements of an array of integers, with a space between each two. */
static inline const char *spelled(const hlo_literal *array)
{
    text out = {.memory = test_memory()};
    for (int64_t i = 0; i < hlo_element_count(array->shape); i++)
        text_format(&out, "%s%d", i ? " " : "", (int)hlo_literal_integer(array, i));
    return text_string(&out);
}

/* Why a module that parses cannot be made into one rank's program. */
static inline const char *localising_error(const char *source)
{
    diagnostic error = {0};
    ck_assert(!localise_module(test_parse(source), NULL, &error));
    ck_assert_str_ne(error.place, "");
    return arena_format(test_memory(), "%s", error.message);
}

#define ASSERT_MENTIONS(string, part)                                         \
    do {                                                                      \
        const char *all_ = string;                                            \
        ck_assert_msg(strstr(all_, part), "'%s' is not in '%s'", part, all_); \
    } while (0)
