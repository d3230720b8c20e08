/* Steps of numerical algebra: FFTs, solves, and the routines that JAX asks LAPACK for. */
#include "tests/random/steps.h"

static void fft(generator *self)
{
    value x = pick(self, EXACT | RANKED);
    const int rank = hlo_rank(x.node), axes = 1 + (int)draw(self, minimum(rank, 3));
    hlo_attributes transform = {.fft_type = (hlo_fft_type)draw(self, 4),
                                .fft_length = {hlo_sizes(x.node).items + rank - axes, axes}};
    const bool is_double = chance(self, 15);
    const bool starts_real = transform.fft_type >= HLO_FFT_REAL;
    x = as_type(self, x,
                starts_real ? (is_double ? HLO_F64 : HLO_F32)
                : is_double ? HLO_C128
                            : HLO_C64);
    x = tame(self, x, 4 / x.grid);
    if (transform.fft_type == HLO_FFT_INVERSE_REAL)
        x.node =
            BUILD(self, HLO_FFT, HLO_OPERANDS(x.node),
                  .attributes = {.fft_type = HLO_FFT_REAL, .fft_length = transform.fft_length});
    const double length = (double)hlo_list_product(transform.fft_length);
    const bool grows = transform.fft_type == HLO_FFT_FORWARD || transform.fft_type == HLO_FFT_REAL;
    const double bound = 8 * (grows ? length : 1);
    give(self, (value){BUILD(self, HLO_FFT, HLO_OPERANDS(x.node), .attributes = transform), bound,
                       1, bound * ulp_of(type_of(x)) * (8 + 2 * log2(length))});
}

/* The identity plus something small and symmetric: well conditioned, positive definite, and with
 * its pivots on the diagonal. */
static hlo_instruction *draw_matrices(generator *self, int64_t largest)
{
    hlo_builder *builder = self->builder;
    const hlo_type type = chance(self, 80) ? HLO_F32 : HLO_F64;
    const int64_t batch = 1 + draw(self, 3);
    const int64_t order =
        draw_size(self, minimum((int64_t)sqrt((double)self->budget) / 2, largest));
    const hlo_list sizes = HLO_LIST(batch, order, order);
    value x = pick_shaped(self, type, sizes, EXACT);
    x = tame(self, x, 4 / x.grid);
    hlo_instruction *a =
        hlo_add(builder, x.node, hlo_transpose(builder, x.node, HLO_LIST(0, 2, 1)));
    a = hlo_multiply(builder, a, hlo_splat_like(builder, a, 1 / power_below(32 * (double)order)));
    hlo_instruction *row = hlo_iota(builder, HLO_S32, sizes, 1);
    hlo_instruction *column = hlo_iota(builder, HLO_S32, sizes, 2);
    return hlo_add(builder, a,
                   hlo_convert(builder, hlo_compare(builder, HLO_EQ, row, column), type));
}

static void solve(generator *self)
{
    hlo_instruction *a = draw_matrices(self, 80);
    const int64_t batch = hlo_size(a, 0), order = hlo_size(a, 1), width = draw_size(self, order);
    hlo_attributes how = {.lower = chance(self, 50)};
    if (chance(self, 50))
        a = BUILD(self, HLO_CHOLESKY, HLO_OPERANDS(a), .attributes = how);
    how.left_side = chance(self, 50);
    how.unit_diagonal = chance(self, 20);
    how.transpose_a = (hlo_transposition)draw(self, 3);
    value b = pick_shaped(
        self, hlo_type_of(a),
        HLO_LIST(batch, how.left_side ? order : width, how.left_side ? width : order), EXACT);
    b = tame(self, b, 4 / b.grid);
    give(self,
         (value){BUILD(self, HLO_TRIANGULAR_SOLVE, HLO_OPERANDS(a, b.node), .attributes = how), 16,
                 1, 256 * ulp_of(type_of(b))});
}

/* Of the results, one that is unique is taken. */
static void factorise(generator *self)
{
    /* The results are Matrices, Values, Pivots and Infos. */
    static const struct {
        const char *target, *options, *results;
        int taken;
    } routines[] = {
        {"cusolver_potrf_ffi", "{lower = true}", "MI", 0},
        {"cusolver_getrf_ffi", NULL, "MPI", 0},
        {"cusolver_syevd_ffi", "{lower = true}", "MVI", 1},
        {"cusolver_gesvd_ffi", "{compute_uv = true}", "MVMMI", 1},
    };
    const __typeof__(*routines) *chosen = &routines[draw(self, COUNT_OF(routines))];
    hlo_instruction *a = draw_matrices(self, chosen->taken ? 12 : 48);
    VECTOR(const hlo_shape *) shapes = {0};
    for (const char *letter = chosen->results; *letter; letter++) {
        const int rank = *letter == 'M' ? 3 : *letter == 'I' ? 1 : 2;
        const hlo_type type = *letter == 'M' || *letter == 'V' ? hlo_type_of(a) : HLO_S32;
        PUSH(self->memory, &shapes,
             hlo_array_shape(self->memory, type, (hlo_list){hlo_sizes(a).items, rank}));
    }
    hlo_instruction *all = BUILD(
        self, HLO_CUSTOM_CALL, HLO_OPERANDS(a),
        .shape = hlo_tuple_shape(self->memory, shapes.items, shapes.count),
        .attributes = {.custom_call_target = chosen->target, .backend_config = chosen->options});
    give(self, (value){hlo_element(self->builder, all, chosen->taken), 2, 1,
                       256 * ulp_of(hlo_type_of(a))});
}

const step algebra_steps[] = {{fft, 3}, {solve, 2}, {factorise, 1}, {0}};
