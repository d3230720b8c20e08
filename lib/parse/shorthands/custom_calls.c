/* The custom calls by which XLA and JAX reach code of their own. Those that are one routine of
 * linear algebra stay calls: see hlo/library_call.h. */
#include "parse/shorthands/shorthands.h"

#include "expand/random.h"
#include "expand/vocabulary.h"
#include "hlo/library_call.h"

#include <string.h>

/* Its comparator is there for backends that would sort instead, and says nothing more. */
static hlo_instruction *spell_top_k(hlo_builder *builder, const hlo_instruction *call)
{
    const char *config = call->attributes->backend_config ? call->attributes->backend_config : "";
    if (call->shape->elements.count != 2 || !call->shape->elements.items[0]->sizes.count)
        return shorthand_fails(builder, call, "must give an array of values, and one of indices");
    if (strstr(config, "WEAK"))
        return shorthand_fails(builder, call, "the weak order is not supported");
    const hlo_attributes top = {.k = LAST(&call->shape->elements.items[0]->sizes),
                                .largest = hlo_call_option(call, "largest") != 0};
    return hlo_build(builder, &(hlo_request){HLO_TOPK, call->operands, .attributes = top});
}

/* The two words of the key, and then the two of the counter. */
static hlo_instruction *spell_threefry(hlo_builder *builder, const hlo_instruction *call)
{
    if (hlo_type_of(hlo_operand(call, 0)) != HLO_U32)
        return shorthand_fails(builder, call, "takes only u32");
    const hlo_instructions words = operand_range(builder, call, 2, 2);
    threefry_rounds(builder, call->operands.items, words.items);
    return hlo_tuple(builder, words);
}

static hlo_instruction *spell_gamma_function(hlo_builder *builder, const hlo_instruction *call)
{
    const char *name =
        strstr(call->attributes->custom_call_target, "lgamma") ? "lgamma" : "digamma";
    hlo_instruction *result = build_special(builder, name, call->operands);
    return result ? result : shorthand_fails(builder, call, "takes only floats");
}

static hlo_instruction *call_routine(hlo_builder *builder, const char *target, hlo_instruction *x,
                                     const hlo_shape *result)
{
    return hlo_build(builder, &(hlo_request){HLO_CUSTOM_CALL, HLO_OPERANDS(x), .shape = result,
                                             .attributes.custom_call_target = target});
}

/* getrf, but with pivots that count from 0, and the permutation that they make in place of INFO. */
static hlo_instruction *spell_lu(hlo_builder *builder, const hlo_instruction *call)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_instruction *a = hlo_operand(call, 0);
    if (call->shape->elements.count != 3 || hlo_rank(a) < 2)
        return shorthand_fails(builder, call, "must take matrices, and give three arrays");
    const hlo_shape *const *given = call->shape->elements.items;
    const hlo_list batch = {hlo_sizes(a).items, hlo_rank(a) - 2};
    const hlo_shape *results[] = {given[0], given[1], hlo_array_shape(memory, HLO_S32, batch)};
    hlo_instruction *all =
        call_routine(builder, "cusolver_getrf_ffi", a, hlo_tuple_shape(memory, results, 3));
    hlo_instruction *factors = hlo_element(builder, all, 0);
    hlo_instruction *pivots =
        combine_number(builder, HLO_SUBTRACT, hlo_element(builder, all, 1), 1);
    hlo_instruction *order = call_routine(builder, "cu_lu_pivots_to_permutation", pivots, given[2]);
    return hlo_tuple(builder, HLO_OPERANDS(factors, pivots, order));
}

/* alpha A A^T + beta C, in both triangles. As in BLAS, C is not read if beta is zero. */
static hlo_instruction *spell_symmetric_product(hlo_builder *builder, const hlo_instruction *call)
{
    hlo_instruction *a = hlo_operand(call, 0), *beta = hlo_operand(call, 3);
    const int rank = hlo_rank(a);
    if (rank < 2 || hlo_rank(hlo_operand(call, 2)) || hlo_rank(beta))
        return shorthand_fails(builder, call, "must take two matrices and two scalars");
    const hlo_list batch = hlo_list_range(hlo_builder_memory(builder), 0, rank - 2);
    const hlo_list summed = HLO_LIST(hlo_call_option(call, "transpose") > 0 ? rank - 2 : rank - 1);
    const hlo_attributes how = {.batch = {batch, batch},
                                .contracting = {summed, summed},
                                .precision = {HLO_PRECISION_HIGHEST, HLO_PRECISION_HIGHEST}};
    hlo_instruction *product = hlo_build(
        builder, &(hlo_request){HLO_DOT, HLO_OPERANDS(a, a), .shape = a->shape, .attributes = how});
    product = multiply(builder, product, hlo_operand(call, 2));
    hlo_instruction *sum = hlo_add(builder, product, multiply(builder, hlo_operand(call, 1), beta));
    return choose(builder, holds_number(builder, beta, HLO_EQ, 0), product, sum);
}

static const struct {
    const char *target;
    int least_operands, most_operands;
    shorthand *spell;
} targets[] = {
    {"LuDecomposition", 1, 1, spell_lu},
    {"TopK", 1, 1, spell_top_k},
    {"__gpu$TopK", 1, 1, spell_top_k},
    {"__op$block_scaled_dot", 3, 5, spell_block_scaled_dot},
    {"cpu_csr_sparse_dense_ffi", 4, 4, spell_sparse_product},
    {"cpu_digamma_ffi", 1, 1, spell_gamma_function},
    {"cpu_lgamma_ffi", 1, 1, spell_gamma_function},
    {"cu_digamma_ffi", 1, 1, spell_gamma_function},
    {"cu_lgamma_ffi", 1, 1, spell_gamma_function},
    {"cu_threefry2x32_ffi", 4, 4, spell_threefry},
    {"cusolver_csrlsvqr_ffi", 4, 4, spell_sparse_solve},
    {"cusolver_syrk_ffi", 4, 4, spell_symmetric_product},
    {"cusparse_coo_fromdense_ffi", 1, 1, spell_from_dense},
    {"cusparse_coo_todense_ffi", 3, 3, spell_to_dense},
    {"cusparse_csr_fromdense_ffi", 1, 1, spell_from_dense},
    {"cusparse_csr_todense_ffi", 3, 3, spell_to_dense},
};

hlo_instruction *spell_custom_call(hlo_builder *builder, const hlo_instruction *call)
{
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (strcmp(call->attributes->custom_call_target, targets[i].target) != 0)
            continue;
        const int count = call->operands.count;
        if (count < targets[i].least_operands || count > targets[i].most_operands)
            return shorthand_fails(builder, call, "cannot have %d operands", count);
        FOR_EACH (each, &call->operands)
            if (!hlo_is_array((*each)->shape))
                return shorthand_fails(builder, call, "takes only arrays");
        return targets[i].spell(builder, call);
    }
    return expand_cudnn_attention(builder, call);
}
