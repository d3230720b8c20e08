#include "tests/random/accuracy/yardstick.h"

#include "eval/evaluator.h"
#include "hlo/number.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "index/map.h"
#include "tests/random/accuracy/data.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { TF32_BITS = 10, LEAST_TF32_PRODUCTS = 1 << 21 };

/* Widening */

static bool is_inexact(hlo_type type)
{
    return type < HLO_TOKEN && hlo_is_float(hlo_real_type(type));
}

static int64_t real_count(const hlo_shape *shape)
{
    return hlo_element_count(shape) * (hlo_is_complex(shape->type) ? 2 : 1);
}

static const hlo_shape *wide_shape(arena *memory, const hlo_shape *shape)
{
    if (is_inexact(shape->type))
        return hlo_shape_with_type(memory, shape, hlo_is_complex(shape->type) ? HLO_C128 : HLO_F64);
    if (!hlo_is_tuple(shape))
        return shape;
    const hlo_shape **elements = NEW_ARRAY(memory, const hlo_shape *, shape->elements.count);
    for (int i = 0; i < shape->elements.count; i++)
        elements[i] = wide_shape(memory, shape->elements.items[i]);
    return hlo_tuple_shape(memory, elements, shape->elements.count);
}

static const hlo_literal *wide_array(arena *memory, const hlo_literal *array)
{
    if (!is_inexact(array->shape->type))
        return array;
    hlo_literal *wide = hlo_literal_create(memory, wide_shape(memory, array->shape));
    for (int64_t i = 0, count = real_count(array->shape); i < count; i++)
        hlo_literal_set_real(wide, i, hlo_literal_real(array, i));
    return wide;
}

yardstick make_yardstick(arena *memory, hlo_module *module, const hlo_literal *const *inputs,
                         diagnostic *error)
{
    const int count = module->entry->parameters.count;
    yardstick self = {module, {memory}, NEW_ARRAY(memory, const hlo_literal *, count), error};
    for (int i = 0; i < count; i++)
        self.inputs[i] = wide_array(memory, inputs[i]);
    FOR_EACH (computation, &module->computations)
        HLO_FOR_EACH_INSTRUCTION (instruction, *computation) {
            *MAP_SLOT(&self.written_shapes, instruction) = (void *)instruction->shape;
            instruction->shape = wide_shape(memory, instruction->shape);
            if (instruction->opcode == HLO_CONSTANT) {
                hlo_attributes *attributes = COPY_ARRAY(memory, instruction->attributes, 1);
                attributes->literal = wide_array(memory, attributes->literal);
                instruction->attributes = attributes;
            }
        }
    return self;
}

static const hlo_shape *written_shape(const yardstick *self, const hlo_instruction *instruction)
{
    return MAP_GET(&self->written_shapes, instruction);
}

/* The errors of one operation, before its result is rounded. They are in roundoffs of f32, which is
 * what all the types drawn are computed in. */
typedef struct {
    double of_operands; /* as in a backward analysis, so that cancellation magnifies them */
    double of_result;   /* and as much again that is common to all its elements */
    bool takes_tf32;
    bool is_by_norm; /* equal operands do not err alike, and no zero among the results is exact */
    bool flushes;    /* a subnormal result may be zero */
} allowance;

static allowance product_allowance(const yardstick *self, const hlo_instruction *product)
{
    const int64_t depth = index_depth(product);
    const bool is_large = depth * hlo_element_count(product->shape) >= LEAST_TF32_PRODUCTS &&
                          product->attributes->precision[0] != HLO_PRECISION_HIGHEST;
    const bool is_single =
        hlo_real_type(written_shape(self, hlo_operand(product, 0))->type) == HLO_F32;
    const bool takes_tf32 = is_single && (is_large || product->attributes->algorithm);
    const bool may_truncate = takes_tf32 || !is_single;
    return (allowance){2, may_truncate ? 1 + (double)depth / 8 : sqrt((double)depth) / 2,
                       takes_tf32};
}

static allowance allowance_of(const yardstick *self, const hlo_instruction *instruction)
{
    switch (instruction->opcode) {
    case HLO_DOT:
    case HLO_CONVOLUTION: return product_allowance(self, instruction);
    case HLO_REDUCE:
    case HLO_REDUCE_WINDOW:
    case HLO_SCATTER: return (allowance){2, 1};
    case HLO_CHOLESKY:
    case HLO_CUSTOM_CALL:
    case HLO_TRIANGULAR_SOLVE: return (allowance){4, 4};
    case HLO_FFT: return (allowance){4, 4, .is_by_norm = true};
    case HLO_LOGISTIC: return (allowance){0, 2, .flushes = true};
    default: break;
    }
    if (hlo_is_complex(hlo_operand(instruction, 0)->shape->type))
        return (allowance){2, 2};
    const bool is_function =
        hlo_opcode_is(instruction->opcode, HLO_COSTLY) && instruction->opcode != HLO_DIVIDE;
    return (allowance){0, is_function ? 2 : 0};
}

static bool may_round(const hlo_instruction *instruction)
{
    hlo_opcode opcode = instruction->opcode;
    if (instruction->called.count)
        REQUIRE(hlo_simple_reducer(instruction->called.items[0], &opcode));
    return hlo_opcode_is(opcode, HLO_ROUNDS) || opcode == HLO_CONVERT || opcode == HLO_CHOLESKY ||
           opcode == HLO_CUSTOM_CALL || opcode == HLO_FFT || opcode == HLO_TRIANGULAR_SOLVE ||
           (opcode == HLO_ABS && hlo_is_complex(hlo_operand(instruction, 0)->shape->type));
}

/* Running */

typedef struct {
    arena *memory;
    const yardstick *yardstick;
    int run;
} plain_run;

/* Chance follows a number's magnitude, as true rounding does. So ties stay tied, and equal terms
 * err together. */
static double chance_for(const plain_run *self, int purpose, double x)
{
    uint64_t bits;
    memcpy(&bits, &(double){fabs(x)}, sizeof bits);
    return self->run ? hashed_fraction(4 * (uint64_t)self->run + purpose, bits) : 0;
}

static double round_to_bits(const plain_run *self, double x, int mantissa_bits, int least_exponent)
{
    if (x == 0 || !isfinite(x))
        return x;
    const double spacing = ldexp(1, (int)fmax(logb(x), least_exponent) - mantissa_bits);
    return copysign(rint(fabs(x) / spacing + chance_for(self, 0, x) / 2) * spacing, x);
}

static const hlo_literal *disturbed(const plain_run *self, const hlo_literal *operand,
                                    allowance allowed)
{
    if (!is_inexact(operand->shape->type) || (allowed.of_operands == 0 && !allowed.takes_tf32))
        return operand;
    hlo_literal *copy = hlo_literal_copy(self->memory, operand);
    double *numbers = copy->data;
    for (int64_t i = 0, count = real_count(copy->shape); i < count; i++) {
        const double x = numbers[i];
        const double luck = chance_for(self, 1, allowed.is_by_norm ? (double)i : x);
        numbers[i] = allowed.takes_tf32 ? round_to_bits(self, x, TF32_BITS, -126)
                                        : x * (1 + 0x1p-24 * allowed.of_operands * luck);
    }
    return copy;
}

static void round_result(const plain_run *self, const hlo_literal *result, const hlo_shape *written,
                         allowance allowed, double common)
{
    for (int i = 0; i < written->elements.count; i++)
        round_result(self, result->elements[i], written->elements.items[i], allowed, common);
    if (!is_inexact(written->type))
        return;
    const hlo_type type = hlo_real_type(written->type);
    const hlo_float_format format = hlo_types[type].format;
    const double largest = hlo_float_decode(type, hlo_highest_bits(type) - 1);
    for (double *x = result->data, *end = x + real_count(written); x < end; x++) {
        if (allowed.of_result > 0)
            *x *= 1 + 0x1p-24 * allowed.of_result * (common + chance_for(self, 2, *x));
        if (allowed.flushes && self->run > 0 && fabs(*x) < FLT_MIN)
            *x = 0;
        *x = round_to_bits(self, *x, format.mantissa_bits, 2 - (1 << (format.exponent_bits - 1)));
        *x = fabs(*x) > largest ? *x * INFINITY : *x;
    }
}

static const hlo_literal *run_computation(const plain_run *self, const hlo_computation *computation,
                                          const hlo_literal *const *arguments);

static const hlo_literal *run_loop(const plain_run *self, const hlo_instruction *loop,
                                   const hlo_literal *state)
{
    while (state) {
        const hlo_literal *goes_on = run_computation(self, loop->called.items[0], &state);
        if (!goes_on || !hlo_literal_integer(goes_on, 0))
            return goes_on ? state : NULL;
        state = run_computation(self, loop->called.items[1], &state);
    }
    return NULL;
}

static const hlo_literal *run_instruction(const plain_run *self, const hlo_instruction *instruction,
                                          const hlo_literal **operands)
{
    diagnostic *error = self->yardstick->error;
    if (instruction->opcode == HLO_WHILE)
        return run_loop(self, instruction, operands[0]);
    if (!may_round(instruction))
        return evaluate_instruction(self->memory, instruction, operands, error);

    const allowance allowed = allowance_of(self->yardstick, instruction);
    for (int i = 0; i < instruction->operands.count; i++)
        operands[i] = disturbed(self, operands[i], allowed);
    const hlo_literal *shared = evaluate_instruction(self->memory, instruction, operands, error);
    if (!shared)
        return NULL;
    const hlo_literal *result = hlo_literal_copy(self->memory, shared);
    round_result(self, result, written_shape(self->yardstick, instruction), allowed,
                 chance_for(self, 3, instruction->opcode));
    return result;
}

static const hlo_literal *run_computation(const plain_run *self, const hlo_computation *computation,
                                          const hlo_literal *const *arguments)
{
    const hlo_literal **values =
        NEW_ARRAY(self->memory, const hlo_literal *, computation->id_limit);
    const hlo_instructions order = hlo_post_order(self->memory, computation);
    FOR_EACH (each, &order) {
        const hlo_instruction *instruction = *each;
        const hlo_literal **operands =
            NEW_ARRAY(self->memory, const hlo_literal *, instruction->operands.count);
        for (int i = 0; i < instruction->operands.count; i++)
            operands[i] = values[hlo_operand(instruction, i)->id];
        values[instruction->id] = instruction->opcode == HLO_PARAMETER
                                      ? arguments[instruction->attributes->number]
                                      : run_instruction(self, instruction, operands);
        if (!values[instruction->id])
            return NULL;
    }
    return values[computation->root->id];
}

const hlo_literal *evaluate_plainly(arena *memory, const yardstick *self, int run)
{
    arena *scratch = arena_create();
    const hlo_literal *result =
        run_computation(&(plain_run){scratch, self, run}, self->module->entry, self->inputs);
    result = result ? hlo_literal_copy(memory, result) : NULL;
    arena_destroy(scratch);
    return result;
}

const hlo_literal *evaluate_unrounded(arena *memory, const yardstick *self)
{
    return evaluate_computation(memory, self->module->entry, self->inputs, self->error);
}
