/* Forms for features that are too few to fill a tile, or to be copied 16 bytes at a time. */
#include "base/integer.h"
#include "hlo/query.h"
#include "index/map.h"
#include "passes/convolution/parts.h"
#include "target/device.h"

/* No form is tried on more features than this, which fill a tile as they are. */
enum { FEW_FEATURES = 16 };

static bool has_groups(const hlo_instruction *convolution)
{
    const hlo_attributes *attributes = convolution->attributes;
    return attributes->feature_group_count * attributes->batch_group_count > 1;
}

static int64_t elements_in_copy(const hlo_instruction *x)
{
    return WIDEST_ACCESS_BYTES / hlo_type_bytes(hlo_type_of(x));
}

/* Few output features. One product multiplies each pixel by every tap, and so reads it only once.
 * Each result is then the sum of what its window's pixels made, a dimension at a time. */
hlo_instruction *taps_as_features(hlo_builder *builder, const hlo_instruction *original)
{
    enum { MOST_TAPS = 81 }; /* since each is code of its own */
    const hlo_attributes *attributes = original->attributes;
    const int64_t taps = hlo_list_product(attributes->window.sizes);
    if (has_groups(original) || taps == 1 || taps > MOST_TAPS ||
        outputs_of_group(original) > FEW_FEATURES ||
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
        const window_axis axis = parts.axes[i];
        const int along = hlo_rank(terms) - rank + i;
        hlo_instruction *sum = NULL;
        for (int64_t tap = 0; tap < axis.taps; tap++) {
            hlo_instruction *term = take_every(builder, terms, 0, tap, 1, 1);
            term = take_every(builder, pad_for_window(builder, term, along, axis), along,
                              tap * axis.dilation, axis.stride, places_along(original, i));
            sum = sum ? hlo_add(builder, sum, term) : term;
        }
        terms = join_dimensions(builder, sum, 0, 2);
    }
    return as_result(builder, original, move_dimension(builder, terms, 0, rank + 1));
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
    parts.input = pad_to(builder, join_dimensions(builder, input, last + 2, 2), last + 2, features);
    hlo_instruction *kernel = join_dimensions(builder, parts.kernel, last, 2);
    parts.kernel = split_dimension(builder, pad_to(builder, kernel, last, features), last,
                                   HLO_LIST(1, features));
    parts.axes[last] = (window_axis){.taps = 1, .stride = 1, .base_dilation = 1, .dilation = 1};
    return as_result(builder, original, convolve(builder, &parts));
}

/* Pads an operand's minor dimension to whole copies. If that is summed over, the other operand gets
 * the same zeros. If not, the results that they make are cut off; but where the dimension is long
 * enough to be a tile's columns, the zeros themselves are, and only align its rows. */
static hlo_instruction *with_padded_operand(hlo_builder *builder, const hlo_instruction *original,
                                            int side)
{
    const hlo_convolution_labels *labels = original->attributes->labels;
    hlo_instruction *operands[] = {hlo_operand(original, 0), hlo_operand(original, 1)};
    const int minor = hlo_rank(original) - 1;
    const int64_t size = hlo_size(operands[side], minor);
    const int64_t padded = round_up(size, elements_in_copy(operands[side]));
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
    return with_padded_operand(builder, original, 0);
}

hlo_instruction *with_padded_kernel(hlo_builder *builder, const hlo_instruction *original)
{
    return with_padded_operand(builder, original, 1);
}
