#include "cost/cache.h"

#include <math.h>

/* Older arrays than these are taken to be gone, however small they all are. */
enum { MOST_HELD_ARRAYS = 128 };

static const cache_use *find_use(const cache_uses *uses, const void *array)
{
    FOR_EACH (use, uses)
        if (use->array == array)
            return use;
    return NULL;
}

/* Nothing says which part of an array is held, so any byte of it is as likely as another. */
static double share_held(const cache_model *cache, const cache_use *wanted)
{
    const cache_use *held = find_use(&cache->held, wanted->array);
    return held ? held->bytes / held->whole_bytes : 0;
}

/* Of a launch that overflows the cache, only the small arrays stay. */
static void remember(cache_model *cache, const cache_uses *launch, bool overflows)
{
    const double capacity = cache->machine->cache_bytes;
    cache_use kept[MOST_HELD_ARRAYS];
    cache_uses now = {.items = kept};
    double room = capacity;
    const cache_uses *const by_age[] = {launch, &cache->held};
    for (int age = 0; age < (overflows ? 1 : 2); age++) {
        FOR_EACH (use, by_age[age]) {
            if (room <= 0 || now.count == MOST_HELD_ARRAYS || find_use(&now, use->array) ||
                (overflows && use->bytes > capacity / 2))
                continue;
            kept[now.count] = *use;
            room -= kept[now.count++].bytes = fmin(use->bytes, room);
        }
    }
    cache->held.count = 0;
    FOR_EACH (use, &now)
        PUSH(cache->memory, &cache->held, *use);
}

/* Writes stay in L2 until it needs the room. */
double use_cache(cache_model *cache, const cache_uses *launch)
{
    double total = 0, written = 0, found = 0;
    FOR_EACH (use, launch) {
        total += use->bytes;
        written += use->writes ? use->bytes : 0;
        found += use->writes ? 0 : use->bytes * share_held(cache, use);
    }
    const double fullness = total / cache->machine->cache_bytes;
    remember(cache, launch, fullness > 1);
    return (found + written * fmin(fmax(2 - fullness, 0), 1)) / fmax(total, 1);
}
