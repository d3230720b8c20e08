/* A rank's shard of an array, against a count of each element's place. */
#include "tests/runtime/fixture.h"

#include <stdlib.h>

enum { MOST_DIMENSIONS = 4, MOST_BYTES = 1 << 15 };

static const struct {
    const char *name;
    int bits;
} types[] = {{"s2", 2},    {"f4e2m1fn", 4}, {"u4", 4}, {"pred", 8}, {"f8e4m3b11fnuz", 8},
             {"bf16", 16}, {"c128", 128}};

static int bit_at(const unsigned char *bytes, int64_t at)
{
    return bytes[at / 8] >> at % 8 & 1;
}

/* Of the shard's `number`th element in memory. */
static int64_t place_in_whole(const hlo2ptx_array *array, const int64_t *starts, int64_t number)
{
    const int64_t stacked = array->whole_rank - array->rank;
    int64_t place = 0, stride = 1;
    for (int64_t i = 0; i < array->rank; i++) {
        const int64_t dimension = array->layout[i];
        place += (starts[stacked + dimension] + number % array->sizes[dimension]) * stride;
        number /= array->sizes[dimension];
        stride *= array->whole_sizes[stacked + dimension];
    }
    return stacked ? place + starts[0] * stride : place;
}

TEST_EACH(boxes_of_any_shape_and_layout_split_and_join, types)
{
    static unsigned char whole[MOST_BYTES], part[MOST_BYTES], joined[MOST_BYTES],
        expected[MOST_BYTES];
    const int bits = types[_i].bits;
    for (size_t i = 0; i < sizeof whole; i++)
        whole[i] = (unsigned char)(random() >> 8);
    for (int trial = 0; trial < 200; trial++) {
        const int64_t rank = random() % MOST_DIMENSIONS, stacked = random() % 2;
        int64_t sizes[MOST_DIMENSIONS], layout[MOST_DIMENSIONS], whole_sizes[MOST_DIMENSIONS] = {3};
        int64_t starts[2 * MOST_DIMENSIONS] = {0}, *own = starts + rank + stacked, count = 1;
        own[0] = random() % 3;
        for (int64_t d = 0; d < rank; d++) {
            const int64_t spare = random() % 3, other = random() % (d + 1);
            count *= sizes[d] = random() % 6;
            whole_sizes[stacked + d] = sizes[d] + spare;
            own[stacked + d] = random() % (spare + 1);
            layout[d] = d;
            layout[d] = layout[other];
            layout[other] = d;
        }
        const hlo2ptx_array array = {
            "a", NULL,           types[_i].name, rank,  sizes, layout, (count * bits + 7) / 8,
            -1,  rank + stacked, whole_sizes,    starts};
        memset(part, 0xff, sizeof part);
        memset(joined, 0x5a, sizeof joined);
        memset(expected, 0x5a, sizeof expected);
        hlo2ptx_split(&array, 1, part, whole);
        hlo2ptx_join(&array, 1, joined, part);
        bool is_right = part[array.bytes] == 0xff;
        for (int64_t at = 0; at < count * bits; at++) {
            const int64_t place = place_in_whole(&array, own, at / bits) * bits + at % bits;
            is_right &= bit_at(part, at) == bit_at(whole, place);
            expected[place / 8] ^= (bit_at(expected, place) ^ bit_at(whole, place)) << place % 8;
        }
        for (int64_t at = count * bits; at < 8 * array.bytes; at++)
            is_right &= !bit_at(part, at);
        ck_assert_msg(is_right && memcmp(joined, expected, sizeof joined) == 0, "trial %d", trial);
    }
}

TEST(an_array_that_every_rank_holds_is_copied_whole)
{
    const hlo2ptx_array array = {.type = "f32", .bytes = 8};
    float part[2], whole[2];
    hlo2ptx_split(&array, -1, part, (float[]){1, 2});
    hlo2ptx_join(&array, 3, whole, part);
    ASSERT_FLOATS(whole, 1, 2);
}
