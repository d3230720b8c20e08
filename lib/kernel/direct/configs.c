/* The configurations of a direct convolution: each way to give the warps their work, with a few
 * shapes of tile that go with it. The cheapest is the best guess. */
#include "base/integer.h"
#include "kernel/direct/layout.h"

#include <math.h>
#include <string.h>

enum { MOST_WARPS = 8, MOST_SUMS = 64, MOST_STRAIGHT_PRODUCTS = 512, MOST_OFFERED = 16 };

typedef struct {
    const kernel_problem *problem;
    const direct_findings *found;
    arena *memory;
    int wanted, count; /* of the cheapest, which are in order */
    kernel_config configs[MOST_OFFERED];
    double seconds[MOST_OFFERED];
    bool takes_any; /* so the search ends at the first */
} shortlist;

static plan_kernel laid_out(const shortlist *list, const kernel_config *config)
{
    plan_kernel kernel = {0};
    lay_out(list->memory, list->problem, config, &kernel);
    return kernel;
}

static void consider(shortlist *list, kernel_config config)
{
    for (int i = 0; i < list->count; i++)
        if (list->takes_any || memcmp(&list->configs[i], &config, sizeof config) == 0)
            return;
    const plan_kernel kernel = laid_out(list, &config);
    if (!fits_scope(&kernel, &list->problem->scope))
        return;
    const double seconds = cost_seconds(&kernel.work, &list->problem->scope);
    if (list->count == list->wanted && seconds >= list->seconds[list->count - 1])
        return;
    list->count += list->count < list->wanted;
    int place = list->count - 1;
    for (; place > 0 && seconds < list->seconds[place - 1]; place--) {
        list->configs[place] = list->configs[place - 1];
        list->seconds[place] = list->seconds[place - 1];
    }
    list->configs[place] = config;
    list->seconds[place] = seconds;
}

/* Every tile of a turned patch must start at the same place in a run. Returns 0 if none can. */
static int widest_run(const direct_findings *found, const kernel_config *config)
{
    const direct_axis *across = &found->axes[AXIS_ACROSS];
    const int run = found->images.widest_run;
    if (!run || config->columns >= across->places)
        return run;
    const int aligned = (int)common_divisor(run, (int64_t)config->columns * across->stride);
    return aligned > 1 ? aligned : 0;
}

/* Half of the widest run takes fewer registers, and fits a row better. Single pixels are left to
 * cp.async, or to images that have no runs. */
static void try_runs(shortlist *list, kernel_config config,
                     void (*go_on)(shortlist *, kernel_config))
{
    const int widest = widest_run(list->found, &config);
    if (widest < 2 || list->found->images.copied_from)
        go_on(list, config);
    for (config.vector = widest; config.vector >= maximum(widest / 2, 2); config.vector /= 2)
        go_on(list, config);
}

/* The shortest side that makes no more tiles than a limit does. */
static int even_side(int64_t size, int64_t limit)
{
    return (int)ceiling_divide(size, ceiling_divide(size, maximum(limit, 1)));
}

static bool is_volume(const direct_findings *found)
{
    return found->images.dimensions[AXIS_DEEP] != NO_DIMENSION;
}

/* Gives a tile with its columns as many rows, and then planes or images, as there are seats for.
 * A volume's tile is about as deep as it is tall, which makes the least halo. */
static void fill_seats(const direct_findings *found, kernel_config *config, int seats, int band)
{
    const int64_t lines = maximum(seats / config->columns, 1);
    const int64_t planes = found->axes[is_volume(found) ? AXIS_DEEP : AXIS_IMAGE].places;
    const int64_t bands = ceiling_divide(found->axes[AXIS_DOWN].places, band);
    const int64_t wished = found->axes[AXIS_DEEP].reach > 1
                               ? minimum((int64_t)sqrt((double)(lines * band)), planes)
                               : 1;
    config->rows = band * even_side(bands, lines / wished);
    config->depth = even_side(planes, lines * band / config->rows);
}

static int outputs_across(const direct_findings *found)
{
    return (int)ceiling_divide(found->outputs, FRAGMENT_COLUMNS);
}

/* Convolutions */

static void try_bands(shortlist *list, kernel_config config, int seats)
{
    const direct_findings *found = list->found;
    const int64_t width = found->axes[AXIS_ACROSS].places;
    const bool is_one_line = found->axes[AXIS_DOWN].places == 1;
    const int widest = found->images.widest_run ? 64 : 32; /* since runs lie along a row */
    for (int columns = is_one_line ? seats : 8; columns <= seats; columns *= 2) {
        config.columns =
            width < 2 * (int64_t)columns || is_one_line ? even_side(width, columns) : columns;
        fill_seats(found, &config, seats, config.unroll);
        const int taken = config.depth * config.rows / config.unroll * config.columns;
        config.warps_down = (int)ceiling_divide(taken, FRAGMENT_ROWS);
        for (int keeps = 0; keeps <= (config.features >= found->inputs); keeps++) {
            config.kept_columns = keeps;
            try_runs(list, config, consider);
        }
        if (columns >= minimum(width, widest))
            break;
    }
}

/* Bands halve. The tallest is also tried a row shorter, which may overhang the image less. */
static int next_band(int band, int tallest)
{
    return band == tallest && band > 4 ? band - 1 : band > 1 ? (band + 1) / 2 : 0;
}

static void try_convolution(shortlist *list, kernel_config config)
{
    const direct_findings *found = list->found;
    const int64_t height = found->axes[AXIS_DOWN].places;
    const int plane_taps = found->taps / found->axes[AXIS_DEEP].taps;
    const int tallest = (int)minimum(MOST_SUMS / (4 * outputs_across(found) * found->phases),
                                     MOST_STRAIGHT_PRODUCTS / (plane_taps * outputs_across(found)));
    for (int band = (int)minimum(tallest, height); band >= 1; band = next_band(band, tallest))
        for (int warps = MOST_WARPS; warps >= maximum(config.warps_across, MOST_WARPS / 2);
             warps /= 2) {
            config.unroll = even_side(height, band);
            try_bands(list, config, FRAGMENT_ROWS * (warps / config.warps_across));
        }
}

/* Gradients */

/* As many blocks as are resident together, or one for each multiprocessor. */
static void try_splits(shortlist *list, kernel_config config)
{
    const kernel_scope *scope = &list->problem->scope;
    config.splits = 1;
    const plan_kernel whole = laid_out(list, &config);
    const int64_t tiles = whole.layout->direct->tiles;
    for (int resident = (int)minimum(resident_blocks(&whole.work, scope), 4); resident >= 1;
         resident /= 2) {
        const int64_t room = (int64_t)resident * scope->multiprocessors / whole.blocks;
        config.splits = splits_for_tree(clamp(room, 1, tiles));
        consider(list, config);
    }
}

/* Errors with their features first lie together only along a line, so their tile is a wide one. */
static void try_tiles(shortlist *list, kernel_config config)
{
    enum { FEWEST_SEATS = 128, MOST_SEATS = 512, NARROW = 16, WIDE = 64 };
    const direct_findings *found = list->found;
    const int64_t width = found->axes[AXIS_ACROSS].places;
    const bool is_one_line = found->axes[AXIS_DOWN].places == 1;
    const int widest = width <= 2L * NARROW || found->factor.minor == AXIS_ACROSS ? WIDE : NARROW;
    for (int seats = FEWEST_SEATS; seats <= MOST_SEATS; seats *= 2) {
        config.columns = even_side(width, is_one_line ? seats : widest);
        if (found->factor.chunked == AXIS_ACROSS || width > 2L * NARROW)
            config.columns = (int)round_up(config.columns, 8);
        fill_seats(found, &config, seats, 1);
        try_runs(list, config, try_splits);
    }
}

static void try_warps(shortlist *list, kernel_config config)
{
    enum { MOST_FRAGMENTS = 9 };
    const direct_findings *found = list->found;
    const int64_t fragments =
        ceiling_divide((int64_t)found->taps * rows_of_tap(found, config.features), FRAGMENT_ROWS);
    const int across = outputs_across(found) * config.groups / config.warps_across;
    for (int warps = MOST_WARPS; warps >= maximum(config.warps_across, MOST_WARPS / 2);
         warps /= 2) {
        config.unroll = (int)ceiling_divide(fragments, warps / config.warps_across);
        config.warps_down = (int)ceiling_divide(fragments, config.unroll);
        const int sums = 4 * config.unroll * across;
        if (config.unroll <= MOST_FRAGMENTS && sums <= 2 * MOST_SUMS &&
            sums * found->epilogue_size <= MAX_UNROLLED_CODE_SIZE)
            try_tiles(list, config);
    }
}

/* Two warps may share many outputs, since the fragments down then divide more evenly. */
static void try_gradient(shortlist *list, kernel_config config)
{
    try_warps(list, config);
    config.warps_across *= 2;
    if (outputs_across(list->found) % 4 == 0)
        try_warps(list, config);
}

/* A pixel of the patch has up to a cache line, and at least a sector if that fits. It has two
 * where less would only make more steps, and not more blocks. */
static void search(shortlist *list)
{
    enum { MOST_CHUNKS = CACHE_LINE_BYTES / CHUNK_BYTES };
    const direct_findings *found = list->found;
    const int64_t all_chunks = ceiling_divide(found->inputs, found->chunk);
    list->memory = arena_create();
    for (int most = MOST_CHUNKS, earlier = 0; most >= 1; most /= 2) {
        const int chunks = (int)greatest_divisor(all_chunks, most);
        const bool is_alone = chunks < all_chunks || found->images.has_dense_lines;
        const int groups = is_alone ? 1 : (int)greatest_divisor(found->groups, most / chunks);
        const bool is_of_steps = !found->is_gradient && chunks < all_chunks;
        if (chunks * groups == earlier ||
            (list->count && chunks * groups < (is_of_steps ? MOST_CHUNKS / 2 : 2)))
            continue;
        earlier = chunks * groups;
        for (int stages = 1; stages <= 1 + (is_of_steps || found->is_gradient); stages++)
            (found->is_gradient ? try_gradient : try_convolution)(
                list, (kernel_config){.unit = UNIT_MMA,
                                      .warps_across = groups,
                                      .groups = groups,
                                      .features = chunks * found->chunk,
                                      .stages = stages});
    }
    arena_destroy(list->memory);
}

bool has_direct_config(const kernel_problem *problem)
{
    shortlist best = {problem, problem->findings.direct, .wanted = 1, .takes_any = true};
    search(&best);
    return best.count;
}

void list_direct_configs(const kernel_problem *problem, config_list *list)
{
    shortlist best = {problem, problem->findings.direct,
                      .wanted = list->wants_all ? MOST_OFFERED : 1};
    search(&best);
    for (int i = 0; i < best.count; i++)
        offer_config(list, best.configs[i]);
}
