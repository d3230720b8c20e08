/* Tests for the check library that register themselves, so that none can be left out of a list.
 * Each source file is a suite: CK_RUN_SUITE=arena runs tests/base/arena.c alone. */
#pragma once

#include <check.h>

void test_register(const char *file, const TTest *test, int repeats);

/* From an environment variable of the form FIRST,COUNT; or else 0, and `usual`. */
unsigned test_first_seed(const char *variable);
int test_seed_count(const char *variable, int usual);

/* Runs the body with `_i` from 0 to `repeats` - 1, as one test each. */
#define TEST_LOOP(name, repeats)                                   \
    static void name##_body(int _i);                               \
    START_TEST(name)                                               \
    {                                                              \
        name##_body(_i);                                           \
    }                                                              \
    END_TEST                                                       \
    __attribute__((constructor)) static void name##_register(void) \
    {                                                              \
        test_register(__FILE__, name, (int)(repeats));             \
    }                                                              \
    static void name##_body(__attribute__((unused)) int _i)

/* Runs the body once for each row of a static array, with `_i` as the row. */
#define TEST_EACH(name, table) TEST_LOOP(name, sizeof(table) / sizeof((table)[0]))

#define TEST(name) TEST_LOOP(name, 1)
