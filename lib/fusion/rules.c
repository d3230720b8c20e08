/* The rules of fusible.h: what can be said of an instruction or a pair without a trial. */
#include "base/integer.h"
#include "fusion/fusible.h"
#include "hlo/builder.h"
#include "hlo/query.h"

/* Read across memory, an array of fewer elements than this still comes from a cache. */
enum { CACHED_ELEMENTS = 1 << 20 };

/* The first instruction that passes a test: itself, or one that is fused in it. */
static const hlo_instruction *find_in(const hlo_instruction *instruction,
                                      bool (*test)(const hlo_instruction *))
{
    if (instruction->opcode != HLO_FUSION)
        return test(instruction) ? instruction : NULL;
    HLO_FOR_EACH_INSTRUCTION (inner, instruction->called.items[0])
        if (test(inner))
            return inner;
    return NULL;
}

/* One instruction */

static bool is_on_lines(const hlo_instruction *instruction)
{
    return hlo_opcode_is(instruction->opcode, HLO_ON_LINES);
}

static bool is_plain_scatter(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_SCATTER;
}

static bool is_deep_reduce(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_REDUCE && index_depth(instruction) > SHORT_DEPTH;
}

const char *why_not_fusible(const hlo_instruction *instruction)
{
    const hlo_opcode opcode = instruction->opcode;
    if (hlo_opcode_is(opcode, HLO_ELEMENTWISE | HLO_MOVES | HLO_ON_LINES) ||
        index_is_reduction(instruction) || opcode == HLO_IOTA || opcode == HLO_RUN_SIZE ||
        opcode == HLO_SCATTER || opcode == HLO_FUSION)
        return NULL;
    switch (opcode) {
    case HLO_CONSTANT:
    case HLO_PARAMETER:
    case HLO_REPLICA_ID: return "it is in memory already";
    case HLO_CUSTOM_CALL: return "it is a library call";
    case HLO_DOMAIN: return "it is the border of a domain";
    case HLO_OPT_BARRIER: return "it is a barrier";
    default:
        return hlo_opcode_is(opcode, HLO_COLLECTIVE) ? "it is a collective"
                                                     : "it computes no elements";
    }
}

const char *why_not_loop_fusible(const hlo_instruction *instruction)
{
    if (is_scatter(instruction))
        return "a scatter can only be a root";
    if (find_in(instruction, is_on_lines))
        return "it makes whole lines at once";
    return why_not_fusible(instruction);
}

const char *why_not_input_fusible(const hlo_instruction *instruction)
{
    const bool is_laid_out_by_input = is_reduction_to_vector(instruction) ||
                                      is_scatter(instruction) || find_in(instruction, is_on_lines);
    return is_laid_out_by_input ? NULL : "it is laid out by what it writes";
}

bool is_reduction_fusion(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_FUSION && instruction->attributes->kind == HLO_INPUT_FUSION &&
           find_in(instruction, is_deep_reduce);
}

bool is_reduction_to_vector(const hlo_instruction *instruction)
{
    return is_deep_reduce(instruction) || is_reduction_fusion(instruction);
}

bool is_scatter(const hlo_instruction *instruction)
{
    return find_in(instruction, is_plain_scatter);
}

const char *why_not_multi_output_root(const hlo_instruction *instruction)
{
    if (is_scatter(instruction))
        return "a scatter has no other output";
    return why_not_input_fusible(instruction) ? why_not_loop_fusible(instruction) : NULL;
}

static bool is_transpose(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_TRANSPOSE &&
           hlo_element_count(instruction->shape) >= CACHED_ELEMENTS;
}

/* Core HLO is all row-major, so layouts differ only where there is a transpose. */
const char *why_layouts_hinder_reduction(const hlo_instruction *producer)
{
    if (producer->opcode != HLO_FUSION || !find_in(producer, is_transpose))
        return NULL;
    int64_t highest_rank = 0;
    FOR_EACH (operand, &producer->operands)
        highest_rank = maximum(highest_rank, hlo_rank(*operand));

    arena *scratch = arena_create();
    const int *along = contiguous_dimensions(scratch, producer->called.items[0]);
    int agreed = NO_DIMENSION;
    bool differ = false;
    for (int i = 0; i < producer->operands.count; i++) {
        const hlo_instruction *operand = hlo_operand(producer, i);
        if (hlo_rank(operand) < highest_rank || along[i] == NO_DIMENSION ||
            hlo_element_count(operand->shape) < CACHED_ELEMENTS)
            continue;
        differ |= agreed != NO_DIMENSION && along[i] != agreed;
        agreed = along[i];
    }
    arena_destroy(scratch);
    return differ ? "its inputs lie along different dimensions" : NULL;
}

/* Sizes */

const char *why_too_many_buffers(arena *memory, const merge *merging)
{
    map seen = {.memory = memory};
    FOR_EACH (member, &merging->members)
        *MAP_SLOT(&seen, *member) = *member;
    int count = merging->results.count;
    FOR_EACH (member, &merging->members) {
        FOR_EACH (operand, &(*member)->operands) {
            const hlo_instruction *maker = maker_of(*operand);
            if (maker != *operand && merge_has_member(merging, maker))
                continue;
            void **slot = MAP_SLOT(&seen, *operand);
            count += !*slot;
            *slot = *operand;
        }
    }
    return count > MAX_FUSION_BUFFERS ? "there would be too many operands and outputs" : NULL;
}

const char *why_too_large(const hlo_computation *computation, const kernel_problem *problem,
                          const kernel_scope *scope)
{
    if (computation->instruction_count > MAX_FUSION_INSTRUCTIONS ||
        problem->code_size > MAX_FUSION_CODE_SIZE)
        return "the code would be too long";
    if (problem->registers > MAX_FUSION_REGISTERS)
        return "it would need too many registers";
    if (problem->shared_bytes > scope->shared_bytes)
        return "it would need too much shared memory";
    return problem->index_size > MAX_FUSION_INDEX_SIZE ? "an index would be too intricate" : NULL;
}

/* Pairs */

static bool is_long_window(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_REDUCE_WINDOW && index_depth(instruction) > SHORT_DEPTH;
}

static bool depends_on(const hlo_instruction *inner, const hlo_instruction *fusion,
                       const hlo_instruction *producer, bool *is_seen)
{
    if (inner->opcode == HLO_PARAMETER)
        return maker_of(hlo_operand(fusion, (int)inner->attributes->number)) == producer;
    REQUIRE(!is_seen[inner->id]);
    is_seen[inner->id] = true;
    FOR_EACH (operand, &inner->operands)
        if (depends_on(*operand, fusion, producer, is_seen))
            return true;
    return false;
}

const char *why_nested_loop(const hlo_instruction *producer, const hlo_instruction *consumer)
{
    if (!find_in(producer, is_long_window) || !find_in(consumer, is_long_window))
        return NULL;
    bool is_nested = consumer->opcode != HLO_FUSION;
    if (!is_nested) {
        arena *scratch = arena_create();
        const hlo_computation *fused = consumer->called.items[0];
        bool *is_seen = NEW_ARRAY(scratch, bool, fused->id_limit);
        HLO_FOR_EACH_INSTRUCTION (inner, fused)
            is_nested = is_nested ||
                        (is_long_window(inner) && depends_on(inner, consumer, producer, is_seen));
        arena_destroy(scratch);
    }
    return is_nested ? "one window would be a loop inside the other" : NULL;
}

static bool is_product(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_DOT || instruction->opcode == HLO_CONVOLUTION;
}

static bool spans(const hlo_instruction *instruction, int64_t count)
{
    return (instruction->opcode == HLO_REDUCE || is_on_lines(instruction)) &&
           hlo_element_count(hlo_operand(instruction, 0)->shape) == count;
}

/* Might the threads of an instruction's kernel have one place each for so many elements? Kernels
 * around products have layouts of their own, so those are left to a trial. */
static bool has_extent(const hlo_instruction *instruction, int64_t count)
{
    for (int i = 0; i < hlo_result_count(instruction); i++)
        if (hlo_element_count(hlo_result_shape(instruction, i)) == count)
            return true;
    if (instruction->opcode != HLO_FUSION)
        return spans(instruction, count) || is_product(instruction);
    HLO_FOR_EACH_INSTRUCTION (inner, instruction->called.items[0])
        if (spans(inner, count) || is_product(inner) ||
            (inner->opcode == HLO_REDUCE && hlo_list_product(index_sizes(inner)) == count))
            return true;
    return false;
}

const char *why_output_incompatible(const hlo_instruction *producer,
                                    const hlo_instruction *consumer)
{
    for (int side = 0; side < 2; side++) {
        const hlo_instruction *own = side ? consumer : producer,
                              *other = side ? producer : consumer;
        for (int i = 0; i < hlo_result_count(own); i++)
            if (has_extent(other, hlo_element_count(hlo_result_shape(own, i))))
                return NULL;
    }
    return "their shapes do not match";
}

/* Siblings may also be reduces of one array in different directions. */
const char *why_siblings_incompatible(const hlo_instruction *a, const hlo_instruction *b)
{
    const hlo_instruction *reduce = find_in(a, is_deep_reduce);
    if (reduce && has_extent(b, hlo_element_count(hlo_operand(reduce, 0)->shape)))
        return NULL;
    return why_output_incompatible(a, b);
}

static const char *either(const char *first, const char *second)
{
    return first ? first : second;
}

static bool ends_epilogue(const hlo_instruction *instruction)
{
    return instruction->attributes->mark == HLO_MARK_ENDS_EPILOGUE;
}

/* Visits all that x depends on but what is seen already, and says whether a loop is among that. */
static bool visits_loop(arena *scratch, const hlo_instruction *x, bool *is_seen)
{
    VECTOR(const hlo_instruction *) pending = {0};
    bool has_loop = false;
    PUSH(scratch, &pending, x);
    while (pending.count) {
        x = POP(&pending);
        has_loop |= x->opcode == HLO_WHILE;
        FOR_EACH (operand, &x->operands) {
            if (!is_seen[(*operand)->id])
                PUSH(scratch, &pending, *operand);
            is_seen[(*operand)->id] = true;
        }
    }
    return has_loop;
}

/* The gradient of tied embeddings is such a pair. One term frees the logits' gradient at once, and
 * the other comes only after all the layers. */
static const char *why_held_through_loop(const hlo_instruction *producer,
                                         const hlo_instruction *consumer)
{
    enum { LARGE_BYTES = 1 << 28, SHRINKAGE = 4 };
    int64_t held = 0;
    FOR_EACH (operand, &producer->operands)
        if (maker_of(*operand)->opcode != HLO_PARAMETER)
            held += hlo_shape_bytes((*operand)->shape);
    if (held < LARGE_BYTES || held < SHRINKAGE * hlo_shape_bytes(producer->shape) ||
        !hlo_may_hold(producer->parent, HLO_WHILE))
        return NULL;
    arena *scratch = arena_create();
    bool *is_seen = NEW_ARRAY(scratch, bool, producer->parent->id_limit);
    visits_loop(scratch, producer, is_seen);
    const bool waits = visits_loop(scratch, consumer, is_seen);
    arena_destroy(scratch);
    return waits ? "its large operands would stay in memory through a loop" : NULL;
}

static bool is_unmarked_reduction(const hlo_instruction *instruction)
{
    return index_is_reduction(instruction) && !ends_epilogue(instruction);
}

/* Only what belongs in the same epilogue may follow it there, as a further output. */
static const char *why_kept_in_epilogue(const hlo_instruction *producer,
                                        const hlo_instruction *follower)
{
    const bool is_same_epilogue =
        follower && find_in(follower, ends_epilogue) && !find_in(follower, is_unmarked_reduction);
    return find_in(producer, ends_epilogue) && !is_same_epilogue
               ? "it belongs in a product's epilogue"
               : NULL;
}

static bool is_made_once(const hlo_instruction *instruction)
{
    return instruction->attributes->mark == HLO_MARK_MADE_ONCE;
}

static bool is_stored(const hlo_instruction *instruction)
{
    return instruction->attributes->mark == HLO_MARK_STORED;
}

static const char *why_not_feeding(const hlo_instruction *producer, const hlo_instruction *consumer)
{
    if (find_in(producer, is_made_once))
        return "each element would be made many times";

    /* What makes whole lines can still take elementwise work after it. */
    if (is_scatter(producer) || why_not_loop_fusible(consumer))
        if (why_not_loop_fusible(producer))
            return why_not_loop_fusible(producer);
    return either(
        either(why_nested_loop(producer, consumer), why_held_through_loop(producer, consumer)),
        is_reduction_to_vector(consumer) ? why_layouts_hinder_reduction(producer) : NULL);
}

const char *why_not_into_consumer(arena *memory, hlo_instruction *producer,
                                  hlo_instruction *consumer)
{
    const char *refusal = either(why_not_fusible(producer), why_not_fusible(consumer));
    if (refusal || (refusal = either(why_kept_in_epilogue(producer, NULL),
                                     why_not_feeding(producer, consumer))))
        return refusal;
    if (find_in(producer, is_stored))
        return "its result has to be in memory";
    const merge merging = merge_into_consumer(memory, producer, consumer);
    return why_too_many_buffers(memory, &merging);
}

static bool feeds(const hlo_instruction *producer, const hlo_instruction *consumer)
{
    FOR_EACH (operand, &consumer->operands)
        if (maker_of(*operand) == producer)
            return true;
    return false;
}

/* Scatters may ride in a GEMM or in a reduction. */
static bool may_carry_scatters(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_FUSION &&
           (instruction->attributes->kind == HLO_OUTPUT_FUSION || is_reduction_fusion(instruction));
}

const char *why_not_together(arena *memory, hlo_instruction *a, hlo_instruction *b)
{
    if (feeds(b, a))
        return why_not_together(memory, b, a);
    const char *refusal = either(why_not_multi_output_root(a), why_not_multi_output_root(b));
    if (refusal && (may_carry_scatters(a) || may_carry_scatters(b)))
        refusal = feeds(a, b) ? why_kept_in_epilogue(a, b) : NULL;
    else if (!refusal)
        refusal = feeds(a, b) ? either(why_output_incompatible(a, b),
                                       either(why_kept_in_epilogue(a, b), why_not_feeding(a, b)))
                              : why_siblings_incompatible(a, b);
    if (refusal)
        return refusal;
    const merge merging = merge_together(memory, HLO_OPERANDS(a, b));
    return why_too_many_buffers(memory, &merging);
}
