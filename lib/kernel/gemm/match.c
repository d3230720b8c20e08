#include "kernel/gemm/match.h"

#include "base/integer.h"
#include "hlo/builder.h"
#include "hlo/query.h"

#include <math.h>

typedef const index_expression *expression;

typedef struct {
    gemm_findings findings;
    const kernel_scope *scope;
    expression batch, lines[2];
} gemm_trace;

/* What is copied has an address worked out only for each run, though all its bytes have to count.
 */
void trace_operand(trace *tracing, const matrix_operand *operand, operand_place place,
                   bool is_copied, int64_t uses)
{
    const index_read read = operand_read(tracing->context, operand, place);
    const double elements =
        (double)(operand->shape.batch_count * operand->lines) * (double)operand->depth;
    const double evaluations = is_copied
                                   ? fmin(elements, (double)hlo_element_count(read.array->shape))
                                   : elements * (double)uses;
    trace_want(tracing, read.array,
               (demand){read.point, evaluations, 1, 1,
                        operand->is_depth_minor ? place.depth : place.line, NULL});
    if (!is_copied)
        tracing->result.work.operations += evaluations; /* to pack it and store it */
}

/* The time has the idle multiprocessors in it already, and the cost model will add them again. */
void count_product_seconds(trace *tracing, int64_t blocks, double seconds,
                           const kernel_scope *scope)
{
    const double share_in_use = fmin(1, (double)blocks / scope->multiprocessors);
    tracing->result.work.threads = share_in_use * (double)threads_to_fill(scope);
    tracing->result.work.product_seconds = share_in_use * seconds;
}

/* Siblings */

/* The side on which two products of one form have the same operand, or -1. */
static int shared_side(const hlo_instruction *a, const hlo_instruction *b)
{
    hlo_attributes attributes = *b->attributes;
    attributes.excess_precision = a->attributes->excess_precision;
    if (a == b || a->opcode != b->opcode || !hlo_shape_equal(a->shape, b->shape) ||
        !hlo_attributes_equal(a->attributes, &attributes) || hlo_is_exact(a) != hlo_is_exact(b))
        return -1;
    for (int side = 0; side < 2; side++)
        if (hlo_operand(a, side) == hlo_operand(b, side) &&
            hlo_shape_equal(hlo_operand(a, !side)->shape, hlo_operand(b, !side)->shape))
            return side;
    return -1;
}

static hlo_instructions with_siblings(const kind_search *search, hlo_instruction *product)
{
    hlo_instructions products = {0};
    PUSH(search->context->memory, &products, product);
    FOR_EACH (other, &search->order)
        if (products.count < MAX_SIBLING_PRODUCTS && shared_side(product, *other) >= 0)
            PUSH(search->context->memory, &products, *other);
    return products;
}

/* Choices */

static bool arrange(const kind_search *search, gemm_findings *findings, bool is_swapped)
{
    const hlo_instructions products = findings->outputs.products;
    findings->outputs.is_swapped = is_swapped;
    REQUIRE(orient_outputs(search, &findings->outputs));
    for (int i = 0; i <= products.count; i++)
        findings->operands[i] = describe_operand(search->context, search->order,
                                                 products.items[i ? i - 1 : 0], is_swapped == !i);
    findings->tile = choose_tile(findings->operands, products.count, search->scope);
    return true;
}

/* Either operand can supply the kernel's rows. Siblings share theirs. Otherwise the other way round
 * is tried if it would turn the outputs to lie along the columns, or let wgmma have tf32. */
static bool choose_arrangement(const kind_search *search, gemm_findings *findings)
{
    static const double row_minor_penalty = 1.15;
    const hlo_instructions products = findings->outputs.products;
    if (products.count > 1)
        return arrange(search, findings, shared_side(products.items[0], products.items[1]) == 1);
    REQUIRE(arrange(search, findings, false));
    const bool is_row_minor = findings->outputs.is_row_minor;
    if (!is_row_minor &&
        (findings->tile.engine.types[0] != HLO_F32 || findings->tile.engine.unit != UNIT_MMA ||
         !scope_has(search->scope, FEATURE_WGMMA)))
        return true;
    gemm_findings swapped = *findings;
    REQUIRE(arrange(search, &swapped, true));
    const double advantage = is_row_minor ? row_minor_penalty : 1 / row_minor_penalty;
    if (swapped.tile.seconds < advantage * findings->tile.seconds)
        *findings = swapped;
    return true;
}

/* The trace */

static void trace_tile_operand(trace *tracing, const gemm_trace *own, int number)
{
    const gemm_tile *tile = &own->findings.tile;
    const matrix_operand *operands = own->findings.operands, *operand = &operands[number];
    const int64_t across = number == 0 ? ceiling_divide(operands[1].lines, tile->columns)
                                       : ceiling_divide(operands[0].lines, tile->rows);
    const bool is_copied = is_copied_as(operand, tile->engine.types[number > 0], own->scope);
    const operand_place place = {own->batch, own->lines[number > 0],
                                 index_variable(tracing->context, operand->depth)};
    trace_operand(tracing, operand, place, is_copied, across);
}

static bool take_product(trace *tracing, hlo_instruction *instruction)
{
    const gemm_trace *own = tracing->kind_state;
    const matrix_outputs *outputs = &own->findings.outputs;
    if (!has_instruction(outputs->products, instruction))
        return false;
    const demands *wanted = &tracing->wanted[instruction->id];
    if (wanted->count != 1 ||
        wanted->items[0].point !=
            product_point(tracing->context, outputs, own->batch, own->lines[0], own->lines[1]))
        trace_refuse(tracing, "a product is read at other places than it is made");
    for (int i = 0; i <= outputs->products.count; i++)
        if (own->findings.operands[i].product == instruction)
            trace_tile_operand(tracing, own, i);
    return true;
}

static bool trace_matrix(const kind_search *search, trace *tracing, gemm_trace *own)
{
    index_context *context = tracing->context;
    gemm_findings *findings = &own->findings;
    findings->outputs = begin_outputs(search, tracing->result.heroes, tracing->result.heroes);
    for (int i = 0; i < search->outputs.count; i++)
        PUSH(context->memory, &findings->outputs.positions, i);
    if (!choose_arrangement(search, findings))
        return trace_refuse(tracing, "an output has not one element for each of the product's");

    const gemm_tile *tile = &findings->tile;
    own->batch = index_variable(context, findings->outputs.shape.batch_count);
    for (int i = 0; i < 2; i++)
        own->lines[i] = index_variable(context, findings->operands[i].lines);
    expression offset =
        trace_matrix_outputs(tracing, &findings->outputs, own->batch, own->lines[0], own->lines[1]);

    /* Past a ragged edge a thread reads another's elements, which rules out writing in place. */
    if (findings->operands[0].lines % tile->rows == 0 &&
        findings->operands[1].lines % tile->columns == 0)
        tracing->own_offset = offset;
    count_product_seconds(tracing, tile->count, tile->seconds, search->scope);
    return trace_back(tracing, 0, search->order.count);
}

/* The position of the first of the largest reductions other than reduces, or -1. */
static int heaviest_product(const hlo_instructions *order)
{
    int heaviest = -1;
    double most = 0;
    for (int i = 0; i < order->count; i++) {
        const hlo_instruction *each = order->items[i];
        if (!index_is_reduction(each) || each->opcode == HLO_REDUCE || index_depth(each) == 1)
            continue;
        const double steps =
            (double)index_depth(each) * (double)hlo_list_product(index_sizes(each));
        if (steps > most) {
            most = steps;
            heaviest = i;
        }
    }
    return heaviest;
}

void try_gemm(kind_search *search)
{
    arena *memory = search->context->memory;
    const int position = heaviest_product(&search->order);
    index_matrix matrix;
    if (position < 0 || !is_worth_tiling(memory, search->order.items[position], &matrix))
        return;
    hlo_instruction *product = search->order.items[position];
    gemm_trace *own = NEW(memory, gemm_trace);
    own->scope = search->scope;
    trace tracing = trace_begin(search, KERNEL_GEMM, hlo_element_count(product->shape));
    tracing.kind_state = own;
    tracing.take_hero = take_product;
    tracing.result.findings = &own->findings;
    tracing.result.heroes = with_siblings(search, product);
    trace_matrix(search, &tracing, own);
    trace_end(search, &tracing);
}
