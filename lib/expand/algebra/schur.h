/* The Schur form a = Z T Z^H. T is triangular, except that a real one has a 2 x 2 block on its
 * diagonal for each pair of complex eigenvalues. */
#pragma once

#include "expand/algebra/routines.h"

typedef struct {
    hlo_instruction *t, *z;
    hlo_instruction *has_failed;
} schur_form;

/* schur.c. The elements must be at most about 1. A block comes out with equal elements on its
 * diagonal, and elements of opposite signs off it. */
schur_form find_schur_form(hlo_builder *builder, hlo_instruction *a);

/* As a complex row. Of a pair, the one with the positive imaginary part comes first. */
hlo_instruction *schur_eigenvalues(hlo_builder *builder, hlo_instruction *t);

/* The same form in complex numbers, where it has no blocks. */
schur_form as_complex_form(hlo_builder *builder, schur_form form);
