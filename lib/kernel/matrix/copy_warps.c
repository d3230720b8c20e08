#include "kernel/matrix/copy_warps.h"

#include "base/integer.h"

#include <math.h>

enum { WORD_BYTES = 4 };

/* The operand's run, or a part of it where the last would be cut short. */
static int whole_run(const matrix_operand *operand)
{
    const int size = hlo_type_bytes(operand_type(operand));
    return (int)common_divisor(maximum(operand->run_bytes / size, 1),
                               operand->is_depth_minor ? operand->depth : operand->lines);
}

static bool has_whole_words(const matrix_operand *operand)
{
    return whole_run(operand) * hlo_type_bytes(operand_type(operand)) >= WORD_BYTES;
}

/* A panel is turned a line to a lane. Loads are then coalesced, and the swizzle keeps the stores of
 * eight adjacent lines in different banks. */
copied_patch copied_patch_of(const panel_plan *panel)
{
    const int size = hlo_type_bytes(panel->type), run = whole_run(panel->operand);
    if (panel->is_depth_minor != panel->operand->is_depth_minor)
        return (copied_patch){1, WIDEST_ACCESS_BYTES / size, 1};
    return (copied_patch){(int)maximum(run, WORD_BYTES / size), 1, run};
}

bool may_be_copied_by_warps(const matrix_operand *operand, hlo_type type)
{
    REQUIRE(operand->parameter && operand_type(operand) == type);
    return hlo_type_bytes(type) > 1 || operand->is_depth_minor;
}

panel_plan plan_copied_panel(const matrix_operand *operand, const matrix_engine *engine, int side,
                             int lines, int depth, const kernel_scope *scope)
{
    const panel_plan copied = plan_panel(operand, engine, side, lines, depth, scope);
    const bool must_round = copied.rounding == ROUNDED_IN_PLACE;
    if (has_tensor_map(operand) ? !must_round || operand->is_depth_minor
                                : !must_round && has_whole_words(operand))
        return copied;
    panel_plan fetched = copied;
    fetched.fill = LOAD_FETCHED;
    fetched.rounding = must_round ? ROUNDED_BY_COPY_WARPS : NOT_ROUNDED;
    fetched.is_depth_minor |= must_round;
    return cut_into_strips(fetched);
}

static int access_count(const panel_plan *panel)
{
    return panel->lines * panel->depth / copied_patch_of(panel).run;
}

void add_copy_load(const panel_plan *panel, copy_load *load)
{
    const int run_bytes = copied_patch_of(panel).run * hlo_type_bytes(panel->type);
    if (panel->fill == LOAD_FETCHED)
        load->registers += access_count(panel) * (int)ceiling_divide(run_bytes, WORD_BYTES);
    else if (panel->fill == LOAD_CP_ASYNC && !has_tensor_map(panel->operand))
        load->copies += access_count(panel);
}

/* Beside a single warpgroup that multiplies, a thread has about twice the registers. Its accesses
 * are straight code, so its copies are limited too. */
int count_copy_teams(copy_load load, int multiplying_warps, int most_teams)
{
    enum { MOST_OF_THREAD = 48, THREADS = COPY_WARPS * WARP_SIZE };
    const int most = MOST_OF_THREAD * THREADS;
    const int most_registers = multiplying_warps > WARPGROUP_WARPS ? most : 2 * most;
    int teams = load.registers ? MOST_COPY_TEAMS : 1;
    while (teams * load.registers > most_registers || teams * load.copies > most ||
           teams > most_teams)
        teams /= 2;
    return teams;
}

/* Each line of L1 that an access touches takes a pass of the port, which is the time of two
 * lookups. An access whose place does not follow from its neighbour's works it out anew. A team
 * has no loads in flight while it stores a step and finds the places of the next. */
void count_copied_panel(const panel_plan *panel, main_loop_work *loop)
{
    enum { ACCESS_OPERATIONS = 4, PLACING_OPERATIONS = 16, FETCHING_OPERATIONS = 2 };
    static const double unhidden_share = 0.25;
    const matrix_operand *operand = panel->operand;
    const double bytes = (double)panel->lines * panel->depth * hlo_type_bytes(panel->type);
    const double present = fmin(1, (double)operand->lines / panel->lines);
    const double accesses = access_count(panel);
    const double rows = fmax(accesses / WARP_SIZE, bytes / CACHE_LINE_BYTES);
    loop->shared_bytes += bytes;
    loop->lookups += 2 * present * rows * operand->cache_lines;
    loop->loaded_bytes +=
        present * (bytes + bytes / CACHE_LINE_BYTES * (operand->cache_lines - 1) * SECTOR_BYTES);
    const bool is_fetched = panel->fill == LOAD_FETCHED;
    const double operations = accesses * (ACCESS_OPERATIONS + is_fetched * FETCHING_OPERATIONS +
                                          !operand->has_even_majors * PLACING_OPERATIONS);
    loop->operations += operations;
    loop->computing += is_fetched * unhidden_share * operations;
}
