#include "kernel/stencil/match.h"

#include "base/integer.h"
#include "hlo/query.h"

typedef const index_expression *expression;

static bool is_window(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_CONVOLUTION || instruction->opcode == HLO_REDUCE_WINDOW;
}

/* NULL unless there is just one, and no other reduction that takes a loop. */
static hlo_instruction *only_window(hlo_instructions order)
{
    hlo_instruction *window = NULL;
    FOR_EACH (each, &order) {
        if (!is_window(*each) && !(index_is_reduction(*each) && index_depth(*each) > SHORT_DEPTH))
            continue;
        if (window)
            return NULL;
        window = *each;
    }
    return window && is_window(window) ? window : NULL;
}

const hlo_instruction *stencil_array(const hlo_instruction *window, int array)
{
    return array == STENCIL_RESULTS ? window : hlo_operand(window, array);
}

static void find_axes(const hlo_instruction *hero, stencil_findings *found)
{
    const hlo_window *window = &hero->attributes->window;
    const hlo_list sizes = index_sizes(hero);
    const bool is_filter = hero->opcode == HLO_CONVOLUTION;
    int64_t room[HLO_MAX_RANK];
    const hlo_list digits = is_filter ? index_step_sizes(hero, room) : window->sizes;
    const int first = is_filter && index_has_features_first(hero);
    found->across = found->down =
        (stencil_axis){NO_DIMENSION, 1, 1, 1, 1, index_depth(hero), .sizes = {1, 1, 1}};
    for (int i = 0; i < window->sizes.count; i++) {
        const int dimension = is_filter ? (int)hero->attributes->labels[2].spatial.items[i] : i;
        const int later = first + i + 1;
        if (window->sizes.items[i] == 1 || sizes.items[dimension] == 1)
            continue;
        found->down = found->across;
        found->across = (stencil_axis){
            .dimension = dimension,
            .size = sizes.items[dimension],
            .taps = digits.items[first + i],
            .stride = window->strides.items[i],
            .dilation = window->window_dilations.items[i],
            .tap_steps = hlo_list_product((hlo_list){digits.items + later, digits.count - later}),
            .has_holes = window->base_dilations.items[i] > 1,
            .padding_low = window->padding_low.items[i]};
        for (int array = 0; array < STENCIL_ARRAYS; array++) {
            const hlo_instruction *own = stencil_array(hero, array);
            const int along = is_filter ? (int)hero->attributes->labels[array].spatial.items[i] : i;
            found->across.dimensions[array] = along;
            found->across.sizes[array] =
                is_filter || array != 1 ? index_sizes(own).items[along] : 0;
        }
    }
    for (found->minor = sizes.count - 1; found->minor > 0 && sizes.items[found->minor] == 1;)
        found->minor--;
}

/* A line of the window that is too long for one trip is cut evenly, if it can be. */
static int straight_steps(const hlo_instruction *hero, stencil_axis across)
{
    enum { MOST = 8, FEWEST = 5 };
    const int usual = steps_per_trip(hero);
    if (across.tap_steps > 1 || usual % across.taps == 0 || across.taps < MOST)
        return usual;
    for (int steps = MOST; steps >= FEWEST; steps--)
        if (across.taps % steps == 0)
            return steps;
    return MOST;
}

/* What a result reads first, as an offset in an array in memory or in the first that is computed.
 */
static const index_expression *first_read(index_context *context, const hlo_instruction *hero,
                                          int side, int minor, const index_expression *place)
{
    const index_expression *at[HLO_MAX_RANK];
    for (int i = 0; i < index_sizes(hero).count; i++)
        at[i] = i == minor ? place : context->zero;
    const index_point *point = index_point_of(context, at, index_sizes(hero).count);
    index_read read = index_reads_of(context, hero, point, context->zero).items[side];
    while (hlo_opcode_is(read.array->opcode, HLO_MOVES))
        read = index_reads_of(context, read.array, read.point, context->zero).items[0];
    return index_linearize(context, read.point, index_sizes(read.array));
}

/* The outputs of a group share their inputs, and in a gradient that was made depthwise,
 * neighbouring features may share either operand. */
static int find_spread(index_context *context, const hlo_instruction *hero, int side,
                       const stencil_findings *found)
{
    const int minor = found->minor;
    const int64_t most = minor == found->across.dimension ? 1 : index_sizes(hero).items[minor];
    const index_expression *first = first_read(context, hero, side, minor, context->zero);
    int spread = 1;
    while (spread < most && spread < WIDEST_ACCESS_BYTES &&
           first_read(context, hero, side, minor, index_constant(context, spread)) == first)
        spread++;
    return spread;
}

/* A gradient's features are those of many strips, and a vector must not reach from one to the next.
 */
static int find_longest_vector(index_context *context, const hlo_instruction *hero, int minor)
{
    const int64_t size = index_sizes(hero).items[minor];
    int vector = (int)common_divisor(size, WIDEST_ACCESS_BYTES);
    for (int side = 0; side < 2; side++)
        for (; vector > 1; vector /= 2) {
            const index_expression *first =
                index_affine(context, vector, index_variable(context, size / vector), 0);
            const index_expression *last = index_affine(context, 1, first, vector - 1);
            first = first_read(context, hero, side, minor, first);
            last = first_read(context, hero, side, minor, last);
            if (index_is_constant(index_combine(context, -1, first, last)))
                break;
        }
    return vector;
}

/* Are the axes an array's last dimensions, and does a result's plane read the one of its number?
 * The filter's planes are the same for each image. */
static bool has_planes_in_order(index_context *context, const hlo_instruction *hero, int array,
                                const stencil_findings *found)
{
    const stencil_axis across = found->across, down = found->down;
    const hlo_list sizes = index_sizes(stencil_array(hero, array));
    const int64_t size = down.sizes[array] * across.sizes[array],
                  own_size = down.size * across.size;
    expression plane = index_variable(context, hlo_list_product(index_sizes(hero)) / own_size);
    const index_point *point =
        index_delinearize(context, index_affine(context, own_size, plane, 0), index_sizes(hero));
    if (array != STENCIL_RESULTS)
        point = index_reads_of(context, hero, point, context->zero).items[array].point;
    expression at[HLO_MAX_RANK], place = index_variable(context, size);
    for (int i = 0; i < sizes.count; i++)
        at[i] = point->items[i];
    at[across.dimensions[array]] = index_modulo(context, place, across.sizes[array]);
    if (down.dimension != NO_DIMENSION)
        at[down.dimensions[array]] = index_divide(context, place, across.sizes[array]);
    return index_linearize(context, index_point_of(context, at, sizes.count), sizes) ==
           index_combine(context, size,
                         index_modulo(context, plane, hlo_list_product(sizes) / size), place);
}

static int64_t find_adjacent_planes(index_context *context, const hlo_instruction *hero,
                                    const stencil_findings *found)
{
    const stencil_axis across = found->across, down = found->down;
    if (across.dimension != found->minor || hlo_result_count(hero) > 1 ||
        index_depth(hero) != down.taps * across.taps)
        return 0;
    int64_t planes = 0;
    for (int array = 0; array < STENCIL_ARRAYS; array++) {
        if (array == 1 && hero->opcode != HLO_CONVOLUTION)
            continue;
        const int64_t elements = hlo_list_product(index_sizes(stencil_array(hero, array)));
        if (!elements || !has_planes_in_order(context, hero, array, found))
            return 0;
        planes = common_divisor(planes, elements / (down.sizes[array] * across.sizes[array]));
    }
    return planes;
}

/* The arithmetic that leads to an operand, less what is done once for many of its elements. */
static void count_operand(const trace *tracing, const hlo_instruction *operand, double *computing,
                          double *placing)
{
    bool *leads = NEW_ARRAY(tracing->context->memory, bool, tracing->computation->id_limit);
    leads[operand->id] = true;
    for (int i = tracing->order.count - 1; i >= 0; i--) {
        const hlo_instruction *each = tracing->order.items[i];
        if (!leads[each->id] || hlo_list_product(index_sizes(each)) == 1)
            continue;
        *(each->opcode == HLO_PAD ? placing : computing) +=
            each->opcode == HLO_PARAMETER
                ? hlo_type_bytes(hlo_type_of(each)) < 4
                : (index_is_reduction(each) ? (double)index_depth(each) : 1) *
                      estimate_operations(each);
        FOR_EACH (source, &each->operands)
            leads[(*source)->id] = true;
    }
}

static bool take_window(trace *tracing, hlo_instruction *instruction)
{
    if (instruction != tracing->result.heroes.items[0])
        return false;
    stencil_findings *found = tracing->kind_state;
    const demands *all = &tracing->wanted[instruction->id];
    demand wanted = all->items[0];
    if (all->count > 1 || wanted.branch ||
        index_linearize(tracing->context, wanted.point, index_sizes(instruction)) !=
            tracing->own_offset)
        return !trace_refuse(tracing, "a window is read at other places than it is made");
    found->epilogue_size = tracing->code_size;
    for (int i = 0; i <= (instruction->opcode == HLO_CONVOLUTION); i++)
        count_operand(tracing, hlo_operand(instruction, i), &found->computing[i],
                      &found->placing[i]);
    const int64_t depth = index_depth(instruction);
    wanted.evaluations *= (double)depth;
    wanted.copies *= found->steps;
    wanted.account = FOR_ROWS;
    trace_element(tracing, instruction, wanted, index_variable(tracing->context, depth));
    return true;
}

void match_stencil(kind_search *search)
{
    hlo_instruction *hero = search->best.refusal ? only_window(search->order) : NULL;
    if (!hero || hero->attributes->live_terms.count)
        return;
    stencil_findings *found = NEW(search->context->memory, stencil_findings);
    find_axes(hero, found);
    const stencil_axis down = found->down;
    const int64_t elements = hlo_list_product(index_sizes(hero));
    if (found->across.dimension == NO_DIMENSION || down.dimension == found->minor)
        return;
    const bool is_filter = hero->opcode == HLO_CONVOLUTION;
    found->streams_filter =
        is_filter &&
        index_depth(hero) * hlo_size(hero, hero->attributes->labels[2].feature) > elements;
    found->spread[0] = find_spread(search->context, hero, 0, found);
    found->spread[1] = found->streams_filter ? find_spread(search->context, hero, 1, found) : 1;
    found->longest_vector = found->streams_filter
                                ? find_longest_vector(search->context, hero, found->minor)
                                : WIDEST_ACCESS_BYTES;
    found->adjacent_planes = find_adjacent_planes(search->context, hero, found);
    found->steps = straight_steps(hero, found->across);
    found->sweeps_lines = down.dimension != NO_DIMENSION && found->steps <= down.tap_steps;

    trace tracing = trace_begin(search, KERNEL_STENCIL, elements);
    tracing.kind_state = found;
    tracing.take_hero = take_window;
    tracing.result.findings.stencil = found;
    tracing.own_offset = index_variable(search->context, elements);
    PUSH(search->context->memory, &tracing.result.heroes, hero);
    if (!trace_outputs_at(&tracing, tracing.own_offset, tracing.own_offset) ||
        !trace_back(&tracing, 0, search->order.count) || tracing.wanted[hero->id].count == 0)
        return;
    found->reading = tracing.accounts[FOR_ROWS];
    trace_end(search, &tracing);
}
