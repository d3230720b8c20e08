/* Forms for small groups, down to the single features of a depthwise convolution. */
#include "base/integer.h"
#include "hlo/query.h"
#include "index/map.h"
#include "passes/convolution/parts.h"

/* No form is tried on wider groups than this, which fill a tile as they are. */
enum { SMALL_GROUP = 8 };

/* A thinner strip would be mostly halo. */
enum { SHORTEST_LINE = 7 };

/* A group's input features become one more dimension of the window, and each output feature sees
 * them as its own. That is a depthwise convolution, of which a thread takes whole vectors that span
 * several groups, where a tile would take one group and leave most of its columns empty. */
hlo_instruction *as_depthwise(hlo_builder *builder, const hlo_instruction *original)
{
    const int64_t inputs = inputs_of_group(original), outputs = outputs_of_group(original);
    if (original->attributes->batch_group_count > 1 || inputs * outputs == 1 ||
        inputs > SMALL_GROUP || inputs * outputs > SMALL_GROUP * SMALL_GROUP)
        return NULL;

    arena *memory = hlo_builder_memory(builder);
    convolution_parts parts = take_apart(builder, original);
    const int rank = parts.rank;
    hlo_instruction *input =
        split_dimension(builder, parts.input, rank + 1, HLO_LIST(parts.groups, inputs));
    input = move_dimension(builder, input, rank + 2, rank + 1);
    input =
        hlo_broadcast(builder, input, hlo_list_join(memory, hlo_sizes(input), HLO_LIST(outputs)),
                      hlo_list_range(memory, 0, rank + 3));
    parts.input = join_dimensions(builder, input, rank + 2, 2);
    parts.kernel = split_dimension(builder, parts.kernel, rank, HLO_LIST(inputs, 1));
    parts.groups *= outputs;
    parts.axes[parts.rank++] =
        (window_axis){.taps = inputs, .stride = 1, .base_dilation = 1, .dilation = 1};
    return as_result(builder, original,
                     join_dimensions(builder, convolve(builder, &parts), rank + 1, 2));
}

/* Each group's inputs become whole sectors, which TMA can load. It supplies zeros only after a
 * whole dimension, so the groups are one of their own: the batch. The images take the place of one
 * more spatial dimension, with a single tap. No element of the input moves. */
hlo_instruction *with_padded_groups(hlo_builder *builder, const hlo_instruction *original)
{
    const int64_t groups = original->attributes->feature_group_count;
    const int64_t inputs = inputs_of_group(original);
    const int64_t unit = elements_in_copy(hlo_operand(original, 0)),
                  padded = round_up(inputs, 2 * unit);
    const int rank = hlo_rank(original) - 2;
    if (groups == 1 || rank == 0 || rank > 2 || inputs % unit || inputs == padded)
        return NULL;

    arena *memory = hlo_builder_memory(builder);
    const convolution_parts parts = take_apart(builder, original);
    hlo_instruction *input =
        split_dimension(builder, parts.input, rank + 1, HLO_LIST(groups, inputs));
    input = pad_to(builder, input, rank + 2, padded);
    hlo_instruction *kernel =
        move_dimension(builder, pad_to(builder, parts.kernel, rank, padded), rank + 1, 0);
    kernel = hlo_unary(builder, HLO_OPT_BARRIER, kernel); /* so that TMA can load it too */
    kernel = split_dimension(builder, kernel, 1, HLO_LIST(1, hlo_size(kernel, 1)));
    const window_axis axes[] = {
        {.taps = 1, .stride = 1, .base_dilation = 1, .dilation = 1}, parts.axes[0], parts.axes[1]};

    hlo_request request = {HLO_CONVOLUTION, HLO_OPERANDS(input, kernel), .shape = original->shape,
                           .attributes = *original->attributes};
    hlo_attributes *attributes = &request.attributes;
    attributes->feature_group_count = 1;
    attributes->batch_group_count = groups;
    attributes->labels[0] = (hlo_convolution_labels){
        .batch = rank + 1, .feature = rank + 2, .spatial = hlo_list_range(memory, 0, rank + 1)};
    attributes->labels[1] = attributes->labels[2] = (hlo_convolution_labels){
        .batch = 0, .feature = rank + 2, .spatial = hlo_list_range(memory, 1, rank + 2)};
    attributes->window = window_of(memory, axes, rank + 1);
    return as_result(builder, original,
                     join_dimensions(builder, hlo_build(builder, &request), 0, 2));
}

/* The gradient of a kernel. It has few results, and its window is as large as its images. Its
 * "batch" is the input features of the convolution that it is the gradient of. */

/* As many strips as fill a device with their features, while each has so many terms for each of its
 * sums.
 */
static int64_t most_strips(const hlo_instruction *gradient, double least_terms)
{
    enum { AMPLE_FEATURES = 1 << 18 };
    const int64_t groups = gradient->attributes->batch_group_count;
    const int64_t sums = hlo_element_count(gradient->shape) / groups;
    const double terms = (double)hlo_list_product(gradient->attributes->window.sizes);
    return clamp(AMPLE_FEATURES / (inputs_of_group(gradient) * groups), 1,
                 maximum((int64_t)(terms / (least_terms * (double)sums)), 1));
}

/* Replaces a spatial dimension of both operands with two: the strips, and the lines of one. */
static void cut_operands(hlo_builder *builder, convolution_parts *parts, int number, int dimension,
                         int64_t strips)
{
    const window_axis axis = parts->axes[number];
    const int64_t lines = axis.taps / strips;
    const window_axis strip = {.taps = (lines - 1) * axis.dilation +
                                       (places_along(parts->original, number) - 1) * axis.stride +
                                       1,
                               .stride = lines * axis.dilation,
                               .dilation = 1};
    parts->input = pad_for_window(builder, parts->input, dimension, axis);
    parts->input = sliding_windows(builder, parts->input, dimension, strip, strips);
    parts->kernel = split_dimension(builder, parts->kernel, dimension, HLO_LIST(strips, lines));
    parts->axes[number] = (window_axis){
        .taps = lines, .stride = axis.stride, .base_dilation = 1, .dilation = axis.dilation};
}

/* Both operands are [spatial..., strip, feature], and get that many times the strips. */
static void cut_into_strips(hlo_builder *builder, convolution_parts *parts, int number,
                            int64_t strips)
{
    cut_operands(builder, parts, number, number, strips);
    hlo_instruction **operands[] = {&parts->input, &parts->kernel};
    for (int i = 0; i < 2; i++) {
        *operands[i] = move_dimension(builder, *operands[i], number, parts->rank + 1);
        *operands[i] = join_dimensions(builder, *operands[i], parts->rank, 2);
    }
}

static bool is_depthwise_gradient(const hlo_instruction *convolution)
{
    return convolution->attributes->batch_group_count > 1 && hlo_rank(convolution) > 2 &&
           outputs_of_group(convolution) == 1 &&
           hlo_size(convolution, convolution->attributes->labels[2].batch) == 1;
}

/* Each strip of each image has a gradient of its own, and those are the results of one depthwise
 * convolution, whose features are [image, strip, feature]. A thread then slides along its strip
 * with the whole window's sums in registers. A small reduce adds the strips up. Lines are cut
 * first, since each is read again for each row of the window, and a short one is then still cached.
 * The slowest dimension is next, since each cut across a plane adds a halo to it.
 */
static hlo_instruction *in_strips(hlo_builder *builder, const hlo_instruction *original,
                                  double least_terms)
{
    const int64_t groups = original->attributes->batch_group_count;
    const int rank = hlo_rank(original) - 2;
    if (!is_depthwise_gradient(original))
        return NULL;

    convolution_parts parts = take_apart(builder, original);
    parts.input = move_dimension(builder, parts.input, 0, rank + 1);
    int64_t most = most_strips(original, least_terms);
    for (int turn = 0; turn < rank; turn++) {
        const int i = (turn + rank - 1) % rank;
        const int64_t lines = parts.axes[i].taps;
        const int64_t strips =
            greatest_divisor(lines, minimum(lines / (i ? SHORTEST_LINE : 1), most));
        if (strips > 1)
            cut_into_strips(builder, &parts, i, strips);
        most /= strips;
    }
    const int64_t all_strips = hlo_size(parts.input, rank);
    parts.groups = all_strips * groups;
    parts.type = hlo_accumulator_type(original);
    parts.input = join_dimensions(builder, parts.input, rank, 2);
    parts.input = split_dimension(builder, parts.input, 0, HLO_LIST(1, hlo_size(parts.input, 0)));
    parts.kernel = join_dimensions(builder, parts.kernel, rank, 2);
    parts.kernel = split_dimension(builder, parts.kernel, rank, HLO_LIST(1, parts.groups));

    hlo_instruction *each =
        split_dimension(builder, convolve(builder, &parts), rank + 1, HLO_LIST(all_strips, groups));
    return as_result(builder, original, hlo_reduce(builder, HLO_ADD, each, HLO_LIST(rank + 1)));
}

/* The strips' sums stay few beside the images. */
hlo_instruction *by_strips(hlo_builder *builder, const hlo_instruction *original)
{
    return in_strips(builder, original, 4);
}

/* Small images under a large window would leave too few threads, each with a long chain of loads.
 */
hlo_instruction *by_thin_strips(hlo_builder *builder, const hlo_instruction *original)
{
    return in_strips(builder, original, 0.5);
}

/* The same with the features first, and so with no transposes around it. Each strip is some whole
 * lines, which a stencil kernel takes as one plane. */
hlo_instruction *by_planes(hlo_builder *builder, const hlo_instruction *original)
{
    enum { FEWEST_TERMS = 128 };
    const int rank = hlo_rank(original) - 2;
    const hlo_list spatial_of_images = original->attributes->labels[0].spatial;
    if (!is_depthwise_gradient(original) || rank != 2 ||
        (spatial_of_images.items[1] != rank + 1 &&
         hlo_operand(original, 0)->opcode != HLO_TRANSPOSE))
        return NULL;

    arena *memory = hlo_builder_memory(builder);
    const int64_t groups = original->attributes->batch_group_count,
                  images = inputs_of_group(original);
    convolution_parts parts = take_apart(builder, original);
    const hlo_list spatial = hlo_list_range(memory, 0, rank);
    parts.input = move_dimension(builder, parts.input, rank + 1, 0);
    parts.kernel = hlo_transpose(builder, parts.kernel,
                                 hlo_list_join(memory, HLO_LIST(rank, rank + 1), spatial));
    const int64_t terms = hlo_list_product(original->attributes->window.sizes);
    const int64_t strips = greatest_divisor(
        parts.axes[0].taps, minimum(parts.axes[0].taps / SHORTEST_LINE, terms / FEWEST_TERMS));
    if (strips > 1)
        cut_operands(builder, &parts, 0, 2, strips);

    const int64_t planes = images * groups * strips;
    const int joined = 2 + (strips > 1);
    hlo_request request = {
        HLO_CONVOLUTION, HLO_OPERANDS(join_dimensions(builder, parts.input, 0, joined), NULL),
        .shape = hlo_shape_with_type(memory, original->shape, hlo_accumulator_type(original)),
        .attributes = *original->attributes};
    hlo_instruction **operands = request.operands.items;
    operands[0] = split_dimension(builder, operands[0], 0, HLO_LIST(1, planes));
    operands[1] = split_dimension(builder, join_dimensions(builder, parts.kernel, 0, joined), 0,
                                  HLO_LIST(planes, 1));
    request.attributes.batch_group_count = 1;
    request.attributes.feature_group_count = planes;
    request.attributes.window = window_of(memory, parts.axes, rank);
    for (int i = 0; i < 3; i++)
        request.attributes.labels[i] = (hlo_convolution_labels){
            .batch = 0, .feature = 1, .spatial = hlo_list_range(memory, 2, rank + 2)};

    hlo_instruction *each =
        split_dimension(builder, hlo_build(builder, &request), 1, HLO_LIST(images, groups, strips));
    each = hlo_reduce(builder, HLO_ADD, each, HLO_LIST(1, 3));
    return as_result(builder, original, move_dimension(builder, each, 1, rank + 1));
}

/* One reduce that sums several arrays, each by itself. */
static hlo_instructions sum_each(hlo_builder *builder, hlo_instructions arrays, hlo_list dimensions)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_instructions operands = {0}, sums = {0};
    if (arrays.count == 1) {
        PUSH(memory, &sums, hlo_reduce(builder, HLO_ADD, arrays.items[0], dimensions));
        return sums;
    }
    hlo_instruction *zero = hlo_scalar_bits(builder, hlo_type_of(arrays.items[0]), 0);
    hlo_builder inner = hlo_builder_for_new(builder, "add_each");
    for (int i = 0; i < 2 * arrays.count; i++) {
        hlo_parameter(&inner, zero->shape);
        PUSH(memory, &operands, i < arrays.count ? arrays.items[i] : zero);
    }
    hlo_instruction *const *parameters = inner.computation->parameters.items;
    for (int i = 0; i < arrays.count; i++)
        PUSH(memory, &sums, hlo_add(&inner, parameters[i], parameters[arrays.count + i]));
    inner.computation->root = hlo_tuple(&inner, sums);

    hlo_instruction *reduce = hlo_build(
        builder,
        &(hlo_request){
            HLO_REDUCE, operands, {&inner.computation, 1}, .attributes.dimensions = dimensions});
    for (int i = 0; i < arrays.count; i++)
        sums.items[i] = hlo_element(builder, reduce, i);
    return sums;
}

/* The first of the last spatial dimensions whose results one thread can keep the sums of. */
static int first_unrolled(const hlo_instruction *convolution)
{
    enum { MOST_SUMS = 9 };
    int first = hlo_rank(convolution) - 2;
    for (int64_t sums = 1; first > 0 && sums * places_along(convolution, first - 1) <= MOST_SUMS;)
        sums *= places_along(convolution, --first);
    return first;
}

/* The input as each result along the unrolled dimensions sees it, in their row-major order. Each is
 * [the results along the other dimensions..., the input's own dimensions], with a tap of the window
 * in the place of each pixel. Each has padding of its own, which fusion then has no cause to store.
 */
static hlo_instructions shifted_inputs(hlo_builder *builder, const hlo_instruction *convolution,
                                       int unrolled)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_list spatial = convolution->attributes->labels[0].spatial;
    int64_t count = 1;
    for (int i = unrolled; i < spatial.count; i++)
        count *= places_along(convolution, i);

    hlo_instructions inputs = {0};
    while (inputs.count < count) {
        hlo_instruction *input = hlo_operand(convolution, 0);
        int64_t rest = inputs.count;
        for (int i = spatial.count - 1; i >= unrolled; rest /= places_along(convolution, i--)) {
            const window_axis axis = axis_of(convolution, i);
            const int64_t first = rest % places_along(convolution, i) * axis.stride;
            input = pad_for_window(builder, input, spatial.items[i], axis);
            input = take_every(builder, input, spatial.items[i], first, axis.dilation, axis.taps);
        }
        for (int i = 0; i < unrolled; i++) {
            const window_axis axis = axis_of(convolution, i);
            const int64_t along = i + spatial.items[i];
            input = sliding_windows(builder, pad_for_window(builder, input, along, axis), along,
                                    axis, places_along(convolution, i));
            input = move_dimension(builder, input, along, i);
        }
        PUSH(memory, &inputs, input);
    }
    return inputs;
}

/* A sum of products, which all the device's threads share as a row or column reduction does. The
 * terms lie as the input does, so this suits any layout. Neighbouring results are one reduce, and
 * so read the images once between them. Each group must have one image, as a depthwise kernel's
 * gradient has. */
hlo_instruction *as_reduce(hlo_builder *builder, const hlo_instruction *original)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_attributes *attributes = original->attributes;
    const hlo_convolution_labels *labels = attributes->labels;
    const int64_t groups = attributes->batch_group_count, outputs = outputs_of_group(original);
    const hlo_list places = hlo_list_pick(memory, hlo_sizes(original), labels[2].spatial);
    if (attributes->feature_group_count > 1 || hlo_size(original, labels[2].batch) > 1 ||
        outputs > SMALL_GROUP || hlo_list_product(places) >= index_depth(original))
        return NULL;

    /* The terms are [output of the group, results that are not unrolled..., the input's own]. */
    const int unrolled = first_unrolled(original), own = 1 + unrolled, rank = hlo_rank(original);
    const hlo_type type = hlo_accumulator_type(original);
    hlo_instructions terms = shifted_inputs(builder, original, unrolled);
    const hlo_list sizes = hlo_list_join(memory, HLO_LIST(outputs), hlo_sizes(terms.items[0]));
    int64_t positions[MOST_SPATIAL_DIMENSIONS + 3];
    positions[labels[1].batch] = own + labels[0].batch;
    positions[labels[1].feature] = own + labels[0].feature;
    for (int i = 0; i < places.count; i++)
        positions[labels[1].spatial.items[i]] = own + labels[0].spatial.items[i];
    positions[rank] = 0;
    hlo_instruction *kernel = split_dimension(builder, unreversed_kernel(builder, original),
                                              labels[1].batch, HLO_LIST(groups, outputs));
    kernel = hlo_convert(builder, move_dimension(builder, kernel, labels[1].batch + 1, rank), type);
    kernel = hlo_broadcast(builder, kernel, sizes, (hlo_list){positions, rank + 1});
    FOR_EACH (term, &terms) {
        hlo_instruction *input = hlo_broadcast(builder, hlo_convert(builder, *term, type), sizes,
                                               hlo_list_range(memory, 1, sizes.count));
        *term = hlo_multiply(builder, input, kernel);
    }

    const hlo_list kept =
        hlo_list_join(memory, hlo_list_range(memory, 0, own), HLO_LIST(own + labels[0].batch));
    const hlo_instructions sums =
        sum_each(builder, terms, hlo_list_others(memory, sizes.count, kept));
    FOR_EACH (sum, &sums)
        *sum = split_dimension(builder, *sum, own, HLO_LIST(1, groups));
    hlo_instruction *result =
        move_dimension(builder, hlo_concatenate(builder, sums, own), 0, own + 1);
    const hlo_list image = hlo_list_join(memory, hlo_list_join(memory, HLO_LIST(1), places),
                                         HLO_LIST(groups * outputs));
    return as_result(builder, original, hlo_reshape(builder, result, image));
}

/* Neighbouring groups become one that fills a tile, and whose pixels are whole copies. It makes the
 * gradient for every pair of those groups, and the pairs of a group with itself are kept. */
static hlo_instruction *merge_groups(hlo_builder *builder, const hlo_instruction *original,
                                     int64_t most_features)
{
    const hlo_convolution_labels *labels = &original->attributes->labels[2];
    const int64_t groups = original->attributes->batch_group_count;
    const int64_t images = hlo_size(original, labels->batch), outputs = outputs_of_group(original);
    const int64_t merged = greatest_divisor(groups, most_features / maximum(images, outputs));

    /* With the features first, a depthwise kernel's gradient is only a reduction of rows. */
    if (merged <= 1 ||
        (images * outputs == 1 && original->attributes->labels[0].batch != hlo_rank(original) - 1))
        return NULL;

    arena *memory = hlo_builder_memory(builder);
    hlo_request request = {HLO_CONVOLUTION, original->operands, .shape = original->shape,
                           .attributes = *original->attributes};
    request.attributes.batch_group_count = groups / merged;
    const int rank = labels->spatial.count;
    hlo_instruction *pairs = hlo_transpose(
        builder, hlo_build(builder, &request),
        hlo_list_join(memory, labels->spatial, HLO_LIST(labels->batch, labels->feature)));

    /* [spatial..., image, wide group, pair, output], of which the diagonal is a strided slice. */
    pairs = split_dimension(builder, pairs, rank + 1, HLO_LIST(groups / merged, merged, outputs));
    pairs = split_dimension(builder, pairs, rank, HLO_LIST(merged, images));
    pairs = join_dimensions(builder, move_dimension(builder, pairs, rank, rank + 2), rank + 2, 2);
    hlo_instruction *result = take_every(builder, pairs, rank + 2, 0, merged + 1, merged);
    result = join_dimensions(builder, result, rank + 1, 3);
    return as_result(builder, original, move_dimension(builder, result, rank, 0));
}

hlo_instruction *with_merged_groups(hlo_builder *builder, const hlo_instruction *original)
{
    return merge_groups(builder, original, 64);
}

/* Fans make a tile wide enough with fewer, and so less is multiplied in vain. */
hlo_instruction *with_fewer_merged_groups(hlo_builder *builder, const hlo_instruction *original)
{
    return merge_groups(builder, original, 32);
}
