/* Householder's reflections H = I - tau v v^H, singly and a panel at a time. A vector may be a
 * column or a row: `axis` is the one that it lies along. */
#pragma once

#include "expand/algebra/routines.h"

typedef struct {
    hlo_instruction *v, *tau;
    hlo_instruction *stored; /* x as LAPACK leaves it: a real beta at j, and v after that */
} reflection;

/* The H whose adjoint takes all of x from position j on to beta and zeros. */
reflection find_reflection(hlo_builder *builder, hlo_instruction *x, int64_t axis,
                           hlo_instruction *j);

/* H^H a, for each vector of `a` along the axis; and a H. */
hlo_instruction *reflect(hlo_builder *builder, hlo_instruction *a, int64_t axis,
                         const reflection *by);
hlo_instruction *reflect_from_right(hlo_builder *builder, hlo_instruction *a, const reflection *by);

/* Q c or Q^H c, where Q is the product of a panel's reflections. Its diagonal starts in row j. */
hlo_instruction *reflect_by_panel(hlo_builder *builder, factors panel, hlo_instruction *j,
                                  hlo_instruction *c, bool is_adjoint);

/* QR, a column at a time. */
factors reflect_columns(hlo_builder *builder, hlo_instruction *a);
