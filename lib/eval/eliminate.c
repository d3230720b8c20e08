/* The `eliminate` of hlo/lines.h, in the array's own precision, since its pivots turn on roundings.
 */
#include "eval/operation.h"
#include "hlo/lines.h"

#include <math.h>

/* One matrix of the result, which is worked on in place. */
typedef struct {
    hlo_literal *array;
    int64_t first, columns, rows;
} panel;

static double get(const panel *a, int64_t row, int64_t column)
{
    return hlo_literal_real(a->array, a->first + column * a->rows + row);
}

static void set(const panel *a, int64_t row, int64_t column, double value)
{
    hlo_literal_set_real(a->array, a->first + column * a->rows + row, value);
}

static int64_t row_in(const panel *a, int64_t place)
{
    return (int64_t)get(a, place, a->columns + 1);
}

/* The first of the largest. A NaN is never larger. */
static int64_t find_pivot(const panel *a, int64_t j)
{
    int64_t best = j;
    double largest = -1;
    for (int64_t place = j; place < a->rows; place++) {
        const double size = fabs(get(a, row_in(a, place), j));
        if (size > largest) {
            largest = size;
            best = place;
        }
    }
    return best;
}

static void take_step(const panel *a, int64_t j)
{
    const int64_t chosen = find_pivot(a, j), top = row_in(a, chosen);
    set(a, j, a->columns, (double)chosen);
    set(a, chosen, a->columns + 1, (double)row_in(a, j));
    set(a, j, a->columns + 1, (double)top);

    const bool is_f32 = a->array->shape->type == HLO_F32;
    const double pivot = get(a, top, j) == 0 ? 1 : get(a, top, j);
    const double scale = fabs(pivot) < HLO_TINY_PIVOT ? 1 / HLO_TINY_PIVOT : 1,
                 inverse = 1 / (pivot * scale);
    for (int64_t place = j + 1; place < a->rows; place++) {
        const int64_t row = row_in(a, place);
        set(a, row, j, get(a, row, j) * scale * (is_f32 ? (float)inverse : inverse));
        for (int64_t column = j + 1; column < a->columns; column++) {
            const double l = -get(a, row, j), u = get(a, top, column), x = get(a, row, column);
            set(a, row, column, is_f32 ? fmaf((float)l, (float)u, (float)x) : fma(l, u, x));
        }
    }
}

bool eval_eliminate(const operation *step)
{
    const int64_t *sizes = eval_sizes(step->operands[0]).items, k = sizes[1], m = sizes[2];
    for (int64_t matrix = 0; matrix < sizes[0]; matrix++) {
        const panel a = {
            .array = step->result, .first = matrix * (k + 2) * m, .columns = k, .rows = m};
        for (int64_t i = 0; i < k * m; i++)
            set(&a, i % m, i / m, hlo_literal_real(step->operands[0], matrix * k * m + i));
        for (int64_t row = 0; row < m; row++) {
            set(&a, row, k, 0);
            set(&a, row, k + 1, (double)row);
        }
        for (int64_t j = 0; j < k; j++)
            take_step(&a, j);
    }
    return true;
}
