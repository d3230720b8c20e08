#include "kernel/scan/layout.h"

#include "hlo/lines.h"
#include "hlo/query.h"

enum {
    TILE_REGISTERS = 32, /* of each thread */
    MAX_ROUNDS = 16,
    MAX_TEAM_WARPS = 8,
    SMALL_TEAMS_BLOCK_THREADS = 128,
    MAX_WHOLE_INNER = 4, /* up to this many interleaved lines, a thread takes them all */
    MAX_LONE_WARP_TILES = 4,

    /* With this many for each multiprocessor, blocks that each take a whole strip end together. */
    PLENTY_OF_STRIPS = 16,
    LOOK_BACK_REGISTERS = 16, /* for the totals of a group, which are loaded together */
};

static int words_of_results(const hlo_instruction *scan)
{
    int words = 0;
    for (int i = 0; i < hlo_result_count(scan); i++)
        words += (int)ceiling_divide(hlo_type_bytes(hlo_result_shape(scan, i)->type), 4);
    return words;
}

/* Chooses which elements a thread holds in one round, so that a warp's accesses are contiguous. */
static void choose_runs(scan_tiling *scan, hlo_lines lines, bool starts_aligned, int vector,
                        int elements, int bytes)
{
    vector = (int)minimum(vector, elements);
    if (lines.inner <= minimum(MAX_WHOLE_INNER, elements / vector)) {
        scan->across = 1;
        scan->width = (int)lines.inner;
        scan->run = vector / (int)common_divisor(vector, lines.inner);
        if (!starts_aligned)
            scan->run = (int)common_divisor(scan->run, lines.length);
        return;
    }
    scan->width = (int)common_divisor(minimum(vector, MAX_TEAM_WARPS), lines.inner);
    scan->across = (int)minimum(next_power_of_two(lines.inner / scan->width), WARP_SIZE);
    const bool fills_cache_lines =
        scan->across == WARP_SIZE || lines.inner * bytes >= CACHE_LINE_BYTES;
    scan->run = fills_cache_lines ? (int)minimum(elements / scan->width, lines.length) : 1;
}

static void choose_teams(scan_tiling *scan, hlo_lines lines, int elements,
                         const kernel_scope *scope)
{
    const int64_t runs = ceiling_divide(lines.length, scan->run);
    const int64_t strips = lines.outer * scan->strips;
    const int64_t most_rounds = clamp(elements / (scan->run * scan->width), 1, MAX_ROUNDS);
    const int most_lanes = WARP_SIZE / scan->across;

    /* Fewer lanes take fewer shuffles, but still have to cover a cache line. */
    const int64_t least_lanes = maximum(8, WARP_SIZE / (scan->run * scan->width)) / scan->across;
    const int64_t lanes =
        maximum(ceiling_divide(runs, minimum(most_rounds, 4)), minimum(runs, least_lanes));
    scan->lanes = (int)minimum(next_power_of_two(lanes), most_lanes);

    /* One warp is best while it will do, since it needs no barrier. The totals of several are
     * combined by a thread for each line. */
    const int64_t warps = ceiling_divide(runs, scan->lanes * most_rounds);
    const bool is_lone = warps == 1 || (warps <= MAX_LONE_WARP_TILES &&
                                        strips * WARP_SIZE >= threads_to_fill(scope));
    const int64_t least_warps = ceiling_divide((int64_t)scan->across * scan->width, WARP_SIZE);
    scan->warps = is_lone ? 1 : (int)clamp(warps, least_warps, MAX_TEAM_WARPS);

    const int64_t rounds = ceiling_divide(runs, (int64_t)scan->lanes * scan->warps);
    scan->tiles = ceiling_divide(rounds, most_rounds);
    scan->rounds = (int)ceiling_divide(rounds, scan->tiles);
    scan->looks_back = scan->warps > 1 && scan->tiles > 2 &&
                       strips < (int64_t)PLENTY_OF_STRIPS * scope->multiprocessors;
}

/* A thread holds as many elements as it can, or fewer so that more threads fit. */
void list_scan_configs(const kernel_problem *problem, config_list *list)
{
    offer_unrollings(problem, TILE_REGISTERS / words_of_results(problem->heroes.items[0]), 1, list);
}

void lay_out_scan(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const kernel_scope *scope = &layout->problem.scope;
    const hlo_instruction *hero = layout->problem.heroes.items[0];
    const hlo_lines lines = hlo_lines_of(hero);
    const int results = hlo_result_count(hero), words = words_of_results(hero);
    const int elements = kernel->config.vector * kernel->config.unroll;
    scan_tiling *scan = layout->scan = NEW(memory, scan_tiling);
    const bool starts_aligned = lines.outer == 1 && !hero->attributes->is_reverse;
    choose_runs(scan, lines, starts_aligned, layout->vector, elements,
                hlo_type_bytes(hlo_result_shape(hero, results - 1)->type));
    const int columns = scan->across * scan->width;
    scan->strips = ceiling_divide(lines.inner, columns);
    choose_teams(scan, lines, elements, scope);

    const int team = scan->across * scan->lanes * scan->warps;
    const int64_t strips = lines.outer * scan->strips;
    kernel->threads = scan->warps > 1 ? team
                                      : (int)minimum(round_up(strips * team, WARP_SIZE),
                                                     SMALL_TEAMS_BLOCK_THREADS);
    scan->teams = kernel->threads / team;
    kernel->blocks = ceiling_divide(strips, scan->teams);

    scan->totals_offsets = NEW_ARRAY(memory, int, results);
    scan->prefixes_offsets = NEW_ARRAY(memory, int, results);
    for (int i = 0; scan->warps > 1 && i < results; i++) {
        const int bytes =
            scan->warps * columns * hlo_type_bytes(scanned_type(hlo_result_shape(hero, i)->type));
        scan->totals_offsets[i] = reserve_shared(kernel, bytes);
        scan->prefixes_offsets[i] = reserve_shared(kernel, bytes);
    }
    const double tiles = scan->looks_back ? 1 : (double)scan->tiles;
    hold_elements(&layout->problem, (int64_t)scan->rounds * scan->run * scan->width, &kernel->work);
    kernel->work.loads *= tiles;
    kernel->work.exchanges =
        tiles * (__builtin_ctz(scan->lanes) + scan->rounds + 4 * (scan->warps > 1));
    if (scan->looks_back) {
        const int64_t fan_in = maximum(LOOK_BACK_REGISTERS / (2 * next_power_of_two(words)), 4);
        scan->look_back =
            (look_back_plan){strips, scan->tiles, columns, words, HLO_U64, (int)fan_in};
        plan_look_back(kernel, &scan->look_back);
    }
}
