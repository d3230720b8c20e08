/* Cholesky, triangular solve, and the custom calls that stand for library routines. Each problem of
 * a batch is read into wide matrices, solved, and rounded into the results. */
#include "base/integer.h"
#include "eval/matrix.h"
#include "eval/operation.h"
#include "hlo/library_call.h"
#include "hlo/query.h"

#include <string.h>

#include <float.h>
#include <math.h>

/* Room for one problem. A vector is a matrix of one row. */
typedef struct {
    const hlo_library_call *call;
    hlo_type type;
    matrix operands[HLO_MAX_LIBRARY_OPERANDS];
    matrix values, spare; /* k long */
    matrix left, right;   /* vectors */
    matrix square;        /* more room */
    matrix results[HLO_RESULT_ROLE_COUNT];
} problem;

/* Fills `results`, and returns INFO. */
typedef int64_t routine(problem *task);

/* The transpose of a Hermitian matrix is its conjugate, whose lower factor is U transposed. */
static int64_t cholesky(problem *task)
{
    const matrix a = task->results[HLO_RESULT_MATRIX] = task->operands[0];
    return matrix_cholesky(task->call->lower ? a : matrix_transposed(a));
}

/* x a = b is the same as a^T x^T = b^T. */
static int64_t triangular_solve(problem *task)
{
    const hlo_library_call *call = task->call;
    const matrix a = task->operands[0], b = task->results[HLO_RESULT_MATRIX] = task->operands[1];
    const bool transposes = (call->transpose_a != HLO_AS_GIVEN) == call->left_side;
    if (call->transpose_a == HLO_ADJOINT)
        matrix_conjugate(a);
    matrix_solve_triangular(transposes ? matrix_transposed(a) : a, call->lower != transposes,
                            call->unit_diagonal, call->left_side ? b : matrix_transposed(b));
    return 0;
}

static int64_t tridiagonal_solve(problem *task)
{
    const matrix *operands = task->operands;
    const double unit = hlo_real_type(task->type) == HLO_F64 ? DBL_EPSILON : FLT_EPSILON;
    task->results[HLO_RESULT_MATRIX] = operands[3];
    return matrix_solve_tridiagonal(operands[0].numbers, operands[1].numbers, operands[2].numbers,
                                    operands[3], task->call->perturbs * unit);
}

static int64_t cholesky_update(problem *task)
{
    task->results[HLO_RESULT_MATRIX] = task->operands[0];
    matrix_update_cholesky(task->operands[0], task->operands[1].numbers);
    return 0;
}

static int64_t lu(problem *task)
{
    task->results[HLO_RESULT_MATRIX] = task->operands[0];
    task->results[HLO_RESULT_PIVOTS] = task->values;
    return matrix_lu(task->operands[0], task->values.numbers);
}

static int64_t pivots_to_permutation(problem *task)
{
    const matrix pivots = task->operands[0],
                 order = task->results[HLO_RESULT_PIVOTS] = task->values;
    for (int64_t i = 0; i < order.columns; i++)
        order.numbers[i] = i;
    for (int64_t i = 0; i < minimum(pivots.columns, order.columns); i++) {
        const long double pivot = creall(pivots.numbers[i]);
        if (pivot >= 0 && pivot < order.columns)
            matrix_swap_rows(matrix_transposed(order), i, (int64_t)pivot);
    }
    return 0;
}

static int64_t qr(problem *task)
{
    task->results[HLO_RESULT_MATRIX] = task->operands[0];
    task->results[HLO_RESULT_VALUES] = task->values;
    matrix_qr(task->operands[0], task->values.numbers);
    return 0;
}

static int64_t form_q(problem *task)
{
    task->results[HLO_RESULT_MATRIX] = task->left;
    matrix_form_q(task->operands[0], task->operands[1].numbers, task->operands[1].columns,
                  task->left);
    return 0;
}

/* C Q is the adjoint of Q^H C^H. */
static int64_t apply_q(problem *task)
{
    const bool is_left = task->call->left_side;
    const matrix taus = task->operands[1], c = task->results[HLO_RESULT_MATRIX] = task->operands[2];
    if (!is_left)
        matrix_conjugate(c);
    matrix_apply_q(task->operands[0], taus.numbers, taus.columns,
                   (task->call->transpose_a == HLO_ADJOINT) == is_left,
                   is_left ? c : matrix_transposed(c));
    if (!is_left)
        matrix_conjugate(c);
    return 0;
}

static int64_t pivoted_qr(problem *task)
{
    task->results[HLO_RESULT_MATRIX] = task->operands[0];
    task->results[HLO_RESULT_PIVOTS] = task->operands[1];
    task->results[HLO_RESULT_VALUES] = task->values;
    matrix_pivoted_qr(task->operands[0], task->operands[1].numbers, task->values.numbers);
    return 0;
}

static matrix all_but_last(matrix row)
{
    return matrix_part(row, 0, 0, 1, maximum(row.columns - 1, 0));
}

static int64_t hessenberg(problem *task)
{
    task->results[HLO_RESULT_MATRIX] = task->operands[0];
    task->results[HLO_RESULT_VALUES] = all_but_last(task->values);
    matrix_hessenberg(task->operands[0], task->values.numbers);
    return 0;
}

static matrix reversed_if(bool reverses, matrix a)
{
    if (!reverses || a.rows == 0 || a.columns == 0)
        return a;
    return (matrix){matrix_at(a, a.rows - 1, a.columns - 1), a.rows, a.columns, -a.row_stride,
                    -a.column_stride};
}

/* The upper triangle is the lower one of the matrix in reverse. */
static int64_t tridiagonal_form(problem *task)
{
    const bool is_upper = !task->call->lower;
    const matrix a = reversed_if(is_upper, task->operands[0]), whole = task->square;
    const int64_t n = a.rows;
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < n; j++)
            *matrix_at(whole, i, j) = i > j   ? *matrix_at(a, i, j)
                                      : i < j ? conjl(*matrix_at(a, j, i))
                                              : creall(*matrix_at(a, i, i));
    matrix_hessenberg(whole, task->values.numbers);
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j <= i; j++)
            *matrix_at(a, i, j) =
                i == j ? creall(*matrix_at(whole, i, j)) : *matrix_at(whole, i, j);
    const matrix on = {whole.numbers, 1, n, 0, n + 1}, off = {whole.numbers + n, 1, n, 0, n + 1};
    task->results[HLO_RESULT_MATRIX] = task->operands[0];
    task->results[HLO_RESULT_VALUES] = reversed_if(is_upper, all_but_last(task->values));
    task->results[HLO_RESULT_DIAGONAL] = reversed_if(is_upper, on);
    task->results[HLO_RESULT_OFF_DIAGONAL] = reversed_if(is_upper, all_but_last(off));
    return 0;
}

static int64_t schur(problem *task)
{
    task->results[HLO_RESULT_MATRIX] = task->operands[0];
    task->results[HLO_RESULT_RIGHT] = task->square;
    task->results[HLO_RESULT_VALUES] = task->results[HLO_RESULT_REAL_PARTS] =
        task->results[HLO_RESULT_IMAGINARY_PARTS] = task->values;
    return matrix_schur(task->operands[0], !hlo_is_complex(task->type), task->values.numbers,
                        task->square);
}

/* Stored as real, the second of a pair is to give the imaginary part of the first. */
static int64_t eig(problem *task)
{
    const int64_t info = schur(task);
    const wide *values = task->values.numbers;
    const bool is_real = !hlo_is_complex(task->type);
    for (int is_left = 0; is_left < 2; is_left++) {
        const matrix v = task->results[is_left ? HLO_RESULT_LEFT : HLO_RESULT_RIGHT] =
            is_left ? task->left : task->right;
        if (info || (is_left ? task->call->omits_left : task->call->omits_right))
            continue;
        matrix_eigenvectors(task->operands[0], task->square, is_real, values, is_left, v,
                            task->spare.numbers);
        for (int64_t j = 0; is_real && task->call->packs_pairs && j < v.columns; j++)
            for (int64_t i = 0; cimagl(values[j]) < 0 && i < v.rows; i++)
                *matrix_at(v, i, j) = cimagl(*matrix_at(v, i, j - 1));
    }
    return info;
}

static int64_t eigh(problem *task)
{
    const matrix a = task->operands[0];
    task->results[HLO_RESULT_RIGHT] = task->left;
    task->results[HLO_RESULT_VALUES] = task->values;
    if (!task->call->lower)
        matrix_conjugate(a);
    return matrix_eigh(task->call->lower ? a : matrix_transposed(a), task->values.numbers,
                       task->left);
}

/* A wide matrix is taken by its adjoint, for which U and V change places. */
static int64_t svd(problem *task)
{
    const matrix a = task->operands[0], u = task->left, v = task->right;
    wide *values = task->values.numbers, *spare = task->spare.numbers;
    if (a.rows < a.columns)
        matrix_conjugate(a);
    const int64_t info = a.rows < a.columns ? matrix_svd(matrix_transposed(a), values, v, u, spare)
                                            : matrix_svd(a, values, u, v, spare);
    if (task->call->right_is_adjoint)
        matrix_conjugate(v);
    task->results[HLO_RESULT_VALUES] = task->values;
    task->results[HLO_RESULT_LEFT] = u;
    task->results[HLO_RESULT_RIGHT] = task->call->right_is_adjoint ? matrix_transposed(v) : v;
    return info;
}

/* The opcode leaves zeros in the other triangle, or NaN everywhere if it fails. */
static int64_t masked_cholesky(problem *task)
{
    const bool failed = cholesky(task);
    const matrix a = task->call->lower ? task->operands[0] : matrix_transposed(task->operands[0]);
    for (int64_t i = 0; i < a.rows; i++)
        for (int64_t j = failed ? 0 : i + 1; j < a.columns; j++)
            *matrix_at(a, i, j) = failed ? NAN : 0;
    return 0;
}

static bool make_matrix(const operation *step, int64_t rows, int64_t columns, matrix *made)
{
    int64_t count;
    if (__builtin_mul_overflow(rows, columns, &count))
        return eval_out_of_memory(step);
    *made = (matrix){eval_scratch(step, count, sizeof(wide)), rows, columns, columns, 1};
    return made->numbers;
}

static bool make_problem(const operation *step, const hlo_library_call *call, problem *task)
{
    *task = (problem){call, step->operands[0]->shape->type};
    for (int i = 0; i < minimum(step->operand_count, HLO_MAX_LIBRARY_OPERANDS); i++) {
        const hlo_list sizes = eval_sizes(step->operands[i]);
        const int rank = sizes.count - call->batch_rank;
        TRY(make_matrix(step, rank == 2 ? sizes.items[call->batch_rank] : 1,
                        rank > 0 ? LAST(&sizes) : 0, &task->operands[i]));
    }
    const int64_t m = task->operands[0].rows, n = task->operands[0].columns, k = minimum(m, n);
    const bool is_full = call->full_matrices && !call->omits_left;
    switch (call->routine) {
    case HLO_ROUTINE_PIVOTS_TO_PERMUTATION:
        return make_matrix(step, 1, LAST(&call->shapes[0]->sizes), &task->values);
    case HLO_ROUTINE_TRIDIAGONAL_FORM:
    case HLO_ROUTINE_SCHUR:
    case HLO_ROUTINE_EIG:
        TRY(make_matrix(step, n, n, &task->square));
        /* fall through */
    case HLO_ROUTINE_SVD:
        TRY(make_matrix(step, n, is_full ? n : k, &task->right));
        TRY(make_matrix(step, 1, k, &task->spare));
        /* fall through */
    case HLO_ROUTINE_EIGH:
    case HLO_ROUTINE_FORM_Q:
        TRY(make_matrix(step, m, is_full ? m : k, &task->left));
        /* fall through */
    default: return make_matrix(step, 1, k, &task->values);
    }
}

static void load(matrix to, const hlo_literal *from, int64_t batch)
{
    const int64_t count = to.rows * to.columns;
    for (int64_t i = 0; i < count; i++)
        to.numbers[i] = eval_get_wide(from, batch * count + i);
}

static void store(hlo_literal *to, int64_t batch, matrix from, hlo_result_role role)
{
    const int64_t count = from.rows * from.columns;
    for (int64_t i = 0; i < count; i++) {
        const wide number = *matrix_at(from, i / from.columns, i % from.columns);
        eval_put_wide(to, batch * count + i,
                      role == HLO_RESULT_IMAGINARY_PARTS ? cimagl(number) : number);
    }
}

static bool solve_batch(const operation *step, const hlo_library_call *call, routine *solve)
{
    if (!hlo_shape_bytes(step->result->shape))
        return true;
    problem task;
    TRY(make_problem(step, call, &task));
    const hlo_list batch_sizes = {eval_sizes(step->operands[0]).items, call->batch_rank};
    FOR_EACH_INDEX (batch, batch_sizes) {
        for (int i = 0; i < minimum(step->operand_count, HLO_MAX_LIBRARY_OPERANDS); i++)
            load(task.operands[i], step->operands[i], batch.count);
        wide info = solve(&task);
        task.results[HLO_RESULT_INFO] = (matrix){&info, 1, 1};
        for (int i = 0; i < call->result_count; i++)
            store(eval_part(step->result, i), batch.count, task.results[call->roles[i]],
                  call->roles[i]);
    }
    return true;
}

/* The opcodes are calls with one result, whose options are their attributes. */
static bool solve_opcode(const operation *step, hlo_routine which, routine *solve)
{
    const hlo_library_call call = {.routine = which,
                                   .batch_rank = hlo_rank(step->instruction) - 2,
                                   .lower = step->attributes->lower,
                                   .left_side = step->attributes->left_side,
                                   .unit_diagonal = step->attributes->unit_diagonal,
                                   .transpose_a = step->attributes->transpose_a,
                                   .result_count = 1,
                                   .roles = {HLO_RESULT_MATRIX}};
    return solve_batch(step, &call, solve);
}

bool eval_cholesky(const operation *step)
{
    return solve_opcode(step, HLO_ROUTINE_CHOLESKY, masked_cholesky);
}

bool eval_triangular_solve(const operation *step)
{
    return solve_opcode(step, HLO_ROUTINE_TRIANGULAR_SOLVE, triangular_solve);
}

bool eval_custom_call(const operation *step)
{
    static routine *const routines[] = {
        [HLO_ROUTINE_CHOLESKY] = cholesky,
        [HLO_ROUTINE_TRIANGULAR_SOLVE] = triangular_solve,
        [HLO_ROUTINE_TRIDIAGONAL_SOLVE] = tridiagonal_solve,
        [HLO_ROUTINE_CHOLESKY_UPDATE] = cholesky_update,
        [HLO_ROUTINE_LU] = lu,
        [HLO_ROUTINE_PIVOTS_TO_PERMUTATION] = pivots_to_permutation,
        [HLO_ROUTINE_QR] = qr,
        [HLO_ROUTINE_FORM_Q] = form_q,
        [HLO_ROUTINE_APPLY_Q] = apply_q,
        [HLO_ROUTINE_PIVOTED_QR] = pivoted_qr,
        [HLO_ROUTINE_HESSENBERG] = hessenberg,
        [HLO_ROUTINE_TRIDIAGONAL_FORM] = tridiagonal_form,
        [HLO_ROUTINE_SCHUR] = schur,
        [HLO_ROUTINE_EIG] = eig,
        [HLO_ROUTINE_EIGH] = eigh,
        [HLO_ROUTINE_SVD] = svd,
    };
    if (strcmp(step->attributes->custom_call_target, HLO_UNFILLED_TARGET) == 0)
        return true; /* any contents will do, and so zeros */
    if (step->attributes->mark == HLO_MARK_READS_TRAP_WORD)
        return true;
    if (step->attributes->mark || strstr(step->attributes->custom_call_target, "callback"))
        return (step->attributes->mark && !hlo_literal_bits(step->operands[0], 0)) ||
               diagnose(step->error, step->instruction->origin.where,
                        "the run failed a check: it reached a Python callback");
    if (!hlo_is_library_call(step->instruction))
        return diagnose(step->error, step->instruction->origin.where,
                        "the reference evaluator does not know the custom call \"%s\"",
                        step->attributes->custom_call_target);
    hlo_library_call call;
    TRY(hlo_decode_library_call(step->instruction, &call, step->error));
    return solve_batch(step, &call, routines[call.routine]);
}
