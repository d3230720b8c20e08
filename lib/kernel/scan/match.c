#include "kernel/lines/match.h"

void match_scan(kind_search *search)
{
    hlo_instruction *hero = find_hero(search, HLO_ACCUMULATE);
    if (hero)
        match_lines(search, KERNEL_SCAN, hero,
                    (hero_needs){NULL, 4 + 3 * estimate_operations(hero), 1});
}
