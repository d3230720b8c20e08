#include "kernel/direct/match.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/direct/layout.h"

typedef const index_expression *expression;

/* Wider groups fill a GEMM's tile, and those with fewer weights suit a stencil kernel. */
enum { WIDEST_NARROW_SIDE = 32, MOST_OUTPUTS = 64, FEWEST_WEIGHTS = 8 };
enum { NARROWEST_COPY_BYTES = 4, LONGEST_REACH = 64, MOST_INPUTS = 1 << 16 };

/* Axes */

bool tap_meets_pixel(const direct_axis *axis, int phase, int tap, int *pixel)
{
    const int position = phase + tap * axis->dilation - axis->low;
    *pixel = (int)floor_divide(position, axis->phases) - axis->first;
    return position % axis->phases == 0;
}

static direct_array array_of(const hlo_instruction *instruction,
                             const hlo_convolution_labels *labels, bool is_turned)
{
    direct_array array = {instruction, {NO_DIMENSION, NO_DIMENSION, NO_DIMENSION, NO_DIMENSION}};
    array.dimensions[AXIS_IMAGE] = (int)(is_turned ? labels->feature : labels->batch);
    array.dimensions[AXIS_FEATURE] = (int)(is_turned ? labels->batch : labels->feature);
    for (int i = 0; i < labels->spatial.count; i++)
        array.dimensions[DIRECT_AXES - labels->spatial.count + i] = (int)labels->spatial.items[i];
    return array;
}

static int64_t size_along(const direct_array *array, int coordinate)
{
    const int dimension = array->dimensions[coordinate];
    return dimension == NO_DIMENSION ? 1 : hlo_size(array->instruction, dimension);
}

/* In a gradient the window is the errors, so its strides and its dilations change parts. */
static bool find_axis(direct_findings *found, int coordinate)
{
    const hlo_window *window = &found->made.instruction->attributes->window;
    const int number = coordinate - (DIRECT_AXES - window->sizes.count);
    const bool is_gradient = found->is_gradient;
    const int64_t results = size_along(is_gradient ? &found->factor : &found->made, coordinate);
    direct_axis *axis = &found->axes[coordinate];
    *axis =
        (direct_axis){size_along(&found->images, coordinate), results, results, 1, 1, 1, 1, 0, 1};
    if (number < 0)
        return true;

    const int64_t taps = size_along(is_gradient ? &found->made : &found->factor, coordinate);
    const int64_t steps[] = {window->strides.items[number], window->window_dilations.items[number]};
    const int64_t phases = window->base_dilations.items[number];
    const int64_t low = window->padding_low.items[number];
    REQUIRE(maximum(maximum(steps[0], steps[1]), maximum(taps, phases)) <= LONGEST_REACH &&
            maximum(low, -low) <= LONGEST_REACH);
    REQUIRE(phases == 1 || (steps[0] * steps[1] == 1 && coordinate >= AXIS_DOWN));
    REQUIRE(!is_gradient || (phases == 1 && !window->reversals.items[number]));
    axis->taps = (int)taps;
    axis->stride = (int)steps[is_gradient];
    axis->dilation = (int)steps[!is_gradient];
    axis->phases = (int)phases;
    axis->low = (int)low;
    axis->is_reversed = window->reversals.items[number];
    axis->places = ceiling_divide(results, phases);
    axis->first = (int)-floor_divide(low, phases);
    const int64_t last = floor_divide(phases - 1 + (taps - 1) * axis->dilation - low, phases);
    axis->reach = (int)(last - axis->first + 1);
    found->taps *= axis->taps;
    found->phases *= axis->phases;
    return axis->reach <= LONGEST_REACH;
}

static bool find_shape(const hlo_instruction *hero, direct_findings *found)
{
    const hlo_attributes *attributes = hero->attributes;
    const hlo_convolution_labels *labels = attributes->labels;
    REQUIRE(labels->spatial.count < DIRECT_AXES && !attributes->live_terms.count &&
            !attributes->needed.count);
    found->made = array_of(hero, &labels[2], false);
    const int64_t places = hlo_element_count(hero->shape) / size_along(&found->made, AXIS_IMAGE) /
                           size_along(&found->made, AXIS_FEATURE);
    found->is_gradient =
        attributes->batch_group_count > 1 || (attributes->feature_group_count == 1 &&
                                              hlo_list_product(attributes->window.sizes) > places);
    found->images = array_of(hlo_operand(hero, 0), &labels[0], found->is_gradient);
    found->factor = array_of(hlo_operand(hero, 1), &labels[1], true);
    found->groups =
        found->is_gradient ? attributes->batch_group_count : attributes->feature_group_count;
    const int64_t inputs = size_along(&found->images, AXIS_FEATURE) / found->groups;
    const int64_t outputs = size_along(&found->made, AXIS_FEATURE) / found->groups;
    REQUIRE(found->groups == attributes->batch_group_count * attributes->feature_group_count &&
            minimum(inputs, outputs) <= WIDEST_NARROW_SIDE && outputs <= MOST_OUTPUTS &&
            inputs <= MOST_INPUTS && inputs * outputs >= FEWEST_WEIGHTS);
    found->inputs = (int)inputs;
    found->outputs = (int)outputs;
    found->taps = found->phases = 1;
    for (int i = 0; i < DIRECT_AXES; i++)
        REQUIRE(find_axis(found, i));
    return found->taps > 1;
}

/* Memory */

const index_point *direct_point(index_context *context, const direct_array *array,
                                const expression at[DIRECT_RANK])
{
    expression coordinates[DIRECT_RANK];
    for (int i = 0; i < DIRECT_RANK; i++)
        if (array->dimensions[i] != NO_DIMENSION)
            coordinates[array->dimensions[i]] = at[i];
    return index_point_of(context, coordinates, hlo_rank(array->instruction));
}

operand_source direct_source(index_context *context, const direct_array *array,
                             const index_point *point)
{
    const matrix_operand operand = {.parameter = moved_parameter(array->instruction)};
    return source_of_read(context, &operand, (index_read){array->instruction, point, context->one});
}

static void any_coordinates(index_context *context, const direct_array *array,
                            expression at[DIRECT_RANK])
{
    for (int i = 0; i < DIRECT_RANK; i++)
        at[i] = index_variable(context, size_along(array, i));
}

/* The features, unless another coordinate moves an offset less. */
static int nearer_of(expression offset, const expression at[DIRECT_RANK], int other)
{
    const int64_t by_feature = stride_along(offset, at[AXIS_FEATURE]);
    const int64_t by_other = stride_along(offset, at[other]);
    return by_other && (by_other < by_feature || !by_feature) ? other : AXIS_FEATURE;
}

static bool has_whole_pieces(index_context *context, const direct_array *array, int along,
                             int piece)
{
    expression at[DIRECT_RANK];
    any_coordinates(context, array, at);
    expression number = index_variable(context, size_along(array, along) / piece);
    operand_source first = {0};
    for (int i = 0; i < piece; i++) {
        at[along] = index_affine(context, piece, number, i);
        const operand_source next = direct_source(context, array, direct_point(context, array, at));
        first = i ? first : next;
        REQUIRE(next.offset == index_affine(context, 1, first.offset, i) &&
                next.condition == first.condition);
    }
    return index_alignment(first.offset) % piece == 0 &&
           index_constant_term(first.offset) % piece == 0;
}

/* The most elements, of runs of so many along a coordinate, that one access can take; or 0 if that
 * is less than a word. */
static int widest_piece(index_context *context, const direct_array *array, int along, int64_t run,
                        int chunk)
{
    const int narrowest = chunk * NARROWEST_COPY_BYTES / CHUNK_BYTES;
    int piece = moved_parameter(array->instruction) ? (int)common_divisor(run, chunk) : 0;
    while (piece >= narrowest && !has_whole_pieces(context, array, along, piece))
        piece /= 2;
    return piece >= narrowest ? piece : 0;
}

/* Lines of errors are padded to whole fragments, which pays if cp.async can then bring them. */
static bool lies_in_chunks(index_context *context, const direct_array *array, int64_t run,
                           int chunk)
{
    return run % chunk == 0 ||
           (array->minor == AXIS_ACROSS && 3 * round_up(run, FRAGMENT_COLUMNS) <= 4 * run &&
            widest_piece(context, array, AXIS_ACROSS, run, chunk));
}

/* The images' chunks are features. ldmatrix can turn the factor, so its chunks lie as it does, if
 * they can. Otherwise they are features too, which for weights are the inputs. */
static void describe_array(const kind_search *search, const direct_findings *found,
                           direct_array *array)
{
    index_context *context = search->context;
    const bool is_images = array == &found->images, is_weights = !is_images && !found->is_gradient;
    expression at[DIRECT_RANK];
    any_coordinates(context, array, at);
    const index_read read = principal_read(
        context, search->order, (index_read){array->instruction, direct_point(context, array, at)});
    expression offset = index_linearize(context, read.point, index_sizes(read.array));
    array->minor = nearer_of(offset, at, is_weights ? AXIS_INPUT : AXIS_ACROSS);

    const int64_t runs[] = {[AXIS_INPUT] = found->inputs,
                            [AXIS_ACROSS] = size_along(array, AXIS_ACROSS),
                            [AXIS_FEATURE] = is_images ? found->inputs : found->outputs};
    array->chunked = !is_images && lies_in_chunks(context, array, runs[array->minor], found->chunk)
                         ? array->minor
                     : is_weights ? AXIS_INPUT
                                  : AXIS_FEATURE;
    array->has_dense_lines = stride_along(offset, at[AXIS_ACROSS]) == runs[AXIS_FEATURE];
    array->has_taps_last =
        is_weights && found->taps % 2 && stride_along(offset, at[AXIS_ACROSS]) == 1;
    array->piece = widest_piece(context, array, array->chunked, runs[array->chunked], found->chunk);
    array->copied_from = array->piece ? moved_parameter(array->instruction) : NULL;
    if (is_images && array->minor == AXIS_ACROSS)
        array->widest_run =
            widest_piece(context, array, AXIS_ACROSS, runs[AXIS_ACROSS], found->chunk);
}

/* The trace */

typedef struct {
    direct_findings findings;
    const index_point *made;
} direct_trace;

static void trace_array(trace *tracing, const direct_array *array, int chunk, trace_account account)
{
    expression at[DIRECT_RANK];
    any_coordinates(tracing->context, array, at);
    trace_want(tracing, array->instruction,
               (demand){.point = direct_point(tracing->context, array, at),
                        .evaluations = (double)hlo_element_count(array->instruction->shape),
                        .copies = chunk,
                        .trips = 1,
                        .lane = at[array->minor],
                        .account = account});
}

static bool take_convolution(trace *tracing, hlo_instruction *instruction)
{
    direct_trace *own = tracing->kind_state;
    direct_findings *found = &own->findings;
    if (instruction != found->made.instruction)
        return false;
    const demands *wanted = &tracing->wanted[instruction->id];
    if (wanted->count != 1 || wanted->items[0].point != own->made)
        trace_refuse(tracing, "a product is read at other places than it is made");
    found->epilogue_size = tracing->code_size;
    trace_array(tracing, &found->images, found->chunk, FOR_ROWS);
    trace_array(tracing, &found->factor, found->chunk, FOR_COLUMNS);
    return true;
}

static bool trace_outputs(const kind_search *search, trace *tracing, direct_trace *own)
{
    index_context *context = search->context;
    direct_array *made = &own->findings.made;
    expression at[DIRECT_RANK];
    any_coordinates(context, made, at);
    own->made = direct_point(context, made, at);
    FOR_EACH (output, &search->outputs) {
        const index_point *point =
            output_point(context, &own->findings.written, *output, own->made);
        REQUIRE(point);
        if (output == search->outputs.items)
            made->minor =
                nearer_of(index_linearize(context, point, hlo_sizes(*output)), at, AXIS_ACROSS);
        trace_output(tracing, *output, point, at[made->minor]);
    }
    return true;
}

static element_work for_one_element(element_work all, const direct_array *array)
{
    const double count = (double)hlo_element_count(array->instruction->shape);
    return (element_work){all.operations / count, all.scattered_accesses / count,
                          all.lookups / count};
}

static hlo_instruction *only_reduction(hlo_instructions order)
{
    hlo_instruction *found = NULL;
    FOR_EACH (each, &order) {
        if (index_is_reduction(*each) && found)
            return NULL;
        found = index_is_reduction(*each) ? *each : found;
    }
    return found;
}

static bool find_engine(const kind_search *search, const hlo_instruction *hero,
                        direct_findings *found)
{
    const hlo_type type = hlo_type_of(hlo_operand(hero, 0));
    found->chunk = CHUNK_BYTES / hlo_type_bytes(type);
    return scope_has(search->scope, FEATURE_CP_ASYNC) &&
           find_tensor_engine(hero, UNIT_MMA, search->scope, &found->engine) &&
           found->engine.accumulator == HLO_F32 && found->engine.types[0] == type &&
           hlo_type_of(hlo_operand(hero, 1)) == type;
}

void match_direct(kind_search *search)
{
    arena *memory = search->context->memory;
    hlo_instruction *hero = only_reduction(search->order);
    if (!hero || hero->opcode != HLO_CONVOLUTION || search->updates)
        return;
    direct_trace *own = NEW(memory, direct_trace);
    direct_findings *found = &own->findings;
    if (!find_shape(hero, found) || !find_engine(search, hero, found))
        return;
    describe_array(search, found, &found->images);
    describe_array(search, found, &found->factor);

    trace tracing = trace_begin(search, KERNEL_DIRECT, hlo_element_count(hero->shape));
    tracing.kind_state = own;
    tracing.take_hero = take_convolution;
    tracing.result.findings.direct = found;
    PUSH(memory, &tracing.result.heroes, hero);
    found->written = begin_outputs(search, tracing.result.heroes, tracing.result.heroes);
    if (!trace_outputs(search, &tracing, own) || !trace_back(&tracing, 0, search->order.count))
        return;
    found->images.reading = for_one_element(tracing.accounts[FOR_ROWS], &found->images);
    found->factor.reading = for_one_element(tracing.accounts[FOR_COLUMNS], &found->factor);
    if (has_direct_config(&tracing.result))
        trace_end(search, &tracing);
}
