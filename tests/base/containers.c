#include "base/integer.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vector.h"
#include "tests/support/test.h"

TEST(arena_memory_is_zeroed_and_aligned)
{
    arena *memory = arena_create();
    for (size_t size = 1; size < 3000000; size = size * 3 + 1) {
        unsigned char *bytes = arena_allocate(memory, size, 1);
        ck_assert_uint_eq((uintptr_t)bytes % 16, 0);
        ck_assert_uint_eq(bytes[0] | bytes[size - 1], 0);
        memset(bytes, 0xff, size);
    }
    ck_assert_ptr_null(arena_try_allocate(memory, SIZE_MAX / 2, 4));
    arena_destroy(memory);
}

TEST(vector_can_push_its_own_element_while_it_grows)
{
    arena *memory = arena_create();
    VECTOR(int) numbers = {0};
    PUSH(memory, &numbers, 1);
    for (int i = 1; i < 100; i++)
        PUSH(memory, &numbers, LAST(&numbers) + 1);
    int sum = 0;
    FOR_EACH (number, &numbers)
        sum += *number;
    ck_assert_int_eq(sum, 5050);
    arena_destroy(memory);
}

TEST(map_finds_what_it_holds_and_nothing_else)
{
    arena *memory = arena_create();
    map table = {.memory = memory};
    int values[1000];
    for (int key = 0; key < 1000; key += 2)
        *MAP_SLOT(&table, key) = &values[key];
    for (int key = 0; key < 1000; key++)
        ck_assert_ptr_eq(MAP_GET(&table, key), key % 2 ? NULL : &values[key]);
    *map_slot(&table, "", 0) = values;
    ck_assert_ptr_eq(map_get(&table, "", 0), values);
    arena_destroy(memory);
}

TEST(text_grows_past_its_capacity)
{
    arena *memory = arena_create();
    text out = {.memory = memory};
    ck_assert_str_eq(text_string(&out), "");
    text_append(&out, "a");
    text_format(&out, "%500d", 7);
    ck_assert_uint_eq(out.length, 501);
    ck_assert_str_eq(out.characters + 499, " 7");
    arena_destroy(memory);
}

TEST(division_rounds_as_named_for_negative_values)
{
    ck_assert_int_eq(floor_divide(-7, 2), -4);
    ck_assert_int_eq(floor_modulo(-7, 2), 1);
    ck_assert_int_eq(ceiling_divide(-7, 2), -3);
    ck_assert_int_eq(common_divisor(-12, 18), 6);
    ck_assert_int_eq(next_power_of_two(33), 64);
}

TEST(short_keys_differ_by_any_bit_and_by_length)
{
    map table = {.memory = arena_create()};
    for (size_t size = 1; size <= 2 * sizeof(uint64_t); size++)
        for (size_t bit = 0; bit <= 8 * size; bit++) {
            unsigned char key[2 * sizeof(uint64_t) + 1] = {0};
            key[bit / 8] = 1 << bit % 8;
            void **slot = map_slot(&table, key, size);
            ck_assert_ptr_null(*slot);
            *slot = &table;
        }
    arena_destroy(table.memory);
}
