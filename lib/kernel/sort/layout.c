#include "kernel/sort/layout.h"

#include "hlo/lines.h"

#include <math.h>

enum {
    SMALL_TEAMS_BLOCK_THREADS = 128,
    LEAST_ELEMENTS = 4,
    PREFERRED_TEAM = 8, /* at least, so that a line's accesses are contiguous */
    MAX_EXTRACTED = 16,
    MAX_LONE_WARP_CANDIDATES = 256,
    STAGE_OPERATIONS = 8,     /* for each candidate, in a stage of the network */
    SELECTION_EXCHANGES = 80, /* of all its passes, each of which counts digits and sums the bins */
};

static record_form choose_record(arena *memory, const hlo_instruction *hero, int64_t size)
{
    const int keys = hlo_line_operands(hero).count;
    record_form form = {.field_of = NEW_ARRAY(memory, int, keys + 1),
                        .position_bits = __builtin_ctzll(size) + 1};
    for (int i = 0, used = 0; i <= keys; i++) {
        const hlo_type type = i < keys ? hlo_type_of(hlo_operand(hero, i)) : HLO_U32;
        const int bits = i < keys ? hlo_type_bits(type) : form.position_bits;
        if (hero->called.count || i == 0 || used + bits > 64) {
            PUSH(memory, &form.fields, type);
            used = 0;
        }
        used += bits;
        if (!hero->called.count)
            LAST(&form.fields) = used > 32 ? HLO_U64 : HLO_U32;
        form.field_of[i] = form.fields.count - 1;
    }
    return form;
}

static int record_bytes(const record_form *form)
{
    int bytes = 0;
    FOR_EACH (field, &form->fields)
        bytes += hlo_type_bytes(*field);
    return bytes;
}

/* Stages within a thread are the cheapest, but a few small sorts end sooner on more threads. */
static network_tiling choose_network(const kernel_layout *layout, int64_t size, int64_t teams,
                                     const kernel_scope *scope)
{
    const int64_t longest = hlo_longest_sorted(layout->problem.heroes.items[0]->operands);
    const int64_t least = maximum(size / MAX_SORTING_THREADS, 1);
    const int most = unrollable_elements(&layout->problem, (int)(longest / MAX_SORTING_THREADS));
    int64_t elements = minimum(maximum(size / PREFERRED_TEAM, LEAST_ELEMENTS), minimum(most, size));
    while (elements > LEAST_ELEMENTS && 4 * teams * size / elements < threads_to_fill(scope))
        elements /= 2;
    elements = maximum(elements, least);
    return (network_tiling){(int)(size / elements), (int)elements};
}

/* There is room for some more candidates than are wanted, so that narrowing can stop early. */
static void tile_selection(plan_kernel *kernel, kernel_layout *layout, int64_t segment)
{
    sort_tiling *sort = layout->sort;
    const int candidates = (int)maximum(next_power_of_two(sort->kept + sort->kept / 4), WARP_SIZE);
    const int sorters = candidates <= MAX_LONE_WARP_CANDIDATES ? WARP_SIZE : DIGIT_VALUES;
    const int word = hlo_type_bytes(HLO_U32);
    sort->method = SORT_SELECTING;
    sort->network = (network_tiling){sorters, candidates / sorters};
    sort->threads = DIGIT_VALUES;
    sort->elements = (int)round_up(ceiling_divide(segment, sort->threads), layout->vector);
    sort->bins_offset = reserve_shared(kernel, (int64_t)(DIGIT_VALUES + WARP_SIZE) * word);
    sort->sums_offset = reserve_shared(kernel, (int64_t)DIGIT_VALUES / WARP_SIZE * word);
    sort->verdict_offset = reserve_shared(kernel, WIDEST_ACCESS_BYTES);
    sort->candidates_offset = reserve_shared(kernel, (int64_t)candidates * word);
}

/* The method and the network follow from the sizes, so there is only one configuration. */
void list_sort_configs(const kernel_problem *problem, config_list *list)
{
    offer_config(list, (kernel_config){.vector = problem->vector});
}

void lay_out_sort(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const kernel_scope *scope = &layout->problem.scope;
    const hlo_instruction *hero = layout->problem.heroes.items[0];
    const hlo_lines lines = hlo_lines_of(hero);
    const int64_t segment = minimum(hero->attributes->segment_length, lines.length);
    const int64_t k = minimum(hero->attributes->k, segment);
    const int64_t longest = hlo_longest_sorted(hlo_line_operands(hero));
    const bool merges = hero->attributes->sorted_length > 0;
    const int64_t size = merges ? minimum(1 << MERGED_LEVELS, longest) : next_power_of_two(segment);

    sort_tiling *sort = layout->sort = NEW(memory, sort_tiling);
    sort->record = choose_record(memory, hero, size);
    sort->segments = ceiling_divide(lines.length, segment);
    sort->tiles = ceiling_divide(k, size);
    sort->kept = (int)minimum(k, size);
    const int64_t teams = lines.outer * sort->segments * sort->tiles;
    layout->vector = (int)common_divisor(minimum(layout->vector, WIDEST_ACCESS_BYTES / 2),
                                         common_divisor(segment, lines.length));

    const bool keeps_few = !merges && SELECTED_SHARE * k <= size;
    const bool fits_warp = size * MAX_SORTING_THREADS <= longest * WARP_SIZE;
    if (keeps_few && !fits_warp && hlo_line_operands(hero).count == 1 && !hero->called.count) {
        while (layout->vector * DIGIT_VALUES > size)
            layout->vector /= 2;
        tile_selection(kernel, layout, segment);
    } else {
        sort->network = choose_network(layout, size, teams, scope);
        sort->method = merges ? SORT_MERGING : SORT_WHOLE;
        if (keeps_few && fits_warp && k <= MAX_EXTRACTED) {
            sort->method = SORT_EXTRACTING;
            sort->network.threads = (int)minimum(sort->network.threads, WARP_SIZE);
        } else if (merges) {
            sort->network.threads = (int)maximum(sort->network.threads, minimum(size, WARP_SIZE));
        }
        sort->threads = sort->network.threads;
        sort->elements = sort->network.elements = (int)(size / sort->threads);
        layout->vector = (int)minimum(layout->vector, sort->elements);
    }

    kernel->threads =
        sort->threads > WARP_SIZE
            ? sort->threads
            : (int)minimum(round_up(teams * sort->threads, WARP_SIZE), SMALL_TEAMS_BLOCK_THREADS);
    sort->teams = kernel->threads / sort->threads;
    kernel->blocks = ceiling_divide(teams, sort->teams);
    const int levels = __builtin_ctz(sort->network.threads);
    hold_elements(&layout->problem, (int64_t)sort->elements * record_bytes(&sort->record) / 4,
                  &kernel->work);
    kernel->work.exchanges =
        sort->method == SORT_EXTRACTING ? (double)k * levels : levels * (levels + 1) / 2.0;
    if (merges) {
        /* A search finds the tile's ends. Each key is gathered through the order so far. */
        const double steps = ceil(log((double)hero->attributes->sorted_length) / log(PROBES));
        kernel->work.loads += 2 * (1 + steps);
        kernel->work.lookups += (double)(2 * teams * size);
    }
    if (sort->method == SORT_SELECTING) {
        const int candidates = sort->network.threads * sort->network.elements;
        const int stages = __builtin_ctz(candidates) * (__builtin_ctz(candidates) + 1) / 2;
        kernel->work.operations += (double)(teams * candidates * stages * STAGE_OPERATIONS);
        kernel->work.exchanges += SELECTION_EXCHANGES;
        kernel->work.lookups += (double)(teams * segment) / 2;
    }

    /* The order is written when the exchanges are over, so it takes their place. */
    const int64_t records = (int64_t)sort->teams * sort->network.threads * sort->network.elements;
    const int64_t exchanged =
        sort->network.threads > WARP_SIZE ? records * record_bytes(&sort->record) : 0;
    const int64_t ordered = (records + records / WARP_SIZE) * hlo_type_bytes(HLO_U32);
    sort->order_offset = sort->network.exchange_offset =
        reserve_shared(kernel, maximum(exchanged, ordered));
}
