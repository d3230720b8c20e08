#include "kernel/row/partners.h"

#include "base/integer.h"
#include "hlo/query.h"

typedef const index_expression *expression;

/* The outputs' formulas are walked as trees, so this bounds the time. */
enum { LONGEST_WALK = 256 };

typedef struct {
    index_context *context;
    const hlo_instruction *reduce;
    const bool *follows_reduce; /* by instruction id */
    expression pair[2];         /* offsets in the reduce */
    int steps_left;
} pair_walk;

/* Its reads show all that it depends on, and it makes each element in one step. */
static bool is_plain_map(const hlo_instruction *x)
{
    return hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) || hlo_is_free_move(x) ||
           x->opcode == HLO_SLICE || x->opcode == HLO_REVERSE || x->opcode == HLO_CONCATENATE;
}

static bool reads_only_pair(pair_walk *walk, const hlo_instruction *x, const index_point *point)
{
    if (x == walk->reduce) {
        expression offset = index_linearize(walk->context, point, index_sizes(x));
        return offset == walk->pair[0] || offset == walk->pair[1];
    }
    if (!walk->follows_reduce[x->id])
        return true;
    REQUIRE(walk->steps_left-- > 0 && is_plain_map(x));
    const index_reads reads = index_reads_of(walk->context, x, point, NULL);
    FOR_EACH (read, &reads)
        REQUIRE(read->condition->high == 0 || reads_only_pair(walk, read->array, read->point));
    return true;
}

static const bool *find_followers(const trace *tracing, const hlo_instruction *reduce)
{
    bool *follows = NEW_ARRAY(tracing->context->memory, bool, tracing->computation->id_limit);
    follows[reduce->id] = true;
    FOR_EACH (each, &tracing->order)
        FOR_EACH (operand, &(*each)->operands)
            follows[(*each)->id] |= follows[(*operand)->id];
    return follows;
}

/* The first row's partner is the guess, which is then proved for both rows of any pair. */
int64_t find_partner_distance(const trace *tracing, const hlo_instruction *reduce)
{
    index_context *context = tracing->context;
    const int64_t rows = hlo_list_product(index_sizes(reduce));
    int64_t distance = 0;
    FOR_EACH (wanted, &tracing->wanted[reduce->id])
        distance =
            maximum(distance,
                    index_at_origin(index_linearize(context, wanted->point, index_sizes(reduce))));
    if (distance == 0 || rows % (2 * distance))
        return 0;

    expression block = index_variable(context, rows / (2 * distance));
    expression first =
        index_combine(context, 2 * distance, block, index_variable(context, distance));
    pair_walk walk = {context,
                      reduce,
                      find_followers(tracing, reduce),
                      {first, index_affine(context, 1, first, distance)},
                      LONGEST_WALK};
    FOR_EACH (output, &tracing->result.outputs)
        for (int i = 0; i < 2; i++)
            if (hlo_element_count((*output)->shape) != rows ||
                !reads_only_pair(&walk, *output,
                                 index_delinearize(context, walk.pair[i], hlo_sizes(*output))))
                return 0;
    return distance;
}
