#include "run/judge.h"

#include "eval/evaluator.h"
#include "hlo/number.h"
#include "hlo/query.h"

#include <math.h>

/* An element that depends on a tie may need several evaluations to flip. The judge gives up after
 * this many in a row that pass nothing new, or this many in all. */
enum { MOST_IDLE_DRAWS = 32, MOST_DRAWS = 128 };

/* The worst of the manual's table of functions, and the same for a stage of an FFT. */
enum { FUNCTION_ULPS = 3, FFT_ROUNDINGS = 64 };

static bool has_floats(const hlo_literal *array)
{
    return hlo_is_float(hlo_real_type(array->shape->type));
}

static int64_t real_count(const hlo_literal *array)
{
    return hlo_element_count(array->shape) * (hlo_is_complex(array->shape->type) ? 2 : 1);
}

static int part_count(const hlo_literal *value)
{
    return hlo_is_tuple(value->shape) ? value->shape->elements.count : 1;
}

static hlo_literal *part_of(const hlo_literal *value, int number)
{
    return hlo_is_tuple(value->shape) ? value->elements[number] : (hlo_literal *)value;
}

bool is_all_finite(const hlo_literal *array)
{
    for (int64_t i = 0, count = has_floats(array) ? real_count(array) : 0; i < count; i++)
        REQUIRE(isfinite(hlo_literal_real(array, i)));
    return true;
}

static bool is_product(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_DOT || instruction->opcode == HLO_CONVOLUTION;
}

static bool may_round(const hlo_instruction *instruction)
{
    hlo_opcode reducer;
    if (instruction->opcode == HLO_CONVERT)
        return hlo_type_bits(hlo_type_of(instruction)) <=
               hlo_type_bits(hlo_type_of(hlo_operand(instruction, 0)));
    if (instruction->called.count == 1 &&
        hlo_simple_reducer(instruction->called.items[0], &reducer))
        return hlo_opcode_is(reducer, HLO_ROUNDS);
    if (instruction->opcode == HLO_SCATTER)
        return instruction->called.items[0]->root->opcode != HLO_PARAMETER;
    return hlo_opcode_is(instruction->opcode, HLO_ROUNDS);
}

/* NaNs and infinities, in the evaluation as written */

typedef struct {
    const hlo_instruction *first_nan, *first_infinity, *first_narrow_overflow;
    bool is_open;
} origins;

static bool is_fed_finite(const hlo_instruction *instruction, const hlo_literal *const *operands,
                          int64_t position)
{
    for (int i = 0; i < instruction->operands.count; i++)
        REQUIRE(!has_floats(operands[i]) || position >= real_count(operands[i]) ||
                isfinite(hlo_literal_real(operands[i], position)));
    return true;
}

/* An elementwise operation is taken an element at a time, so that a mask of -inf beside an overflow
 * does not hide it. */
static void note_origins(void *context, const hlo_instruction *instruction,
                         const hlo_literal *const *operands, hlo_literal *value)
{
    origins *found = context;
    if (!may_round(instruction))
        return;
    const bool is_elementwise = hlo_opcode_is(instruction->opcode, HLO_ELEMENTWISE);
    for (int i = 0; !is_elementwise && i < instruction->operands.count; i++)
        if (!is_all_finite(operands[i])) {
            found->is_open |= is_product(instruction);
            return;
        }
    for (int part = 0; part < part_count(value); part++) {
        const hlo_literal *array = part_of(value, part);
        for (int64_t i = 0, count = has_floats(array) ? real_count(array) : 0; i < count; i++) {
            const double made = hlo_literal_real(array, i);
            if (isfinite(made) || (is_elementwise && !is_fed_finite(instruction, operands, i)))
                continue;
            const hlo_instruction **first =
                isnan(made) ? &found->first_nan : &found->first_infinity;
            *first = *first ? *first : instruction;
            const bool is_narrow = hlo_is_narrow_float(array->shape->type);
            const bool is_arithmetic = !hlo_opcode_is(instruction->opcode, HLO_COSTLY);
            found->is_open |= is_arithmetic || (is_narrow && isinf(made));
            if (is_narrow && is_arithmetic && !found->first_narrow_overflow)
                found->first_narrow_overflow = instruction;
        }
    }
}

static void name_culprit(const origins *seen, const hlo_literal *const *results, int count,
                         verdict *found)
{
    bool has_nan = false, has_infinity = false;
    for (int part = 0; part < count; part++)
        for (int64_t i = 0; has_floats(results[part]) && i < real_count(results[part]); i++) {
            has_nan |= isnan(hlo_literal_real(results[part], i));
            has_infinity |= isinf(hlo_literal_real(results[part], i)) != 0;
        }
    found->culprit = seen->first_narrow_overflow  ? seen->first_narrow_overflow
                     : has_nan && seen->first_nan ? seen->first_nan
                     : has_nan || has_infinity    ? seen->first_infinity
                                                  : NULL;
    found->made_nan = found->culprit && found->culprit == seen->first_nan;
}

/* The disturbed evaluations */

typedef struct {
    uint64_t state; /* of the generator; if 0, every value grows, as under a bias */
} disturbance;

/* By xorshift. */
static double next_sign(disturbance *self)
{
    self->state ^= self->state << 13;
    self->state ^= self->state >> 7;
    self->state ^= self->state << 17;
    return self->state >> 32 & 1 ? -1 : 1;
}

static double epsilon_of(hlo_type type)
{
    return ldexp(1, -hlo_types[hlo_real_type(type)].format.mantissa_bits);
}

static double term_count(const hlo_instruction *sum, const hlo_literal *result)
{
    const hlo_attributes *attributes = sum->attributes;
    const hlo_list sizes = hlo_sizes(hlo_operand(sum, 0));
    double count = 1;
    switch (sum->opcode) {
    case HLO_DOT:
        FOR_EACH (dimension, &attributes->contracting[0])
            count *= (double)sizes.items[*dimension];
        return count;
    case HLO_CONVOLUTION:
        return (double)hlo_element_count(hlo_operand(sum, 1)->shape) /
               (double)result->shape->sizes.items[attributes->labels[2].feature];
    case HLO_REDUCE_WINDOW: return (double)hlo_list_product(attributes->window.sizes);
    case HLO_SCATTER: return (double)hlo_windows_in_batch(sum);
    default:
        FOR_EACH (dimension, &attributes->dimensions)
            count *= (double)sizes.items[*dimension];
        return count;
    }
}

/* How far a sum may be off, as a share of the sum of its terms' magnitudes. The worst case for a
 * long reduction would excuse any result, and the kernels' trees stay far below it. */
static double share_of_terms(const hlo_instruction *sum, const hlo_literal *result)
{
    const hlo_type type = result->shape->type, given = hlo_type_of(hlo_operand(sum, 0));
    const double count = term_count(sum, result);
    hlo_opcode reducer;
    const bool is_simple = !sum->called.count || hlo_simple_reducer(sum->called.items[0], &reducer);
    const bool is_widened = is_simple && sum->opcode != HLO_SCATTER && hlo_is_narrow_float(type);
    const double unit = epsilon_of(is_widened ? HLO_F32 : type) / 2;
    if (!is_product(sum))
        return unit *
               (is_simple && sum->opcode != HLO_SCATTER ? fmin(count, 8 * sqrt(count)) : count);
    const bool is_rough =
        !hlo_is_exact(sum) && sum->attributes->precision[0] != HLO_PRECISION_HIGHEST;
    const double of_operands = given == HLO_F32 ? (is_rough ? 0x1p-11 : 0x1p-21)
                               : hlo_type_bits(given) <= 8 && is_rough ? 0x1p-7
                                                                       : 0;
    return unit * count + of_operands;
}

/* What a sum gives for the magnitudes of its operands, or NULL if memory is short. */
static const hlo_literal *sum_magnitudes(arena *memory, const hlo_instruction *sum,
                                         const hlo_literal *const *operands)
{
    const hlo_literal **magnitudes = NEW_ARRAY(memory, const hlo_literal *, sum->operands.count);
    for (int i = 0; i < sum->operands.count; i++) {
        hlo_literal *copy = hlo_literal_copy(memory, operands[i]);
        if (!(magnitudes[i] = copy))
            return NULL;
        for (int64_t j = 0, count = has_floats(copy) ? real_count(copy) : 0; j < count; j++)
            hlo_literal_set_real(copy, j, fabs(hlo_literal_real(copy, j)));
    }
    return evaluate_instruction(memory, sum, magnitudes, &(diagnostic){0});
}

static double greatest_magnitude(const hlo_literal *value)
{
    double greatest = 0;
    for (int part = 0; part < part_count(value); part++)
        for (int64_t i = 0, count = real_count(part_of(value, part)); i < count; i++)
            greatest = fmax(greatest, fabs(hlo_literal_real(part_of(value, part), i)));
    return greatest;
}

/* Moves each element by `ulps`, by `floor`, and by `share` of the same element of `magnitudes`. */
static void disturb_array(disturbance *self, hlo_literal *array, double ulps, double floor,
                          double share, const hlo_literal *magnitudes)
{
    const hlo_type type = hlo_real_type(array->shape->type);
    const double relative = ulps * epsilon_of(type);

    /* Some instructions flush what is under 2^-126, and a narrow float may skip its underflow. */
    const double least = fmax(hlo_float_decode(type, 1) * ulps, type == HLO_F64 ? 0 : 0x1p-126);
    for (int64_t i = 0, count = real_count(array); i < count; i++) {
        const double value = hlo_literal_real(array, i);
        const double terms = magnitudes ? fabs(hlo_literal_real(magnitudes, i)) : 0;
        const double step = fmax(relative * fabs(value), value || type == HLO_F16 ? least : 0) +
                            floor + share * terms;
        const double moved = value + (value ? next_sign(self) : 1) * copysign(step, value);
        if (isfinite(moved) && isfinite(hlo_float_decode(type, hlo_float_encode(type, moved))))
            hlo_literal_set_real(array, i, moved);
    }
}

static void disturb(void *context, const hlo_instruction *instruction,
                    const hlo_literal *const *operands, hlo_literal *value)
{
    if (!may_round(instruction))
        return;
    const bool is_fft = instruction->opcode == HLO_DFT;
    const bool is_sum = !is_fft && !hlo_opcode_is(instruction->opcode, HLO_ELEMENTWISE);
    const double greatest = is_fft ? greatest_magnitude(value) : 0;
    arena *scratch = arena_create();
    const hlo_literal *magnitudes = NULL;
    for (int part = 0; part < part_count(value); part++) {
        hlo_literal *array = part_of(value, part);
        const hlo_type type = array->shape->type;
        if (!has_floats(array) || !real_count(array))
            continue;
        if (is_sum && !magnitudes)
            magnitudes = sum_magnitudes(scratch, instruction, operands);
        const bool is_function =
            hlo_opcode_is(instruction->opcode, HLO_COSTLY) && !hlo_is_narrow_float(type);
        disturb_array(context, array, is_function ? FUNCTION_ULPS : 1,
                      FFT_ROUNDINGS * epsilon_of(type) * greatest / 2,
                      is_sum ? share_of_terms(instruction, array) : 0,
                      magnitudes ? part_of(magnitudes, part) : NULL);
    }
    arena_destroy(scratch);
}

/* The comparison */

/* An element that no evaluation has explained yet. */
typedef struct {
    int result;
    int64_t position;
    double allowed;
} suspect;

typedef VECTOR(suspect) suspects;

/* Enough to tell a fault by. Any beyond these are taken up once these have passed. */
enum { MOST_SUSPECTS = 1 << 24 };

static bool are_same(const hlo_literal *a, const hlo_literal *b, int64_t position)
{
    if (!has_floats(a))
        return hlo_literal_integer(a, position) == hlo_literal_integer(b, position);
    const double x = hlo_literal_real(a, position), y = hlo_literal_real(b, position);
    return x == y || (isnan(x) && isnan(y));
}

/* An integer is left open if roundings can change it, and a float if they decide whether it is
 * finite. */
static bool is_explained(suspect *element, const hlo_literal *given, const hlo_literal *expected,
                         const hlo_literal *disturbed)
{
    const int64_t at = element->position;
    const double wanted = hlo_literal_real(expected, at), got = hlo_literal_real(given, at);
    if (!has_floats(given) || !isfinite(wanted))
        return !are_same(disturbed, expected, at);
    const double stray = fabs(hlo_literal_real(disturbed, at) - wanted);
    if (!isfinite(stray))
        return true;
    element->allowed = fmax(element->allowed, 2 * stray);
    return fabs(got - wanted) <= element->allowed;
}

typedef struct {
    const hlo_instruction *fusion;
    const hlo_literal *const *operands, *const *results;
    const hlo_literal *expected;
    diagnostic *error;
} trial;

static bool draw(const trial *self, int number, suspects *left)
{
    arena *scratch = arena_create();
    disturbance noise = {.state = (uint64_t)number * 0x9e3779b97f4a7c15};
    const hlo_literal *disturbed = evaluate_watched(scratch, self->fusion, self->operands,
                                                    &(eval_watcher){disturb, &noise}, self->error);
    int kept = 0;
    for (int i = 0; disturbed && i < left->count; i++) {
        suspect *each = &left->items[i];
        if (!is_explained(each, self->results[each->result], part_of(self->expected, each->result),
                          part_of(disturbed, each->result)))
            left->items[kept++] = *each;
    }
    left->count = kept;
    arena_destroy(scratch);
    return disturbed;
}

static bool try_suspects(const trial *self, suspects *left)
{
    for (int number = 0, idle = 0; left->count && number < MOST_DRAWS && idle < MOST_IDLE_DRAWS;
         number++) {
        const int before = left->count;
        TRY(draw(self, number, left));
        idle = left->count == before ? idle + 1 : 0;
    }
    return true;
}

/* Leaves in `left` the first batch of elements that nothing explains. */
static bool find_departures(arena *memory, const trial *self, suspects *left)
{
    for (int part = 0; part < part_count(self->expected); part++) {
        const hlo_literal *given = self->results[part], *expected = part_of(self->expected, part);
        for (int64_t i = 0, count = real_count(given); i < count; i++) {
            if (!are_same(given, expected, i))
                PUSH(memory, left, (suspect){.result = part, .position = i});
            if (left->count < MOST_SUSPECTS)
                continue;
            TRY(try_suspects(self, left));
            if (left->count)
                return true;
        }
    }
    return try_suspects(self, left);
}

bool judge_kernel(arena *memory, const hlo_instruction *fusion, const hlo_literal *const *operands,
                  const hlo_literal *const *results, verdict *found, diagnostic *error)
{
    origins seen = {0};
    const trial self = {.fusion = fusion,
                        .operands = operands,
                        .results = results,
                        .expected = evaluate_watched(memory, fusion, operands,
                                                     &(eval_watcher){note_origins, &seen}, error),
                        .error = error};
    suspects left = {0};
    TRY(self.expected && find_departures(memory, &self, &left));
    *found = (verdict){.is_open = left.count && seen.is_open};
    name_culprit(&seen, results, part_count(self.expected), found);
    if (left.count && !seen.is_open) {
        found->departures = left.count;
        found->result = left.items->result;
        found->position = left.items->position;
        found->allowed = left.items->allowed;
        found->expected = part_of(self.expected, found->result);
    }
    return true;
}
