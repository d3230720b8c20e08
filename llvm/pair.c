#include "llvm/pair.h"

#include "hlo/number.h"
#include "llvm/encoding.h"
#include "llvm/formula.h"
#include "llvm/narrow.h"
#include "llvm/scalar.h"
#include "llvm/tensor.h"

#include <math.h>

static uint32_t twice(uint64_t half)
{
    return (uint32_t)half * 0x10001;
}

static ir_value both(ir_builder *ir, hlo_type type, double number)
{
    return ir_constant(ir, HLO_U32, twice(hlo_float_encode(type, number)));
}

ir_value pair_of(ir_builder *ir, hlo_type type, const ir_value values[2])
{
    const ir_value low = scalar_convert_unrounded(ir, values[0], type);
    return encoding_pack(ir, (ir_value[]){low, scalar_convert_unrounded(ir, values[1], type)}, 2);
}

ir_value pair_add(ir_builder *ir, hlo_type type, ir_value x, ir_value y)
{
    return tensor_pair_multiply_add(ir, type, x, both(ir, type, 1), y);
}

ir_value pair_subtract(ir_builder *ir, hlo_type type, ir_value x, ir_value y)
{
    return tensor_pair_multiply_add(ir, type, y, both(ir, type, -1), x);
}

ir_value pair_multiply(ir_builder *ir, hlo_type type, ir_value x, ir_value y)
{
    return tensor_pair_multiply_add(ir, type, x, y, both(ir, type, -0.0));
}

/* A code in the low bits of the power of two whose last place is 1 makes their sum. bf16 has room
 * for only seven, so there the top bit of a byte goes into what is subtracted. */
ir_value pair_from_integers(ir_builder *ir, hlo_type type, hlo_type code_type, ir_value codes,
                            const ir_value *zero_points)
{
    const int bits = hlo_type_bits(code_type), room = hlo_types[type].format.mantissa_bits;
    const bool is_signed = hlo_is_signed(code_type);
    const uint32_t anchor = twice(hlo_float_encode(type, 1 << room));
    const uint32_t top = 1U << (bits - 1);
    if (bits <= room) {
        const ir_value sum =
            tensor_mask_and_flip(ir, codes, twice(ones(bits)), anchor | twice(is_signed * top));
        const ir_value excess = both(ir, type, (1 << room) + is_signed * top);
        return pair_subtract(ir, type, sum,
                             zero_points ? pair_add(ir, type, *zero_points, excess) : excess);
    }
    const ir_value low = tensor_mask_and_flip(ir, codes, twice(top - 1), anchor);
    const ir_value high =
        tensor_mask_and_flip(ir, codes, twice(top), anchor | twice(!is_signed * top));
    const ir_value difference = pair_subtract(ir, type, low, high);
    return is_signed ? difference
                     : pair_subtract(ir, type, difference, both(ir, type, -(double)top));
}

/* With its fields where the wider type has them, a finite number is off by only a power of two,
 * even a subnormal. If the two shifted copies of a code do not overlap, one product makes both. */
static ir_value widen_finite(ir_builder *ir, hlo_type type, hlo_type code_type, ir_value codes)
{
    const hlo_float_format wide = hlo_types[type].format, narrow = hlo_types[code_type].format;
    const int bits = hlo_type_bits(code_type);
    const int to_magnitude = wide.mantissa_bits - narrow.mantissa_bits, to_sign = 16 - bits;
    const uint64_t magnitude = ones(bits - 1), sign = magnitude + 1;
    ir_value placed;
    if (to_magnitude + bits <= to_sign) {
        placed = times(ir, masked(ir, codes, twice(ones(bits))), 1 << to_magnitude | 1 << to_sign);
        placed = masked(ir, placed, twice(magnitude << to_magnitude | sign << to_sign));
    } else {
        placed = shifted(ir, masked(ir, codes, twice(magnitude)), to_magnitude);
        placed = ir_add(ir, placed, shifted(ir, masked(ir, codes, twice(sign)), to_sign));
    }
    return pair_multiply(ir, type, placed, both(ir, type, ldexp(1, wide.bias - narrow.bias)));
}

/* As a finite number, NaN is 480, and the next is 448. A factor makes only the first overflow, and
 * infinity times 0 is NaN. */
static ir_value widen_e4m3(ir_builder *ir, hlo_type type, ir_value codes)
{
    enum { BETWEEN = 464 };
    const ir_value finite = widen_finite(ir, type, HLO_F8E4M3FN, codes);
    const ir_value factor = both(ir, type, ldexp(2, hlo_types[type].format.bias) / BETWEEN);
    return tensor_pair_multiply_add(ir, type, pair_multiply(ir, type, finite, factor),
                                    both(ir, type, 0), finite);
}

static ir_value pick_bytes(ir_builder *ir, ir_value x, uint32_t selector)
{
    return tensor_pick_bytes(ir, x, like(ir, x, 0), like(ir, x, selector));
}

ir_value pair_from_floats(ir_builder *ir, hlo_type type, hlo_type code_type, ir_value codes)
{
    enum { TO_HIGH_BYTES = 0x2404, TO_LOW_HALF = 0x4420 };
    if (code_type == type)
        return codes;
    if (code_type == HLO_F4E2M1FN)
        return widen_finite(ir, type, code_type, codes);
    if (code_type == HLO_F8E5M2)
        return pair_from_floats(ir, type, HLO_F16, pick_bytes(ir, codes, TO_HIGH_BYTES));
    if (code_type == HLO_F8E4M3FN && !target_has(ir->target, FEATURE_CONVERT_F8))
        return widen_e4m3(ir, type, codes);
    if (code_type == HLO_F8E4M3FN)
        return pair_from_floats(ir, type, HLO_F16,
                                narrow_e4m3_pair_to_f16(ir, pick_bytes(ir, codes, TO_LOW_HALF)));
    ir_value values[2];
    encoding_unpack(ir, codes, code_type, 2, values);
    return pair_of(ir, type, values);
}
