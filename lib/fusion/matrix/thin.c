#include "fusion/matrix/thin.h"

#include "base/integer.h"
#include "fusion/matrix/dequantise.h"
#include "fusion/structure.h"
#include "hlo/query.h"
#include "kernel/gemm/match.h"
#include "kernel/matrix/bands.h"

#include <math.h>

/* With one vector, a reduction can share its kernel and its launch with more of its neighbours. A
 * GEMM then has to be clearly faster, and by more than its share of a launch, since a norm feeds
 * two or three products. */
static const double clear_gain = 0.9, launch_share = 0.5;

/* A GEMM of multiply-adds has no tile under twice this. In a loop it makes up for that by keeping
 * its weights. */
enum { MOST_VECTORS_BY_LANES = 16 };

enum { MOST_PRODUCERS = 48, DEEPEST_FORMULA = 4 };

static int larger_side(const hlo_instruction *dot)
{
    return hlo_element_count(hlo_operand(dot, 1)->shape) >
           hlo_element_count(hlo_operand(dot, 0)->shape);
}

/* Each fusion makes such an array for itself, as it does the shifts that unpack 4-bit weights. */
static bool needs_no_memory(const hlo_instruction *x, int depth)
{
    if (hlo_is_free_to_repeat(x))
        return true;
    REQUIRE(depth < DEEPEST_FORMULA && hlo_opcode_is(x->opcode, HLO_ELEMENTWISE | HLO_MOVES));
    FOR_EACH (operand, &x->operands)
        REQUIRE(needs_no_memory(*operand, depth + 1));
    return true;
}

static void add_producers(arena *memory, hlo_instruction *x, hlo_instructions *members)
{
    if (members->count > MOST_PRODUCERS || (x->users.count > 1 && !needs_no_memory(x, 0)) ||
        !hlo_opcode_is(x->opcode, HLO_ELEMENTWISE | HLO_MOVES) || x->opcode == HLO_CONCATENATE)
        return;
    FOR_EACH (known, members)
        if (*known == x)
            return;
    PUSH(memory, members, x);
    FOR_EACH (operand, &x->operands)
        add_producers(memory, *operand, members);
}

static double price(hlo_computation *draft, const kernel_scope *scope)
{
    const kernel_problem problem = analyze_fusion(draft->module->memory, draft, scope);
    return problem.refusal ? INFINITY : problem.seconds;
}

/* Does a part of the results go into a cache, as where one product makes the queries, keys and
 * values? Only a GEMM can store those. */
static bool is_partly_cached(const hlo_instruction *x, int64_t results, int *visits)
{
    FOR_EACH (each, &x->users) {
        const hlo_instruction *user = *each;
        REQUIRE(++*visits <= MOST_PRODUCERS);
        if (user->opcode == HLO_SCATTER || user->opcode == HLO_DYNAMIC_UPDATE_SLICE) {
            if (index_update_of(user, 0) == x && hlo_element_count(x->shape) < results)
                return true;
        } else if (hlo_opcode_is(user->opcode, HLO_ELEMENTWISE | HLO_MOVES) &&
                   is_partly_cached(user, results, visits)) {
            return true;
        }
    }
    return false;
}

/* Does no other product read the vectors, or the norm that makes them? An update could share the
 * launch of one that does. */
static bool has_one_reader(const hlo_instruction *x, int depth)
{
    if (hlo_is_free_to_repeat(x) || x->opcode == HLO_BROADCAST)
        return true;
    REQUIRE(x->users.count == 1 && depth < MOST_PRODUCERS);
    if (!hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) && x->opcode != HLO_RESHAPE)
        return true;
    FOR_EACH (operand, &x->operands)
        if (is_statistic(*operand))
            return true;
    FOR_EACH (operand, &x->operands)
        REQUIRE(has_one_reader(*operand, depth + 1));
    return true;
}

typedef enum { SOME_VECTORS, ONE_VECTOR, PARTLY_CACHED } thin_use;

static bool reduce_wins(hlo_computation *draft, thin_use use, const kernel_scope *scope)
{
    const double as_gemm = price(draft, scope);
    hlo_instruction *dot = draft->root;
    hlo_builder builder = hlo_builder_at(dot, &(diagnostic){0});
    hlo_instruction *reduce = dot_as_reduce(&builder, dot);
    REQUIRE(reduce);
    hlo_replace_uses(dot, reduce);
    hlo_remove_if_dead(dot);
    const double as_reduce = price(draft, scope);
    const double launch = start_seconds(scope->level, scope->target);
    return use == ONE_VECTOR ? clear_gain * as_reduce < as_gemm + launch_share * launch
                             : as_reduce + (use == PARTLY_CACHED ? launch : 0) < as_gemm;
}

bool is_cheaper_as_reduce(shaping *shaper, hlo_instruction *dot)
{
    index_matrix matrix;
    if (!may_be_gemm(shaper->memory, dot, shaper->scope, &matrix))
        return true;
    const int64_t vectors = minimum(matrix.row_count, matrix.column_count);
    const bool has_tensor_cores =
        find_any_tensor_engine(dot, UNIT_MMA, shaper->scope, &(matrix_engine){0});
    REQUIRE(has_tensor_cores || scope_is_nested(shaper->scope) ? vectors < FRAGMENT_COLUMNS
                                                               : vectors <= MOST_VECTORS_BY_LANES);
    hlo_module *trial = hlo_module_create("trial");
    merge merging = {.members = {0}, .results = {&dot, 1}};
    PUSH(trial->memory, &merging.members, dot);
    add_producers(trial->memory, hlo_operand(dot, larger_side(dot)), &merging.members);
    hlo_computation *draft = merge_draft(trial->memory, &merging, trial);
    const bool saves_launch = !scope_is_nested(shaper->scope) &&
                              may_have_bands(trial->memory, dot) &&
                              is_partly_cached(dot, hlo_element_count(dot->shape), &(int){0}) &&
                              has_one_reader(hlo_operand(dot, !larger_side(dot)), 0);
    const thin_use use = saves_launch ? PARTLY_CACHED : vectors == 1 ? ONE_VECTOR : SOME_VECTORS;
    merge_key key = structure_key(trial->memory, draft);
    PUSH(trial->memory, &key, use);
    void **verdict = map_slot(&shaper->thin_dots, key.items, (size_t)key.count * sizeof *key.items);
    if (!*verdict)
        *verdict = COPY_ARRAY(shaper->memory, &(bool){reduce_wins(draft, use, shaper->scope)}, 1);
    hlo_module_destroy(trial);
    return *(const bool *)*verdict;
}

/* Zeros after the depth of both operands make it one that a GEMM takes. */
hlo_instruction *deepened_dot(hlo_builder *builder, const hlo_instruction *dot)
{
    hlo_instruction *operands[2];
    for (int side = 0; side < 2; side++) {
        hlo_instruction *x = hlo_operand(dot, side);
        const int along = (int)dot->attributes->contracting[side].items[0];
        operands[side] = hlo_pad_along(builder, x, hlo_scalar_bits(builder, hlo_type_of(x), 0),
                                       along, 0, (int64_t)2 * SHORT_DEPTH - hlo_size(x, along));
    }
    return hlo_build_like(builder, dot, (hlo_instructions){operands, 2});
}

/* The threads of a loop kernel share their loads only where the result's rows are whole vectors.
 * A GEMM does so at any size, but cannot join the kernel of another, and so has to gain much. */
bool is_cheaper_deepened(const shaping *shaper, hlo_instruction *dot)
{
    static const double great_gain = 0.75;
    index_matrix matrix;
    const hlo_type type = hlo_type_of(dot);
    REQUIRE(dot->operands.count == 2 && dot->attributes->contracting[0].count == 1 &&
            index_depth(dot) > 1 && !scope_is_nested(shaper->scope) &&
            index_as_matrix(shaper->memory, dot, &matrix));
    REQUIRE(matrix.column_count * hlo_type_bytes(type) % WIDEST_ACCESS_BYTES &&
            minimum(matrix.row_count, matrix.column_count) >= WARP_SIZE &&
            (double)hlo_shape_bytes(dot->shape) / byte_rate(shaper->scope) >
                cached_load_seconds(shaper->scope->target));
    hlo_module *trial = hlo_module_create("trial");
    hlo_computation *draft =
        merge_draft(trial->memory, &(merge){.members = {&dot, 1}, .results = {&dot, 1}}, trial);
    const double as_loop = price(draft, shaper->scope);
    hlo_instruction *shallow = draft->root;
    hlo_builder builder = hlo_builder_at(shallow, &(diagnostic){0});
    hlo_replace_uses(shallow, deepened_dot(&builder, shallow));
    hlo_remove_if_dead(shallow);
    const bool is_cheaper = price(draft, shaper->scope) < great_gain * as_loop;
    hlo_module_destroy(trial);
    return is_cheaper;
}

/* The terms are [the smaller operand's free dimensions, all the larger's]. */
hlo_instruction *dot_as_reduce(hlo_builder *builder, const hlo_instruction *dot)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_attributes *attributes = dot->attributes;
    const int large = larger_side(dot);
    const int small = !large;
    const hlo_list own = hlo_dot_free_dimensions(memory, dot, small);
    const hlo_list sizes =
        hlo_list_join(memory, hlo_list_pick(memory, hlo_sizes(hlo_operand(dot, small)), own),
                      hlo_sizes(hlo_operand(dot, large)));

    /* Where each operand's dimensions are among those. */
    hlo_list places[2];
    places[large] = hlo_list_range(memory, own.count, sizes.count);
    const hlo_list batch = hlo_list_pick(memory, places[large], attributes->batch[large]);
    const hlo_list summed = hlo_list_pick(memory, places[large], attributes->contracting[large]);
    const hlo_list by_role = hlo_list_join(
        memory, own,
        hlo_list_join(memory, attributes->batch[small], attributes->contracting[small]));
    const hlo_list role_places = hlo_list_join(memory, hlo_list_range(memory, 0, own.count),
                                               hlo_list_join(memory, batch, summed));
    places[small] = hlo_list_pick(memory, role_places, hlo_list_inverse(memory, by_role));

    hlo_instruction *factors[2];
    hlo_list wanted = batch;
    for (int side = 0; side < 2; side++) {
        const hlo_type type = hlo_accumulator_type(dot);
        hlo_instruction *factor = hlo_operand(dot, side);
        factor = side == large && type == HLO_F32 && !hlo_is_exact(dot)
                     ? dequantise_to_f32(builder, factor)
                     : hlo_convert(builder, factor, type);
        factors[side] = hlo_broadcast(builder, factor, sizes, places[side]);
        wanted = hlo_list_join(
            memory, wanted,
            hlo_list_pick(memory, places[side], hlo_dot_free_dimensions(memory, dot, side)));
    }
    hlo_instruction *sum =
        hlo_reduce(builder, HLO_ADD, hlo_multiply(builder, factors[0], factors[1]), summed);

    const hlo_list kept = hlo_list_others(memory, sizes.count, summed);
    int64_t permutation[HLO_MAX_RANK];
    for (int i = 0; i < wanted.count; i++)
        permutation[i] = hlo_list_find(kept, wanted.items[i]);
    return hlo_convert(builder, hlo_transpose(builder, sum, (hlo_list){permutation, wanted.count}),
                       hlo_type_of(dot));
}
