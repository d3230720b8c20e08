/* Regions that overlap make one range. Its distinct bytes are at most its extent, and at most what
 * all clusters would use if they shared nothing; for dense arrays one of the two is exact. The rest
 * of its traffic is re-reading, which L2 serves if the range fits there, or if the readers run at
 * the same time. */
#include "sim/predict/footprint.h"

#include "sim/predict/machines.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_HELD_RANGES = 512 };

/* Oldest first. */
static range held[MAX_HELD_RANGES + 2];
static int held_count;

static double capacity(void)
{
    return settings.machine->l2_megabytes * 1e6;
}

static double bytes_within(const range *r, uint64_t low, uint64_t high)
{
    low = MAX(low, r->low);
    high = MIN(high, r->high);
    return low < high ? r->bytes * (high - low) / (r->high - r->low) : 0;
}

static double share_held(const range *wanted)
{
    double bytes = 0;
    for (const range *r = held; r < held + held_count; r++)
        bytes += bytes_within(r, wanted->low, wanted->high);
    return bytes / (wanted->high - wanted->low);
}

double l2_share_held(const range_list *ranges)
{
    double found = 0, read = 0;
    for (const range *r = ranges->items; r < ranges->items + ranges->count; r++) {
        read += r->is_written ? 0 : r->bytes;
        found += r->is_written ? 0 : r->bytes * share_held(r);
    }
    return read ? found / read : 0;
}

/* Held ranges are disjoint, so at most one is cut in two. */
void l2_forget(uint64_t low, uint64_t high)
{
    range kept[COUNT_OF(held)];
    int count = 0;
    for (const range *r = held; r < held + held_count; r++) {
        if (r->low < low)
            kept[count++] = (range){r->low, MIN(r->high, low), bytes_within(r, 0, low)};
        if (r->high > high)
            kept[count++] = (range){MAX(r->low, high), r->high, bytes_within(r, high, UINT64_MAX)};
    }
    const int dropped = MAX(count - MAX_HELD_RANGES, 0);
    held_count = count - dropped;
    memcpy(held, kept + dropped, held_count * sizeof *held);
}

static void evict_down_to(double room)
{
    int oldest = held_count;
    while (oldest && room > 0) {
        range *r = &held[--oldest];
        r->bytes = fmin(r->bytes, room);
        room -= r->bytes;
    }
    held_count -= oldest;
    memmove(held, held + oldest, held_count * sizeof *held);
}

static double total_bytes(const range_list *ranges)
{
    double total = 0;
    for (int i = 0; i < ranges->count; i++)
        total += ranges->items[i].bytes;
    return total;
}

/* L2 keeps writes until it needs the room. */
static double share_written_back(const range_list *ranges)
{
    return fmin(fmax(total_bytes(ranges) / capacity() - 1, 0), 1);
}

/* Of a launch that overflows L2 only the small ranges stay. The end of a large one does too, but
 * whoever reads it from the start pushes that out before getting there. */
double l2_use(const range_list *ranges)
{
    const double total = total_bytes(ranges);
    if (total > capacity())
        held_count = 0;
    for (const range *r = ranges->items; r < ranges->items + ranges->count; r++) {
        if (total > capacity() && r->bytes > capacity() / 2)
            continue;
        l2_forget(r->low, r->high);
        held[held_count++] = *r;
    }
    evict_down_to(capacity());
    return share_written_back(ranges);
}

/* Reads come first. */
static int compare_regions(const void *left, const void *right)
{
    const region *a = *(region *const *)left, *b = *(region *const *)right;
    return a->writes != b->writes ? a->writes - b->writes : (a->low > b->low) - (a->low < b->low);
}

/* The regions of one range, with their counts scaled to the launch, in bytes. */
typedef struct {
    const region **first, **end;
    range used;
    double bytes, far_bytes, missed_bytes;
    sharing first_wave, next_waves;
    bool is_atomic;
} region_group;

static region_group group_from(const sampling *s, const region **first, const region **limit)
{
    region_group g = {first, first, {(*first)->low, (*first)->high, 0, (*first)->writes}};
    for (; g.end < limit && (*g.end)->writes == g.used.is_written && (*g.end)->low <= g.used.high;
         g.end++) {
        const region *r = *g.end;
        const double scale = SECTOR_BYTES * role_weight(s, r->role);
        g.used.high = MAX(g.used.high, r->high);
        g.used.bytes += r->distinct_sectors * scale;
        g.bytes += r->sectors * scale;
        g.far_bytes += r->far_sectors * scale;
        g.missed_bytes += r->missed_bytes;
        add_sharing(&g.first_wave, r->first_wave);
        add_sharing(&g.next_waves, r->next_waves);
        g.is_atomic |= r->is_atomic;
    }
    g.used.bytes = fmin(g.used.bytes, g.used.high - g.used.low);
    return g;
}

/* The share of a range's far bytes that no other cluster has lately brought to L2. The first wave
 * finds L2 cold, and fetches what later ones find there, such as a stencil's halo. So it stands for
 * them only if they were too long to watch. */
static double share_new(const sampling *s, const region_group *g)
{
    const sharing first = g->first_wave, next = g->next_waves.sectors ? g->next_waves : first;
    const double first_share = (double)s->resident / s->clusters;
    return first_share * first.new_sectors / first.sectors +
           (1 - first_share) * next.new_sectors / next.sectors;
}

static region_fate settle_range(footprint *f, const sampling *s, const region_group *g)
{
    const double distinct = g->used.bytes, far = fmax(g->far_bytes, distinct);
    f->l2_bytes += g->bytes;
    if (g->is_atomic)
        f->atomic_turns = fmax(f->atomic_turns, g->bytes / distinct);
    double moved = distinct * (g->used.is_written ? 1 : 1 - share_held(&g->used));
    const bool overflows = total_bytes(&f->ranges) > capacity();
    if (s->traces_all && !g->used.is_written) {
        moved = fmax(g->missed_bytes - (distinct - moved), 0);
        f->read_bytes += moved;
        const double share = moved ? moved / g->missed_bytes : 0;
        return (region_fate){share, share};
    }
    if (overflows && s->runs_abreast && !g->used.is_written) {
        moved = fmin(fmax(moved, g->missed_bytes), far);
    } else if (overflows && far > 1.1 * distinct &&
               /* A cooperative launch goes over all its ranges before it comes back to one. */
               (distinct > capacity() / 2 || s->request->cooperative)) {
        f->needs_scouts = true;
        if (g->first_wave.sectors)
            moved = fmax(moved, far * share_new(s, g));
    }
    if (g->used.is_written) {
        moved *= share_written_back(&f->ranges);
        f->written_bytes += moved;
        return (region_fate){moved / far};
    }
    f->read_bytes += moved;
    return (region_fate){moved / far, fmin(moved / far * fmin(far / distinct, s->resident), 1)};
}

footprint footprint_of(pool *memory, const sampling *s)
{
    footprint f = {.fates = pool_allocate(memory, s->regions.count, sizeof *f.fates)};
    const size_t count = s->regions.count - 1;
    const region **sorted = pool_allocate(memory, count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = &s->regions.items[i + 1];
    qsort(sorted, count, sizeof *sorted, compare_regions);
    LIST(region_group) groups = {0};
    for (region_group g = {.end = sorted}; g.end < sorted + count;) {
        g = group_from(s, g.end, sorted + count);
        if (!g.used.bytes)
            continue;
        APPEND(memory, &groups, g);
        APPEND(memory, &f.ranges, g.used);
    }
    for (const region_group *g = groups.items; g < groups.items + groups.count; g++) {
        const region_fate fate = settle_range(&f, s, g);
        for (const region **each = g->first; each < g->end; each++)
            f.fates[*each - s->regions.items] = fate;
    }
    f.memory_gb_per_s = machine_gb_per_s(settings.machine, f.read_bytes, f.written_bytes);
    return f;
}
