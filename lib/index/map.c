#include "index/map.h"

#include "base/integer.h"
#include "hlo/query.h"

#include <assert.h>
#include <math.h>

typedef const index_expression *expression;

/* A read being worked out, dimension by dimension. */
typedef struct {
    index_context *context;
    const hlo_instruction *array;
    expression at[HLO_MAX_RANK];
    expression condition;
} draft;

static void start(draft *read, index_context *context, const hlo_instruction *array)
{
    read->context = context;
    read->array = array;
    read->condition = index_constant(context, 1);
    for (int i = 0; i < hlo_rank(array); i++)
        read->at[i] = index_constant(context, 0);
}

static index_read finish(const draft *read)
{
    return (index_read){read->array, index_point_of(read->context, read->at, hlo_rank(read->array)),
                        read->condition};
}

static void require_below(draft *read, expression x, int64_t count)
{
    read->condition =
        index_both(read->context, read->condition, index_below(read->context, x, count));
}

/* Reads at a position that may be outside the array, or between its elements, which lie `spacing`
 * apart. */
static void place(draft *read, int64_t dimension, expression position, int64_t spacing)
{
    index_context *context = read->context;
    const int64_t size = hlo_size(read->array, dimension);
    require_below(read, index_modulo(context, position, spacing), 1);
    position = index_divide(context, position, spacing);
    require_below(read, position, size);
    read->at[dimension] = index_confine(context, position, size);
}

/* Spreads one offset over some dimensions of an array. */
static void spread(index_context *context, expression *at, hlo_list sizes, hlo_list dimensions,
                   expression offset)
{
    const hlo_list picked = hlo_list_pick(context->memory, sizes, dimensions);
    const index_point *digits = index_delinearize(context, offset, picked);
    for (int i = 0; i < dimensions.count; i++)
        at[dimensions.items[i]] = digits->items[i];
}

/* Movement */

/* The start along one dimension of a dynamic slice or update, whose window has that size. A
 * constant shows the window's alignment, which wide accesses need. */
static expression dynamic_start(index_context *context, const hlo_instruction *instruction,
                                int dimension, int64_t size)
{
    const int first_start = instruction->operands.count - hlo_rank(instruction);
    const hlo_instruction *start = hlo_operand(instruction, first_start + dimension);
    const int64_t last = hlo_size(hlo_operand(instruction, 0), dimension) - size;
    const double known = hlo_splat_value(start);
    if (isnan(known))
        return index_element(context, start, index_point_of(context, NULL, 0), 0, last);
    return index_constant(context, (int64_t)fmin(fmax(known, 0), (double)last));
}

/* The coordinate that an operation which maps each dimension by itself reads. */
static expression moved_coordinate(index_context *context, const hlo_instruction *instruction,
                                   const index_point *point, int dimension)
{
    const hlo_attributes *attributes = instruction->attributes;
    const int64_t size = hlo_size(hlo_operand(instruction, 0), dimension);
    switch (instruction->opcode) {
    case HLO_BROADCAST:
        return size == 1 ? index_constant(context, 0)
                         : point->items[attributes->dimensions.items[dimension]];
    case HLO_TRANSPOSE: return point->items[hlo_list_find(attributes->dimensions, dimension)];
    case HLO_REVERSE:
        if (hlo_list_find(attributes->dimensions, dimension) < 0)
            return point->items[dimension];
        return index_affine(context, -1, point->items[dimension], size - 1);
    case HLO_SLICE:
        return index_affine(context, attributes->strides.items[dimension], point->items[dimension],
                            attributes->starts.items[dimension]);
    default:
        assert(instruction->opcode == HLO_DYNAMIC_SLICE);
        return index_combine(
            context, 1, point->items[dimension],
            dynamic_start(context, instruction, dimension, hlo_size(instruction, dimension)));
    }
}

static void read_padded(draft *read, const hlo_attributes *pad, const index_point *point)
{
    for (int i = 0; i < point->count; i++)
        place(read, i, index_affine(read->context, 1, point->items[i], -pad->padding_low.items[i]),
              pad->padding_interior.items[i] + 1);
}

static void read_update(draft *read, const hlo_instruction *instruction, const index_point *point)
{
    for (int i = 0; i < point->count; i++) {
        expression first = dynamic_start(read->context, instruction, i, hlo_size(read->array, i));
        place(read, i, index_combine(read->context, -1, first, point->items[i]), 1);
    }
}

static index_reads concatenate_reads(index_context *context, const hlo_instruction *instruction,
                                     const index_point *point)
{
    const int64_t along = instruction->attributes->dimensions.items[0];
    index_reads reads = {0};
    int64_t offset = 0;
    FOR_EACH (part, &instruction->operands) {
        draft read;
        start(&read, context, *part);
        for (int i = 0; i < point->count; i++)
            place(&read, i, index_affine(context, 1, point->items[i], i == along ? -offset : 0), 1);
        PUSH(context->memory, &reads, finish(&read));
        offset += hlo_size(*part, along);
    }
    return reads;
}

/* Gather and scatter: from a point of the gathered result or of the updates, to the operand. A
 * gather clamps each window into the operand; a scatter drops one that does not fit. */
static void read_indexed(draft *read, const hlo_instruction *instruction,
                         const hlo_instruction *indices, hlo_list sizes, const index_point *point)
{
    index_context *context = read->context;
    const hlo_indexing *indexing = &instruction->attributes->indexing;

    draft index;
    start(&index, context, indices);
    const hlo_list batch = hlo_list_others(context->memory, point->count, indexing->window);
    for (int i = 0; i < batch.count; i++)
        index.at[i + (i >= indexing->index_vector_dimension)] = point->items[batch.items[i]];
    for (int i = 0; i < indexing->operand_batching.count; i++)
        read->at[indexing->operand_batching.items[i]] =
            index.at[indexing->indices_batching.items[i]];

    const hlo_list dropped =
        hlo_list_join(context->memory, indexing->collapsed, indexing->operand_batching);
    const hlo_list windowed = hlo_list_others(context->memory, hlo_rank(read->array), dropped);
    for (int i = 0; i < windowed.count; i++)
        read->at[windowed.items[i]] = point->items[indexing->window.items[i]];

    for (int i = 0; i < indexing->start_index_map.count; i++) {
        const int64_t dimension = indexing->start_index_map.items[i];
        const int in_window = hlo_list_find(windowed, dimension);
        const int64_t extent = in_window < 0 ? 1 : sizes.items[indexing->window.items[in_window]];
        const int64_t last = hlo_size(read->array, dimension) - extent;
        if (indexing->index_vector_dimension < hlo_rank(indices))
            index.at[indexing->index_vector_dimension] = index_constant(context, i);
        const index_point *where = finish(&index).point;
        if (instruction->opcode == HLO_SCATTER)
            require_below(read, index_element(context, indices, where, -1, last + 1), last + 1);
        expression first = index_element(context, indices, where, 0, last);
        read->at[dimension] = index_combine(context, 1, first, read->at[dimension]);
    }
}

/* Reductions */

bool index_is_reduction(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_REDUCE || instruction->opcode == HLO_REDUCE_WINDOW ||
           instruction->opcode == HLO_DOT || instruction->opcode == HLO_CONVOLUTION;
}

int64_t index_window_phases(const hlo_window *window, int number)
{
    const bool is_dense =
        window->strides.items[number] == 1 && window->window_dilations.items[number] == 1;
    return is_dense ? window->base_dilations.items[number] : 1;
}

int64_t index_phases(const hlo_instruction *convolution, int number)
{
    const hlo_attributes *attributes = convolution->attributes;
    const int64_t phases = index_window_phases(&attributes->window, number);
    const int64_t places = hlo_size(convolution, attributes->labels[2].spatial.items[number]);
    return places % phases ? 1 : phases;
}

bool index_has_features_first(const hlo_instruction *convolution)
{
    const hlo_convolution_labels *input = &convolution->attributes->labels[0];
    return input->spatial.count && input->feature < input->spatial.items[0];
}

hlo_list index_step_sizes(const hlo_instruction *convolution, int64_t sizes[HLO_MAX_RANK])
{
    const hlo_attributes *attributes = convolution->attributes;
    const hlo_list window = attributes->window.sizes;
    const bool is_first = index_has_features_first(convolution);
    sizes[is_first ? 0 : window.count] =
        hlo_size(hlo_operand(convolution, 1), attributes->labels[1].feature);
    for (int i = 0; i < window.count; i++)
        sizes[is_first + i] = ceiling_divide(window.items[i], index_phases(convolution, i));
    return (hlo_list){sizes, window.count + 1};
}

int64_t index_depth(const hlo_instruction *reduction)
{
    const hlo_attributes *attributes = reduction->attributes;
    if (reduction->opcode == HLO_REDUCE_WINDOW)
        return hlo_list_product(attributes->window.sizes);
    int64_t sizes[HLO_MAX_RANK];
    if (reduction->opcode == HLO_CONVOLUTION)
        return hlo_list_product(index_step_sizes(reduction, sizes));

    const hlo_list reduced =
        reduction->opcode == HLO_DOT ? attributes->contracting[0] : attributes->dimensions;
    int64_t depth = 1;
    FOR_EACH (dimension, &reduced)
        depth *= hlo_size(hlo_operand(reduction, 0), *dimension);
    return depth;
}

static void read_reduced(draft *read, hlo_list reduced, const index_point *point, expression step)
{
    /* Steps go through memory in order, however the dimensions were listed. */
    const hlo_list kept = hlo_list_others(read->context->memory, hlo_rank(read->array), reduced);
    reduced = hlo_list_others(read->context->memory, hlo_rank(read->array), kept);
    for (int i = 0; i < kept.count; i++)
        read->at[kept.items[i]] = point->items[i];
    spread(read->context, read->at, hlo_sizes(read->array), reduced, step);
}

/* Reads under position `tap` of a window, along the window's dimension `number`. */
static void place_in_window(draft *read, int64_t dimension, const hlo_window *window, int number,
                            expression coordinate, expression tap)
{
    expression first = index_affine(read->context, window->strides.items[number], coordinate,
                                    -window->padding_low.items[number]);
    place(read, dimension,
          index_combine(read->context, window->window_dilations.items[number], tap, first),
          window->base_dilations.items[number]);
}

static void read_window(draft *read, const hlo_window *window, const index_point *point,
                        expression step)
{
    const index_point *taps = index_delinearize(read->context, step, window->sizes);
    for (int i = 0; i < point->count; i++)
        place_in_window(read, i, window, i, point->items[i], taps->items[i]);
}

static void read_dot(draft *read, const hlo_instruction *dot, int side, const index_point *point,
                     expression step)
{
    const hlo_list batch = dot->attributes->batch[side];
    const hlo_list free_dimensions = hlo_dot_free_dimensions(read->context->memory, dot, side);
    const int first_free = side == 0 ? batch.count : point->count - free_dimensions.count;
    for (int i = 0; i < batch.count; i++)
        read->at[batch.items[i]] = point->items[i];
    for (int i = 0; i < free_dimensions.count; i++)
        read->at[free_dimensions.items[i]] = point->items[first_free + i];
    spread(read->context, read->at, hlo_sizes(read->array), dot->attributes->contracting[side],
           step);
}

static const index_point *step_digits(index_context *context, const hlo_instruction *convolution,
                                      expression step)
{
    int64_t sizes[HLO_MAX_RANK];
    return index_delinearize(context, step, index_step_sizes(convolution, sizes));
}

index_tap index_tap_of(index_context *context, const hlo_instruction *convolution, int number,
                       const index_point *point, const index_expression *step)
{
    const hlo_window *window = &convolution->attributes->window;
    const int64_t phases = index_phases(convolution, number);
    expression coordinate = point->items[convolution->attributes->labels[2].spatial.items[number]];
    expression count = step_digits(context, convolution, step)
                           ->items[index_has_features_first(convolution) + number];

    /* The first tap that meets an element is at the next multiple of the phases. */
    expression ahead = index_affine(context, window->strides.items[number], coordinate,
                                    phases - 1 - window->padding_low.items[number]);
    expression first = index_affine(context, -1, index_modulo(context, ahead, phases), phases - 1);
    index_tap found = {.tap = index_combine(context, phases, count, first)};
    found.position = index_combine(context, window->window_dilations.items[number], count,
                                   index_divide(context, ahead, phases));
    return found;
}

static void place_tap(draft *read, const hlo_instruction *convolution, int side, int number,
                      index_tap found)
{
    const hlo_window *window = &convolution->attributes->window;
    const int64_t dimension = convolution->attributes->labels[side].spatial.items[number];
    const int64_t size = window->sizes.items[number];
    if (side == 0) {
        require_below(read, found.tap, size);
        place(read, dimension, found.position,
              window->base_dilations.items[number] / index_phases(convolution, number));
        return;
    }
    expression tap = index_confine(read->context, found.tap, size);
    read->at[dimension] =
        window->reversals.items[number] ? index_affine(read->context, -1, tap, size - 1) : tap;
}

static void read_convolution(draft *read, const hlo_instruction *convolution, int side,
                             const index_point *point, expression step)
{
    index_context *context = read->context;
    const hlo_attributes *attributes = convolution->attributes;
    const hlo_convolution_labels *own = &attributes->labels[side], *result = &attributes->labels[2];
    const index_point *digits = step_digits(context, convolution, step);
    expression channel =
        digits->items[index_has_features_first(convolution) ? 0 : digits->count - 1];
    expression feature = point->items[result->feature];
    for (int i = 0; i < own->spatial.count; i++)
        place_tap(read, convolution, side, i, index_tap_of(context, convolution, i, point, step));
    if (side == 1) {
        read->at[own->batch] = feature;
        read->at[own->feature] = channel;
        return;
    }
    const int64_t channels = hlo_size(hlo_operand(convolution, 1), attributes->labels[1].feature);
    const int64_t features = hlo_size(convolution, result->feature);
    expression feature_group =
        index_divide(context, feature, features / attributes->feature_group_count);
    expression batch_group =
        index_divide(context, feature, features / attributes->batch_group_count);
    read->at[own->feature] = index_combine(context, channels, feature_group, channel);
    read->at[own->batch] = index_combine(context, hlo_size(convolution, result->batch), batch_group,
                                         point->items[result->batch]);
}

/* The maps */

hlo_list index_sizes(const hlo_instruction *instruction)
{
    const hlo_shape *shape = instruction->shape;
    return (hlo_is_tuple(shape) ? shape->elements.items[0] : shape)->sizes;
}

/* How many operands are read as data, and not as start indices or initial values. */
static int data_operand_count(const hlo_instruction *instruction)
{
    switch (instruction->opcode) {
    case HLO_GATHER:
    case HLO_DYNAMIC_SLICE: return 1;
    case HLO_DYNAMIC_UPDATE_SLICE: return 2;
    case HLO_REDUCE:
    case HLO_REDUCE_WINDOW: return instruction->operands.count / 2;
    default: return instruction->operands.count;
    }
}

static index_read read_of(index_context *context, const hlo_instruction *instruction, int position,
                          const index_point *point, expression step)
{
    const hlo_instruction *array = hlo_operand(instruction, position);
    const hlo_attributes *attributes = instruction->attributes;
    const hlo_opcode opcode = instruction->opcode;
    if (hlo_opcode_is(opcode, HLO_ELEMENTWISE) || opcode == HLO_GET_TUPLE_ELEMENT ||
        (opcode == HLO_DYNAMIC_UPDATE_SLICE && position == 0))
        return (index_read){array, point, index_constant(context, 1)};
    if (opcode == HLO_RESHAPE) {
        expression offset = index_linearize(context, point, hlo_sizes(instruction));
        point = index_delinearize(context, offset, hlo_sizes(array));
        return (index_read){array, point, index_constant(context, 1)};
    }

    draft read;
    start(&read, context, array);
    switch (opcode) {
    case HLO_PAD:
        if (position == 0)
            read_padded(&read, attributes, point);
        break;
    case HLO_DYNAMIC_UPDATE_SLICE: read_update(&read, instruction, point); break;
    case HLO_GATHER:
        read_indexed(&read, instruction, hlo_operand(instruction, 1), hlo_sizes(instruction),
                     point);
        break;
    case HLO_REDUCE: read_reduced(&read, attributes->dimensions, point, step); break;
    case HLO_REDUCE_WINDOW: read_window(&read, &attributes->window, point, step); break;
    case HLO_DOT: read_dot(&read, instruction, position, point, step); break;
    case HLO_CONVOLUTION: read_convolution(&read, instruction, position, point, step); break;
    default:
        for (int i = 0; i < hlo_rank(array); i++)
            read.at[i] = moved_coordinate(context, instruction, point, i);
    }
    return finish(&read);
}

index_reads index_reads_of(index_context *context, const hlo_instruction *instruction,
                           const index_point *point, const index_expression *step)
{
    if (instruction->opcode == HLO_CONCATENATE)
        return concatenate_reads(context, instruction, point);
    const int count = data_operand_count(instruction);
    const index_reads reads = {NEW_ARRAY(context->memory, index_read, count), count, count};
    for (int i = 0; i < count; i++)
        reads.items[i] = read_of(context, instruction, i, point, step);
    return reads;
}

int index_target_count(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_SCATTER ? instruction->operands.count / 2 : 1;
}

const hlo_instruction *index_update_of(const hlo_instruction *instruction, int number)
{
    return hlo_operand(instruction, instruction->opcode == HLO_SCATTER
                                        ? index_target_count(instruction) + 1 + number
                                        : 1);
}

index_read index_target_of(index_context *context, const hlo_instruction *instruction,
                           const index_point *point)
{
    const hlo_list sizes = hlo_sizes(index_update_of(instruction, 0));
    draft write;
    start(&write, context, hlo_operand(instruction, 0));
    if (instruction->opcode == HLO_SCATTER)
        read_indexed(&write, instruction, hlo_operand(instruction, index_target_count(instruction)),
                     sizes, point);
    else
        for (int i = 0; i < point->count; i++)
            write.at[i] = index_combine(context, 1, point->items[i],
                                        dynamic_start(context, instruction, i, sizes.items[i]));
    return finish(&write);
}

/* Limits */

expression index_limited(index_context *context, hlo_limit limit, const index_point *point)
{
    return index_modulo(context, index_divide(context, point->items[limit.dimension], limit.stride),
                        limit.period);
}

bool index_is_digit(expression x, expression variable, index_digit *digit)
{
    if (x == variable) {
        *digit = (index_digit){1, variable->high + 1};
        return true;
    }
    REQUIRE((x->kind == INDEX_QUOTIENT || x->kind == INDEX_REMAINDER) &&
            index_is_digit(x->operand, variable, digit) && digit->period % x->constant == 0);
    digit->stride *= x->kind == INDEX_QUOTIENT ? x->constant : 1;
    digit->period = x->kind == INDEX_QUOTIENT ? digit->period / x->constant : x->constant;
    return true;
}

/* Matrices */

/* Of a convolution's result, whose width comes just before its features. The sides of a patch
 * divide the image's, and it has to be worth a copy of its own. */
static int64_t strip_width(const hlo_instruction *convolution)
{
    enum { NARROWEST = 8, WIDEST = 32, WANTED_STRIPS = 8, SMALLEST_PATCH = 64 };
    const hlo_convolution_labels *labels = &convolution->attributes->labels[2];
    const hlo_list needed = convolution->attributes->needed;
    const int last = labels->spatial.count - 1, across = hlo_rank(convolution) - 2;
    if (last < 1 || labels->spatial.items[last] != across ||
        labels->spatial.items[last - 1] != across - 1 || labels->feature != across + 1)
        return 0;
    const int64_t width = hlo_size(convolution, across) / index_phases(convolution, last);
    const int64_t height = hlo_size(convolution, across - 1) / index_phases(convolution, last - 1);
    const int64_t strip =
        common_divisor(width, clamp(next_power_of_two(width / WANTED_STRIPS), NARROWEST, WIDEST));
    if (strip < NARROWEST || strip == width || strip * height % SMALLEST_PATCH)
        return 0;
    for (int i = 0; i < hlo_limit_count(needed); i++)
        if (hlo_limit_at(needed, i).dimension == across)
            return strip;
    return 0;
}

bool index_as_matrix(arena *memory, const hlo_instruction *instruction, index_matrix *matrix)
{
    const hlo_attributes *attributes = instruction->attributes;
    const int rank = hlo_rank(instruction);
    matrix->strip = instruction->opcode == HLO_CONVOLUTION ? strip_width(instruction) : 0;
    if (instruction->opcode == HLO_DOT) {
        const int first_column = rank - hlo_dot_free_dimensions(memory, instruction, 1).count;
        matrix->batch = hlo_list_range(memory, 0, attributes->batch[0].count);
        matrix->rows = hlo_list_range(memory, matrix->batch.count, first_column);
        matrix->columns = hlo_list_range(memory, first_column, rank);
    } else if (instruction->opcode == HLO_CONVOLUTION) {
        matrix->batch = HLO_NO_LIST;
        matrix->columns = hlo_list_copy(memory, HLO_LIST(attributes->labels[2].feature));
        matrix->rows = hlo_list_others(memory, rank, matrix->columns);
    } else {
        return false;
    }
    const hlo_list sizes = hlo_sizes(instruction);
    matrix->batch_count = hlo_list_product(hlo_list_pick(memory, sizes, matrix->batch));
    matrix->row_count = hlo_list_product(hlo_list_pick(memory, sizes, matrix->rows));
    matrix->column_count = hlo_list_product(hlo_list_pick(memory, sizes, matrix->columns));
    if (instruction->opcode == HLO_CONVOLUTION) {
        matrix->batch_count = attributes->feature_group_count * attributes->batch_group_count;
        matrix->column_count /= matrix->batch_count;
        for (int i = 0; i < rank - 2; i++) {
            matrix->batch_count *= index_phases(instruction, i);
            matrix->row_count /= index_phases(instruction, i);
        }
    }
    return true;
}

int64_t index_term_granule(const hlo_instruction *product)
{
    enum { DEEPEST_STEP_BYTES = 256 };
    return DEEPEST_STEP_BYTES / minimum(hlo_type_bytes(hlo_type_of(hlo_operand(product, 0))),
                                        hlo_type_bytes(hlo_type_of(hlo_operand(product, 1))));
}

bool is_worth_tiling(arena *memory, const hlo_instruction *product, index_matrix *matrix)
{
    enum { SHORTEST_SIDE = 4, SMALLEST_AREA = 128 };
    return index_depth(product) > SHORT_DEPTH && index_as_matrix(memory, product, matrix) &&
           minimum(matrix->row_count, matrix->column_count) >= SHORTEST_SIDE &&
           matrix->row_count * matrix->column_count >= SMALLEST_AREA;
}

/* `sizes` end in a height, a width and a 1. */
static const index_point *down_strips(index_context *context, expression row, hlo_list sizes,
                                      int64_t strip)
{
    const int down = sizes.count - 3, across = down + 1;
    int64_t *cut = COPY_ARRAY(context->memory, sizes.items, sizes.count);
    cut[down] = sizes.items[across] / strip;
    cut[across] = sizes.items[down];
    cut[across + 1] = strip;
    const index_point *digits = index_delinearize(context, row, (hlo_list){cut, sizes.count});
    expression *at = COPY_ARRAY(context->memory, digits->items, digits->count);
    at[down] = digits->items[across];
    at[across] = index_combine(context, strip, digits->items[down], digits->items[across + 1]);
    at[across + 1] = context->zero;
    return index_point_of(context, at, sizes.count);
}

/* The batch is [phases..., group]. */
static const index_point *convolution_point(index_context *context, const hlo_instruction *product,
                                            const index_matrix *matrix, expression batch,
                                            expression row, expression column)
{
    const hlo_convolution_labels *labels = &product->attributes->labels[2];
    const int64_t groups = hlo_size(product, labels->feature) / matrix->column_count;
    int64_t phases[HLO_MAX_RANK], rows[HLO_MAX_RANK];
    const int rank = hlo_rank(product);
    for (int i = 0; i < rank; i++) {
        const int number = hlo_list_find(labels->spatial, i);
        phases[i] = number < 0 ? 1 : index_phases(product, number);
        rows[i] = i == labels->feature ? 1 : hlo_size(product, i) / phases[i];
    }
    const index_point *phase =
        index_delinearize(context, index_divide(context, batch, groups), (hlo_list){phases, rank});
    const index_point *in_phase =
        matrix->strip ? down_strips(context, row, (hlo_list){rows, rank}, matrix->strip)
                      : index_delinearize(context, row, (hlo_list){rows, rank});
    expression at[HLO_MAX_RANK];
    for (int i = 0; i < rank; i++)
        at[i] = index_combine(context, phases[i], in_phase->items[i], phase->items[i]);
    at[labels->feature] =
        index_combine(context, matrix->column_count, index_modulo(context, batch, groups), column);
    return index_point_of(context, at, rank);
}

const index_point *index_matrix_point(index_context *context, const hlo_instruction *product,
                                      const index_matrix *matrix, const index_expression *batch,
                                      const index_expression *row, const index_expression *column)
{
    if (product->opcode == HLO_CONVOLUTION)
        return convolution_point(context, product, matrix, batch, row, column);
    expression at[HLO_MAX_RANK];
    spread(context, at, hlo_sizes(product), matrix->batch, batch);
    spread(context, at, hlo_sizes(product), matrix->rows, row);
    spread(context, at, hlo_sizes(product), matrix->columns, column);
    return index_point_of(context, at, hlo_rank(product));
}
