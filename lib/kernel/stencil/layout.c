#include "kernel/stencil/layout.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/choose.h"
#include "kernel/stencil/work.h"

enum { BLOCK_THREADS = 128, LONGEST_SIDE = 16, STRAIGHT_CODE_REGISTERS = 128 };

stencil_findings stencil_as_configured(const kernel_problem *problem, const kernel_config *config)
{
    stencil_findings found = *problem->findings.stencil;
    if (config->unroll) {
        found.sweeps_lines = config->rows > 1;
        found.steps = config->rows > 1 ? (int)found.down.tap_steps : config->unroll;
    }
    return found;
}

/* The longest side up to a limit that leaves the least to overhang. A side along memory keeps its
 * alignment, and one along holes has each phase at the same place in every tile. */
static int side_for(stencil_axis axis, int limit, bool is_minor)
{
    if ((is_minor || axis.has_holes) && limit <= axis.size)
        return limit;
    return (int)ceiling_divide(axis.size, ceiling_divide(axis.size, limit));
}

/* The most threads, up to a warp, that divide the minor dimension and take whole sectors. */
static int team_for(const kernel_problem *problem, const kernel_config *config)
{
    const stencil_findings *found = problem->findings.stencil;
    const int side = found->across.dimension == found->minor ? config->columns : config->vector;
    const int64_t count = ceiling_divide(index_sizes(hero_of(problem)).items[found->minor], side);
    for (int team = WARP_SIZE; team > 1 && count > WARP_SIZE; team--)
        if (count % team == 0 && team * side * input_bytes(problem) % SECTOR_BYTES == 0)
            return team;
    return count <= INT32_MAX ? (int)count : 1;
}

static bool rows_share_lines(stencil_axis down)
{
    return down.dilation == 1 && !down.has_holes && down.stride < down.taps;
}

static bool may_be_straight(const kernel_problem *problem, const kernel_config *config)
{
    enum { MOST_STEPS = 64, MOST_WAVES = 2 };
    const stencil_findings *found = problem->findings.stencil;
    REQUIRE(config->unroll > found->steps && config->unroll <= MOST_STEPS);
    return config->rows > 1 ? rows_share_lines(found->down)
                            : problem->elements / config->columns / config->vector <=
                                  MOST_WAVES * threads_to_fill(&problem->scope);
}

int64_t tiles_in_plane(const stencil_findings *found, const kernel_config *config)
{
    return ceiling_divide(found->down.size, config->rows) *
           ceiling_divide(found->across.size, config->columns);
}

/* Offers a configuration as it is, and with its planes staged. */
static void offer_staging(const kernel_problem *problem, kernel_config config, config_list *list)
{
    enum { FEWEST_THREADS = 32, MOST_THREADS = 256 };
    const stencil_findings *found = problem->findings.stencil;
    offer_config(list, config);
    const int64_t tiles = tiles_in_plane(found, &config);
    if (!found->adjacent_planes)
        return;
    config.team = 0;
    for (config.planes = 1;
         found->adjacent_planes % config.planes == 0 && config.planes * tiles <= MOST_THREADS;
         config.planes *= 2) {
        config.threads = (int)round_up(config.planes * tiles, WARP_SIZE);
        if (config.planes * tiles > FEWEST_THREADS)
            offer_config(list, config);
    }
}

static void offer_tiles(const kernel_problem *problem, int vector, config_list *list)
{
    enum { TALLEST_IN_LOOP = 4, TALLEST = 8 };
    const stencil_findings *found = problem->findings.stencil;
    const stencil_axis down = found->down;
    const bool rows_share = !found->sweeps_lines || rows_share_lines(down);
    const bool may_keep = found->streams_filter && found->sweeps_lines;
    for (int rows = 1; rows <= (rows_share ? TALLEST : 1); rows *= 2)
        for (int columns = 1; columns <= LONGEST_SIDE; columns *= 2) {
            kernel_config config = {.rows = side_for(down, rows, false),
                                    .columns = side_for(found->across, columns,
                                                        found->across.dimension == found->minor),
                                    .vector = vector,
                                    .threads = BLOCK_THREADS};
            config.team = team_for(problem, &config);
            config.kept_lines = 1;
            if (may_keep && stencil_fits(problem, &config))
                offer_staging(problem, config, list);
            config.kept_lines = 0;
            if (rows <= TALLEST_IN_LOOP && stencil_fits(problem, &config))
                offer_staging(problem, config, list);
            config.unroll = (int)minimum(index_depth(hero_of(problem)), INT32_MAX);
            if (may_be_straight(problem, &config) && stencil_fits(problem, &config))
                offer_staging(problem, config, list);
        }
}

/* A few channels, as an image has, are one vector. The best guess is the cheapest. */
void list_stencil_configs(const kernel_problem *problem, config_list *list)
{
    const stencil_findings *found = problem->findings.stencil;
    const int64_t size = found->across.dimension == found->minor
                             ? 1
                             : index_sizes(hero_of(problem)).items[found->minor];
    config_list all = {.memory = list->memory};
    if (size < TYPICAL_VECTOR)
        offer_tiles(problem, (int)size, &all);
    for (int vector = WIDEST_ACCESS_BYTES / input_bytes(problem); vector >= 1; vector /= 2)
        if (size % vector == 0 && vector <= found->longest_vector)
            offer_tiles(problem, vector, &all);
    offer_config(list, all.configs.items[cheapest_config(problem, &all, &(double){0})]);
    for (int i = 0; list->wants_all && i < all.configs.count; i++)
        offer_config(list, all.configs.items[i]);
}

/* A gap keeps planes from all starting in the same few banks. */
static void lay_out_planes(plan_kernel *kernel, kernel_layout *layout)
{
    const stencil_findings *found = layout->problem.findings.stencil;
    const hlo_instruction *hero = hero_of(&layout->problem);
    const int planes = kernel->config.planes;
    int64_t offset = 0;
    for (int array = 0; array < STENCIL_ARRAYS; array++) {
        const int bytes = hlo_type_bytes(hlo_type_of(stencil_array(hero, array)));
        const int64_t size = found->down.sizes[array] * found->across.sizes[array];
        const int widest = WIDEST_ACCESS_BYTES / bytes;
        const staged_planes own = {.size = size,
                                   .stride = size + (size && size % (2 * widest) == 0 ? widest : 0),
                                   .vector = (int)common_divisor(planes * size, widest),
                                   .offset = (int)offset};
        layout->stencil->staged[array] = own;
        layout->overhangs |= planes * size / own.vector % kernel->threads != 0;
        offset =
            minimum(offset + round_up(planes * own.stride * bytes, WIDEST_ACCESS_BYTES), INT32_MAX);
    }
    kernel->shared_bytes = (int)offset;
    kernel->blocks = layout->stencil->blocks =
        layout->stencil->threads / (planes * tiles_in_plane(found, &kernel->config));
}

void lay_out_stencil(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const kernel_problem *problem = &layout->problem;
    const stencil_findings *found = problem->findings.stencil;
    const kernel_config *config = &kernel->config;
    const hlo_list sizes = index_sizes(hero_of(problem));
    stencil_tiling *own = layout->stencil = NEW(memory, stencil_tiling);
    own->threads = 1;
    for (int i = 0; i < sizes.count; i++) {
        own->sides[i] = i == found->across.dimension ? config->columns
                        : i == found->down.dimension ? config->rows
                        : i == found->minor          ? config->vector
                                                     : 1;
        own->counts[i] = ceiling_divide(sizes.items[i], own->sides[i]);
        own->threads *= own->counts[i];
        layout->overhangs |= sizes.items[i] % own->sides[i] != 0;
    }
    kernel->threads = config->threads;
    kernel->blocks = ceiling_divide(own->threads, kernel->threads);
    if (config->planes)
        lay_out_planes(kernel, layout);
    count_stencil_work(kernel);
    if (config->unroll) /* or ptxas starts all the loads at once, or hardly any */
        kernel->fewest_registers = STRAIGHT_CODE_REGISTERS;
}
