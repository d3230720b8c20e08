#include "kernel/stencil/match.h"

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

static void find_axes(const hlo_instruction *hero, stencil_findings *found)
{
    const hlo_window *window = &hero->attributes->window;
    const hlo_list sizes = index_sizes(hero);
    const bool is_filter = hero->opcode == HLO_CONVOLUTION;
    int64_t room[HLO_MAX_RANK];
    const hlo_list digits = is_filter ? index_step_sizes(hero, room) : window->sizes;
    const int first = is_filter && index_has_features_first(hero);
    found->across = found->down = (stencil_axis){NO_DIMENSION, 1, 1, 1, 1, index_depth(hero)};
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
            .has_holes = window->base_dilations.items[i] > 1};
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

/* The element of an array in memory, or the first that is computed, that a result reads first. */
static const index_point *first_read(index_context *context, const hlo_instruction *hero, int minor,
                                     int64_t place)
{
    const index_expression *at[HLO_MAX_RANK];
    for (int i = 0; i < index_sizes(hero).count; i++)
        at[i] = index_constant(context, i == minor ? place : 0);
    index_read read = {hero, index_point_of(context, at, index_sizes(hero).count)};
    do
        read = index_reads_of(context, read.array, read.point, context->zero).items[0];
    while (hlo_opcode_is(read.array->opcode, HLO_MOVES));
    return read.point;
}

/* The outputs of a group share their inputs. */
static int find_spread(index_context *context, const hlo_instruction *hero,
                       const stencil_findings *found)
{
    const int minor = found->minor;
    const int64_t most = minor == found->across.dimension ? 1 : index_sizes(hero).items[minor];
    int spread = 1;
    while (spread < most && spread < WIDEST_ACCESS_BYTES &&
           first_read(context, hero, minor, spread) == first_read(context, hero, minor, 0))
        spread++;
    return spread;
}

/* The arithmetic that leads to an operand, less what is done once for many of its elements. */
static double operations_before(const trace *tracing, const hlo_instruction *operand)
{
    bool *leads = NEW_ARRAY(tracing->context->memory, bool, tracing->computation->id_limit);
    double operations = 0;
    leads[operand->id] = true;
    for (int i = tracing->order.count - 1; i >= 0; i--) {
        const hlo_instruction *each = tracing->order.items[i];
        if (!leads[each->id] || hlo_list_product(index_sizes(each)) == 1)
            continue;
        operations += each->opcode == HLO_PARAMETER
                          ? hlo_type_bytes(hlo_type_of(each)) < 4
                          : (index_is_reduction(each) ? (double)index_depth(each) : 1) *
                                estimate_operations(each);
        FOR_EACH (source, &each->operands)
            leads[(*source)->id] = true;
    }
    return operations;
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
        found->computing[i] = operations_before(tracing, hlo_operand(instruction, i));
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
    found->spread = find_spread(search->context, hero, found);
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
