/* Windows that slide along dimensions which vary. Dead elements stand in for the high padding, and
 * the static padding is whatever gives the result its bounds. */
#include "base/integer.h"
#include "expand/rules.h"
#include "sizes/padder.h"

typedef const size_formula *formula;

/* One dimension of a request's window, and of the arrays that it slides over. */
typedef struct {
    const padder *padding;
    bounded_request *request;
    bounded_list arrays;
    hlo_instruction *const *fillers; /* one for each */
    int number;                      /* among the window's dimensions */
    int64_t dimension;
} slide;

static hlo_window *window_of(const slide *along)
{
    return &along->request->request.attributes.window;
}

static void set_item(const slide *along, size_list *list, formula value)
{
    *list = size_list_with(along->padding->formulas, *list, along->number, value);
}

static formula dilated(size_context *formulas, formula size, int64_t dilation)
{
    return size_maximum(formulas, size_affine(formulas, dilation, size, 1 - dilation),
                        size_constant(formulas, 0));
}

/* By how much the padded dimension is longer than the window, at given sizes of the two. */
static formula count_excess(const slide *along, formula size, formula window, formula high)
{
    size_context *formulas = along->padding->formulas;
    const int i = along->number;
    formula padded = size_add(formulas, along->request->given.low.items[i], high);
    padded = size_add(formulas, padded,
                      dilated(formulas, size, window_of(along)->base_dilations.items[i]));
    return size_subtract(formulas, padded,
                         dilated(formulas, window, window_of(along)->window_dilations.items[i]));
}

static formula count_places(const slide *along, formula excess)
{
    size_context *formulas = along->padding->formulas;
    formula stride = size_constant(formulas, window_of(along)->strides.items[along->number]);
    return size_maximum(formulas,
                        size_affine(formulas, 1, size_divide(formulas, excess, stride), 1),
                        size_constant(formulas, 0));
}

static formula count_windows(const slide *along)
{
    const size_attributes *given = &along->request->given;
    return count_places(
        along, count_excess(along, along->arrays.items->sizes.items[along->dimension],
                            given->sizes.items[along->number], given->high.items[along->number]));
}

/* A window cannot start at a place that varies, so the arrays themselves are padded. */
static void pad_explicitly(const slide *along)
{
    size_attributes *given = &along->request->given;
    hlo_list *dilations = &window_of(along)->base_dilations;
    const int i = along->number;
    for (int j = 0; j < along->arrays.count; j++)
        along->arrays.items[j] = pad_dimension(
            along->padding, along->arrays.items[j], along->fillers[j], along->dimension,
            given->low.items[i], given->high.items[i], dilations->items[i] - 1);
    *dilations = hlo_list_with(along->padding->memory, *dilations, i, 1);
    set_item(along, &given->low, size_constant(along->padding->formulas, 0));
    set_item(along, &given->high, given->low.items[i]);
}

/* Makes the window static, with room for `count` places. Says whether it may reach dead elements.
 */
static bool fix_window(const slide *along, formula count)
{
    size_context *formulas = along->padding->formulas;
    size_attributes *given = &along->request->given;
    const int i = along->number;
    if (size_varies(given->low.items[i]))
        pad_explicitly(along);
    const int64_t high = size_range_of(formulas, given->high.items[i]).high;
    const bool overhangs = high > 0 || size_varies(given->sizes.items[i]);
    set_item(along, &given->sizes,
             size_constant(formulas, size_bound(formulas, given->sizes.items[i])));
    formula size = size_constant(formulas, hlo_size(along->arrays.items->array, along->dimension));
    formula excess =
        count_excess(along, size, given->sizes.items[i], size_constant(formulas, high));
    const int64_t places = size_bound(formulas, count);
    const int64_t lacking =
        size_is(count_places(along, excess), places)
            ? 0
            : (places - 1) * window_of(along)->strides.items[i] - excess->constant;
    set_item(along, &given->high, size_constant(formulas, high + lacking));
    return overhangs;
}

/* Makes all of a window static, and masks the arrays where it overhangs. `counts` has the number of
 * places along each of its dimensions. */
static void fix_windows(slide along, hlo_list dimensions, size_list counts)
{
    const padder *self = along.padding;
    hlo_list reached = HLO_NO_LIST;
    for (along.number = 0; along.number < dimensions.count; along.number++) {
        along.dimension = dimensions.items[along.number];
        if (fix_window(&along, counts.items[along.number]))
            reached = hlo_list_join(self->memory, reached, HLO_LIST(along.dimension));
    }
    for (int i = 0; i < along.arrays.count; i++)
        along.arrays.items[i].array =
            masked(self, along.arrays.items[i], reached, along.fillers[i]);
}

static size_list count_all_windows(slide along, hlo_list dimensions)
{
    size_list counts = {0};
    for (along.number = 0; along.number < dimensions.count; along.number++) {
        along.dimension = dimensions.items[along.number];
        PUSH(along.padding->memory, &counts, count_windows(&along));
    }
    return counts;
}

/* A window whose size varies can grow to its bound only over padding: to the right if the first
 * reaches the end, or to the left if the last reaches the start, as in a cumulative sum. */
static bool grow_window(const slide *along, formula count)
{
    const padder *self = along->padding;
    size_context *formulas = self->formulas;
    size_attributes *given = &along->request->given;
    const int i = along->number;
    formula low = given->low.items[i];
    formula reach = size_subtract(formulas, given->sizes.items[i], low);
    REQUIRE(window_of(along)->base_dilations.items[i] == 1 &&
            window_of(along)->window_dilations.items[i] == 1);
    formula size = along->arrays.items->sizes.items[along->dimension];
    if (sizes_agree(self->table, size_minimum(formulas, reach, size), size))
        return true;
    const int64_t stride = window_of(along)->strides.items[i];
    formula last = size_affine(formulas, stride, count, -stride);
    formula fixed_reach = size_constant(formulas, size_range_of(formulas, reach).high);
    REQUIRE(sizes_agree(self->table, reach, fixed_reach) &&
            sizes_agree(self->table, size_minimum(formulas, low, last), last));
    set_item(along, &given->low,
             size_affine(formulas, -1, fixed_reach, size_bound(formulas, given->sizes.items[i])));
    return true;
}

bounded_list bounded_reduce_window(const padder *self, bounded_request *request)
{
    const bounded_list arrays = {request->operands.items, request->operands.count / 2};
    unify_all(self, arrays, -1);
    hlo_instructions fillers = {0};
    FOR_EACH (x, &arrays)
        PUSH(self->memory, &fillers,
             neutral_value(self, request->request.called.items[0], x[arrays.count].array));
    slide along = {self, request, arrays, fillers.items};
    const hlo_list dimensions = all_dimensions(self, arrays.items->sizes);
    const size_list counts = count_all_windows(along, dimensions);
    for (; along.number < counts.count; along.dimension = ++along.number)
        if (size_varies(request->given.sizes.items[along.number]) &&
            !grow_window(&along, counts.items[along.number]))
            return cannot_vary(self, "the size of a window that reaches neither end of its array");
    fix_windows(along, dimensions, counts);
    return build_at_bounds(self, request, counts);
}

/* No value loses to a NaN and to -inf alike, so the expansion is told which elements are dead. Dead
 * windows scatter nothing. */
bounded_list bounded_select_and_scatter(const padder *self, bounded_request *request)
{
    bounded *x = request->operands.items, *source = x + 1;
    if (size_list_varies(request->given.low))
        return cannot_vary(self, "the padding before an array");
    slide along = {self, request, {x, 1}};
    const hlo_list dimensions = all_dimensions(self, x->sizes);
    const size_list counts = count_all_windows(along, dimensions);
    hlo_list reached = HLO_NO_LIST;
    for (; along.number < counts.count; along.dimension = ++along.number) {
        require_equal(self, source->sizes.items[along.number], counts.items[along.number]);
        if (fix_window(&along, counts.items[along.number]))
            reached = hlo_list_join(self->memory, reached, HLO_LIST(along.dimension));
    }
    source->array = masked(self, fitted(self, source->array, counts), dimensions,
                           neutral_value(self, request->request.called.items[1], x[2].array));
    const bounded_list results = build_at_bounds(self, request, x->sizes);
    hlo_instruction *is_live = build_is_live(self, x->sizes, reached);
    if (is_live && !self->builder->error->failed)
        results.items->array =
            select_and_scatter_among(self->builder, results.items->array, is_live);
    return results;
}

/* A kernel whose size varies, as in the gradient of another, is padded with zeros. */
static bool clear_kernel(const padder *self, bounded_request *request)
{
    hlo_attributes *convolution = &request->request.attributes;
    const hlo_convolution_labels *labels = convolution->labels;
    bounded *x = request->operands.items, *kernel = x + 1;
    const bool has_groups =
        convolution->feature_group_count > 1 || convolution->batch_group_count > 1;
    REQUIRE(!has_groups || !size_varies(kernel->sizes.items[labels[1].batch]));
    REQUIRE(convolution->batch_group_count == 1 || !size_varies(x->sizes.items[labels[0].batch]));
    if (convolution->feature_group_count == 1)
        unify(self, x, labels[0].feature, kernel, labels[1].feature);
    else
        REQUIRE(!size_varies(x->sizes.items[labels[0].feature]));
    for (int i = 0; i < labels[1].spatial.count; i++)
        REQUIRE(!convolution->window.reversals.items[i] ||
                !size_varies(request->given.sizes.items[i]));
    x->array = masked(self, *x, HLO_LIST(labels[0].feature), NULL);
    kernel->array =
        masked(self, *kernel,
               hlo_list_others(self->memory, kernel->sizes.count, HLO_LIST(labels[1].batch)), NULL);
    return true;
}

/* Could a tap past the end of the kernel, at some place of the window, lie on a live element? */
static bool dead_taps_meet_input(const slide *along)
{
    size_context *formulas = along->padding->formulas;
    const size_attributes *given = &along->request->given;
    const int i = along->number;
    formula first_dead =
        size_subtract(formulas,
                      size_affine(formulas, window_of(along)->window_dilations.items[i],
                                  given->sizes.items[i], 0),
                      given->low.items[i]);
    formula end = dilated(formulas, along->arrays.items->sizes.items[along->dimension],
                          window_of(along)->base_dilations.items[i]);
    return size_varies(given->sizes.items[i]) &&
           size_range_of(formulas, size_less(formulas, first_dead, end)).high > 0;
}

/* For each place of the window and each tap, the position of its element counted from 1; or 0 under
 * padding, a hole or a dead tap. The last `minimum` shows later passes how far the reads reach. */
static hlo_instruction *build_tap_positions(const slide *along, int64_t places, int64_t taps)
{
    hlo_builder *builder = along->padding->builder;
    const hlo_window *window = window_of(along);
    const int i = along->number;
    const int64_t stride = window->strides.items[i], dilation = window->window_dilations.items[i],
                  spacing = window->base_dilations.items[i];
    formula low = along->request->given.low.items[i];
    const hlo_type type =
        index_type(places * stride + taps * dilation + maximum(low->range.high, -low->range.low));
    hlo_instruction *size =
        build_size(builder, along->arrays.items->sizes.items[along->dimension], type);
    hlo_instruction *tap = hlo_iota(builder, type, HLO_LIST(places, taps), 1);
    hlo_instruction *at = combine_number(
        builder, HLO_MULTIPLY, hlo_iota(builder, type, hlo_sizes(tap), 0), (double)stride);
    at = add(builder, at, combine_number(builder, HLO_MULTIPLY, tap, (double)dilation));
    at = subtract(builder, at, build_size(builder, low, type));
    hlo_instruction *meets = holds(builder, tap, HLO_LT,
                                   build_size(builder, along->request->given.sizes.items[i], type));
    meets = both(builder, meets, holds_number(builder, at, HLO_GE, 0));
    if (spacing > 1) {
        hlo_instruction *past = combine_number(builder, HLO_REMAINDER, at, (double)spacing);
        meets = both(builder, meets, holds_number(builder, past, HLO_EQ, 0));
        at = combine_number(builder, HLO_DIVIDE, at, (double)spacing);
    }
    meets = both(builder, meets, holds(builder, at, HLO_LT, size));
    at = choose_number(builder, meets, combine_number(builder, HLO_ADD, at, 1), 0);
    return hlo_reshape(builder, combine(builder, HLO_MINIMUM, at, size), HLO_LIST(places * taps));
}

/* A dead tap is zero, but so must be what it multiplies, or an infinity would make a NaN. The same
 * element is under live taps at other places, so each place gets elements of its own, which follow
 * one another. A kernel that takes in the gather only loads from other addresses. */
static void separate_windows(const slide *along, formula count)
{
    const padder *self = along->padding;
    size_attributes *given = &along->request->given;
    hlo_window *window = window_of(along);
    bounded *x = along->arrays.items;
    const int i = along->number;
    const int64_t places = size_bound(self->formulas, count),
                  taps = size_bound(self->formulas, given->sizes.items[i]);
    hlo_instruction *after_zero =
        hlo_pad_along(self->builder, x->array, *along->fillers, along->dimension, 1, 0);
    x->array =
        take_along(self, after_zero, along->dimension, build_tap_positions(along, places, taps));
    x->sizes = size_list_with(self->formulas, x->sizes, along->dimension,
                              size_constant(self->formulas, places * taps));
    window->strides = hlo_list_with(self->memory, window->strides, i, taps);
    window->base_dilations = hlo_list_with(self->memory, window->base_dilations, i, 1);
    window->window_dilations = hlo_list_with(self->memory, window->window_dilations, i, 1);
    set_item(along, &given->sizes, size_constant(self->formulas, taps));
    set_item(along, &given->low, size_constant(self->formulas, 0));
    set_item(along, &given->high, given->low.items[i]);
}

bounded_list bounded_convolution(const padder *self, bounded_request *request)
{
    const hlo_attributes *convolution = &request->request.attributes;
    const hlo_convolution_labels *labels = convolution->labels;
    bounded *x = request->operands.items, *kernel = x + 1;
    if (!clear_kernel(self, request))
        return cannot_vary(
            self, "a dimension that is divided into groups, or that of a reversed kernel,");
    hlo_instruction *zero = hlo_scalar_bits(self->builder, hlo_type_of(x->array), 0);
    slide along = {self, request, {x, 1}, &zero};
    const size_list counts = count_all_windows(along, labels[0].spatial);
    for (; along.number < counts.count; along.number++) {
        along.dimension = labels[0].spatial.items[along.number];
        if (hlo_is_float(hlo_real_type(hlo_type_of(zero))) && dead_taps_meet_input(&along))
            separate_windows(&along, counts.items[along.number]);
    }
    fix_windows(along, labels[0].spatial, counts);

    formula groups = size_constant(self->formulas, convolution->batch_group_count);
    const size_list sizes = size_list_with(self->formulas, x->sizes, labels[2].feature,
                                           kernel->sizes.items[labels[1].batch]);
    sizes.items[labels[2].batch] =
        size_divide(self->formulas, x->sizes.items[labels[0].batch], groups);
    for (int i = 0; i < counts.count; i++)
        sizes.items[labels[2].spatial.items[i]] = counts.items[i];
    return build_at_bounds(self, request, sizes);
}
