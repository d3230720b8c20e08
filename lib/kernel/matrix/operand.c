#include "kernel/matrix/operand.h"

#include "base/integer.h"
#include "cost/cost.h"
#include "hlo/query.h"
#include "kernel/matrix/im2col.h"
#include "target/scope.h"

#include <stdlib.h>

typedef const index_expression *expression;

enum { NARROWEST_COPY_BYTES = 4 };

bool mentions_variable(expression x, expression variable)
{
    if (x == variable)
        return !index_is_constant(variable);
    FOR_EACH (term, &x->terms)
        if (mentions_variable(term->atom, variable))
            return true;
    for (int i = 0; x->point && i < x->point->count; i++)
        if (mentions_variable(x->point->items[i], variable))
            return true;
    return (x->operand && mentions_variable(x->operand, variable)) ||
           (x->other && mentions_variable(x->other, variable));
}

bool moves_with_variable(index_context *context, const hlo_instruction *x, const index_point *point,
                         expression variable)
{
    while (x->opcode == HLO_BROADCAST || x->opcode == HLO_RESHAPE || x->opcode == HLO_TRANSPOSE) {
        point = index_reads_of(context, x, point, NULL).items[0].point;
        x = hlo_operand(x, 0);
    }
    FOR_EACH (coordinate, point)
        if (mentions_variable(*coordinate, variable))
            return true;
    return false;
}

index_reads formula_reads(index_context *context, index_read element)
{
    const hlo_instruction *x = element.array;
    if (!hlo_is_lookup(x))
        return index_reads_of(context, x, element.point, NULL);
    const hlo_instruction *indices = hlo_operand(x, 1);
    expression at[HLO_MAX_RANK];
    for (int i = 0, next = 0; i < hlo_rank(indices); i++)
        at[i] = i == x->attributes->indexing.index_vector_dimension ? context->zero
                                                                    : element.point->items[next++];
    index_reads reads = {0};
    PUSH(context->memory, &reads,
         ((index_read){indices, index_point_of(context, at, hlo_rank(indices)), context->one}));
    return reads;
}

expression place_of_field(index_context *context, const matrix_operand *source, expression element,
                          int field)
{
    const int64_t gap = maximum(source->field_gap, 1);
    return index_combine(
        context, gap * source->packing, index_divide(context, element, gap),
        index_affine(context, 1, index_modulo(context, element, gap), gap * field));
}

index_read operand_read(index_context *context, const matrix_operand *operand, operand_place place)
{
    expression lines[2] = {index_constant(context, 0), index_constant(context, 0)};
    expression *packed = is_packed_along_depth(operand) ? &place.depth : &place.line;
    if (operand->packing > 1)
        *packed = place_of_field(context, operand, *packed, 0);
    lines[operand->side] = place.line;
    const index_point *point = index_matrix_point(context, operand->product, &operand->shape,
                                                  place.batch, lines[0], lines[1]);
    return index_reads_of(context, operand->product, point, place.depth).items[operand->side];
}

/* Copies */

static bool only_moves(const hlo_instruction *instruction)
{
    if (instruction->opcode == HLO_PAD) {
        const hlo_literal *filler = hlo_splat_literal(hlo_operand(instruction, 1));
        return filler && hlo_literal_bits(filler, 0) == 0;
    }
    return hlo_opcode_is(instruction->opcode, HLO_MOVES) &&
           instruction->opcode != HLO_CONCATENATE &&
           instruction->opcode != HLO_DYNAMIC_UPDATE_SLICE;
}

const hlo_instruction *moved_parameter(const hlo_instruction *array)
{
    while (only_moves(array))
        array = hlo_operand(array, 0);
    return array->opcode == HLO_PARAMETER ? array : NULL;
}

operand_source operand_source_at(index_context *context, const matrix_operand *operand,
                                 operand_place place)
{
    return source_of_read(context, operand, operand_read(context, operand, place));
}

index_read read_toward_parameter(index_context *context, const matrix_operand *operand,
                                 index_read read)
{
    if (!operand->is_made_from_parameter)
        return index_reads_of(context, read.array, read.point, NULL).items[0];
    const index_read *next = formula_reads(context, read).items;
    while (!operand->is_made_from_parameter[next->array->id])
        next++;
    return *next;
}

operand_source source_of_read(index_context *context, const matrix_operand *operand,
                              index_read read)
{
    expression condition = read.condition;
    while (read.array != operand->parameter) {
        read = read_toward_parameter(context, operand, read);
        condition = index_both(context, condition, read.condition);
    }
    return (operand_source){index_linearize(context, read.point, hlo_sizes(read.array)), condition};
}

static operand_source source_along_minor(index_context *context, const matrix_operand *operand,
                                         operand_place place, expression minor)
{
    *(operand->is_depth_minor ? &place.depth : &place.line) = minor;
    return operand_source_at(context, operand, place);
}

/* Are the `count` elements from `first` on adjacent, under one condition, and aligned to `width`?
 */
static bool is_run(index_context *context, const matrix_operand *operand, operand_place place,
                   expression first, int64_t count, int width)
{
    const operand_source lead = source_along_minor(context, operand, place, first);
    if (index_alignment(lead.offset) % width || index_constant_term(lead.offset) % width)
        return false;
    for (int i = 1; i < count; i++) {
        const operand_source next =
            source_along_minor(context, operand, place, index_affine(context, 1, first, i));
        if (next.offset != index_affine(context, 1, lead.offset, i) ||
            next.condition != lead.condition)
            return false;
    }
    return true;
}

static int longest_run_bytes(index_context *context, const matrix_operand *operand,
                             operand_place place)
{
    const int64_t count = operand->is_depth_minor ? operand->depth : operand->lines;
    const int size = hlo_type_bytes(operand_type(operand));
    for (int bytes = WIDEST_ACCESS_BYTES; bytes >= maximum(NARROWEST_COPY_BYTES, size);
         bytes /= 2) {
        const int width = bytes / size;
        const int64_t whole = count / width, rest = count % width;
        expression run = index_affine(context, width, index_variable(context, whole), 0);
        if ((!whole || is_run(context, operand, place, run, width, width)) &&
            (!rest ||
             is_run(context, operand, place, index_constant(context, count - rest), rest, width)))
            return bytes;
    }
    return 0;
}

/* A group's features cannot be padded as those of a whole pixel can, so a sector has to do. */
bool suits_tma(const matrix_operand *operand, int64_t run)
{
    enum { SHORTEST_ROW_BYTES = 64, SHORTEST_IN_GROUPS = 32 };
    const hlo_attributes *attributes = operand->product->attributes;
    const bool has_groups = attributes->feature_group_count * attributes->batch_group_count > 1;
    return run * hlo_type_bytes(operand_type(operand)) %
               (has_groups ? SHORTEST_IN_GROUPS : SHORTEST_ROW_BYTES) ==
           0;
}

static bool find_strides(index_context *context, matrix_operand *operand, operand_place place,
                         int64_t run_depth)
{
    operand->run_depth = run_depth;
    expression run = index_variable(context, operand->depth / run_depth);
    const int64_t run_lines = operand->run_lines ? operand->run_lines : operand->lines;
    place.depth = index_variable(context, run_depth);
    if (operand->run_lines)
        place.line = index_variable(context, run_lines);
    expression minor = operand->is_depth_minor ? place.depth : place.line;
    expression major = operand->is_depth_minor ? place.line : place.depth;
    expression member = index_variable(context, maximum(operand->group, 1));
    if (operand->group) {
        major = index_variable(context, (major->high + 1) / operand->group);
        *(operand->is_depth_minor ? &place.line : &place.depth) =
            index_combine(context, operand->group, major, member);
    }
    place.depth = index_combine(context, run_depth, run, place.depth);
    place.line = index_combine(context, run_lines,
                               index_variable(context, operand->lines / run_lines), place.line);
    const operand_source source = operand_source_at(context, operand, place);
    operand->pitch = index_stride(source.offset, major);
    operand->member_pitch = operand->group ? index_stride(source.offset, member) : 0;
    expression rest = index_combine(context, -operand->pitch, major, source.offset);
    rest = index_combine(context, -operand->member_pitch, member, rest);
    rest = index_combine(context, -1, minor, rest);
    REQUIRE(source.condition->low == 1 && !mentions_variable(rest, minor) &&
            !mentions_variable(rest, major) && !mentions_variable(rest, member));
    REQUIRE((run_depth == operand->depth && !operand->run_lines) || !index_is_constant(rest));

    const int unit = WIDEST_ACCESS_BYTES / hlo_type_bytes(operand_type(operand));
    if (operand->is_depth_minor && operand->lines * operand->shape.batch_count == 1)
        operand->pitch = round_up(run_depth, unit); /* any will do for a single vector */
    operand->start = rest->low;
    operand->batch_pitch = index_is_constant(rest) ? 0 : index_alignment(rest);
    operand->batch_span =
        operand->batch_pitch ? (rest->high - rest->low) / operand->batch_pitch + 1 : 1;
    return operand->pitch > 0 && operand->pitch % unit == 0 && operand->batch_pitch % unit == 0 &&
           operand->start % unit == 0 && operand->member_pitch % unit == 0 &&
           (!operand->group || operand->member_pitch > 0) &&
           maximum(maximum(operand->lines, operand->depth), operand->batch_span) < INT32_MAX / 2;
}

/* The longer that a run is, the fewer copies it takes. */
static void find_runs_of_lines(index_context *context, matrix_operand *operand, operand_place place)
{
    enum { LONGEST_ROW_BYTES = 128 };
    matrix_operand cut = *operand;
    for (cut.run_lines = LONGEST_ROW_BYTES / hlo_type_bytes(operand_type(operand));
         suits_tma(operand, cut.run_lines) && !operand->is_strided; cut.run_lines /= 2) {
        cut.is_strided = cut.lines % cut.run_lines == 0 && cut.lines > cut.run_lines &&
                         find_strides(context, &cut, place, cut.depth);
        if (cut.is_strided)
            *operand = cut;
    }
}

static void find_tensor_map(index_context *context, matrix_operand *operand, operand_place place)
{
    if (hlo_shape_bytes(operand->parameter->shape) >= INT64_C(1) << 40)
        return;
    const bool is_aligned = operand->run_bytes == WIDEST_ACCESS_BYTES;
    operand->is_strided = is_aligned && find_strides(context, operand, place, operand->depth);
    const hlo_instruction *product = operand->product;
    if (operand->is_strided || product->opcode != HLO_CONVOLUTION)
        return;
    const int64_t features =
        hlo_size(hlo_operand(product, 1), product->attributes->labels[1].feature);
    if (operand->side == 0)
        operand->im2col = find_im2col_view(context, operand);
    else if (is_aligned && suits_tma(operand, features))
        operand->is_strided = find_strides(context, operand, place, features);
    if (operand->side == 1 && is_aligned && !operand->is_depth_minor)
        find_runs_of_lines(context, operand, place);
}

void find_grouped_strides(index_context *context, matrix_operand *operand)
{
    enum { LARGEST_GROUP = 16 };
    const int64_t count = operand->is_depth_minor ? operand->lines : operand->depth;
    operand_place place = {index_variable(context, operand->shape.batch_count)};
    place.line = index_variable(context, operand->lines);
    for (int group = 2; group <= LARGEST_GROUP && !operand->is_strided; group *= 2) {
        matrix_operand grouped = *operand;
        grouped.group = group;
        grouped.is_strided = operand->run_bytes == WIDEST_ACCESS_BYTES && count % group == 0 &&
                             hlo_shape_bytes(operand->parameter->shape) < INT64_C(1) << 40 &&
                             find_strides(context, &grouped, place, operand->depth);
        if (grouped.is_strided)
            *operand = grouped;
    }
}

/* The minor direction */

index_read principal_read(index_context *context, hlo_instructions order, index_read read)
{
    int64_t *largest = NEW_ARRAY(context->memory, int64_t, read.array->parent->id_limit);
    FOR_EACH (each, &order) {
        int64_t *own = &largest[(*each)->id];
        *own = (*each)->opcode == HLO_PARAMETER ? hlo_element_count((*each)->shape) : 0;
        FOR_EACH (operand, &(*each)->operands)
            *own = maximum(*own, largest[(*operand)->id]);
    }
    while (hlo_opcode_is(read.array->opcode, HLO_ELEMENTWISE | HLO_MOVES)) {
        const index_reads reads = formula_reads(context, read);
        read = reads.items[0];
        FOR_EACH (other, &reads)
            if (largest[other->array->id] > largest[read.array->id])
                read = *other;
    }
    return read;
}

static bool lies_along_depth(index_context *context, hlo_instructions order,
                             const matrix_operand *operand, operand_place place)
{
    if (operand->lines == 1)
        return true;
    const index_read read = principal_read(context, order, operand_read(context, operand, place));
    expression offset = index_linearize(context, read.point, index_sizes(read.array));
    if (!mentions_variable(offset, place.line) || !mentions_variable(offset, place.depth))
        return mentions_variable(offset, place.depth);
    /* A stride of 0 is that of a position which is divided, by packing or by a dilation. */
    return llabs(index_stride(offset, place.depth)) <=
           maximum(llabs(index_stride(offset, place.line)), 1);
}

operand_place any_place_in(index_context *context, const matrix_operand *operand)
{
    operand_place place = {index_variable(context, operand->shape.batch_count)};
    place.line = index_variable(context, operand->lines);
    place.depth = index_variable(context, operand->depth);
    return place;
}

static bool is_tested_by(expression x, expression condition)
{
    if (condition->kind == INDEX_BOTH)
        return is_tested_by(x, condition->operand) || is_tested_by(x, condition->other);
    return condition->kind == INDEX_WITHIN && condition->operand == x;
}

/* Does a condition need no other values than another does? */
static bool tests_the_same(expression condition, expression other)
{
    if (condition->kind == INDEX_BOTH)
        return tests_the_same(condition->operand, other) && tests_the_same(condition->other, other);
    return condition->kind != INDEX_WITHIN || is_tested_by(condition->operand, other);
}

static bool has_even_majors(index_context *context, const matrix_operand *operand,
                            operand_place place)
{
    enum { NEIGHBOURS = 8 };
    expression *major = operand->is_depth_minor ? &place.line : &place.depth;
    const int64_t count = (*major)->high + 1;
    expression group = index_variable(context, count / NEIGHBOURS), guards = context->one;
    operand_source ends[2];
    for (int i = 0; i < 2; i++) {
        *major = index_affine(context, NEIGHBOURS, group, i * (minimum(count, NEIGHBOURS) - 1));
        ends[i] = operand_source_at(context, operand, place);
        ends[i].offset = index_unconfine(context, ends[i].offset, &guards);
    }
    return index_is_constant(index_combine(context, -1, ends[0].offset, ends[1].offset)) &&
           (tests_the_same(ends[0].condition, ends[1].condition) ||
            tests_the_same(ends[1].condition, ends[0].condition));
}

/* The mean of a few rows, which start in the middle of the minor direction. */
static double count_cache_lines(index_context *context, const matrix_operand *operand)
{
    enum { ROWS = 4 };
    const int size = hlo_type_bytes(operand_type(operand)), width = CACHE_LINE_BYTES / size;
    const int64_t minors = operand->is_depth_minor ? operand->depth : operand->lines;
    const int64_t majors = operand->is_depth_minor ? operand->lines : operand->depth;
    expression number = index_variable(context, (int64_t)ROWS * width);
    expression major =
        index_affine(context, majors / ROWS | 1, index_divide(context, number, width), 0);
    expression minor =
        index_affine(context, 1, index_modulo(context, number, width), minors / width / 2 * width);
    major = index_confine(context, major, majors);
    const operand_place place = {context->zero, major, major};
    expression offset =
        source_along_minor(context, operand, place, index_confine(context, minor, minors)).offset;
    int64_t count = 0, last = 0;
    for (int i = 0; i < ROWS * width; i += (int)maximum(operand->run_bytes / size, 1)) {
        const int64_t line = index_at(offset, number, i) / width;
        count += i % width == 0 || line != last;
        last = line;
    }
    return (double)count / ROWS;
}

/* Threads load only what TMA cannot bring, or cannot turn. */
static void describe_accesses(index_context *context, matrix_operand *operand, operand_place place)
{
    if (has_tensor_map(operand) && (operand->is_depth_minor || operand_type(operand) != HLO_F32))
        return;
    operand->has_even_majors = has_even_majors(context, operand, place);
    operand->cache_lines = count_cache_lines(context, operand);
}

static void describe_copies(index_context *context, matrix_operand *operand, operand_place place)
{
    operand->run_bytes = longest_run_bytes(context, operand, place);
    if (operand->run_bytes)
        find_tensor_map(context, operand, place);
}

matrix_operand describe_operand(index_context *context, hlo_instructions order,
                                const hlo_instruction *product, int side)
{
    matrix_operand operand = {.product = product, .side = side, .depth = index_depth(product)};
    index_as_matrix(context->memory, product, &operand.shape);
    operand.lines = side == 0 ? operand.shape.row_count : operand.shape.column_count;
    const operand_place place = any_place_in(context, &operand);
    operand.is_depth_minor = lies_along_depth(context, order, &operand, place);

    operand.parameter = moved_parameter(hlo_operand(product, side));
    if (operand.parameter) {
        describe_copies(context, &operand, place);
        describe_accesses(context, &operand, place);
    }
    return operand;
}

bool find_operand_source(index_context *context, hlo_instructions order,
                         const matrix_operand *operand, matrix_operand *source)
{
    const index_read element = operand_read(context, operand, any_place_in(context, operand));
    const hlo_instruction *parameter = principal_read(context, order, element).array;
    REQUIRE(parameter->opcode == HLO_PARAMETER);
    bool *is_made = NEW_ARRAY(context->memory, bool, parameter->parent->id_limit);
    is_made[parameter->id] = true;
    FOR_EACH (each, &order) {
        const int first = hlo_is_lookup(*each);
        const int values = hlo_opcode_is((*each)->opcode, HLO_MOVES) ? 1 : (*each)->operands.count;
        for (int i = first; i < first + values; i++)
            is_made[(*each)->id] |= is_made[hlo_operand(*each, i)->id];
    }
    *source = (matrix_operand){.product = operand->product,
                               .shape = operand->shape,
                               .side = operand->side,
                               .lines = operand->lines,
                               .depth = operand->depth,
                               .is_depth_minor = operand->is_depth_minor,
                               .parameter = parameter,
                               .is_made_from_parameter = is_made};
    return true;
}

void describe_source(index_context *context, matrix_operand *source)
{
    *(is_packed_along_depth(source) ? &source->depth : &source->lines) /= source->packing;
    describe_copies(context, source, any_place_in(context, source));
}
