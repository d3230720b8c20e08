#include "kernel/lines/match.h"

static hero_needs needs_of_sort(const hlo_instruction *hero)
{
    const hlo_attributes *attributes = hero->attributes;
    const int64_t segment = minimum(attributes->segment_length, hlo_lines_of(hero).length);
    if (attributes->sorted_length)
        return (hero_needs){NULL, 60, 8};
    if (segment > hlo_longest_sorted(hero->operands))
        return (hero_needs){"a segment is too long for a block to sort"};
    if (SELECTED_SHARE * attributes->k <= segment)
        return (hero_needs){NULL, 30, ceiling_divide(segment, DIGIT_VALUES)};
    const int merges = __builtin_ctzll(next_power_of_two(segment));
    return (hero_needs){NULL, 2 * merges * merges, ceiling_divide(segment, MAX_SORTING_THREADS)};
}

void match_sort(kind_search *search)
{
    hlo_instruction *hero = find_hero(search, HLO_ARGSORT);
    if (hero)
        match_lines(search, KERNEL_SORT, hero, needs_of_sort(hero));
}
