#include "kernel/lines/match.h"

#include "hlo/query.h"

static hero_needs needs_of_partition(const hlo_instruction *hero)
{
    int bytes = 0;
    for (int i = 0; i < hlo_result_count(hero); i++)
        bytes += hlo_type_bytes(hlo_result_shape(hero, i)->type);
    return (hero_needs){bytes > MAX_PARTITIONED_BYTES ? "it moves too many arrays" : NULL, 72, 4};
}

void match_radix(kind_search *search)
{
    hlo_instruction *hero = find_hero(search, HLO_PARTITION);
    if (hero)
        match_lines(search, KERNEL_RADIX, hero, needs_of_partition(hero));
    else if ((hero = find_hero(search, HLO_COUNT_DIGITS)))
        match_lines(search, KERNEL_RADIX, hero,
                    (hero_needs){NULL, 5 * (int)hero->attributes->k, 1});
}
