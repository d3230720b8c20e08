#include "kernel/matrix/bands.h"

#include "base/integer.h"
#include "hlo/query.h"

#include <math.h>

typedef const index_expression *expression;

enum { WIDEST_BAND = BAND_VECTOR * WARP_SIZE };

bool may_have_bands(arena *memory, const hlo_instruction *product)
{
    index_matrix matrix;
    return product->opcode == HLO_DOT && index_as_matrix(memory, product, &matrix) &&
           matrix.batch_count == 1 &&
           minimum(matrix.row_count, matrix.column_count) <= MOST_BANDED_VECTORS;
}

bool has_lines_as_rows(const matrix_outputs *outputs)
{
    return outputs->is_swapped == outputs->bands->has_vectors_as_rows;
}

expression number_in_section(index_context *context, const band_section *section, expression band)
{
    return index_divide(context, index_affine(context, 1, band, -section->first), section->stride);
}

int64_t elements_in_band(const band_plan *plan, const band_section *section,
                         const hlo_instruction *array)
{
    return hlo_list_product(index_sizes(array)) / (plan->vectors * section->count);
}

const index_point *band_point(index_context *context, const band_plan *plan, band_place place,
                              const hlo_instruction *array, expression element)
{
    const int64_t each = elements_in_band(plan, place.section, array);
    expression band = index_combine(context, place.section->count, place.vector, place.number);
    return index_delinearize(context,
                             each == 1 ? band : index_combine(context, each, band, element),
                             index_sizes(array));
}

void locate_result(index_context *context, const matrix_outputs *outputs, const index_point *point,
                   expression *vector, expression *line)
{
    const bool is_row = outputs->bands->has_vectors_as_rows;
    expression offset = index_linearize(context, point, hlo_sizes(outputs->products.items[0]));
    *(is_row ? vector : line) = index_divide(context, offset, outputs->shape.column_count);
    *(is_row ? line : vector) = index_modulo(context, offset, outputs->shape.column_count);
}

/* Matching */

/* An output on trial, at any element of any band of a section whose start is yet to be seen. */
typedef struct {
    index_context *context;
    const matrix_outputs *outputs;
    band_section section;
    band_place place;
    bool has_first;
} band_proof;

static bool is_in_band(band_proof *proof, const index_point *result)
{
    const int width = proof->outputs->bands->width;
    expression vector, line;
    locate_result(proof->context, proof->outputs, result, &vector, &line);
    line = index_combine(proof->context, -width * proof->section.stride, proof->place.number, line);
    const int64_t first = floor_divide(line->low, width);
    REQUIRE(vector == proof->place.vector && first == floor_divide(line->high, width) &&
            (!proof->has_first || first == proof->section.first));
    proof->section.first = first;
    return proof->has_first = true;
}

static bool reads_only_band(band_proof *proof, const hlo_instruction *array,
                            const index_point *point);

/* It has a result for each band of the section, and takes its terms from that band. */
static bool reduces_band(band_proof *proof, hlo_instruction *reduce, index_points read)
{
    index_context *context = proof->context;
    const band_plan *plan = proof->outputs->bands;
    REQUIRE(hlo_list_product(index_sizes(reduce)) == plan->vectors * proof->section.count);
    const index_point *own = band_point(context, plan, proof->place, reduce, NULL);
    FOR_EACH (point, &read)
        REQUIRE(index_linearize(context, *point, index_sizes(reduce)) ==
                index_linearize(context, own, index_sizes(reduce)));
    if (has_instruction(proof->section.reduces, reduce))
        return true;
    const index_reads terms =
        index_reads_of(context, reduce, own, index_variable(context, plan->width));
    FOR_EACH (term, &terms)
        REQUIRE(reads_only_band(proof, term->array, term->point));
    PUSH(context->memory, &proof->section.reduces, reduce);
    return true;
}

static bool reads_only_band(band_proof *proof, const hlo_instruction *array,
                            const index_point *point)
{
    const matrix_outputs *outputs = proof->outputs;
    FOR_EACH (product, &outputs->products) {
        const index_points read = points_read(proof->context, outputs, array, point, *product);
        FOR_EACH (result, &read)
            REQUIRE(is_in_band(proof, *result));
    }
    FOR_EACH (each, &outputs->between) {
        if ((*each)->opcode != HLO_REDUCE)
            continue;
        const index_points read = points_read(proof->context, outputs, array, point, *each);
        REQUIRE(read.count == 0 || reduces_band(proof, *each, read));
    }
    return true;
}

static void add_to_section(arena *memory, band_plan *plan, const band_section *proved, int position)
{
    band_section *section = NULL;
    FOR_EACH (known, &plan->sections)
        if (known->first == proved->first && known->count == proved->count &&
            known->stride == proved->stride)
            section = known;
    if (!section) {
        PUSH(memory, &plan->sections,
             ((band_section){proved->first, proved->count, proved->stride}));
        section = &LAST(&plan->sections);
    }
    PUSH(memory, &section->positions, position);
    FOR_EACH (reduce, &proved->reduces)
        if (!has_instruction(section->reduces, *reduce))
            PUSH(memory, &section->reduces, *reduce);
}

static bool place_in_section(const kind_search *search, const matrix_outputs *outputs,
                             band_plan *plan, int position, int64_t each, band_section section)
{
    index_context *context = search->context;
    const hlo_instruction *output = search->outputs.items[position];
    band_proof proof = {context, outputs, section};
    proof.place = (band_place){&proof.section, index_variable(context, plan->vectors),
                               index_variable(context, proof.section.count)};
    const index_point *point =
        band_point(context, plan, proof.place, output, index_variable(context, each));
    REQUIRE(reads_only_band(&proof, output, point) && proof.has_first && proof.section.first >= 0 &&
            (proof.section.first + (section.count - 1) * section.stride) * plan->width <
                plan->lines);
    add_to_section(context->memory, plan, &proof.section, position);
    return true;
}

/* Its bands are adjacent, or spread evenly over the line, as where each head's query, key and value
 * lie together. */
static bool place_output(const kind_search *search, const matrix_outputs *outputs, band_plan *plan,
                         int position, int64_t each)
{
    const int64_t elements = hlo_element_count(search->outputs.items[position]->shape);
    REQUIRE(elements % (plan->vectors * each) == 0);
    band_section section = {.count = elements / (plan->vectors * each), .stride = 1};
    if (place_in_section(search, outputs, plan, position, each, section))
        return true;
    section.stride = plan->lines / plan->width / section.count;
    return section.stride > 1 && section.count > 1 &&
           place_in_section(search, outputs, plan, position, each, section);
}

static bool place_outputs(const kind_search *search, const matrix_outputs *outputs, band_plan *plan)
{
    REQUIRE(plan->lines % plan->width == 0);
    FOR_EACH (each, &outputs->between)
        REQUIRE((*each)->opcode != HLO_REDUCE || index_depth(*each) == plan->width);
    for (int i = 0; i < search->outputs.count; i++)
        REQUIRE(place_output(search, outputs, plan, i, plan->width) ||
                place_output(search, outputs, plan, i, 1));
    return true;
}

/* Its reads show all that it takes from the products. */
static bool has_plain_reads(const kind_search *search, const matrix_outputs *outputs,
                            const hlo_instruction *x)
{
    for (int i = 0; search->updates && i < search->outputs.count; i++)
        if (search->updates[i] == x)
            return true;
    switch (x->opcode) {
    case HLO_REDUCE:
        for (int i = hlo_result_count(x); i < x->operands.count; i++)
            REQUIRE(!outputs->is_product_made[hlo_operand(x, i)->id]);
        return !may_be_prologue(x);
    case HLO_GATHER: return !outputs->is_product_made[hlo_operand(x, 1)->id];
    case HLO_BROADCAST:
    case HLO_CONCATENATE:
    case HLO_GET_TUPLE_ELEMENT:
    case HLO_PAD:
    case HLO_RESHAPE:
    case HLO_REVERSE:
    case HLO_SLICE:
    case HLO_TRANSPOSE:
    case HLO_TUPLE: return true;
    default: return hlo_opcode_is(x->opcode, HLO_ELEMENTWISE);
    }
}

static bool suits_bands(const kind_search *search, const matrix_outputs *outputs)
{
    REQUIRE(!scope_is_nested(search->scope) &&
            may_have_bands(search->context->memory, outputs->products.items[0]));
    FOR_EACH (product, &outputs->products)
        FOR_EACH (operand, &(*product)->operands)
            REQUIRE(!outputs->is_product_made[(*operand)->id]);
    FOR_EACH (each, &outputs->between)
        REQUIRE(has_plain_reads(search, outputs, *each));
    return true;
}

const band_plan *find_bands(const kind_search *search, const matrix_outputs *outputs)
{
    if (!suits_bands(search, outputs))
        return NULL;
    const int64_t rows = outputs->shape.row_count, columns = outputs->shape.column_count;
    const bool has_vectors_as_rows = rows <= MOST_BANDED_VECTORS;
    matrix_outputs tried = *outputs;
    band_plan *plan = NEW(search->context->memory, band_plan);
    tried.bands = plan;
    for (int width = BAND_VECTOR; width <= WIDEST_BAND; width += BAND_VECTOR) {
        *plan = (band_plan){width, has_vectors_as_rows ? rows : columns,
                            has_vectors_as_rows ? columns : rows, has_vectors_as_rows};
        if (place_outputs(search, &tried, plan))
            return plan;
    }
    return NULL;
}

/* The trace */

void trace_band_outputs(trace *tracing, const band_plan *plan)
{
    index_context *context = tracing->context;
    expression vector = index_variable(context, plan->vectors);
    expression element = index_variable(context, plan->width);
    FOR_EACH (section, &plan->sections) {
        const band_place place = {section, vector, index_variable(context, section->count)};
        FOR_EACH (position, &section->positions) {
            const hlo_instruction *output = tracing->result.outputs.items[*position];
            trace_output(tracing, output, band_point(context, plan, place, output, element),
                         elements_in_band(plan, section, output) > 1 ? element : place.number);
        }
    }
}

bool take_band_reduce(trace *tracing, const matrix_outputs *outputs,
                      const hlo_instruction *instruction)
{
    REQUIRE(instruction->opcode == HLO_REDUCE && outputs->is_product_made[instruction->id]);
    expression step = index_variable(tracing->context, outputs->bands->width);
    const demand terms = {tracing->wanted[instruction->id].items[0].point,
                          (double)hlo_element_count(hlo_operand(instruction, 0)->shape), 1, 1,
                          step};
    trace_element(tracing, instruction, terms, step);
    return true;
}

/* Layout */

int band_lanes(const band_plan *plan)
{
    return (int)next_power_of_two(plan->width / BAND_VECTOR);
}

int band_tile_lines(const matrix_outputs *outputs, const kernel_config *config)
{
    return has_lines_as_rows(outputs) ? config->rows : config->columns;
}

int banded_lines(const matrix_outputs *outputs, const kernel_config *config)
{
    const int lines = band_tile_lines(outputs, config);
    return lines - lines % outputs->bands->width;
}

int band_tile_vectors(const matrix_outputs *outputs, const kernel_config *config)
{
    return (int)minimum(has_lines_as_rows(outputs) ? config->columns : config->rows,
                        outputs->bands->vectors);
}

/* The padding puts the vectors that a warp stores together in different banks. */
int staged_line_length(const matrix_outputs *outputs, const kernel_config *config)
{
    return band_tile_lines(outputs, config) + BAND_VECTOR;
}

int staged_bands_bytes(const matrix_outputs *outputs, const kernel_config *config,
                       hlo_type accumulator)
{
    return outputs->products.count * band_tile_vectors(outputs, config) *
           staged_line_length(outputs, config) * hlo_type_bytes(staged_type(outputs, accumulator));
}

int band_rounds(const matrix_outputs *outputs, const kernel_config *config)
{
    const int64_t bands = (int64_t)band_tile_vectors(outputs, config) *
                          (band_tile_lines(outputs, config) / outputs->bands->width);
    return (int)ceiling_divide(bands * band_lanes(outputs->bands),
                               (int64_t)WARP_SIZE * config->warps_down * config->warps_across);
}

void count_bands(const kernel_problem *problem, const matrix_outputs *outputs,
                 const kernel_config *config, kernel_work *work)
{
    const band_plan *plan = outputs->bands;
    const int rounds = band_rounds(outputs, config);
    int reduces = 0;
    FOR_EACH (section, &plan->sections)
        reduces += section->reduces.count;
    work->exchanges += 1 + rounds * reduces * log2(band_lanes(plan));
    if (rounds > MOST_UNROLLED_ROUNDS && (outputs->reads_residual || problem->updates))
        work->loads += rounds;
}
