/* A part of an array that depends on the run's sizes: the elements that are within some limits. */
#pragma once

#include "hlo/module.h"
#include "index/expression.h"
#include "sizes/formula.h"

/* The elements whose position i along a dimension has (i / stride) % period < size. The product of
 * stride and period divides the dimension, so a reshape takes one such digit to another. */
typedef struct {
    int64_t dimension, stride, period;
    const size_formula *size;
} region_limit;

typedef VECTOR(region_limit) region; /* with no limit, all of the array */

typedef struct {
    arena *memory;
    const hlo_module *module;
    size_context *formulas;
    index_context *indices;
} region_context;

/* Each of these gives a region that holds the exact answer. */
region region_union(const region_context *context, region x, region y);
region region_intersection(const region_context *context, region x, region y);

/* The same elements, where `dimensions` says what each of the old ones has become, or -1. */
region region_moved(const region_context *context, region x, hlo_list dimensions);
region region_reshaped(const region_context *context, region x, hlo_list from, hlo_list to);

/* What an instruction with an index map reads of each operand that it has a read for, to make a
 * region of its result. Returns how many those are. */
int regions_read(const region_context *context, const hlo_instruction *instruction, region made,
                 region *reads);

/* The formula that each element of an integer array equals, or NULL. */
const size_formula *size_in(const region_context *context, const hlo_instruction *x);

/* Where a pred may be true. */
region region_where(const region_context *context, const hlo_instruction *condition);

bool regions_are_equal(region x, region y);
