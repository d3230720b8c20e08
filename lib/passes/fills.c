/* jnp.take fills in a constant where an index is out of range. Where it spreads a few groups'
 * scales along a product's depth, the constant becomes one more group, and a plain gather is left:
 *
 *     select(exists, table[i], c)   =>   pad(table, c)[select(exists, clamp(i), groups)]
 *
 * In a row that is then multiplied by NaN, the other factor does not matter. So the zero points get
 * a filler of 0, and stay the small integers that they were. */
#include "hlo/builder.h"
#include "hlo/query.h"
#include "passes/passes.h"

#include <math.h>

enum { MOST_VISITS = 32, LEAST_ROWS_IN_GROUP = 4 };

typedef struct {
    hlo_instruction *gather; /* NULL if there are none */
    hlo_instruction *exists; /* for each row */
    const hlo_literal *filler;
} filled_rows;

/* Finding */

static int64_t group_dimension(const hlo_instruction *gather)
{
    return gather->attributes->indexing.collapsed.items[0];
}

static int64_t count_groups(const hlo_instruction *gather)
{
    return hlo_size(hlo_operand(gather, 0), group_dimension(gather));
}

static bool spreads_groups(const hlo_instruction *x, int axis)
{
    REQUIRE(hlo_gathers_rows(x, axis) && !hlo_is_exact(x));
    const hlo_indexing *indexing = &x->attributes->indexing;
    return hlo_list_equal(indexing->collapsed, indexing->start_index_map) &&
           count_groups(x) * LEAST_ROWS_IN_GROUP <= hlo_size(x, axis) &&
           (double)count_groups(x) < ldexp(1, hlo_type_bits(hlo_type_of(hlo_operand(x, 1))) - 1);
}

static filled_rows match_fill(const hlo_instruction *x, int axis)
{
    if (x->opcode != HLO_SELECT)
        return (filled_rows){0};
    const hlo_instruction *condition = hlo_operand(x, 0);
    const hlo_literal *filler = hlo_splat_literal(hlo_operand(x, 2));
    if (!filler || !spreads_groups(hlo_operand(x, 1), axis) || condition->opcode != HLO_BROADCAST ||
        !hlo_list_equal(condition->attributes->dimensions, HLO_LIST(axis)))
        return (filled_rows){0};
    return (filled_rows){hlo_operand(x, 1), hlo_operand(condition, 0), filler};
}

static bool has_nan(const hlo_instruction *x)
{
    return hlo_is_float(hlo_type_of(x)) && hlo_type_bits(hlo_type_of(x)) >= 16;
}

static filled_rows rows_of_nan(const hlo_instruction *x, int axis)
{
    while (has_nan(x) && x->opcode == HLO_CONVERT)
        x = hlo_operand(x, 0);
    const filled_rows rows = match_fill(x, axis);
    return rows.gather && has_nan(x) && isnan(hlo_literal_real(rows.filler, 0)) ? rows
                                                                                : (filled_rows){0};
}

/* Rewriting */

static void replace_by_gather(pass_context *pass, hlo_instruction *x, filled_rows rows)
{
    hlo_builder builder = hlo_builder_at(x, pass->error);
    hlo_instruction *table = hlo_operand(rows.gather, 0), *indices = hlo_operand(rows.gather, 1);
    hlo_instruction *filler = hlo_scalar_bits(&builder, hlo_type_of(x),
                                              rows.filler ? hlo_literal_bits(rows.filler, 0) : 0);
    table = hlo_pad_along(&builder, table, filler, group_dimension(rows.gather), 0, 1);

    const double groups = (double)count_groups(rows.gather);
    hlo_instruction *first = hlo_splat_like(&builder, indices, 0);
    hlo_instruction *last = hlo_splat_like(&builder, indices, groups - 1);
    hlo_instruction *added = hlo_splat_like(&builder, indices, groups);
    hlo_instruction *exists = hlo_reshape(&builder, rows.exists, hlo_sizes(indices));
    indices =
        hlo_select(&builder, exists, hlo_ternary(&builder, HLO_CLAMP, first, indices, last), added);

    hlo_attributes attributes = *rows.gather->attributes;
    attributes.indexing.indices_are_sorted = false;
    hlo_instruction *gather =
        hlo_build(&builder, &(hlo_request){HLO_GATHER, HLO_OPERANDS(table, indices),
                                           .attributes = attributes});
    if (pass->error->failed)
        return;
    hlo_replace_uses(x, gather);
    hlo_remove_if_dead(x);
    pass->changed = true;
}

/* The rows that are `ignored` may be given any value. A gather by their indices takes the added
 * group too, even if it has no fill, so that all of a row's values are of one group. */
static void fold_fills(pass_context *pass, hlo_instruction *x, int axis, filled_rows ignored,
                       int *visits)
{
    if (++*visits > MOST_VISITS || x->users.count != 1 || hlo_is_root(x) || hlo_is_exact(x))
        return;
    filled_rows own = match_fill(x, axis);
    if (ignored.gather && spreads_groups(x, axis) &&
        hlo_operand(x, 1) == hlo_operand(ignored.gather, 1) &&
        count_groups(x) == count_groups(ignored.gather))
        own = (filled_rows){x, ignored.exists};
    if (own.gather) {
        own.filler = own.exists == ignored.exists ? NULL : own.filler;
        replace_by_gather(pass, x, own);
    } else if (x->opcode == HLO_TRANSPOSE) {
        fold_fills(pass, hlo_operand(x, 0), (int)x->attributes->dimensions.items[axis], ignored,
                   visits);
    } else if (x->opcode == HLO_MULTIPLY && !ignored.gather) {
        const int scales = rows_of_nan(hlo_operand(x, 1), axis).gather != NULL;
        if (hlo_operand(x, 0) != hlo_operand(x, 1))
            fold_fills(pass, hlo_operand(x, !scales), axis,
                       rows_of_nan(hlo_operand(x, scales), axis), visits);
        fold_fills(pass, hlo_operand(x, scales), axis, ignored, visits);
    } else if (hlo_opcode_is(x->opcode, HLO_ELEMENTWISE)) {
        for (int i = 0; i < x->operands.count; i++)
            fold_fills(pass, hlo_operand(x, i), axis, ignored, visits);
    }
}

static void fold_fills_of_product(pass_context *pass, const hlo_instruction *dot)
{
    for (int side = 0; side < 2; side++) {
        const hlo_list depth = dot->attributes->contracting[side];
        if (depth.count == 1 && hlo_rank(hlo_operand(dot, side)) == 2)
            fold_fills(pass, hlo_operand(dot, side), (int)depth.items[0], (filled_rows){0},
                       &(int){0});
    }
}

bool fold_gather_fills(pass_context *pass)
{
    const hlo_computations computations = hlo_reachable_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &computations)
        if (pass->options->fusion != FUSION_OFF && hlo_may_hold(*computation, HLO_GATHER))
            HLO_FOR_EACH_INSTRUCTION (each, *computation)
                if (each->opcode == HLO_DOT)
                    fold_fills_of_product(pass, each);
    return !pass->error->failed;
}
