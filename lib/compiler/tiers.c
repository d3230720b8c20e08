#include "compiler/tiers.h"

#include "base/integer.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_CHOSEN_TIERS = 3, /* each costs a compilation */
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

/* Tiers divide each range evenly by ratio, at powers of two, which are what tiles divide. */
static tier_list even_tiers(arena *memory, const size_table *table)
{
    tier_list all = {0};
    hlo_list wider = whole_range(memory, table);
    for (int tier = MOST_CHOSEN_TIERS; tier > 0; tier--) {
        hlo_list ceilings = wider;
        for (int i = 0; i < table->free.count; i++) {
            const size_range range = table->formulas.symbols.items[i];
            const double span = log2((double)range.high / (double)range.low);
            const double exponent = log2((double)range.low) + span * tier / (MOST_CHOSEN_TIERS + 1);
            ceilings =
                hlo_list_with(memory, ceilings, i,
                              clamp(INT64_C(1) << lround(exponent), range.low, wider.items[i]));
        }
        if (2 * hlo_list_product(ceilings) <= hlo_list_product(wider))
            PUSH(memory, &all, wider = ceilings);
    }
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
    return even_tiers(memory, table);
}
