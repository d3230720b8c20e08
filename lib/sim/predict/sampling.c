#include "sim/predict/sampling.h"

#include "sim/predict/machines.h"
#include "sim/predict/trace.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum {
    FEW_SAMPLES = 4, /* are enough if they are alike, and more are not cheap */
    CHEAP_INSTRUCTIONS = 1 << 18,
    MAX_SAMPLED_INSTRUCTIONS = 8 << 20,
    NEGLIGIBLE_RATIO = 100, /* of the longest sample's work to a lone block's */
    MAX_MASK_BYTES = 1 << 20,
    MAX_CLEARED_BYTES = 64 << 20,
};

/* Running clusters */

static CUresult begin(sampling *s, const launch_request *request, const launch_setting *setting)
{
    const uint32_t *grid = request->grid, *threads = request->block, *blocks = request->cluster;
    const uint64_t cluster_blocks = blocks[0] * blocks[1] * blocks[2];
    const machine *m = settings.machine;
    const kernel *k = request->kernel;
    *s = (sampling){request, *setting, k->machine_code,
                    (uint64_t)grid[0] * grid[1] * grid[2] / cluster_blocks};
    s->resident = MAX(MIN(s->clusters, resident_clusters(request)), 1);
    s->warps =
        cluster_blocks * round_up(threads[0] * threads[1] * threads[2], WARP_SIZE) / WARP_SIZE;
    s->depth = ceil((double)s->resident * cluster_blocks / m->device.multiprocessors);
    const double shared_bytes = k->static_shared_bytes + request->dynamic_shared_bytes;
    s->l1_sectors = fmax(m->l1_kilobytes * 1024 / s->depth - shared_bytes, 0) / SECTOR_BYTES;
    s->l2_sectors = fmin(m->l2_megabytes * 1e6 / s->resident / SECTOR_BYTES, INT32_MAX);
    s->regions_of_probes = calloc(s->code->probes.count, sizeof *s->regions_of_probes);
    s->has_run = calloc(s->clusters / CHAR_BIT + 1, 1);
    s->traces_all = request->cooperative && s->code->polls_others;
    s->samples = calloc(s->traces_all ? s->clusters : MAX_SAMPLES, sizeof *s->samples);
    s->setting.sampling = s;
    s->roles[s->role_count++].span = (cluster_span){0, s->clusters};
    return s->regions_of_probes && s->has_run && s->samples ? CUDA_SUCCESS : out_of_host_memory();
}

static sample *sample_numbered(sampling *s, uint64_t number)
{
    for (sample *each = s->samples; each < s->samples + s->sample_count; each++)
        if (each->number == number)
            return each;
    return NULL;
}

static int role_of(const sampling *s, uint64_t number)
{
    int found = 0;
    while (number >= s->roles[found].span.end)
        found++;
    return found;
}

static bool has_run(const sampling *s, uint64_t number)
{
    return s->has_run[number / CHAR_BIT] >> number % CHAR_BIT & 1;
}

/* Clusters that are waited for start from the first, as they would on a GPU. */
uint64_t sampling_start(sampling *s, cluster *c)
{
    if (s->started++ == s->wanted && s->purpose == FOR_REAL)
        s->next = 0;
    while (s->purpose == FOR_REAL && has_run(s, s->next))
        s->next++;
    const uint64_t number = s->next++ % s->clusters;
    c->watch = (cluster_watch){.number = number, .role = role_of(s, number)};
    if (s->purpose == FOR_REAL) {
        s->has_run[number / CHAR_BIT] |= 1 << number % CHAR_BIT;
        c->watch.sample = sample_numbered(s, number);
    }
    trace_start(s, c);
    return number;
}

static CUresult run_clusters(sampling *s, uint64_t first, uint64_t count)
{
    s->next = first;
    s->wanted = s->started + count;
    char message[MESSAGE_BYTES];
    const CUresult result = count ? launch_run(s->request, &s->setting, message) : CUDA_SUCCESS;
    return result ? spoil_context(result, message) : CUDA_SUCCESS;
}

static CUresult run_span(sampling *s, cluster_span span)
{
    uint64_t left = 0;
    for (uint64_t number = span.first; number < span.end; number++)
        left += !has_run(s, number);
    return run_clusters(s, span.first, left);
}

static CUresult run_dry(sampling *s, cluster_purpose purpose, uint64_t first, uint64_t count)
{
    const uint64_t started = s->started;
    s->purpose = purpose;
    s->started = 0;
    const CUresult result = run_clusters(s, first, count);
    s->purpose = FOR_REAL;
    s->started = started;
    return result;
}

/* The first and the last show the extent of the arrays. Steps of the golden ratio spread the rest
 * evenly, however many are taken, and follow no period of the grid. */
static uint64_t spread_number(const sampling *s, int index)
{
    return index == 1 ? s->clusters - 1
                      : fmod(MAX(index - 1, 0) * 0.6180339887498949, 1) * s->clusters;
}

/* Roles */

typedef struct {
    uint64_t number, opening;
} surveyed;

static CUresult survey(sampling *s, surveyed *one)
{
    s->opening = 0;
    TRY(run_dry(s, TO_SURVEY, one->number, 1));
    one->opening = s->opening;
    return CUDA_SUCCESS;
}

static CUresult find_borders(sampling *s, surveyed low, surveyed high)
{
    if (low.opening == high.opening || s->role_count == MAX_ROLES)
        return CUDA_SUCCESS;
    if (low.number + 1 == high.number) {
        s->roles[s->role_count - 1].span.end = high.number;
        s->roles[s->role_count++].span = (cluster_span){high.number, s->clusters};
        return CUDA_SUCCESS;
    }
    surveyed middle = {low.number + (high.number - low.number) / 2};
    TRY(survey(s, &middle));
    TRY(find_borders(s, low, middle));
    return find_borders(s, middle, high);
}

static int compare_surveyed(const void *left, const void *right)
{
    const surveyed *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

/* Bisection finds every role, however few its clusters, as long as each has one span. Openings that
 * come and go, as at the edges of an image, mark no roles. */
static CUresult find_roles(sampling *s)
{
    surveyed points[SPREAD_SAMPLES];
    const int count = MIN(s->clusters, SPREAD_SAMPLES);
    for (int i = 0; i < count; i++) {
        points[i].number = spread_number(s, i);
        TRY(survey(s, &points[i]));
    }
    qsort(points, count, sizeof *points, compare_surveyed);
    for (int i = 1; i < count; i++)
        for (int earlier = 0; earlier < i && points[i].opening != points[i - 1].opening; earlier++)
            if (points[earlier].opening == points[i].opening)
                return CUDA_SUCCESS;
    for (int i = 1; i < count; i++)
        TRY(find_borders(s, points[i - 1], points[i]));
    return CUDA_SUCCESS;
}

/* Samples */

static void add_sample(sampling *s, uint64_t number)
{
    if (!sample_numbered(s, number))
        s->samples[s->sample_count++] = (sample){number, role_of(s, number)};
}

static bool is_worth_another(const sampling *s, int taken)
{
    if (s->instructions >= MAX_SAMPLED_INSTRUCTIONS)
        return false;
    for (int i = 0; i < taken; i++)
        for (int other = 0; other < i; other++)
            if (s->samples[i].role == s->samples[other].role &&
                s->samples[i].work != s->samples[other].work)
                return true;
    return taken < FEW_SAMPLES || s->instructions < CHEAP_INSTRUCTIONS;
}

/* Blocks that count each other must all run, or they leave their counters wrong. */
static CUresult take_samples(sampling *s)
{
    for (const role *each = s->roles; each < s->roles + s->role_count; each++) {
        add_sample(s, each->span.first);
        add_sample(s, each->span.end - 1);
    }
    const int needed = s->sample_count;
    for (int i = 0; i < (s->request->cooperative ? GRID_SAMPLES : SPREAD_SAMPLES); i++)
        add_sample(s, spread_number(s, i));
    for (uint64_t number = 0; s->traces_all && number < s->clusters; number++)
        add_sample(s, number);
    if (s->request->cooperative || s->code->counts_blocks)
        return run_span(s, (cluster_span){0, s->clusters});
    int taken = 0;
    for (; taken < s->sample_count && (taken < needed || is_worth_another(s, taken)); taken++)
        TRY(run_span(s, (cluster_span){s->samples[taken].number, s->samples[taken].number + 1}));
    s->sample_count = s->started > (uint64_t)taken ? s->sample_count : taken;
    for (; taken < s->sample_count; taken++) /* some may have run because they were waited for */
        TRY(run_span(s, (cluster_span){s->samples[taken].number, s->samples[taken].number + 1}));
    return CUDA_SUCCESS;
}

/* Steering */

static bool holds_integers(const region *r)
{
    const uint64_t bytes = r->high - r->low;
    if (r->size < sizeof(word))
        return r->size == 1 && bytes <= MAX_MASK_BYTES;
    const unsigned small_words = ~r->large_words & ((1u << r->size / sizeof(word)) - 1);
    return small_words & r->nonzero_words || (small_words && bytes <= MAX_CLEARED_BYTES);
}

static bool uses_integers(const sampling *s, bool writes, int of_role)
{
    for (const region *r = s->regions.items + 1; r < s->regions.items + s->regions.count; r++)
        if (r->writes == writes && r->role == of_role && r->sectors && holds_integers(r))
            return true;
    return false;
}

/* Such as the increment of a loop's counter, where that shares a launch with a long kernel. */
static bool is_negligible(const sampling *s, int of_role)
{
    uint64_t own = 0, longest = 0;
    for (const sample *each = s->samples; each < s->samples + s->sample_count; each++) {
        own += each->role == of_role ? each->work : 0;
        longest = MAX(longest, each->work);
    }
    const cluster_span span = s->roles[of_role].span;
    return span.end - span.first == 1 && own * NEGLIGIBLE_RATIO < longest;
}

bool sampling_is_steered(const sampling *s)
{
    for (int i = 0; i < s->role_count; i++)
        if (uses_integers(s, false, i) && !is_negligible(s, i))
            return true;
    return false;
}

/* Of the kernels that share a launch, only some may count their blocks. */
static bool needs_other_roles(const sampling *s, int of_role)
{
    for (const region *r = s->regions.items + 1; r < s->regions.items + s->regions.count; r++)
        if (r->role == of_role && r->is_atomic && s->code->counts_blocks)
            return true;
    return s->request->cooperative;
}

/* A kernel of one warp may well set a graph's condition. */
static void find_steering(const sampling *s, steering *found)
{
    found->count = 0;
    for (int i = 0; i < s->role_count; i++) {
        if (!uses_integers(s, true, i) && s->clusters * s->warps > 1)
            continue;
        if (needs_other_roles(s, i)) {
            *found = (steering){{{0, s->clusters}}, 1};
            return;
        }
        found->spans[found->count++] = s->roles[i].span;
    }
}

static CUresult run_spans(sampling *s, const steering *known)
{
    for (int i = 0; i < known->count; i++)
        TRY(run_span(s, known->spans[i]));
    return CUDA_SUCCESS;
}

CUresult sample_launch(sampling *s, const launch_request *request, const launch_setting *setting,
                       steering *found)
{
    TRY(begin(s, request, setting));
    if (!request->cooperative && s->clusters > 2)
        TRY(find_roles(s));
    s->runs_abreast =
        (request->cooperative || s->code->counts_blocks) && s->clusters == s->resident;
    TRY(take_samples(s));
    for (int i = 0; i < s->sample_count; i++)
        s->roles[s->samples[i].role].samples++;
    find_steering(s, found);
    return run_spans(s, found);
}

CUresult run_steering(sampling *s, const launch_request *request, const launch_setting *setting,
                      const steering *known)
{
    TRY(begin(s, request, setting));
    return run_spans(s, known);
}

CUresult send_scouts(sampling *s)
{
    s->has_short_clusters = trace_has_short_clusters(s);
    for (uint64_t first = 0;
         s->started < s->clusters && first < s->clusters && trace_watches_early(s, first);
         first += s->resident)
        TRY(run_dry(s, TO_SCOUT, first, MIN(s->resident, s->clusters - first)));
    return CUDA_SUCCESS;
}

void sampling_release(sampling *s)
{
    for (int number = 0; number < s->sample_count; number++) {
        sample *each = &s->samples[number];
        for (int i = 0; each->warps && i < s->warps; i++)
            free(each->warps[i].events.items);
        free(each->warps);
        free(each->gates.items);
        free(each->lines.lines);
    }
    for (int i = 0; i < MAX_MEETING_PLACES; i++)
        free(s->meeting_places[i].gates.items);
    free(s->samples);
    free(s->words.items);
    free(s->l2_places);
    free(s->fills.items);
    free(s->has_run);
    free(s->regions.items);
    free(s->regions_of_probes);
    free(s->early_lines.lines);
    free(s->l2_lines.lines);
}
