/* NCCL's reductions, in the order of the ranks. As there, each step is rounded to the type, and the
 * least or greatest of a NaN and a number is the number. */
#include "sim/narrow.h"
#include "sim/nccl.h"

#define X(name, element, bytes) {#name, TYPE_##element, bytes},
const struct nccl_type nccl_types[] = {NCCL_TYPES(X)};
#undef X

#define X(name, ...) #name,
const char *const reduction_names[] = {NCCL_REDUCTIONS(X)};
#undef X

/* An average is a sum until the last step, which alone has a divisor above 1. */
static uint64_t fold_floats(ptx_type type, ncclRedOp_t reduction, uint64_t left, uint64_t right,
                            int divisor)
{
    const double a = float_value(type, left), b = float_value(type, right);
    const double folded = reduction == ncclProd  ? a * b
                          : reduction == ncclMax ? fmax(a, b)
                          : reduction == ncclMin ? fmin(a, b)
                                                 : (a + b) / divisor;
    return float_rounded(type, folded, ROUND_NEAREST, ptx_types[type].bits == 8);
}

/* The values are moved to the top of the word, where they compare and wrap as they should. */
static uint64_t fold_integers(ptx_type type, ncclRedOp_t reduction, uint64_t left, uint64_t right,
                              int divisor)
{
    const int shift = 64 - ptx_types[type].bits;
    const bool is_signed = ptx_types[type].kind == KIND_SIGNED;
    const uint64_t a = left << shift, b = right << shift;
    const bool is_less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (reduction) {
    case ncclProd: return left * right;
    case ncclMax: return is_less ? right : left;
    case ncclMin: return is_less ? left : right;
    default:
        return is_signed ? (uint64_t)(((int64_t)(a + b) >> shift) / divisor)
                         : ((a + b) >> shift) / divisor;
    }
}

/* The usual case, with no conversions. */
static void add_floats(char *sums, const char *added, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(float)) {
        float left, right;
        memcpy(&left, sums + at, sizeof left);
        memcpy(&right, added + at, sizeof right);
        left += right;
        memcpy(sums + at, &left, sizeof left);
    }
}

void nccl_reduce(const call_terms *terms, char *sums, const char *added, size_t bytes, int position,
                 int size)
{
    if (terms->type == ncclFloat32 && terms->reduction == ncclSum) {
        add_floats(sums, added, bytes);
        return;
    }
    const struct nccl_type *type = &nccl_types[terms->type];
    const int divisor = terms->reduction == ncclAvg && position == size - 1 ? size : 1;
    const bool is_float = ptx_types[type->element].kind == KIND_FLOAT;
    for (size_t at = 0; at < bytes; at += type->bytes) {
        uint64_t left = 0, right = 0;
        memcpy(&left, sums + at, type->bytes);
        memcpy(&right, added + at, type->bytes);
        left = (is_float ? fold_floats : fold_integers)(type->element, terms->reduction, left,
                                                        right, divisor);
        memcpy(sums + at, &left, type->bytes);
    }
}
