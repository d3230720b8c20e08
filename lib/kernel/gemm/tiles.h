/* The tiles that a GEMM may have, on each unit. */
#pragma once

#include "kernel/gemm/match.h"

typedef struct {
    matrix_unit unit;
    int rows, columns, depth_bytes, warps_down, warps_across;
    bool needs_raw_rows;
    bool is_narrow; /* it is for products with no more columns than it has, or with few tiles */
    enum {
        ANY_PRODUCT,
        CONVOLUTION,
        KERNEL_GRADIENT,
        WIDE_BANDS
    } use; /* that a narrow one is kept to */
} tile_form;

extern const tile_form tile_forms[];
extern const int tile_form_count;

/* Is it worth pricing for a problem? A narrow form is kept to the shapes that it is meant for. */
bool tile_form_suits(const tile_form *form, const kernel_problem *problem);

/* Reads a size such as "128x256". If there is no such tile, lists those that there are. */
bool find_tile_size(const char *name, tile_size *size, text *known);
