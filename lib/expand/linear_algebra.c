/* Brings each operation to the one form that its algorithm takes, and its results back. */
#include "expand/linear_algebra.h"

#include "base/integer.h"
#include "expand/algebra/routines.h"
#include "hlo/visitor.h"

#include <math.h>

enum { MOST_ROWS_IN_REGISTERS = 4 };

/* An operand as [batch, rows, columns], in f32 at least. A vector becomes a row. */
static hlo_instruction *matrices(hlo_builder *builder, const hlo_instruction *user, int position,
                                 int batch_rank)
{
    hlo_instruction *x = widened(builder, hlo_operand(user, position));
    const int64_t batch = hlo_list_product((hlo_list){hlo_sizes(x).items, batch_rank});
    const int64_t rows = hlo_rank(x) == batch_rank + 2 ? hlo_size(x, batch_rank) : 1;
    return hlo_reshape(builder, x, HLO_LIST(batch, rows, hlo_size(x, hlo_rank(x) - 1)));
}

/* The lower factor of A is the adjoint of the upper factor of its adjoint. */
static factors cholesky(hlo_builder *builder, hlo_instruction *a, bool lower)
{
    if (!lower)
        return factor_cholesky(builder, a);
    factors result = factor_cholesky(builder, adjoint(builder, a));
    result.matrix = adjoint(builder, result.matrix);
    return result;
}

/* X A = B is A^T X^T = B^T. */
static hlo_instruction *triangular_solve(hlo_builder *builder, hlo_instruction *a,
                                         hlo_instruction *b, const hlo_library_call *how)
{
    const bool transposes = (how->transpose_a != HLO_AS_GIVEN) == how->left_side;
    if (how->transpose_a == HLO_ADJOINT)
        a = conjugate(builder, a);
    if (transposes)
        a = transposed(builder, a);
    if (!how->left_side)
        b = transposed(builder, b);
    const triangle_form form = {.is_upper = how->lower == transposes,
                                .has_unit_diagonal = how->unit_diagonal};
    hlo_instruction *x = solve_triangular(builder, a, b, form);
    return how->left_side ? x : transposed(builder, x);
}

/* C Q is the adjoint of Q^H C^H. */
static hlo_instruction *product_with_q(hlo_builder *builder, hlo_instruction *const *operands,
                                       const hlo_library_call *how)
{
    const factors qr = {.matrix = operands[0], .values = operands[1]};
    const bool is_adjoint = how->transpose_a == HLO_ADJOINT;
    if (how->left_side)
        return apply_q(builder, qr, operands[2], is_adjoint);
    return adjoint(builder, apply_q(builder, qr, adjoint(builder, operands[2]), !is_adjoint));
}

static factors tridiagonal_form(hlo_builder *builder, hlo_instruction *a, bool lower)
{
    if (lower)
        return reduce_to_tridiagonal(builder, a);
    factors result = reduce_to_tridiagonal(builder, reversed(builder, a));
    for (int role = 0; role < HLO_RESULT_ROLE_COUNT; role++)
        if (result.by_role[role])
            result.by_role[role] = reversed(builder, result.by_role[role]);
    return result;
}

static factors with_parts_of_values(hlo_builder *builder, factors result)
{
    result.real_parts = hlo_unary(builder, HLO_REAL, result.values);
    result.imaginary_parts = hlo_unary(builder, HLO_IMAG, result.values);
    return result;
}

/* If A^H = U S V^H, then A = V S U^H. */
static factors singular_values(hlo_builder *builder, hlo_instruction *a,
                               const hlo_library_call *how)
{
    const bool is_wide = hlo_size(a, ROWS) < hlo_size(a, COLUMNS);
    const factors tall =
        factor_singular(builder, is_wide ? adjoint(builder, a) : a, how->full_matrices);
    factors result = tall;
    if (is_wide) {
        result.left = tall.right;
        result.right = tall.left;
    }
    if (how->right_is_adjoint)
        result.right = adjoint(builder, result.right);
    return result;
}

static factors run_routine(hlo_builder *builder, hlo_instruction *const *operands,
                           const void *context)
{
    const hlo_library_call *call = context;
    hlo_instruction *a = operands[0];
    switch (call->routine) {
    case HLO_ROUTINE_CHOLESKY: return cholesky(builder, a, call->lower);
    case HLO_ROUTINE_CHOLESKY_UPDATE:
        return (factors){.matrix = update_cholesky(builder, a, operands[1])};
    case HLO_ROUTINE_TRIANGULAR_SOLVE:
        return (factors){.matrix = triangular_solve(builder, a, operands[1], call)};
    case HLO_ROUTINE_TRIDIAGONAL_SOLVE:
        return solve_tridiagonal(builder, operands, operands[3], call->perturbs);
    case HLO_ROUTINE_LU: return factor_lu(builder, a);
    case HLO_ROUTINE_PIVOTS_TO_PERMUTATION:
        return (factors){.pivots =
                             permutation_from_pivots(builder, a, LAST(&call->shapes[0]->sizes))};
    case HLO_ROUTINE_QR: return factor_qr(builder, a);
    case HLO_ROUTINE_FORM_Q:
        return (factors){.matrix = form_q(builder, (factors){.matrix = a, .values = operands[1]},
                                          hlo_size(a, COLUMNS))};
    case HLO_ROUTINE_APPLY_Q: return (factors){.matrix = product_with_q(builder, operands, call)};
    case HLO_ROUTINE_PIVOTED_QR:
        return factor_pivoted_qr(builder, a, holds_number(builder, operands[1], HLO_NE, 0));
    case HLO_ROUTINE_HESSENBERG: return reduce_to_hessenberg(builder, a);
    case HLO_ROUTINE_TRIDIAGONAL_FORM: return tridiagonal_form(builder, a, call->lower);
    case HLO_ROUTINE_SCHUR: return with_parts_of_values(builder, factor_schur(builder, a));
    case HLO_ROUTINE_EIG:
        return with_parts_of_values(builder, find_eigenvectors(builder, a, call->packs_pairs));
    case HLO_ROUTINE_EIGH: return factor_hermitian(builder, call->lower ? a : adjoint(builder, a));
    case HLO_ROUTINE_SVD: return singular_values(builder, a, call);
    }
    return (factors){0};
}

/* Should each matrix go through the whole routine by itself, in a thread of one launch? A routine
 * that is one loop gets its threads anyway. Inside a loop of the program's own, the batch is left
 * as an axis, along which that loop may be cut. */
static bool takes_matrices_singly(const pass_context *pass, const hlo_instruction *instruction,
                                  const hlo_library_call *call, const hlo_instruction *a)
{
    const bool has_stages = call->routine == HLO_ROUTINE_EIGH || call->routine == HLO_ROUTINE_SVD;
    return has_stages && instruction->parent == pass->module->entry &&
           pass->options->loops == LOOPS_BY_COST && pass->options->fusion != FUSION_OFF &&
           maximum(hlo_size(a, ROWS), hlo_size(a, COLUMNS)) <= MOST_ROWS_IN_REGISTERS;
}

/* With an operand that has no elements, nothing is swapped, reflected or turned. */
static hlo_instruction *trivial_result(hlo_builder *builder, const hlo_library_call *call,
                                       int position)
{
    const hlo_shape *shape = call->shapes[position];
    const hlo_result_role role = call->roles[position];
    const int last = shape->sizes.count - 1;
    if (role == HLO_RESULT_PIVOTS)
        return plus(builder, hlo_iota(builder, HLO_S32, shape->sizes, last),
                    call->routine != HLO_ROUTINE_PIVOTS_TO_PERMUTATION);
    if (role == HLO_RESULT_MATRIX || role == HLO_RESULT_LEFT || role == HLO_RESULT_RIGHT)
        return identity_matrix(builder, shape->type, shape->sizes);
    return hlo_splat(builder, shape->type, shape->sizes, 0);
}

static hlo_instruction *expand_library_call(void *context, hlo_builder *builder,
                                            hlo_instruction *instruction)
{
    hlo_library_call call;
    if (!hlo_is_library_call(instruction) ||
        !hlo_decode_library_call(instruction, &call, builder->error))
        return NULL;
    hlo_instruction *operands[HLO_MAX_LIBRARY_OPERANDS];
    bool is_empty = false;
    for (int i = 0; i < instruction->operands.count; i++) {
        operands[i] = matrices(builder, instruction, i, call.batch_rank);
        is_empty |= hlo_element_count(operands[i]->shape) == 0;
    }
    factors found = {0};
    if (is_empty)
        found.matrix = call.routine == HLO_ROUTINE_APPLY_Q ? operands[2] : NULL;
    else if (takes_matrices_singly(context, instruction, &call, operands[0]))
        found = for_each_matrix(builder, run_routine,
                                (hlo_instructions){operands, instruction->operands.count}, &call);
    else
        found = run_routine(builder, operands, &call);

    hlo_instruction *results[HLO_MAX_LIBRARY_RESULTS];
    for (int i = 0; i < call.result_count; i++) {
        hlo_instruction *result = found.by_role[call.roles[i]];
        results[i] =
            result ? shaped(builder, result, call.shapes[i]) : trivial_result(builder, &call, i);
    }
    return hlo_is_tuple(instruction->shape)
               ? hlo_tuple(builder, (hlo_instructions){results, call.result_count})
               : results[0];
}

/* The other triangle is zero, and a matrix that is not positive definite gives NaNs. */
static hlo_instruction *expand_cholesky(void *context, hlo_builder *builder,
                                        hlo_instruction *instruction)
{
    (void)context;
    const bool lower = instruction->attributes->lower;
    const factors found =
        cholesky(builder, matrices(builder, instruction, 0, hlo_rank(instruction) - 2), lower);
    hlo_instruction *factor = triangle(builder, found.matrix, lower ? HLO_GE : HLO_LE);
    factor = choose_number(builder, holds_number(builder, found.info, HLO_EQ, 0), factor, NAN);
    return shaped(builder, factor, instruction->shape);
}

static hlo_instruction *expand_triangular_solve(void *context, hlo_builder *builder,
                                                hlo_instruction *instruction)
{
    (void)context;
    const hlo_attributes *given = instruction->attributes;
    const hlo_library_call how = {.lower = given->lower,
                                  .left_side = given->left_side,
                                  .unit_diagonal = given->unit_diagonal,
                                  .transpose_a = given->transpose_a};
    hlo_instruction *a = matrices(builder, instruction, 0, hlo_rank(instruction) - 2);
    hlo_instruction *b = matrices(builder, instruction, 1, hlo_rank(instruction) - 2);
    return shaped(builder, triangular_solve(builder, a, b, &how), instruction->shape);
}

bool expand_linear_algebra(pass_context *pass)
{
    static const hlo_rewriter expanders = {
        .on[HLO_CHOLESKY] = expand_cholesky,
        .on[HLO_CUSTOM_CALL] = expand_library_call,
        .on[HLO_TRIANGULAR_SOLVE] = expand_triangular_solve,
    };
    return hlo_rewrite_module(pass->module, &expanders, pass, &pass->changed, pass->error);
}
