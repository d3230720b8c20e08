#include "passes/loops/ties.h"

#include "index/map.h"

typedef const index_expression *expression;

static bool mentions(expression x, expression variable)
{
    if (!x || x == variable)
        return x;
    FOR_EACH (term, &x->terms)
        if (mentions(term->atom, variable))
            return true;
    return mentions(x->operand, variable) || mentions(x->other, variable);
}

static bool tie_by_index_maps(index_context *context, const hlo_instruction *instruction,
                              int dimension, int *ties)
{
    const hlo_list sizes = index_sizes(instruction);
    expression at[HLO_MAX_RANK];
    for (int i = 0; i < sizes.count; i++)
        at[i] = index_variable(context, sizes.items[i]);
    expression step =
        index_is_reduction(instruction) ? index_variable(context, index_depth(instruction)) : NULL;
    const index_reads reads =
        index_reads_of(context, instruction, index_point_of(context, at, sizes.count), step);
    for (int position = 0; position < reads.count; position++) {
        const index_read *read = &reads.items[position];
        REQUIRE(!mentions(read->condition, at[dimension]));
        for (int i = 0; i < read->point->count; i++) {
            if (!mentions(read->point->items[i], at[dimension]))
                continue;
            REQUIRE(read->point->items[i] == at[dimension] && ties[position] == NO_AXIS &&
                    hlo_size(read->array, i) == sizes.items[dimension]);
            ties[position] = i;
        }
    }
    return true;
}

/* The maps leave out start indices that can have no effect, but shapes must agree even then. So
 * gathers and scatters are tied by their dimension numbers. */
typedef struct {
    const hlo_indexing *indexing;
    const hlo_instruction *array, *windows; /* what is indexed, and the result or the updates */
    hlo_list windowed;                      /* the array's dimensions that windows span */
    hlo_list batch;                         /* the dimensions of `windows` that the indices have */
} indexed;

static indexed describe(arena *memory, const hlo_instruction *instruction,
                        const hlo_instruction *windows)
{
    const hlo_indexing *indexing = &instruction->attributes->indexing;
    const hlo_instruction *array = hlo_operand(instruction, 0);
    const hlo_list dropped = hlo_list_join(memory, indexing->collapsed, indexing->operand_batching);
    return (indexed){indexing, array, windows, hlo_list_others(memory, hlo_rank(array), dropped),
                     hlo_list_others(memory, hlo_rank(windows), indexing->window)};
}

static bool spans_all(const indexed *access, int in_window)
{
    const int64_t dimension = access->windowed.items[in_window];
    return hlo_list_find(access->indexing->start_index_map, dimension) < 0 &&
           hlo_size(access->array, dimension) ==
               hlo_size(access->windows, access->indexing->window.items[in_window]);
}

static bool tie_gather(arena *memory, const hlo_instruction *gather, int dimension, int *ties)
{
    const indexed access = describe(memory, gather, gather);
    const int in_window = hlo_list_find(access.indexing->window, dimension);
    if (in_window >= 0) {
        ties[0] = (int)access.windowed.items[in_window];
        return spans_all(&access, in_window);
    }
    const int in_batch = hlo_list_find(access.batch, dimension);
    ties[1] = in_batch + (in_batch >= access.indexing->index_vector_dimension);
    const int paired = hlo_list_find(access.indexing->indices_batching, ties[1]);
    if (paired >= 0)
        ties[0] = (int)access.indexing->operand_batching.items[paired];
    return true;
}

static bool tie_scatter(arena *memory, const hlo_instruction *scatter, int dimension, int *ties)
{
    const indexed access = describe(memory, scatter, index_update_of(scatter, 0));
    const int count = index_target_count(scatter);
    const int paired = hlo_list_find(access.indexing->operand_batching, dimension);
    const int in_window = hlo_list_find(access.windowed, dimension);
    REQUIRE(paired >= 0 || (in_window >= 0 && spans_all(&access, in_window)));
    if (paired >= 0)
        ties[count] = (int)access.indexing->indices_batching.items[paired];
    const int64_t in_updates =
        paired < 0
            ? access.indexing->window.items[in_window]
            : access.batch
                  .items[ties[count] - (ties[count] > access.indexing->index_vector_dimension)];
    for (int i = 0; i < count; i++) {
        ties[i] = dimension;
        ties[count + 1 + i] = (int)in_updates;
    }
    return true;
}

/* Lines are independent of one another. */
static bool tie_lines(const hlo_instruction *instruction, int dimension, int *ties)
{
    for (int i = 0; i < instruction->operands.count; i++)
        if (hlo_rank(hlo_operand(instruction, i)) > 0)
            ties[i] = dimension;
    return instruction->opcode == HLO_ARGSORT
               ? dimension == 0
               : dimension != instruction->attributes->dimensions.items[0];
}

bool find_ties(const hlo_instruction *instruction, int dimension, int *ties)
{
    const hlo_opcode opcode = instruction->opcode;
    const bool is_elementwise = hlo_opcode_is(opcode, HLO_ELEMENTWISE) ||
                                opcode == HLO_GET_TUPLE_ELEMENT || opcode == HLO_DOMAIN;
    for (int i = 0; i < instruction->operands.count; i++)
        ties[i] = is_elementwise ? dimension : NO_AXIS;
    if (is_elementwise)
        return true;
    if (opcode == HLO_ACCUMULATE || opcode == HLO_ARGSORT)
        return tie_lines(instruction, dimension, ties);
    REQUIRE(hlo_opcode_is(opcode, HLO_MOVES) || opcode == HLO_SCATTER ||
            index_is_reduction(instruction));

    arena *memory = arena_create();
    const bool is_tied = opcode == HLO_GATHER    ? tie_gather(memory, instruction, dimension, ties)
                         : opcode == HLO_SCATTER ? tie_scatter(memory, instruction, dimension, ties)
                                                 : tie_by_index_maps(index_context_create(memory),
                                                                     instruction, dimension, ties);
    arena_destroy(memory);
    return is_tied;
}
