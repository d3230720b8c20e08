/* Forms for features that are too few to fill a tile, or to be copied 16 bytes at a time. */
#include "base/integer.h"
#include "hlo/query.h"
#include "index/map.h"
#include "passes/convolution/parts.h"
#include "target/target.h"

/* No form is tried on more features than this, which fill a tile as they are. */
enum { FEW_FEATURES = 16 };

/* TMA takes a pixel in pieces of this size at the least. */
enum { TMA_ROW_BYTES = 64 };

static bool has_groups(const hlo_instruction *convolution)
{
    const hlo_attributes *attributes = convolution->attributes;
    return attributes->feature_group_count * attributes->batch_group_count > 1;
}

/* Few output features. One product multiplies each pixel by every tap, and so reads it only once.
 * Each result is then the sum of what its window's pixels made, a dimension at a time. */
hlo_instruction *taps_as_features(hlo_builder *builder, const hlo_instruction *original)
{
    enum { MOST_TAPS = 81 }; /* since each is code of its own */
    const hlo_attributes *attributes = original->attributes;
    const int64_t taps = hlo_list_product(attributes->window.sizes);
    if (has_groups(original) || taps > MOST_TAPS || outputs_of_group(original) > FEW_FEATURES ||
        inputs_of_group(original) <= maximum(SHORT_DEPTH, outputs_of_group(original)))
        return NULL;

    /* The terms are [taps..., output features, batch, spatial...]. */
    arena *memory = hlo_builder_memory(builder);
    const convolution_parts parts = take_apart(builder, original);
    const int rank = parts.rank;
    hlo_instruction *terms = hlo_build(
        builder,
        &(hlo_request){
            HLO_DOT, HLO_OPERANDS(parts.kernel, parts.input),
            .shape = hlo_shape_with_type(memory, original->shape, hlo_accumulator_type(original)),
            .attributes = {.contracting = {HLO_LIST(rank), HLO_LIST(rank + 1)},
                           .precision = {attributes->precision[1], attributes->precision[0]},
                           .algorithm = attributes->algorithm}});
    for (int i = 0; i < rank; i++) {
        terms = sum_shifted(builder, terms, 0, hlo_rank(terms) - rank + i, parts.axes[i],
                            places_along(original, i));
        terms = join_dimensions(builder, terms, 0, 2);
    }
    return as_result(builder, original, move_dimension(builder, terms, 0, rank + 1));
}

/* The kernel is a copy anyway, and so has the order that suits the tensor cores. Each term is
 * stored as a plane, unless a tap's terms fill a sector and lie as the result does. */
static hlo_instruction *convolve_terms(hlo_builder *builder, const convolution_parts *parts)
{
    enum { SECTOR_TERMS = 8 };
    arena *memory = hlo_builder_memory(builder);
    hlo_instruction *terms = convolve(builder, parts);
    hlo_instruction *turned =
        builder->error->failed ? NULL : with_kernel_depth_last(builder, terms);
    terms = turned ? turned : terms;
    const int features = parts->rank + 1;
    const bool has_runs = outputs_of_group(parts->original) >= SECTOR_TERMS &&
                          parts->original->attributes->labels[2].feature == features;
    if (builder->error->failed || has_runs)
        return terms;
    const hlo_list order =
        hlo_list_join(memory, HLO_LIST(features), hlo_list_range(memory, 0, features));
    hlo_request request = {HLO_CONVOLUTION, terms->operands, .shape = terms->shape,
                           .attributes = *terms->attributes};
    relabel(memory, &request.attributes.labels[2], order);
    hlo_instruction *planes = hlo_unary(builder, HLO_OPT_BARRIER, hlo_build(builder, &request));
    return hlo_transpose(builder, planes, hlo_list_inverse(memory, order));
}

/* The same for the taps along some dimensions, from `first` up to `limit`. A pixel is read once for
 * each tap of the others, but makes far fewer terms. */
static hlo_instruction *some_taps_as_features(hlo_builder *builder, const hlo_instruction *original,
                                              int first, int limit)
{
    enum { MOST_TAPS = 9, MOST_TERMS = 128 };
    const int rank = hlo_rank(original) - 2, dimensions = limit - first;
    const int64_t outputs = outputs_of_group(original), inputs = inputs_of_group(original);
    if (has_groups(original) || first < 0 || dimensions >= rank ||
        inputs <= maximum(SHORT_DEPTH, outputs))
        return NULL;
    int64_t count = outputs;
    for (int i = first; i < limit; i++) {
        const int64_t taps = axis_of(original, i).taps;
        count *= taps;
        if (taps == 1 || taps > MOST_TAPS || count > MOST_TERMS)
            return NULL;
    }

    convolution_parts parts = take_apart(builder, original);
    parts.type = hlo_accumulator_type(original);
    hlo_instruction *kernel = parts.kernel;
    for (int i = first; i < limit; i++)
        kernel = move_dimension(builder, kernel, first, rank);
    const int made = rank + 1 - dimensions;
    parts.kernel = pad_to(builder, join_dimensions(builder, kernel, made, dimensions + 1), made,
                          round_up(count, WIDEST_ACCESS_BYTES / hlo_type_bytes(parts.type)));
    for (int i = first; i < limit; i++) {
        parts.kernel =
            split_dimension(builder, parts.kernel, i, HLO_LIST(1, hlo_size(parts.kernel, i)));
        parts.axes[i] = (window_axis){.taps = 1, .stride = 1, .base_dilation = 1, .dilation = 1};
    }
    hlo_instruction *terms =
        take_every(builder, convolve_terms(builder, &parts), rank + 1, 0, 1, count);
    for (int i = first; i < limit; i++) {
        const window_axis axis = axis_of(original, i);
        count /= axis.taps;
        terms = split_dimension(builder, terms, rank + 1, HLO_LIST(axis.taps, count));
        terms = sum_shifted(builder, terms, rank + 1, i + 1, axis, places_along(original, i));
        terms = join_dimensions(builder, terms, rank + 1, 2);
    }
    return as_result(builder, original, terms);
}

hlo_instruction *line_of_taps(hlo_builder *builder, const hlo_instruction *original)
{
    const int rank = hlo_rank(original) - 2;
    return some_taps_as_features(builder, original, rank - 1, rank);
}

hlo_instruction *plane_of_taps(hlo_builder *builder, const hlo_instruction *original)
{
    const int rank = hlo_rank(original) - 2;
    return some_taps_as_features(builder, original, rank - 2, rank);
}

/* The taps that are left along a line can then share one copy of their pixels. */
hlo_instruction *column_of_taps(hlo_builder *builder, const hlo_instruction *original)
{
    return some_taps_as_features(builder, original, 0, 1);
}

static int64_t elements_in_row(const hlo_instruction *x)
{
    return TMA_ROW_BYTES / hlo_type_bytes(hlo_type_of(x));
}

/* The input has a line of the window in each pixel already. Both operands get as many features. */
static hlo_instruction *convolve_lines(hlo_builder *builder, convolution_parts parts,
                                       int64_t features)
{
    const int last = parts.rank - 1;
    parts.input = pad_to(builder, parts.input, last + 2, features);
    hlo_instruction *kernel = join_dimensions(builder, parts.kernel, last, 2);
    parts.kernel = split_dimension(builder, pad_to(builder, kernel, last, features), last,
                                   HLO_LIST(1, features));
    parts.axes[last] = (window_axis){.taps = 1, .stride = 1, .base_dilation = 1, .dilation = 1};
    return as_result(builder, parts.original, convolve(builder, &parts));
}

/* Few input features, as an image has. The pixels under one line of the window are copied side by
 * side, as the features of one pixel. That makes far fewer zeros than padding each pixel does. */
hlo_instruction *line_as_features(hlo_builder *builder, const hlo_instruction *original)
{
    const int last = hlo_rank(original) - 3;
    const int64_t unit = elements_in_copy(hlo_operand(original, 0));
    if (has_groups(original) || last < 0 || axis_of(original, last).taps == 1 ||
        inputs_of_group(original) >= unit)
        return NULL;

    convolution_parts parts = take_apart(builder, original);
    const window_axis axis = parts.axes[last];
    const int64_t features = round_up(axis.taps * inputs_of_group(original), unit);
    hlo_instruction *input = pad_for_window(builder, parts.input, last + 1, axis);
    input = sliding_windows(builder, input, last + 1, axis, places_along(original, last));
    parts.input = join_dimensions(builder, input, last + 2, 2);
    return convolve_lines(builder, parts, features);
}

hlo_instruction *overlapping_windows(hlo_builder *builder, hlo_instruction *image, window_axis axis,
                                     int64_t places, int64_t *features)
{
    const int along = hlo_rank(image) - 2;
    const int64_t unit = elements_in_copy(image);
    *features = round_up(hlo_size(image, along + 1), unit / common_divisor(unit, axis.stride));
    const int64_t width =
        (hlo_size(image, along) - 1) * axis.base_dilation + 1 + axis.low + axis.high;
    axis.high += round_up(width, unit / common_divisor(unit, *features)) - width;
    image = pad_for_window(builder, pad_to(builder, image, along + 1, *features), along, axis);
    image = join_dimensions(builder, hlo_unary(builder, HLO_OPT_BARRIER, image), along, 2);
    const window_axis run = {
        .taps = axis.taps * *features, .stride = axis.stride * *features, .dilation = 1};
    return pad_to(builder, sliding_windows(builder, image, along, run, places), along + 1,
                  round_up(run.taps, elements_in_row(image)));
}

/* Line as features, with no copy of each line. */
hlo_instruction *overlapping_lines(hlo_builder *builder, const hlo_instruction *original)
{
    const int last = hlo_rank(original) - 3;
    const int64_t unit = elements_in_copy(hlo_operand(original, 0));
    if (has_groups(original) || last < 0 || inputs_of_group(original) >= unit)
        return NULL;
    const window_axis axis = axis_of(original, last);
    if (axis.taps == 1 || axis.dilation > 1)
        return NULL;

    convolution_parts parts = take_apart(builder, original);
    int64_t features;
    parts.input =
        overlapping_windows(builder, parts.input, axis, places_along(original, last), &features);
    parts.kernel = pad_to(builder, parts.kernel, last + 1, features);
    return convolve_lines(builder, parts, hlo_size(parts.input, last + 2));
}

/* Pads an operand's minor dimension to whole units. If that is summed over, the other operand gets
 * the same zeros. If not, the results that they make are cut off; but where the dimension is long
 * enough to be a tile's columns, the zeros themselves are, and only align its rows. */
static hlo_instruction *with_padded_operand(hlo_builder *builder, const hlo_instruction *original,
                                            int side, int64_t unit)
{
    const hlo_convolution_labels *labels = original->attributes->labels;
    hlo_instruction *operands[] = {hlo_operand(original, 0), hlo_operand(original, 1)};
    const int minor = hlo_rank(original) - 1;
    const int64_t size = hlo_size(operands[side], minor);
    const int64_t padded = round_up(size, unit);
    if (has_groups(original) || padded == size || hlo_list_find(labels[side].spatial, minor) >= 0)
        return NULL;

    operands[side] = pad_to(builder, operands[side], minor, padded);
    if (minor == labels[side].feature)
        operands[!side] = pad_to(builder, operands[!side], labels[!side].feature, padded);
    else if (side == 1 && size > FEW_FEATURES)
        operands[side] = take_every(builder, operands[side], minor, 0, 1, size);
    hlo_instruction *result =
        hlo_build_like(builder, original, HLO_OPERANDS(operands[0], operands[1]));
    const int64_t made = side == 0 ? labels[2].batch : labels[2].feature;
    return take_every(builder, result, made, 0, 1, hlo_size(original, made));
}

hlo_instruction *with_padded_input(hlo_builder *builder, const hlo_instruction *original)
{
    return with_padded_operand(builder, original, 0, elements_in_copy(hlo_operand(original, 0)));
}

/* Whole copies that are not whole rows for TMA, which supplies these zeros by itself. */
hlo_instruction *with_whole_rows(hlo_builder *builder, const hlo_instruction *original)
{
    const hlo_instruction *input = hlo_operand(original, 0);
    const int64_t size = hlo_size(input, hlo_rank(input) - 1);
    return size % elements_in_copy(input) ||
                   hlo_list_product(original->attributes->window.sizes) == 1
               ? NULL
               : with_padded_operand(builder, original, 0, elements_in_row(input));
}

hlo_instruction *with_padded_kernel(hlo_builder *builder, const hlo_instruction *original)
{
    return with_padded_operand(builder, original, 1, elements_in_copy(hlo_operand(original, 1)));
}

/* Tensor cores transpose only 16-bit operands as they read them, and only from aligned rows. Any
 * other kernel may be worth a copy in which each output feature's weights lie together, in the
 * order of the steps. */
hlo_instruction *with_kernel_depth_last(hlo_builder *builder, const hlo_instruction *original)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_instruction *kernel = hlo_operand(original, 1);
    hlo_request request = {HLO_CONVOLUTION, .shape = original->shape,
                           .attributes = *original->attributes};
    hlo_convolution_labels *labels = &request.attributes.labels[1];
    const int rank = hlo_rank(kernel), bytes = hlo_type_bytes(hlo_type_of(kernel));
    const int64_t outputs = outputs_of_group(original);
    const bool is_unaligned = !has_groups(original) && outputs % elements_in_copy(kernel);
    const bool is_hindered = (bytes == 1 || bytes == 4) &&
                             outputs > (has_groups(original) ? FEW_FEATURES / 4 : FEW_FEATURES);
    if (labels->batch != rank - 1 || outputs == 1 || !(is_unaligned || is_hindered))
        return NULL;

    const hlo_list steps = index_has_features_first(original)
                               ? hlo_list_join(memory, HLO_LIST(labels->feature), labels->spatial)
                               : hlo_list_join(memory, labels->spatial, HLO_LIST(labels->feature));
    const hlo_list order = hlo_list_join(memory, HLO_LIST(labels->batch), steps);
    relabel(memory, labels, order);
    kernel = hlo_transpose(builder, kernel, order);
    if (is_kernel_gradient(original) && index_depth(original) % elements_in_copy(kernel)) {
        hlo_instruction *rows =
            with_aligned_rows(builder, join_dimensions(builder, kernel, 1, rank - 1));
        kernel = hlo_reshape(builder, rows, hlo_sizes(kernel));
    }
    request.operands = HLO_OPERANDS(hlo_operand(original, 0), kernel);
    return hlo_build(builder, &request);
}

/* In the gradient of a kernel the features are not summed over, so the zeros after them only make
 * results that are cut off. */
static hlo_instruction *gradient_of_copies(hlo_builder *builder, const hlo_instruction *original,
                                           hlo_instruction *images)
{
    hlo_instruction *errors = hlo_operand(original, 1);
    errors = errors->opcode == HLO_TRANSPOSE ? with_aligned_rows(builder, errors) : errors;
    const int64_t made = original->attributes->labels[2].batch;
    return take_every(builder, hlo_build_like(builder, original, HLO_OPERANDS(images, errors)),
                      made, 0, 1, hlo_size(original, made));
}

/* Fusion weighs each copy of an operand against a launch of its own, and so may undo both where
 * they pay only because they share one. Here the two are kept, and priced together. */
hlo_instruction *with_aligned_copies(hlo_builder *builder, const hlo_instruction *original)
{
    const hlo_convolution_labels *labels = original->attributes->labels;
    hlo_instruction *input = hlo_operand(original, 0);
    const int minor = hlo_rank(input) - 1;
    const int64_t size = hlo_size(input, minor), unit = elements_in_copy(input);
    const bool is_gradient = labels[0].batch == minor && is_kernel_gradient(original);
    if (has_groups(original) || (labels[0].feature != minor && !is_gradient) || size < unit ||
        (size % unit == 0 && input->opcode != HLO_TRANSPOSE))
        return NULL;

    const bool has_window = hlo_list_product(original->attributes->window.sizes) > 1;
    const int64_t features = round_up(size, has_window ? elements_in_row(input) : unit);
    input = pad_to(builder, input, minor, round_up(size, unit));
    input = pad_to(builder, hlo_unary(builder, HLO_OPT_BARRIER, input), minor, features);
    if (is_gradient)
        return gradient_of_copies(builder, original, input);
    hlo_instruction *kernel =
        pad_to(builder, hlo_operand(original, 1), labels[1].feature, features);
    const hlo_instruction *padded = hlo_build_like(builder, original, HLO_OPERANDS(input, kernel));
    const hlo_instruction *turned =
        builder->error->failed ? NULL : with_kernel_depth_last(builder, padded);
    if (builder->error->failed)
        return NULL;
    padded = turned ? turned : padded;
    kernel = hlo_unary(builder, HLO_OPT_BARRIER, hlo_operand(padded, 1));
    return hlo_build_like(builder, padded, HLO_OPERANDS(input, kernel));
}
