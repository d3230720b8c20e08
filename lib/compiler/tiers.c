#include "compiler/tiers.h"

#include "base/integer.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEAST_NARROWING = 3, /* of a tier that the compiler chooses, against the next wider */
    MOST_ASKED_TIERS = 63,
};

static int widest_first(const void *left, const void *right)
{
    const int64_t a = hlo_list_product(*(const hlo_list *)left),
                  b = hlo_list_product(*(const hlo_list *)right);
    return (a < b) - (a > b);
}

static hlo_list whole_range(arena *memory, const size_table *table)
{
    int64_t *ceilings = NEW_ARRAY(memory, int64_t, table->free.count);
    for (int i = 0; i < table->free.count; i++)
        ceilings[i] = table->formulas.symbols.items[i].high;
    return (hlo_list){ceilings, table->free.count};
}

/* Every combination of the stops that the user has given. */
static tier_list tiers_at_stops(arena *memory, const size_table *table)
{
    tier_list all = {0};
    PUSH(memory, &all, whole_range(memory, table));
    for (int i = 0; i < table->free.count; i++) {
        const size_range range = table->formulas.symbols.items[i];
        const int count = all.count;
        int64_t last = range.low - 1;
        FOR_EACH (stop, &table->free.items[i].stops) {
            for (int j = 0;
                 j < count && *stop > last && *stop < range.high && all.count <= MOST_ASKED_TIERS;
                 j++)
                PUSH(memory, &all, hlo_list_with(memory, all.items[j], i, *stop));
            last = maximum(last, *stop);
        }
    }
    return (tier_list){all.items + 1, all.count - 1, all.count - 1};
}

/* Where tiers end, as shares of a range's logarithm. The wide ones are closer together, since small
 * runs are bound by launches and weights whatever their tiles. */
static const double stops_of_range[] = {10 / 12., 7 / 12., 4 / 12.};

static int count_later_axes(const size_table *table)
{
    int count = 0;
    FOR_EACH (size, &table->free)
        count += size->axis > 0;
    return count;
}

/* At powers of two, which are what tiles divide. Skipping does well along a first axis and badly
 * along the others, so where there are both, the first shrinks only in the narrowest tier. */
static int64_t next_ceiling(const size_table *table, int symbol, int tier, int64_t wider)
{
    const int later_axes = count_later_axes(table);
    if (later_axes && table->free.items[symbol].axis == 0 &&
        tier + 1 < (int)COUNT_OF(stops_of_range))
        return wider;
    const size_range range = table->formulas.symbols.items[symbol];
    const double span = log2((double)range.high / (double)range.low);
    const double exponent = log2((double)range.low) + span * stops_of_range[tier];
    const int least_halvings = later_axes == 1 ? 2 : 1; /* one axis must narrow the tier alone */
    const double below_wider = ceil(log2((double)wider)) - least_halvings;
    return maximum(range.low, (int64_t)exp2(fmin(round(exponent), below_wider)));
}

/* Each costs a compilation, which masks along several axes make a long one. Such a program goes
 * without the widest. */
static tier_list chosen_tiers(arena *memory, const size_table *table)
{
    tier_list all = {0};
    hlo_list wider = whole_range(memory, table);
    for (int tier = 0; tier < (int)COUNT_OF(stops_of_range); tier++) {
        hlo_list ceilings = wider;
        for (int i = 0; i < table->free.count; i++)
            ceilings =
                hlo_list_with(memory, ceilings, i, next_ceiling(table, i, tier, wider.items[i]));
        if (LEAST_NARROWING * hlo_list_product(ceilings) <= hlo_list_product(wider))
            PUSH(memory, &all, wider = ceilings);
    }
    if (count_later_axes(table) > 1 && all.count == (int)COUNT_OF(stops_of_range))
        return (tier_list){all.items + 1, all.count - 1, all.count - 1};
    return all;
}

tier_list choose_tiers(arena *memory, const size_table *table)
{
    FOR_EACH (size, &table->free) {
        if (size->stops.count == 0)
            continue;
        const tier_list asked = tiers_at_stops(memory, table);
        qsort(asked.items, (size_t)asked.count, sizeof *asked.items, widest_first);
        return asked;
    }
    return chosen_tiers(memory, table);
}

void note_narrower_tier(size_table *table, hlo_list ceilings)
{
    for (int i = 0; i < table->free.count; i++)
        if (ceilings.items[i] < table->formulas.symbols.items[i].high)
            table->free.items[i].small = ceilings.items[i] + 1;
}
