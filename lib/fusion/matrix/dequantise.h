/* Quantised weights in a product that has become a reduction, where each costs lane instructions.
 */
#pragma once

#include "hlo/builder.h"

/* convert(x) to f32. If x is made from small integers or floats by scales and offsets, and has no
 * other user, that arithmetic is in f32 as well, so it skips its roundings and the converter. */
hlo_instruction *dequantise_to_f32(hlo_builder *builder, hlo_instruction *x);
