/* Judges one kernel's results against the reference evaluator, on that kernel's own inputs.
 *
 * No fixed tolerance would do, since a kernel may cancel, amplify or compare what it has rounded.
 * So the kernel's computation is evaluated as written, and then again with the result of each
 * operation disturbed, in a random direction, by as much as docs/numerics.md lets it err. An
 * element passes if some such evaluation strays half as far as the kernel did. */
#pragma once

#include "hlo/module.h"

typedef struct {
    /* How many elements depart. Of the first: where it is, and its three figures. */
    int64_t departures;
    int result;
    int64_t position; /* counting both parts of a complex number */
    const hlo_literal *expected;
    double allowed;

    /* An operation that made a NaN or an infinity from finite values, if that reached a result or
     * was the overflow of a narrow float. */
    const hlo_instruction *culprit;
    bool made_nan;

    /* The results differ, but the manual leaves them open: an infinity arose where a kernel may
     * keep more range, or went into a product. */
    bool is_open;
} verdict;

/* The literals are the fusion's operands, and what the kernel gave for each of its results. It
 * fails only if the evaluator does. */
bool judge_kernel(arena *memory, const hlo_instruction *fusion, const hlo_literal *const *operands,
                  const hlo_literal *const *results, verdict *found, diagnostic *error);

bool is_all_finite(const hlo_literal *array);
