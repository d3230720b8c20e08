/* The best plan changes with the sizes: one row, a few, or many. So an entry whose sizes vary is
 * also compiled for some narrower ranges, its tiers, and each run takes the narrowest that holds
 * it. */
#pragma once

#include "sizes/table.h"

typedef VECTOR(hlo_list) tier_list;

/* The greatest value of each free size in each tier, from the widest tier to the narrowest. The
 * whole range is not among them. */
tier_list choose_tiers(arena *memory, const size_table *table);

/* Tells the table of a range or a tier where the next narrower tier ends. */
void note_narrower_tier(size_table *table, hlo_list ceilings);
