/* Wide stores for rows that each start at another alignment, as those of a vocabulary of 50,257 do.
 * A row of a piece has a head, then vectors that are aligned in the first output, then a tail:
 *
 *     | h h h | v v v v v v v v | v v v v v v v v | t t t t t |
 *
 * The vectors are taken first, and then the heads and tails of all rows, an element to a lane. */
#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/layout.h"
#include "llvm/encoding.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/matrix/writer.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

typedef struct {
    expression row, exists; /* of the product */
    expression start;       /* the offset of its first column */
    expression head;        /* how many elements */
} skewed_row;

static skewed_row skew_row(const writer *writing, expression nth, const expression starts[2])
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    const matrix_outputs *outputs = writing->work->outputs;
    const hlo_instruction *output =
        emitter->kernel->layout->problem.outputs.items[outputs->positions.items[0]];
    expression row = product_row(writing, starts[0], nth);
    skewed_row skewed = {index_confine(indices, row, writing->counts[0])};
    skewed.exists = index_below(indices, row, writing->counts[0]);
    const index_point *first =
        product_point(indices, outputs, writing->work->batch, skewed.row, indices->zero);
    skewed.start =
        index_linearize(indices, output_point(indices, outputs, output, first), hlo_sizes(output));
    skewed.head = index_modulo(indices, index_affine(indices, writing->vector - 1, skewed.start, 0),
                               writing->vector);
    return skewed;
}

/* A vector that starts within one aligned vector of the piece, and ends in the next. Each bit of
 * the distance moves the words of both, or does not. */
static void load_shifted(const writer *writing, int product, expression row, expression aligned,
                         expression distance, batch_of_sums *taken)
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const hlo_type type = writing->plans->type;
    const int packed = hlo_type_bytes(type) == 2 ? 2 : 1, count = writing->vector / packed;
    const int run = (int)minimum(count, WIDEST_ACCESS_BYTES / hlo_type_bytes(type) / packed);
    ir_value words[2 * WIDEST_ACCESS_BYTES];
    for (int i = 0; i < 2 * count; i += run) {
        expression column = index_affine(indices, 1, aligned, (int64_t)i * packed);
        gpu_load(ir,
                 staged_at(writing, product, row, index_modulo(indices, column, writing->width)),
                 packed > 1 ? HLO_U32 : type, run, false, &words[i]);
    }
    for (int bit = writing->vector / 2; bit >= packed; bit /= 2) {
        expression stays = index_below(indices, index_modulo(indices, distance, 2L * bit), bit);
        for (int i = 0; i < count + (bit + packed - 2) / packed; i++)
            words[i] = element_choose(emitter, stays, words[i], words[i + bit / packed]);
    }
    enum { SAME_BYTES = 0x3210, HALF_A_WORD_ON = 0x2222 };
    expression picks =
        index_affine(indices, HALF_A_WORD_ON, index_modulo(indices, distance, 2), SAME_BYTES);
    for (int i = 0; i < count; i++) {
        ir_value values[] = {words[i], words[i]};
        if (packed > 1)
            encoding_unpack(
                ir, tensor_pick_bytes(ir, words[i], words[i + 1], element_index(emitter, picks)),
                type, packed, values);
        for (int j = 0; j < packed; j++)
            PUSH(emitter->memory, &taken->values[product], values[j]);
    }
}

/* The column is written as an aligned offset less the row's start, so that every array which lies
 * as the first output does is seen to have whole vectors. */
void take_skewed_vector(const writer *writing, expression number, const expression starts[2],
                        batch_of_sums *taken)
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    const int vector = writing->vector, across = writing->width / vector;
    expression nth = index_divide(indices, number, across);
    const skewed_row skewed = skew_row(writing, nth, starts);
    expression aligned = index_affine(indices, vector, index_modulo(indices, number, across), 0);
    expression within = index_combine(indices, 1, aligned, skewed.head);
    expression exists = index_both(indices, skewed.exists,
                                   index_below(indices, within, writing->width - vector + 1));
    const int64_t places = writing->counts[1] - vector + 1;
    exists = index_both(indices, exists,
                        index_below(indices, index_combine(indices, 1, starts[1], within), places));

    expression first =
        index_divide(indices, index_affine(indices, 1, skewed.start, vector - 1), vector);
    expression later = index_divide(indices, index_combine(indices, 1, starts[1], aligned), vector);
    const ir_value wanted = element_index(emitter, later);
    later = element_variable(emitter,
                             element_choose(emitter, exists, wanted, like(emitter->ir, wanted, 0)),
                             later->high + 1);
    expression offset = index_affine(indices, vector, index_combine(indices, 1, first, later), 0);
    expression column =
        element_alias(emitter, index_combine(indices, -1, skewed.start, offset), places);
    for (int i = 0; i < vector; i++) {
        take_point(writing, (expression[]){skewed.row, index_affine(indices, 1, column, i)}, exists,
                   taken);
        PUSH(emitter->memory, &taken->rows, staged_row(writing, nth));
    }
    for (int product = 0; product < writing->product_count; product++)
        load_shifted(writing, product, staged_row(writing, nth), aligned, skewed.head, taken);
}

/* One element of a head or a tail. Between them they have as many as a vector or none, unless the
 * product ends within the piece. It then takes a second round. */
static void take_end(const writer *writing, expression number, expression round,
                     const expression starts[2], batch_of_sums *taken)
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const int vector = writing->vector, width = writing->width;
    expression nth = index_divide(indices, number, vector);
    expression place = index_combine(indices, vector, round, index_modulo(indices, number, vector));
    const ir_value head =
        ir_resize(ir, element_index(emitter, skew_row(writing, nth, starts).head), HLO_U32);
    expression left = index_confine(
        indices, index_affine(indices, -1, starts[1], writing->counts[1]), writing->counts[1] + 1);
    ir_value present = element_index(emitter, left);
    present = ir_resize(ir, ir_minimum(ir, present, like(ir, present, width)), HLO_U32);
    const ir_value between =
        masked(ir, ir_subtract(ir, ir_maximum(ir, present, head), head), ~(uint32_t)(vector - 1));
    const ir_value own = element_index(emitter, place);
    const ir_value column =
        ir_select(ir, ir_compare(ir, HLO_LT, own, head), own, ir_add(ir, own, between));
    expression first[] = {
        nth, element_variable(emitter, ir_minimum(ir, column, like(ir, column, width - 1)), width)};
    take_elements(writing, first, 1, starts, as_condition(emitter, is(ir, column, HLO_LT, width)),
                  taken);
}

void write_skewed_ends(const writer *writing, const expression starts[2], expression down)
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    expression is_whole =
        index_below(indices, starts[1], maximum(writing->counts[1] - writing->width + 1, 0));
    IR_FOR (ir, loop, u32(ir, 0), element_choose(emitter, is_whole, u32(ir, 1), u32(ir, 2)),
            u32(ir, 1)) {
        loop.unroll = 1;
        element_begin_scope(emitter);
        expression round = element_variable(emitter, loop.counter, 2);
        batch_of_sums taken = {0};
        for (int first = 0; first < FRAGMENT_ROWS * writing->vector; first += WARP_SIZE)
            take_end(writing, index_affine(indices, 1, writing->pipeline->lane, first), round,
                     starts, &taken);
        write_batch(writing, &taken, down);
        element_end_scope(emitter);
    }
}
