/* The QR algorithm with implicit shifts, on a Hessenberg matrix: one shift at a time for a complex
 * one, and Francis's two for a real one. The shifts and the test for a negligible element are
 * LAPACK's, so the eigenvalues usually come in the order that they do there. */
#include "expand/algebra/schur.h"

#include "base/integer.h"
#include "expand/algebra/householder.h"

/* An eigenvalue takes about three iterations. One that has taken ten is given a shift from
 * elsewhere, which breaks a cycle. */
enum { MOST_ITERATIONS_EACH = 60, LEAST_COUNTED_SIZE = 10, STALLED_ITERATIONS = 10 };

/* Element k of each is from the block [[a, b], [c, d]] whose first element is t[k, k]. */
typedef struct {
    hlo_instruction *a, *b, *c, *d;
} blocks;

static blocks diagonal_blocks(hlo_builder *builder, hlo_instruction *t)
{
    blocks each = {.a = diagonal(builder, t, hlo_size(t, COLUMNS))};
    each.b = superdiagonal(builder, t);
    each.c = subdiagonal(builder, t);
    each.d = padded(builder, each.a, COLUMNS, -1, 1);
    return each;
}

static hlo_instruction *as_complex(hlo_builder *builder, hlo_instruction *x)
{
    return hlo_convert(builder, x, hlo_real_type(hlo_type_of(x)) == HLO_F64 ? HLO_C128 : HLO_C64);
}

/* A block's eigenvalues are d + z and d - b c / z, where z is the larger of p +- sqrt(p^2 + b c)
 * and p = (a - d) / 2. The first has the eigenvector (z, c). This is z, as a complex number. */
static hlo_instruction *eigenvalue_gap(hlo_builder *builder, blocks each)
{
    hlo_instruction *p = times(builder, subtract(builder, each.a, each.d), 0.5);
    hlo_instruction *scale = square_root(builder, pivot_size(builder, each.b));
    scale = multiply(builder, scale, square_root(builder, pivot_size(builder, each.c)));
    scale = power_of_two_below(builder, add(builder, scale, pivot_size(builder, p)));
    hlo_instruction *scaled = divide(builder, p, scale);
    hlo_instruction *square = multiply(builder, divide(builder, each.b, scale), each.c);
    square = divide(builder, square, scale);
    square = add(builder, square, multiply(builder, scaled, scaled));

    hlo_instruction *root = square_root(builder, as_complex(builder, square));
    hlo_instruction *agreement =
        real_part(builder, multiply(builder, root, conjugate(builder, scaled)));
    root = negated_where(builder, holds_number(builder, agreement, HLO_LT, 0), root);
    return add(builder, multiply(builder, root, scale), p);
}

static hlo_instruction *nearer_eigenvalue(hlo_builder *builder, blocks each, hlo_instruction *gap)
{
    hlo_instruction *change = multiply(builder, divide_if_possible(builder, each.b, gap), each.c);
    return subtract(builder, each.d,
                    choose_number(builder, holds_number(builder, gap, HLO_NE, 0), change, 0));
}

/* Where c can be taken as zero. It must be lost beside the diagonal, and (after Ahues and Tisseur)
 * move d by no more than a rounding. A NaN is negligible, so that the iteration ends. */
static hlo_instruction *is_negligible(hlo_builder *builder, blocks each)
{
    const double unit = 2 * roundoff(hlo_type_of(each.a));
    const double tiny = least_normal(hlo_type_of(each.a)) / unit;
    hlo_instruction *b = pivot_size(builder, each.b), *c = pivot_size(builder, each.c);
    hlo_instruction *d = pivot_size(builder, each.d);
    hlo_instruction *apart = pivot_size(builder, subtract(builder, each.a, each.d));
    hlo_instruction *beside = times(builder, add(builder, pivot_size(builder, each.a), d), unit);

    hlo_instruction *scale = add(builder, b, c);
    scale = add(builder, scale, add(builder, d, apart));
    hlo_instruction *moves = multiply(builder, divide(builder, b, scale), c);
    hlo_instruction *allowed =
        times(builder, multiply(builder, divide(builder, d, scale), apart), unit);
    hlo_instruction *matters = holds(builder, moves, HLO_GT, plus(builder, allowed, tiny));
    matters = either(builder, matters, holds(builder, c, HLO_GT, beside));
    matters = both(builder, matters, holds_number(builder, c, HLO_GT, tiny));
    return hlo_unary(builder, HLO_NOT, matters);
}

static blocks block_at(hlo_builder *builder, blocks each, hlo_instruction *k)
{
    hlo_instruction **parts[] = {&each.a, &each.b, &each.c, &each.d};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = slice_at(builder, *parts[i], COLUMNS, k);
    return each;
}

/* The eigenvalue of the last block that is nearer to its corner. */
static hlo_instruction *choose_shift(hlo_builder *builder, blocks last, hlo_instruction *is_stalled)
{
    hlo_instruction *size = pivot_size(builder, last.c);
    hlo_instruction *real = times(builder, size, 0.75);
    hlo_instruction *aside = hlo_binary(builder, HLO_COMPLEX, real, times(builder, size, 0.6614));
    hlo_instruction *nearer = nearer_eigenvalue(builder, last, eigenvalue_gap(builder, last));
    return choose(builder, is_stalled, add(builder, last.d, aside), nearer);
}

/* A multiple of the top of the first column of H - shift, or of (H - shift) (H - conj shift) if H
 * is real. It starts at row k. */
static hlo_instruction *first_column(hlo_builder *builder, blocks each, hlo_instruction *k,
                                     hlo_instruction *shift)
{
    const blocks first = block_at(builder, each, k);
    hlo_instruction *shifted = subtract(builder, first.a, shift);
    if (hlo_is_complex(hlo_type_of(first.a)))
        return joined(builder, shifted, first.c, ROWS);

    hlo_instruction *size = magnitude(builder, shifted);
    hlo_instruction *scale = add(builder, size, magnitude(builder, first.c));
    hlo_instruction *c = divide(builder, first.c, scale);
    hlo_instruction *x = multiply(builder, size, divide(builder, size, scale));
    x = add(builder, x, multiply(builder, c, first.b));
    hlo_instruction *y = add(builder, shifted, subtract(builder, first.d, shift));
    y = multiply(builder, c, real_part(builder, y));
    hlo_instruction *z =
        multiply(builder, c, slice_at(builder, each.c, COLUMNS, plus(builder, k, 1)));
    return hlo_concatenate(builder, HLO_OPERANDS(x, y, z), ROWS);
}

static hlo_instruction *reflect_columns_at(hlo_builder *builder, hlo_instruction *a,
                                           hlo_instruction *k, const reflection *by)
{
    hlo_instruction *columns = slices_at(builder, a, COLUMNS, k, hlo_size(by->v, ROWS));
    return update_at(builder, a, COLUMNS, k, reflect_from_right(builder, columns, by));
}

/* The reflection of `x` makes a bulge below the subdiagonal, and each further one moves it down a
 * row. A step touches two or three rows and columns. At the end the zeros below row `limit` keep
 * the last reflection inside. */
static void chase_bulge(hlo_builder *builder, schur_form *form, hlo_instruction *x,
                        hlo_instruction *first, hlo_instruction *limit)
{
    const int64_t width = hlo_size(x, ROWS);
    hlo_loop steps = begin_loop_between(builder, "chase", first, limit);
    carry(&steps, &form->t);
    carry(&steps, &form->z);
    carry(&steps, &first);
    carry(&steps, &x);
    hlo_instruction *k = steps.counter;
    const reflection h = find_reflection(builder, x, ROWS, hlo_scalar(builder, HLO_S32, 0));
    hlo_instruction *rows = slices_at(builder, form->t, ROWS, k, width);
    hlo_instruction *reflected = reflect(builder, rows, ROWS, &h);
    rows = choose(builder, where(builder, rows, COLUMNS, HLO_GE, k), reflected, rows);
    hlo_instruction *held_bulge = where(builder, rows, COLUMNS, HLO_EQ, plus(builder, k, -1));
    held_bulge = both(builder, held_bulge, holds(builder, k, HLO_GT, first));
    hlo_instruction *beta = padded_to(builder, take_rows(builder, h.stored, 0, 1), ROWS, width);
    form->t = update_at(builder, form->t, ROWS, k, choose(builder, held_bulge, beta, rows));

    form->t = reflect_columns_at(builder, form->t, k, &h);
    form->z = reflect_columns_at(builder, form->z, k, &h);
    x = slice_at(builder, form->t, COLUMNS, k);
    x = slices_at(builder, x, ROWS, plus(builder, k, 1), width);
    end_loop(&steps);
}

/* Makes t[k, k - 1] zero, if there is such an element. */
static hlo_instruction *split_at(hlo_builder *builder, hlo_instruction *t, hlo_instruction *k)
{
    hlo_instruction *row = slice_at(builder, t, ROWS, k);
    row = choose_number(builder, where(builder, row, COLUMNS, HLO_GE, k), row, 0);
    return update_at(builder, t, ROWS, k, row);
}

/* Takes one Hessenberg matrix and its Q. Each trip looks at the rows from `first` to `last`, which
 * are the lowest that are not finished and have no negligible element between them. If they are
 * few enough they are finished, and otherwise they take one iteration. A row and a column of zeros
 * give the last reflection room. */
static factors iterate_to_schur_form(hlo_builder *builder, hlo_instruction *const *operands,
                                     const void *context)
{
    (void)context;
    const int64_t n = hlo_size(operands[0], ROWS);
    const int64_t largest_block = hlo_is_complex(hlo_type_of(operands[0])) ? 1 : 2;
    schur_form form = {
        .t = padded(builder, padded(builder, operands[0], ROWS, 0, 1), COLUMNS, 0, 1)};
    form.z = padded(builder, operands[1], COLUMNS, 0, 1);
    hlo_instruction *last = hlo_scalar(builder, HLO_S32, (double)n - 1);
    hlo_instruction *tries = hlo_scalar(builder, HLO_S32, 0);
    hlo_loop iterations =
        begin_loop(builder, "schur", MOST_ITERATIONS_EACH * maximum(n, LEAST_COUNTED_SIZE));
    carry(&iterations, &form.t);
    carry(&iterations, &form.z);
    carry(&iterations, &last);
    carry(&iterations, &tries);

    blocks each = diagonal_blocks(builder, form.t);
    hlo_instruction *splits = where(builder, each.c, COLUMNS, HLO_LT, last);
    splits = both(builder, splits, is_negligible(builder, each));
    hlo_instruction *first = plus(builder, column_numbers(builder, splits), 1);
    first = hlo_reduce(builder, HLO_MAXIMUM, choose_number(builder, splits, first, 0),
                       HLO_LIST(BATCH, ROWS, COLUMNS));
    hlo_instruction *goes_on =
        holds_number(builder, subtract(builder, last, first), HLO_GE, (double)largest_block);

    tries = choose_number(builder, goes_on, plus(builder, tries, 1), 0);
    hlo_instruction *is_stalled = holds_number(
        builder, combine_number(builder, HLO_REMAINDER, tries, STALLED_ITERATIONS), HLO_EQ, 0);
    hlo_instruction *shift =
        choose_shift(builder, block_at(builder, each, plus(builder, last, -1)), is_stalled);
    form.t = split_at(builder, form.t, first);
    hlo_instruction *x = first_column(builder, each, first, shift);
    chase_bulge(builder, &form, x, first, choose(builder, goes_on, last, first));
    last = choose(builder, goes_on, last, plus(builder, first, -1));
    end_loop_while(&iterations, holds_number(builder, last, HLO_GT, 0));

    factors result = {.matrix = take_columns(builder, take_rows(builder, form.t, 0, n), 0, n)};
    result.right = take_columns(builder, form.z, 0, n);
    result.info = hlo_reshape(builder, holds_number(builder, last, HLO_GT, 0), HLO_LIST(1, 1, 1));
    return result;
}

/* The blocks of a finished form share no rows, so all of them are worked on at once. */

/* Element k + 1 of the result is element k of a row. */
static hlo_instruction *for_second(hlo_builder *builder, hlo_instruction *row)
{
    return padded(builder, row, COLUMNS, 1, -1);
}

/* A row with `first` and `second` in the two places of each block that `starts` marks. */
static hlo_instruction *in_blocks(hlo_builder *builder, hlo_instruction *starts,
                                  hlo_instruction *first, hlo_instruction *second,
                                  hlo_instruction *otherwise)
{
    second = for_second(builder, stretch(builder, second, hlo_sizes(starts)));
    otherwise = choose(builder, for_second(builder, starts), second, otherwise);
    return choose(builder, starts, first, otherwise);
}

/* Rotates the marked blocks so that each one's first Schur vector is a multiple of (x, y), and
 * gives their diagonals the values that this is known to lead to. */
static void rotate_blocks(hlo_builder *builder, schur_form *form, hlo_instruction *starts,
                          hlo_instruction *const vector[2], hlo_instruction *const values[2])
{
    hlo_instruction *length = hypotenuse(builder, vector[0], vector[1]);
    hlo_instruction *cosine = divide(builder, vector[0], length);
    hlo_instruction *sine = divide(builder, vector[1], length);
    hlo_instruction *one = hlo_splat_like(builder, cosine, 1),
                    *zero = hlo_splat_like(builder, sine, 0);
    cosine = in_blocks(builder, starts, cosine, conjugate(builder, cosine), one);
    sine = in_blocks(builder, starts, sine, negated(builder, conjugate(builder, sine)), zero);
    hlo_instruction *k = column_numbers(builder, starts);
    hlo_instruction *partner = in_blocks(builder, starts, plus(builder, k, 1), k, k);

    hlo_instruction *before = diagonal(builder, form->t, hlo_size(starts, COLUMNS));
    hlo_instruction **turned[] = {&form->z, &form->t, &form->t};
    for (int i = 0; i < 3; i++) {
        hlo_instruction *a = *turned[i];
        hlo_instruction *other =
            multiply(builder, gather_along(builder, a, partner, COLUMNS), sine);
        a = add(builder, multiply(builder, a, cosine), other);
        *turned[i] = i ? adjoint(builder, a) : a;
    }
    hlo_instruction *after = in_blocks(builder, starts, values[0], values[1], before);
    form->t = choose(builder, where_row(builder, form->t, HLO_EQ), after, form->t);
}

/* Makes the marked blocks triangular. */
static void split_blocks(hlo_builder *builder, schur_form *form, hlo_instruction *starts,
                         blocks each, hlo_instruction *gap)
{
    hlo_instruction *values[] = {add(builder, each.d, gap), NULL};
    values[1] = nearer_eigenvalue(builder, each, gap);
    rotate_blocks(builder, form, starts, (hlo_instruction *[]){gap, each.c}, values);
    hlo_instruction *vanishes = both(builder, where_row(builder, form->t, HLO_GT), starts);
    form->t = choose_number(builder, hlo_unary(builder, HLO_NOT, vanishes), form->t, 0);
}

/* A block with complex eigenvalues is turned until its diagonal elements are equal. Then any with
 * real eigenvalues is split, which by rounding may be one of the former. */
static void standardise_blocks(hlo_builder *builder, schur_form *form)
{
    blocks each = diagonal_blocks(builder, form->t);
    hlo_instruction *gap = eigenvalue_gap(builder, each);
    hlo_instruction *starts = holds_number(builder, hlo_unary(builder, HLO_IMAG, gap), HLO_NE, 0);
    starts = both(builder, starts, holds(builder, each.a, HLO_NE, each.d));
    hlo_instruction *sum = add(builder, each.b, each.c), *apart = subtract(builder, each.d, each.a);
    hlo_instruction *vector[] = {hypotenuse(builder, sum, apart), NULL};
    vector[0] = add(builder, vector[0], magnitude(builder, sum));
    vector[1] = negated_where(builder, holds_number(builder, sum, HLO_LT, 0), apart);
    hlo_instruction *mean = times(builder, add(builder, each.a, each.d), 0.5);
    rotate_blocks(builder, form, starts, vector, (hlo_instruction *[]){mean, mean});

    each = diagonal_blocks(builder, form->t);
    gap = eigenvalue_gap(builder, each);
    starts = holds_number(builder, hlo_unary(builder, HLO_IMAG, gap), HLO_EQ, 0);
    starts = both(builder, starts, holds_number(builder, each.c, HLO_NE, 0));
    split_blocks(builder, form, starts, each, real_part(builder, gap));
}

schur_form find_schur_form(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t batch = hlo_size(a, BATCH), n = hlo_size(a, ROWS);
    hlo_instruction *q = identity_matrix(builder, hlo_type_of(a), hlo_sizes(a));
    if (n == 1)
        return (schur_form){a, q, hlo_splat(builder, HLO_PRED, HLO_LIST(batch, 1, 1), 0)};

    factors reduced = reduce_to_hessenberg(builder, a);
    hlo_instruction *is_kept =
        where(builder, a, ROWS, HLO_LE, plus(builder, column_numbers(builder, a), 1));
    hlo_instruction *h = choose_number(builder, is_kept, reduced.matrix, 0);
    reduced.matrix = take_rows(builder, reduced.matrix, 1, n);
    q = with_part(builder, q, 1, 1, form_q(builder, reduced, n - 1));

    const factors found = for_each_matrix(builder, iterate_to_schur_form, HLO_OPERANDS(h, q), NULL);
    schur_form form = {.t = found.matrix, .z = found.right, .has_failed = found.info};
    if (!hlo_is_complex(hlo_type_of(a)))
        standardise_blocks(builder, &form);
    return form;
}

/* Of each standard block's first eigenvalue; and zero where there is no block. */
static hlo_instruction *imaginary_parts(hlo_builder *builder, blocks each)
{
    hlo_instruction *root = square_root(builder, magnitude(builder, each.b));
    return multiply(builder, root, square_root(builder, magnitude(builder, each.c)));
}

hlo_instruction *schur_eigenvalues(hlo_builder *builder, hlo_instruction *t)
{
    const blocks each = diagonal_blocks(builder, t);
    if (hlo_is_complex(hlo_type_of(t)))
        return each.a;
    hlo_instruction *parts = imaginary_parts(builder, each);
    return hlo_binary(builder, HLO_COMPLEX, each.a,
                      subtract(builder, parts, for_second(builder, parts)));
}

schur_form as_complex_form(hlo_builder *builder, schur_form form)
{
    if (hlo_is_complex(hlo_type_of(form.t)))
        return form;
    const blocks each = diagonal_blocks(builder, form.t);
    hlo_instruction *parts = imaginary_parts(builder, each);
    hlo_instruction *gap =
        hlo_binary(builder, HLO_COMPLEX, hlo_splat_like(builder, parts, 0), parts);
    form.t = as_complex(builder, form.t);
    form.z = as_complex(builder, form.z);
    split_blocks(builder, &form, holds_number(builder, each.c, HLO_NE, 0), each, gap);
    return form;
}
