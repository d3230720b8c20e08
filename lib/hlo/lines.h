/* Our own operations on lines, which XLA's scans, sorts, FFTs and LUs are lowered to. A line is the
 * elements along one axis, and each element of a result may depend on all of its line. Each
 * operation is what one launch can do, and arrays that it takes together have the same sizes.
 *
 * accumulate(arrays..., initial values...), dimensions={axis}, is_reverse, to_apply
 *     Element i is initial + x[0] + ... + x[i], for any associative `+`. With is_reverse, the
 *     elements are taken from the other end.
 *
 * argsort(keys...), segment_length, k, sorted_length, to_apply
 *     The keys are [lines, length]. Each line is cut into segments, of which the last may be short.
 *     The result has, for one segment after another, the positions in the line of its first k
 *     elements in a stable order. The comparator is a sort's. With none, the keys are unsigned and
 *     the first that differs decides. A sorted_length is half of a segment, and promises that each
 *     half is in order.
 *
 * count-digits(keys), k
 *     The keys are unsigned, and [lines, length]. The result is s32[lines, 256 k]: how often each
 *     value occurs in each of their k lowest bytes, from the lowest on.
 *
 * partition(digits, counts, arrays...)
 *     The arrays, which are [lines, length], in the stable order of their u8 digits. The counts are
 *     s32[lines, 256], and must say how often each digit occurs.
 *
 * dft(real parts, imaginary parts), dimensions={axis}, k
 *     Both parts of the first k terms of the forward Fourier transform.
 *
 * eliminate(columns)
 *     The operand is [matrices, k, m], where each line is a column and k <= m. The first k lines of
 * the result are its LU with partial pivoting, except that each row stays where it was. Two more
 * have whole numbers: the place that each step swaps with, and then zeros; and the row that ends in
 * each place. As in LAPACK, a multiplier is a product with the pivot's reciprocal; but both are
 * first divided by HLO_TINY_PIVOT if the pivot is under that. Each step of an element is one
 * multiply-add.
 *
 * Where sizes are chosen at run time, an operation that orders lines may have one more operand, an
 * s32 scalar: their live length. The elements from there on are left out, and the results that they
 * would have given may be anything. That goes for XLA's sort and topk too. */
#pragma once

#include "base/integer.h"
#include "hlo/module.h"
#include "target/target.h"

enum {
    DIGIT_BITS = 8,
    DIGIT_VALUES = 1 << DIGIT_BITS,
    MAX_PARTITIONED_BYTES = 32, /* of one element of each array, together */
    MAX_PRIME_RADIX = 31,       /* a dft's length has no larger prime factor */
    MAX_SORTING_THREADS = 512,
    MAX_ELIMINATED_COLUMNS = 64,
    MAX_ELIMINATED_ROWS = 8192,
    SELECTED_SHARE = 4, /* an argsort that keeps one part in this many, or less, sorts only that */
};

#define HLO_TINY_PIVOT 0x1p-64

/* The first operand, seen as [outer, length, inner]; and the length of a line of the results. */
typedef struct {
    int64_t outer, length, inner;
    int64_t result_length;
} hlo_lines;

hlo_lines hlo_lines_of(const hlo_instruction *instruction);

/* An instruction's live length, or NULL; and its other operands. */
hlo_instruction *hlo_live_length(const hlo_instruction *instruction);
hlo_instructions hlo_line_operands(const hlo_instruction *instruction);

static inline int64_t hlo_line_count(hlo_lines lines)
{
    return lines.outer * lines.inner;
}

/* The longest segment that a block can sort: a power of two. A merge has no limit. */
int64_t hlo_longest_sorted(hlo_instructions keys);

/* The longest line of a real type that a block can transform. */
int64_t hlo_longest_transformed(hlo_type type, int shared_bytes);

/* Exact up to MAX_PRIME_RADIX, and otherwise something above that. */
int64_t hlo_largest_prime_factor(int64_t length);

/* The length of an argsort's result. */
static inline int64_t hlo_kept_of_segments(int64_t length, int64_t segment_length, int64_t k)
{
    return length / segment_length * k + minimum(length % segment_length, k);
}
