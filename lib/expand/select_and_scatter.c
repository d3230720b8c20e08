/* Select-and-scatter with no atomics. A reduce-window finds the place that each window selects.
 * Then each element looks at the windows that could hold it, in order, and takes the source of
 * those that chose it. */
#include "expand/rules.h"

#include "base/integer.h"

/* With more windows than this over one element, they take a loop. */
enum { MOST_UNROLLED = 16 };

static int64_t window_extent(const hlo_window *window, int axis)
{
    return (window->sizes.items[axis] - 1) * window->window_dilations.items[axis] + 1;
}

/* A number for each element, distinct within any window. */
static hlo_instruction *places(hlo_builder *builder, const hlo_instruction *x,
                               const hlo_window *window)
{
    const hlo_type type = index_type(hlo_element_count(x->shape));
    hlo_instruction *place = hlo_scalar(builder, type, 0);
    for (int axis = 0; axis < hlo_rank(x); axis++) {
        if (window->sizes.items[axis] == 1 && window->strides.items[axis] == 1)
            continue;
        place = combine_number(builder, HLO_MULTIPLY, place, hlo_size(x, axis));
        place = add(builder, place, positions_along(builder, x, axis, type));
    }
    return stretch(builder, place, hlo_sizes(x));
}

/* Keeps one of two (value, place) pairs. A place of -1 is padding, which always loses. */
static hlo_computation *selector(hlo_builder *outer, const hlo_computation *keeps_first,
                                 hlo_instructions nothing)
{
    hlo_builder builder = hlo_builder_for_new(outer, "select_place");
    hlo_instruction *x = hlo_parameter(&builder, nothing.items[0]->shape);
    hlo_instruction *i = hlo_parameter(&builder, nothing.items[1]->shape);
    hlo_instruction *y = hlo_parameter(&builder, x->shape), *j = hlo_parameter(&builder, i->shape);
    hlo_instruction *keeps =
        apply_to_elements(&builder, keeps_first, HLO_OPERANDS(x), HLO_OPERANDS(y)).items[0];
    keeps = both(&builder, keeps, holds_number(&builder, i, HLO_GE, 0));
    keeps = either(&builder, keeps, holds_number(&builder, j, HLO_LT, 0));
    hlo_instruction *value = choose(&builder, keeps, x, y);
    builder.computation->root =
        hlo_tuple(&builder, HLO_OPERANDS(value, choose(&builder, keeps, i, j)));
    return builder.computation;
}

/* How many windows can hold one element, along an axis. */
static int64_t overlap(const hlo_window *window, int axis)
{
    return ceiling_divide(window_extent(window, axis), window->strides.items[axis]);
}

/* Lays an array with an item for each window over the operand, so that the windows that could hold
 * element i are at i, i + stride, ... */
static hlo_instruction *over_elements(hlo_builder *builder, hlo_instruction *x,
                                      hlo_instruction *filler, const hlo_window *window,
                                      hlo_list sizes)
{
    arena *memory = hlo_builder_memory(builder);
    for (int axis = 0; axis < sizes.count && !builder->error->failed; axis++) {
        const int64_t stride = window->strides.items[axis], length = hlo_size(x, axis) * stride;
        const int64_t reach = (overlap(window, axis) - 1) * stride;
        const int64_t low = reach - window->padding_low.items[axis];
        if (stride > 1) {
            const hlo_list repeated = hlo_list_with(memory, hlo_sizes(x), axis, length);
            const hlo_list split = hlo_list_join(
                memory,
                hlo_list_join(memory, (hlo_list){hlo_sizes(x).items, axis + 1}, HLO_LIST(stride)),
                (hlo_list){repeated.items + axis + 1, repeated.count - axis - 1});
            x = hlo_broadcast(builder, x, split,
                              hlo_list_others(memory, split.count, HLO_LIST(axis + 1)));
            x = hlo_reshape(builder, x, repeated);
        }
        x = hlo_pad_along(builder, x, filler, axis, low, sizes.items[axis] + reach - low - length);
    }
    return x;
}

typedef struct {
    const hlo_instruction *instruction;
    hlo_instruction *selected, *source; /* as `over_elements` lays them */
} scattering;

/* Scatters from one of the windows over each element, given by its row-major `number`. */
static hlo_instruction *take_window(hlo_builder *builder, const scattering *from,
                                    hlo_instruction *result, hlo_instruction *number)
{
    const hlo_window *window = &from->instruction->attributes->window;
    const hlo_list sizes = hlo_sizes(from->instruction);
    hlo_instruction *offsets[HLO_MAX_RANK];
    for (int axis = sizes.count - 1; axis >= 0; axis--) {
        hlo_instruction *digit =
            combine_number(builder, HLO_REMAINDER, number, overlap(window, axis));
        offsets[axis] = combine_number(builder, HLO_MULTIPLY, hlo_convert(builder, digit, HLO_S64),
                                       window->strides.items[axis]);
        number = combine_number(builder, HLO_DIVIDE, number, overlap(window, axis));
    }
    const hlo_instructions starts = {offsets, sizes.count};
    hlo_instruction *selected = hlo_dynamic_slice(builder, from->selected, starts, sizes);
    hlo_instruction *source = hlo_dynamic_slice(builder, from->source, starts, sizes);
    hlo_instruction *is_chosen =
        holds(builder, selected, HLO_EQ, places(builder, from->instruction, window));
    hlo_instruction *scattered = apply_to_elements(builder, from->instruction->called.items[1],
                                                   HLO_OPERANDS(result), HLO_OPERANDS(source))
                                     .items[0];
    return choose(builder, is_chosen, scattered, result);
}

hlo_instruction *select_and_scatter_among(hlo_builder *builder, const hlo_instruction *instruction,
                                          hlo_instruction *is_eligible)
{
    const hlo_window *window = &instruction->attributes->window;
    hlo_instruction *x = hlo_operand(instruction, 0), *initial = hlo_operand(instruction, 2);
    int64_t windows = 1;
    for (int axis = 0; axis < hlo_rank(x); axis++) {
        if (window->base_dilations.items[axis] != 1 ||
            __builtin_mul_overflow(windows, overlap(window, axis), &windows)) {
            diagnose(builder->error, instruction->origin.where,
                     "select-and-scatter cannot have lhs_dilate, or a window this large");
            return NULL;
        }
    }

    hlo_instruction *place = places(builder, x, window);
    hlo_instruction *nowhere = hlo_scalar(builder, hlo_type_of(place), -1);
    if (is_eligible)
        place = choose(builder, is_eligible, place, nowhere);
    const hlo_instructions nothing = HLO_OPERANDS(hlo_scalar(builder, hlo_type_of(x), 0), nowhere);
    hlo_computation *select = selector(builder, instruction->called.items[0], nothing);
    hlo_instruction *selected =
        reduce_windows(builder, HLO_OPERANDS(x, place), nothing, select, *window).items[1];

    scattering from = {instruction};
    from.selected = over_elements(builder, selected, nowhere, window, hlo_sizes(x));
    from.source =
        over_elements(builder, hlo_operand(instruction, 1), initial, window, hlo_sizes(x));
    hlo_instruction *result = stretch(builder, initial, hlo_sizes(x));
    if (windows <= MOST_UNROLLED) {
        for (int number = 0; number < windows; number++)
            result = take_window(builder, &from, result, hlo_scalar(builder, HLO_S32, number));
        return result;
    }
    hlo_loop each_window = begin_loop(builder, "scatter_window", windows);
    carry(&each_window, &result);
    carry(&each_window, &from.selected);
    carry(&each_window, &from.source);
    result = take_window(builder, &from, result, each_window.counter);
    end_loop(&each_window);
    return result;
}

hlo_instruction *expand_select_and_scatter(void *context, hlo_builder *builder,
                                           hlo_instruction *instruction)
{
    (void)context;
    return select_and_scatter_among(builder, instruction, NULL);
}
