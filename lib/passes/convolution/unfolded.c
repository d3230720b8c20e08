/* The form for a kernel that is larger than its images, and has its taps last, as PyTorch has it.
 * An implicit GEMM would have it transposed first. A plain product reads or writes it as it lies,
 * and leaves the taps to a copy on the side of the images. */
#include "hlo/query.h"
#include "passes/convolution/parts.h"

static hlo_instruction *multiply(hlo_builder *builder, const hlo_instruction *original,
                                 hlo_instruction *kernel, int64_t depth, hlo_instruction *images)
{
    const hlo_attributes *attributes = original->attributes;
    const hlo_shape *shape = hlo_shape_with_type(hlo_builder_memory(builder), original->shape,
                                                 hlo_accumulator_type(original));
    return hlo_build(
        builder,
        &(hlo_request){
            HLO_DOT, HLO_OPERANDS(kernel, images), .shape = shape,
            .attributes = {.contracting = {HLO_LIST(depth), HLO_LIST(hlo_rank(images) - 1)},
                           .precision = {attributes->precision[1], attributes->precision[0]},
                           .algorithm = attributes->algorithm}});
}

/* All that lies under each result's window is copied, in the order of the kernel's weights. */
static hlo_instruction *by_patches(hlo_builder *builder, const hlo_instruction *original)
{
    arena *memory = hlo_builder_memory(builder);
    const convolution_parts parts = take_apart(builder, original);
    const int rank = parts.rank;
    hlo_instruction *patches = parts.input;
    hlo_list places = HLO_LIST(0), depth = HLO_LIST(2 * (int64_t)rank + 1);
    for (int i = 0; i < rank; i++) {
        const int along = 1 + 2 * i;
        patches = sliding_windows(builder, pad_for_window(builder, patches, along, parts.axes[i]),
                                  along, parts.axes[i], places_along(original, i));
        places = hlo_list_join(memory, places, HLO_LIST(along));
        depth = hlo_list_join(memory, depth, HLO_LIST(along + 1));
    }
    patches = permute(builder, patches, hlo_list_join(memory, places, depth));
    patches = with_aligned_rows(builder, join_dimensions(builder, patches, rank + 1, rank + 1));

    const hlo_list order =
        hlo_list_join(memory, HLO_LIST(rank + 1, rank), hlo_list_range(memory, 0, rank));
    hlo_instruction *kernel =
        join_dimensions(builder, permute(builder, parts.kernel, order), 1, rank + 1);
    if (is_kernel_gradient(original))
        kernel = with_aligned_rows(builder, kernel);
    hlo_instruction *sums = multiply(builder, original, kernel, 1, patches);
    return as_result(builder, original, move_dimension(builder, sums, 0, rank + 1));
}

/* The gradient of an input has the kernel's features the other way round, and its taps reversed.
 * Each pixel is multiplied by every tap, and each result is the sum of what its window's pixels
 * made. `stored` is the kernel as [input features, output features, taps...]. */
static hlo_instruction *by_terms(hlo_builder *builder, const hlo_instruction *original,
                                 hlo_instruction *stored)
{
    arena *memory = hlo_builder_memory(builder);
    const convolution_parts parts = take_apart(builder, original);
    const int rank = parts.rank;
    hlo_list flipped = HLO_NO_LIST, reversed = HLO_NO_LIST;
    if (stored->opcode == HLO_REVERSE && hlo_list_find(stored->attributes->dimensions, 0) < 0 &&
        hlo_list_find(stored->attributes->dimensions, 1) < 0) {
        flipped = stored->attributes->dimensions;
        stored = hlo_operand(stored, 0);
    }
    const hlo_list reversals = original->attributes->window.reversals;
    for (int i = 0; i < rank; i++)
        if ((hlo_list_find(flipped, 2 + i) >= 0) != (i < reversals.count && reversals.items[i]))
            reversed = hlo_list_join(memory, reversed, HLO_LIST(1 + i));

    /* The terms are [output features, taps..., batch, spatial...]. */
    hlo_instruction *terms = multiply(builder, original, stored, 0, parts.input);
    terms = hlo_reverse(builder, hlo_unary(builder, HLO_OPT_BARRIER, terms), reversed);
    for (int i = 0; i < rank; i++) {
        terms = sum_shifted(builder, terms, 1, hlo_rank(terms) - rank + i, parts.axes[i],
                            places_along(original, i));
        terms = join_dimensions(builder, terms, 0, 2);
    }
    return as_result(builder, original, move_dimension(builder, terms, 0, rank + 1));
}

hlo_instruction *with_kernel_in_place(hlo_builder *builder, const hlo_instruction *original)
{
    enum { MOST_SHIFTED_TAPS = 27 }; /* since each is code of its own */
    arena *memory = hlo_builder_memory(builder);
    const hlo_attributes *attributes = original->attributes;
    const int64_t outputs = outputs_of_group(original), inputs = inputs_of_group(original);
    const int64_t taps = hlo_list_product(attributes->window.sizes);
    const int64_t rows = hlo_element_count(original->shape) / outputs;
    if (attributes->feature_group_count * attributes->batch_group_count > 1 || taps == 1)
        return NULL;
    if (is_kernel_gradient(original))
        return inputs * taps <= outputs && rows > hlo_size(original, attributes->labels[2].batch)
                   ? by_patches(builder, original)
                   : NULL;

    hlo_instruction *stored = hlo_operand(original, 1);
    hlo_convolution_labels labels = attributes->labels[1];
    for (; stored->opcode == HLO_TRANSPOSE; stored = hlo_operand(stored, 0))
        relabel(memory, &labels, hlo_list_inverse(memory, stored->attributes->dimensions));
    if (!hlo_list_is_range(labels.spatial, 2))
        return NULL;
    if (labels.batch == 0)
        return rows <= outputs ? by_patches(builder, original) : NULL;
    const int64_t pixels = hlo_element_count(hlo_operand(original, 0)->shape) / inputs;
    return pixels <= inputs && taps <= MOST_SHIFTED_TAPS ? by_terms(builder, original, stored)
                                                         : NULL;
}
