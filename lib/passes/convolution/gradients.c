/* Forms for the gradient of a kernel with few features on one side. A product as written does
 * little with each pixel that it loads, and loads it again for every tap.
 *
 * The names here are those of the convolution that it is the gradient of. So the `images` are its
 * input operand and the `errors` its kernel operand, and it makes one result for each `tap`. */
#include "base/integer.h"
#include "hlo/query.h"
#include "passes/convolution/parts.h"

/* The input features of a group, which the gradient has as its batch. */
static int64_t images_of_group(const hlo_instruction *gradient)
{
    return hlo_size(gradient, gradient->attributes->labels[2].batch);
}

static bool is_whole_copies(const hlo_instruction *x, int64_t elements)
{
    return elements % elements_in_copy(x) == 0;
}

/* An operand as [image, spatial..., features]. The images are what the gradient sums over. */
static hlo_instruction *with_features_last(hlo_builder *builder, const hlo_instruction *gradient,
                                           int side)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_convolution_labels *labels = &gradient->attributes->labels[side];
    const hlo_list pixels = hlo_list_join(memory, HLO_LIST(labels->feature), labels->spatial);
    return permute(builder, side ? unreversed_kernel(builder, gradient) : hlo_operand(gradient, 0),
                   hlo_list_join(memory, pixels, HLO_LIST(labels->batch)));
}

/* A gradient as a form recasts it, with the first `rank` of the original's spatial dimensions. */
typedef struct {
    const hlo_instruction *original;
    hlo_instruction *images, *errors; /* each [image, spatial..., features] */
    bool has_depth_last;              /* the errors are [features, image, spatial...] instead */
    int rank;
    window_axis axes[MOST_SPATIAL_DIMENSIONS];
    int64_t groups;
} gradient_parts;

static gradient_parts parts_of(hlo_builder *builder, const hlo_instruction *gradient)
{
    gradient_parts parts = {.original = gradient,
                            .rank = hlo_rank(gradient) - 2,
                            .groups = gradient->attributes->batch_group_count};
    parts.images = with_features_last(builder, gradient, 0);
    parts.errors = with_features_last(builder, gradient, 1);
    for (int i = 0; i < parts.rank; i++)
        parts.axes[i] = axis_of(gradient, i);
    return parts;
}

/* Builds it, unrounded, as [taps..., input feature of the group, output features]. */
static hlo_instruction *correlate(hlo_builder *builder, const gradient_parts *parts)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_instruction *original = parts->original;
    const int rank = parts->rank;
    hlo_request request = {
        HLO_CONVOLUTION, HLO_OPERANDS(parts->images, parts->errors),
        .shape = hlo_shape_with_type(memory, original->shape, hlo_accumulator_type(original)),
        .attributes = *original->attributes};
    hlo_convolution_labels *labels = request.attributes.labels;
    labels[0] = labels[1] = (hlo_convolution_labels){
        .batch = rank + 1, .feature = 0, .spatial = hlo_list_range(memory, 1, rank + 1)};
    if (parts->has_depth_last)
        labels[1] = (hlo_convolution_labels){
            .batch = 0, .feature = 1, .spatial = hlo_list_range(memory, 2, rank + 2)};
    labels[2] = (hlo_convolution_labels){
        .batch = rank, .feature = rank + 1, .spatial = hlo_list_range(memory, 0, rank)};
    request.attributes.window = window_of(memory, parts->axes, rank);
    request.attributes.batch_group_count = parts->groups;
    return hlo_build(builder, &request);
}

/* From [taps..., input feature of the group, output features] to the original's result. */
static hlo_instruction *as_gradient(hlo_builder *builder, const hlo_instruction *original,
                                    hlo_instruction *x)
{
    return as_result(builder, original, move_dimension(builder, x, hlo_rank(x) - 2, 0));
}

/* Depthwise */

/* Each feature of a group is repeated for each of `others`, as the faster or the slower digit. */
static hlo_instruction *repeat_features(hlo_builder *builder, hlo_instruction *x, int64_t groups,
                                        int64_t others, bool is_faster)
{
    arena *memory = hlo_builder_memory(builder);
    const int last = hlo_rank(x) - 1;
    x = split_dimension(builder, x, last, HLO_LIST(groups, hlo_size(x, last) / groups));
    x = hlo_broadcast(builder, x, hlo_list_join(memory, hlo_sizes(x), HLO_LIST(others)),
                      hlo_list_range(memory, 0, last + 2));
    return join_dimensions(builder, move_dimension(builder, x, last + 1, last + 1 + is_faster),
                           last, 3);
}

/* Each pair of an input and an output feature is a group of its own, which makes the gradient of a
 * depthwise kernel. The side with more features is the one that a thread takes vectors of. */
hlo_instruction *as_depthwise_gradient(hlo_builder *builder, const hlo_instruction *original)
{
    enum { FEW_FEATURES = 4 };
    const int64_t inputs = images_of_group(original), outputs = outputs_of_group(original);
    if (!is_kernel_gradient(original) || inputs * outputs == 1 ||
        minimum(inputs, outputs) > FEW_FEATURES)
        return NULL;

    gradient_parts parts = parts_of(builder, original);
    const int rank = parts.rank;
    const int64_t groups = parts.groups;
    const bool inputs_are_faster = inputs >= outputs;
    parts.images = repeat_features(builder, parts.images, groups, outputs, inputs_are_faster);
    parts.errors = repeat_features(builder, parts.errors, groups, inputs, !inputs_are_faster);
    parts.groups *= inputs * outputs;
    hlo_instruction *sums = correlate(builder, &parts);
    sums = split_dimension(builder, join_dimensions(builder, sums, rank, 2), rank,
                           HLO_LIST(groups, minimum(inputs, outputs), maximum(inputs, outputs)));
    sums = move_dimension(builder, sums, rank + 1 + inputs_are_faster, rank);
    return as_gradient(builder, original, join_dimensions(builder, sums, rank + 1, 2));
}

/* Stems */

/* A pixel is less than one copy. */
static bool is_of_stem(const hlo_instruction *gradient)
{
    return hlo_rank(gradient) > 2 && is_kernel_gradient(gradient) &&
           gradient->attributes->batch_group_count == 1 &&
           images_of_group(gradient) < elements_in_copy(hlo_operand(gradient, 0));
}

/* The pixels under one line of the window are read as the features of one pixel, so that they are
 * whole copies. */
hlo_instruction *gradient_of_lines(hlo_builder *builder, const hlo_instruction *original)
{
    const int last = hlo_rank(original) - 3;
    const int64_t inputs = images_of_group(original);
    if (!is_of_stem(original))
        return NULL;
    const window_axis axis = axis_of(original, last);
    const int64_t taps = places_along(original, last);
    if (taps == 1 || axis.stride > 1)
        return NULL;

    gradient_parts parts = parts_of(builder, original);
    const window_axis forward = {taps, axis.dilation, axis.low, axis.high, axis.base_dilation, 1};
    int64_t features;
    parts.images = overlapping_windows(builder, parts.images, forward, axis.taps, &features);
    parts.axes[last] =
        (window_axis){.taps = axis.taps, .stride = 1, .base_dilation = 1, .dilation = 1};
    hlo_instruction *lines = join_dimensions(builder, correlate(builder, &parts), last, 2);
    lines = split_dimension(builder, take_every(builder, lines, last, 0, 1, taps * features), last,
                            HLO_LIST(taps, features));
    return as_gradient(builder, original, take_every(builder, lines, last + 1, 0, 1, inputs));
}

/* The same elements of each line, as other pixels. */
static hlo_instruction *cut_lines(hlo_builder *builder, hlo_instruction *x, int64_t pixels,
                                  int64_t features)
{
    const int along = hlo_rank(x) - 2;
    return split_dimension(builder, join_dimensions(builder, x, along, 2), along,
                           HLO_LIST(pixels, features));
}

/* Some neighbouring errors become the features of one, as many as make its window move by whole
 * copies. A line of the images is then read where it lies, in pieces of 16 bytes that stand for
 * pixels. The window covers those of all the joined errors, and each keeps the sums of its own. */
hlo_instruction *with_joined_errors(hlo_builder *builder, const hlo_instruction *original)
{
    if (!is_of_stem(original))
        return NULL;
    const hlo_instruction *input = hlo_operand(original, 0);
    const int last = hlo_rank(original) - 3;
    const window_axis axis = axis_of(original, last);
    const int64_t inputs = images_of_group(original), taps = places_along(original, last);
    const int64_t unit = elements_in_copy(input), step = axis.dilation * inputs;
    const int64_t joined = unit / common_divisor(unit, step);
    const int64_t line =
        hlo_size(input, original->attributes->labels[0].spatial.items[last]) * inputs;
    if (axis.base_dilation > 1 || axis.taps % joined || line % unit)
        return NULL;

    /* The window starts `lead` elements early, on a piece. */
    const int64_t pixels = (taps - 1) * axis.stride + (joined - 1) * axis.dilation + 1;
    const int64_t lead = (unit - axis.low * inputs % unit) % unit;
    const int64_t pieces = ceiling_divide(lead + pixels * inputs, unit);
    gradient_parts parts = parts_of(builder, original);
    window_axis *along = &parts.axes[last];
    *along = (window_axis){.taps = axis.taps / joined,
                           .stride = 1,
                           .low = (axis.low * inputs + lead) / unit,
                           .base_dilation = 1,
                           .dilation = joined * step / unit};
    along->high = (along->taps - 1) * along->dilation + pieces - along->low - line / unit;
    parts.images = cut_lines(builder, parts.images, line / unit, unit);
    parts.errors =
        cut_lines(builder, parts.errors, along->taps, joined * outputs_of_group(original));

    /* From [..., piece, element, (error, output)] to [..., pixel, input, error, output]. */
    hlo_instruction *sums = join_dimensions(builder, correlate(builder, &parts), last, 2);
    sums = split_dimension(builder, take_every(builder, sums, last, lead, 1, pixels * inputs), last,
                           HLO_LIST(pixels, inputs));
    sums = split_dimension(builder, sums, last + 2, HLO_LIST(joined, outputs_of_group(original)));
    const window_axis shifts = {
        .taps = joined, .stride = axis.stride, .base_dilation = 1, .dilation = axis.dilation};
    sums = sum_shifted(builder, sums, last + 2, last, shifts, taps);
    return as_gradient(builder, original, join_dimensions(builder, sums, last + 2, 2));
}

/* Shares */

/* From [(share, image), spatial..., feature] to [image, spatial..., (share, feature)]. */
static hlo_instruction *shares_as_groups(hlo_builder *builder, hlo_instruction *x, int64_t shares)
{
    const int along = hlo_rank(x) - 1;
    x = split_dimension(builder, x, 0, HLO_LIST(shares, hlo_size(x, 0) / shares));
    return join_dimensions(builder, move_dimension(builder, x, 0, along), along, 2);
}

/* Cuts each image along its first dimension, and makes each strip an image. */
static void cut_strips(hlo_builder *builder, gradient_parts *parts, int64_t strips)
{
    const window_axis axis = parts->axes[0];
    const int64_t lines = axis.taps / strips;
    const int64_t pixels = hlo_size(parts->images, 1);
    const int64_t spare =
        (pixels - 1) * axis.base_dilation + 1 + axis.low + axis.high - axis.taps * axis.dilation;
    const window_axis strip = {
        .taps = lines * axis.dilation + spare, .stride = lines * axis.dilation, .dilation = 1};
    hlo_instruction *images =
        sliding_windows(builder, pad_for_window(builder, parts->images, 1, axis), 1, strip, strips);
    hlo_instruction *errors = split_dimension(builder, parts->errors, 1, HLO_LIST(strips, lines));
    parts->images = join_dimensions(builder, images, 0, 2);
    parts->errors = join_dimensions(builder, errors, 0, 2);
    parts->axes[0] = (window_axis){
        .taps = lines, .stride = axis.stride, .base_dilation = 1, .dilation = axis.dilation};
}

/* Gives each share of the images groups of its own, and so a gradient of its own. */
static void share_out(hlo_builder *builder, gradient_parts *parts, int64_t shares)
{
    parts->images = shares_as_groups(builder, parts->images, shares);
    parts->errors = shares_as_groups(builder, parts->errors, shares);
    parts->groups *= shares;
}

/* For a direct kernel, whose own splits meet in a tree where one block adds up each node. A reduce
 * spreads that over the whole device. A share is a few images, or a strip of one. */
hlo_instruction *by_shares(hlo_builder *builder, const hlo_instruction *original)
{
    enum { AMPLE_GROUPS = 264, FEWEST_SHARES = 4, MOST_WEIGHTS = 32 * 64, FEWEST_WEIGHTS = 8 };
    const int rank = hlo_rank(original) - 2;
    const int64_t groups = original->attributes->batch_group_count;
    const int64_t outputs = outputs_of_group(original);
    const int64_t weights = images_of_group(original) * outputs; /* of a tap */
    if (!is_kernel_gradient(original) || hlo_is_exact(original) || weights < FEWEST_WEIGHTS ||
        weights > MOST_WEIGHTS || hlo_element_count(original->shape) <= groups * weights)
        return NULL;

    /* Strips have halos, and few places for each of their sums, so half as many are ample. */
    const int64_t images =
        hlo_size(hlo_operand(original, 0), original->attributes->labels[0].feature);
    const int64_t strips =
        greatest_divisor(axis_of(original, 0).taps, AMPLE_GROUPS / 2 / groups / images);
    const int64_t shares = greatest_divisor(images, AMPLE_GROUPS / groups) * strips;
    if (shares < FEWEST_SHARES)
        return NULL;

    gradient_parts parts = parts_of(builder, original);
    if (strips > 1)
        cut_strips(builder, &parts, strips);
    share_out(builder, &parts, shares);
    hlo_instruction *sums = split_dimension(builder, correlate(builder, &parts), rank + 1,
                                            HLO_LIST(shares, groups * outputs));
    return as_gradient(builder, original, hlo_reduce(builder, HLO_ADD, sums, HLO_LIST(rank + 1)));
}

/* For a direct kernel. The pixels of one stride are copied as the features of one, which then
 * nearly fill 16 bytes. The window grows to whole pixels of that kind, and the sums of the taps
 * that it gains are thrown away. A reduce adds up the strips, sooner than the kernel's own blocks
 * would. */
hlo_instruction *with_folded_stride(hlo_builder *builder, const hlo_instruction *original)
{
    enum { AMPLE_STRIPS = 264 };
    if (!is_of_stem(original))
        return NULL;
    const int last = hlo_rank(original) - 3;
    const window_axis axis = axis_of(original, last);
    const int64_t inputs = images_of_group(original), taps = places_along(original, last);
    const int64_t folded = axis.dilation, unit = elements_in_copy(hlo_operand(original, 0));
    if (folded == 1 || folded * inputs > unit || axis.stride > 1 || axis.base_dilation > 1 ||
        axis.low < 0)
        return NULL;

    gradient_parts parts = parts_of(builder, original);
    const int64_t pixels = ceiling_divide(hlo_size(parts.images, last + 1), folded);
    const int64_t low = ceiling_divide(axis.low, folded), lead = low * folded - axis.low;
    hlo_instruction *images = pad_to(builder, parts.images, last + 1, pixels * folded);
    images = pad_to(builder, cut_lines(builder, images, pixels, folded * inputs), last + 2, unit);
    parts.images = hlo_unary(builder, HLO_OPT_BARRIER, images);
    parts.axes[last] =
        (window_axis){.taps = axis.taps,
                      .stride = 1,
                      .low = low,
                      .high = ceiling_divide(lead + taps, folded) + axis.taps - 1 - pixels - low,
                      .base_dilation = 1,
                      .dilation = 1};
    const int64_t ample = AMPLE_STRIPS / hlo_size(parts.images, 0);
    cut_strips(builder, &parts, greatest_divisor(parts.axes[0].taps, ample));
    share_out(builder, &parts, hlo_size(parts.images, 0));

    /* From [..., wide tap, (pixel, input), (strip, output)] to [..., tap, input, output]. */
    hlo_instruction *sums = split_dimension(builder, correlate(builder, &parts), last + 2,
                                            HLO_LIST(parts.groups, outputs_of_group(original)));
    sums = join_dimensions(builder, take_every(builder, sums, last + 1, 0, 1, folded * inputs),
                           last, 2);
    sums = take_every(builder, sums, last, lead * inputs, 1, taps * inputs);
    sums = hlo_reduce(builder, HLO_ADD, sums, HLO_LIST(last + 1));
    return as_gradient(builder, original,
                       split_dimension(builder, sums, last, HLO_LIST(taps, inputs)));
}

/* Fans */

/* Along the last spatial dimension, a column of the images meets only a few adjacent columns of
 * the errors, which are its *fan*. */
typedef struct {
    window_axis axis;
    int64_t columns, taps;
    int64_t width; /* of a fan */
} fanning;

static hlo_instruction *with_number(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                                    int64_t number)
{
    if (opcode == HLO_ADD ? number == 0
                          : (opcode == HLO_MULTIPLY || opcode == HLO_DIVIDE) && number == 1)
        return x;
    return hlo_binary(builder, opcode, x, hlo_scalar(builder, HLO_S32, (double)number));
}

static hlo_instruction *clamped(hlo_builder *builder, hlo_instruction *x, int64_t most)
{
    return with_number(builder, HLO_MINIMUM, with_number(builder, HLO_MAXIMUM, x, 0), most);
}

/* A gather moves a fan that would overhang an edge inward, so none needs padding. */
static hlo_instruction *start_of_fan(hlo_builder *builder, fanning fans, hlo_instruction *column)
{
    const int64_t shift = fans.axis.low - (fans.width - 1) * fans.axis.dilation;
    return with_number(builder, HLO_DIVIDE, with_number(builder, HLO_ADD, column, shift),
                       fans.axis.dilation);
}

/* Slices of x along a dimension. The dimensions of `starts` come just before that one. */
static hlo_instruction *slices_from(hlo_builder *builder, hlo_instruction *x, int dimension,
                                    hlo_instruction *starts, int64_t length)
{
    arena *memory = hlo_builder_memory(builder);
    const int added = hlo_rank(starts);
    const hlo_indexing indexing = {
        .window = hlo_list_others(memory, hlo_rank(x) + added,
                                  hlo_list_range(memory, dimension, dimension + added)),
        .start_index_map = HLO_LIST(dimension),
        .index_vector_dimension = added};
    const hlo_list sizes = hlo_list_with(memory, hlo_sizes(x), dimension, length);
    return hlo_build(builder,
                     &(hlo_request){HLO_GATHER, HLO_OPERANDS(x, starts),
                                    .attributes = {.indexing = indexing, .slice_sizes = sizes}});
}

/* The errors' fans as [image, spatial..., (column, group, fan, feature)]. */
static hlo_instruction *fans_in_place(hlo_builder *builder, fanning fans, hlo_instruction *errors,
                                      hlo_instruction *starts, int64_t groups)
{
    const int along = hlo_rank(errors) - 2;
    errors = split_dimension(builder, errors, along + 1,
                             HLO_LIST(groups, hlo_size(errors, along + 1) / groups));
    errors = slices_from(builder, errors, along, starts, fans.width);
    if (groups > 1)
        errors = move_dimension(builder, errors, along + 2, along + 1);
    return join_dimensions(builder, errors, along, 4);
}

/* The same as [(column, group, fan, feature), image, spatial...], from a transposed copy whose
 * rows start on 16 bytes. */
static hlo_instruction *fans_of_copy(hlo_builder *builder, fanning fans, hlo_instruction *errors,
                                     hlo_instruction *starts, int64_t groups)
{
    const int along = hlo_rank(errors) - 2;
    const hlo_list depth = {hlo_sizes(errors).items, along};
    const int64_t length = hlo_list_product(depth);
    const int64_t outputs = hlo_size(errors, along + 1) / groups;
    hlo_instruction *copy =
        hlo_reshape(builder, errors, HLO_LIST(length, fans.axis.taps, groups, outputs));
    copy = with_aligned_rows(builder, permute(builder, copy, HLO_LIST(2, 1, 3, 0)));
    copy = slices_from(builder, copy, 1, starts, fans.width);
    copy = join_dimensions(builder, move_dimension(builder, copy, 1, 0), 0, 4);
    return split_dimension(builder, copy, 1, depth);
}

/* From [..., input feature, column, group, fan, output feature] to [..., tap, input feature,
 * output features]. A tap has a term for each column of the errors, unless that meets padding. */
static hlo_instruction *sum_diagonals(hlo_builder *builder, fanning fans, hlo_instruction *sums)
{
    const int along = hlo_rank(sums) - 5;
    const hlo_list sizes = HLO_LIST(fans.taps, fans.axis.taps);
    hlo_instruction *tap = hlo_iota(builder, HLO_S32, sizes, 0);
    hlo_instruction *error = hlo_iota(builder, HLO_S32, sizes, 1);
    hlo_instruction *column = with_number(builder, HLO_MULTIPLY, tap, fans.axis.stride);
    column = with_number(builder, HLO_ADD, column, -fans.axis.low);
    column =
        hlo_add(builder, column, with_number(builder, HLO_MULTIPLY, error, fans.axis.dilation));
    hlo_instruction *start =
        clamped(builder, start_of_fan(builder, fans, column), fans.axis.taps - fans.width);
    hlo_instruction *in_fan = hlo_subtract(builder, error, start);
    hlo_instruction *place =
        hlo_add(builder, with_number(builder, HLO_MULTIPLY, column, fans.width), in_fan);
    hlo_instruction *is_inside =
        hlo_compare(builder, HLO_EQ, column, clamped(builder, column, fans.columns - 1));

    sums = move_dimension(builder, move_dimension(builder, sums, along + 3, along + 2), along,
                          along + 2);
    sums = join_dimensions(builder, join_dimensions(builder, sums, along + 3, 2), along, 2);
    hlo_instruction *terms = slices_from(builder, sums, along, place, 1);
    terms = join_dimensions(builder, terms, along + 2, 2);
    is_inside = hlo_broadcast(builder, is_inside, hlo_sizes(terms), HLO_LIST(along, along + 1));
    terms = hlo_select(builder, is_inside, terms, hlo_splat_like(builder, terms, 0));
    return hlo_reduce(builder, HLO_ADD, terms, HLO_LIST(along + 1));
}

/* Under a dilated window, a column meets only the errors' columns of its own residue. The fans are
 * then taken among those, and the residues are one more dimension to sum over. Returns their count.
 */
static int64_t take_out_residues(fanning *fans)
{
    const int64_t count = fans->axis.stride;
    if (fans->axis.dilation > 1 || fans->columns % count || fans->axis.taps % count ||
        fans->axis.low % count)
        return 1;
    fans->columns /= count;
    fans->axis.taps /= count;
    fans->axis.low /= count;
    fans->axis.stride = 1;
    return count;
}

/* From [..., column, feature] to [..., residue, column, feature]. */
static hlo_instruction *by_residues(hlo_builder *builder, hlo_instruction *x, int64_t residues)
{
    const int along = hlo_rank(x) - 2;
    x = split_dimension(builder, x, along, HLO_LIST(hlo_size(x, along) / residues, residues));
    return move_dimension(builder, x, along + 1, along);
}

/* Each column of the images is a group, whose output features are the whole fan of errors that it
 * meets. A pixel is then loaded once for a line of taps, and the tile is that many times as wide.
 * The groups take the place of split-K, and a small reduce adds up the terms of each tap. */
static hlo_instruction *in_fans(hlo_builder *builder, const hlo_instruction *original,
                                bool is_copied)
{
    enum { WIDEST_TILE = 256 };
    const int last = hlo_rank(original) - 3;
    if (last < 1 || !is_kernel_gradient(original))
        return NULL;
    const hlo_instruction *input = hlo_operand(original, 0);
    fanning fans = {axis_of(original, last),
                    hlo_size(input, original->attributes->labels[0].spatial.items[last]),
                    places_along(original, last)};
    const int64_t residues = take_out_residues(&fans);
    fans.width =
        minimum((fans.taps - 1) * fans.axis.stride / fans.axis.dilation + 1, fans.axis.taps);
    const int64_t inputs = images_of_group(original), outputs = outputs_of_group(original);
    if (fans.width == 1 || fans.axis.base_dilation > 1 || !is_whole_copies(input, inputs) ||
        fans.width * outputs > WIDEST_TILE)
        return NULL;

    gradient_parts parts = parts_of(builder, original);
    const int64_t groups = parts.groups;
    hlo_instruction *starts =
        start_of_fan(builder, fans, hlo_iota(builder, HLO_S32, HLO_LIST(fans.columns), 0));
    parts.rank--;
    if (residues > 1) {
        parts.images = by_residues(builder, parts.images, residues);
        parts.errors = by_residues(builder, parts.errors, residues);
        parts.axes[parts.rank++] =
            (window_axis){.taps = residues, .stride = 1, .base_dilation = 1, .dilation = 1};
    }
    parts.images = join_dimensions(builder, parts.images, parts.rank + 1, 2);
    parts.errors =
        (is_copied ? fans_of_copy : fans_in_place)(builder, fans, parts.errors, starts, groups);
    parts.has_depth_last = is_copied;
    parts.groups *= fans.columns;
    hlo_instruction *sums = correlate(builder, &parts);
    sums = residues > 1 ? join_dimensions(builder, sums, last, 2) : sums;
    sums = split_dimension(builder, sums, last + 1,
                           HLO_LIST(fans.columns, groups, fans.width, outputs));
    return as_gradient(builder, original, sum_diagonals(builder, fans, sums));
}

static bool has_aligned_errors(const hlo_instruction *gradient)
{
    return is_whole_copies(hlo_operand(gradient, 1), outputs_of_group(gradient));
}

hlo_instruction *by_fans(hlo_builder *builder, const hlo_instruction *original)
{
    return has_aligned_errors(original) ? in_fans(builder, original, false) : NULL;
}

/* wgmma transposes only 16-bit operands as it reads them, and only from aligned rows. */
hlo_instruction *by_copied_fans(hlo_builder *builder, const hlo_instruction *original)
{
    const bool is_hindered =
        hlo_type_bytes(hlo_type_of(hlo_operand(original, 1))) != 2 || !has_aligned_errors(original);
    return is_hindered ? in_fans(builder, original, true) : NULL;
}
