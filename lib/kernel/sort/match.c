#include "kernel/lines/match.h"
#include "kernel/sort/layout.h"

/* For one element at one stage of a network. A record of one word needs only a minimum or a
 * maximum. Longer ones are compared and selected word by word, on a pipe of half the width. */
static int stage_operations(const hlo_instruction *hero, int position_bits)
{
    enum { OF_LONE_WORD = 3, OF_EACH_WORD = 4 };
    int bits = position_bits + 1;
    const hlo_instructions keys = hlo_line_operands(hero);
    FOR_EACH (key, &keys)
        bits += hlo_type_bits(hlo_type_of(*key));
    return bits <= 32 && !hero->called.count ? OF_LONE_WORD
                                             : OF_EACH_WORD * (int)ceiling_divide(bits, 32);
}

static hero_needs needs_of_sort(const hlo_instruction *hero)
{
    const hlo_attributes *attributes = hero->attributes;
    const int64_t segment = minimum(attributes->segment_length, hlo_lines_of(hero).length);
    if (attributes->sorted_length)
        return (hero_needs){NULL, 60 + MERGED_LEVELS * stage_operations(hero, MERGED_LEVELS), 8};
    if (segment > hlo_longest_sorted(hlo_line_operands(hero)))
        return (hero_needs){"a segment is too long for a block to sort"};
    if (SELECTED_SHARE * attributes->k <= segment)
        return (hero_needs){NULL, 30, ceiling_divide(segment, DIGIT_VALUES)};
    const int merges = __builtin_ctzll(next_power_of_two(segment));
    return (hero_needs){NULL, merges * (merges + 1) / 2 * stage_operations(hero, merges),
                        ceiling_divide(segment, MAX_SORTING_THREADS)};
}

void match_sort(kind_search *search)
{
    hlo_instruction *hero = find_hero(search, HLO_ARGSORT);
    if (hero)
        match_lines(search, KERNEL_SORT, hero, needs_of_sort(hero));
}
