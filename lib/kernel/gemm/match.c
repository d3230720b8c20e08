#include "kernel/gemm/match.h"

#include "base/integer.h"
#include "hlo/builder.h"
#include "hlo/query.h"
#include "kernel/choose.h"
#include "kernel/gemm/configs.h"
#include "kernel/matrix/bands.h"
#include "kernel/matrix/runs.h"
#include "kernel/matrix/work.h"

#include <string.h>

typedef const index_expression *expression;

typedef struct {
    gemm_findings findings;
    expression batch, lines[2];
    const index_point *made; /* of the products */
} gemm_trace;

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

/* Arrangements */

static bool may_reorder_rows(const gemm_findings *findings)
{
    FOR_EACH (run, &findings->outputs.runs)
        REQUIRE(!run->is_of_rows);
    return !findings->scaled && !findings->operands->im2col;
}

static bool arrange(const kind_search *search, const trace *tracing, gemm_findings *findings,
                    bool is_swapped)
{
    const hlo_instructions products = findings->outputs.products;
    findings->outputs.is_swapped = is_swapped;
    REQUIRE(findings->outputs.bands || (orient_outputs(search, &findings->outputs) &&
                                        orient_runs(search->context, &findings->outputs)));
    for (int i = 0; i <= products.count; i++)
        findings->operands[i] = describe_operand(search->context, search->order,
                                                 products.items[i ? i - 1 : 0], is_swapped == !i);
    findings->scaled = products.count > 1 ? NULL
                                          : find_scaled_operands(search->context->memory,
                                                                 findings->operands, search->scope);
    findings->operands->may_reorder_lines = may_reorder_rows(findings);
    findings->raw_rows = findings->scaled ? NULL
                                          : find_raw_operand(search->context, search->order,
                                                             findings->operands, true);
    findings->taps = find_shared_taps(search->context->memory, findings->operands);
    kernel_problem bare = tracing->result;
    bare.findings.gemm = findings;
    return has_gemm_config(&bare);
}

/* The time of the products alone, which is all that is known before the trace. */
static double price_arrangement(const trace *tracing, const gemm_findings *findings)
{
    kernel_problem bare = tracing->result;
    bare.findings.gemm = findings;
    guess_config(&bare);
    return bare.seconds;
}

/* Columns that are made from narrow codes, or are bytes to be turned, are far from free. That is
 * why they may become rows. */
static gemm_findings with_unpacking(gemm_findings findings, const raw_operand *columns)
{
    enum { TURNING_OPERATIONS = 3 };
    const matrix_operand *operand = &findings.operands[1];
    const double elements =
        (double)(operand->shape.batch_count * operand->lines) * (double)operand->depth;
    if (operand->run_bytes && !operand->is_depth_minor &&
        hlo_type_bytes(operand_type(operand)) == 1)
        findings.computing[1].operations = elements * TURNING_OPERATIONS;
    else if (columns && raw_code_bits(columns) < 16)
        findings.computing[1].operations = elements * raw_element_operations(columns);
    return findings;
}

/* Rows can be turned in registers as they are multiplied, but columns cannot. */
static bool needs_turned_columns(const kind_search *search, const matrix_operand *columns)
{
    matrix_engine engine;
    REQUIRE(!columns->is_depth_minor);
    if (find_tensor_engine(columns->product, UNIT_WGMMA, search->scope, &engine))
        return hlo_type_bytes(engine.types[0]) != 2;
    return find_any_tensor_engine(columns->product, UNIT_MMA, search->scope, &engine) &&
           hlo_type_bytes(engine.types[0]) == 1;
}

/* Either operand can supply the kernel's rows. Siblings share theirs. Otherwise the other way round
 * is priced too if it would turn the outputs to lie along the columns, spare turning those, let
 * an operand be raw, or make columns of fewer lines than a wgmma has rows. */
static bool choose_arrangement(const kind_search *search, const trace *tracing,
                               gemm_findings *findings)
{
    const hlo_instructions products = findings->outputs.products;
    if (products.count > 1)
        return arrange(search, tracing, findings,
                       shared_side(products.items[0], products.items[1]) == 1);
    REQUIRE(arrange(search, tracing, findings, false));
    const bool has_few_rows =
        scope_has(search->scope, FEATURE_WGMMA) && findings->operands->lines <= 2 * FRAGMENT_ROWS;
    const raw_operand *raw =
        find_raw_operand(search->context, search->order, &findings->operands[1], true);
    if (!findings->outputs.is_row_minor && !needs_turned_columns(search, &findings->operands[1]) &&
        !has_few_rows && !findings->outputs.bands && !raw)
        return true;
    const gemm_findings unswapped = with_unpacking(*findings, raw);
    gemm_findings swapped = *findings;
    if (!arrange(search, tracing, &swapped, true))
        return true;
    const gemm_findings priced = with_unpacking(swapped, findings->raw_rows);
    if (price_arrangement(tracing, &priced) < price_arrangement(tracing, &unswapped))
        *findings = swapped;
    return true;
}

static bool mixes_results(const matrix_outputs *outputs)
{
    FOR_EACH (each, &outputs->between) {
        const hlo_opcode opcode = (*each)->opcode;
        if (!hlo_opcode_is(opcode, HLO_ELEMENTWISE) && opcode != HLO_RESHAPE &&
            opcode != HLO_TRANSPOSE && opcode != HLO_TUPLE)
            return true;
    }
    return false;
}

/* Bands serve only where a warp cannot just write its own sums. */
static bool arrange_outputs(const kind_search *search, const trace *tracing,
                            gemm_findings *findings)
{
    matrix_outputs whole = begin_outputs(search, tracing->result.heroes, tracing->result.heroes);
    findings->outputs = whole;
    for (int i = 0; i < search->outputs.count; i++)
        PUSH(search->context->memory, &findings->outputs.positions, i);
    if (search->updates || mixes_results(&whole))
        whole.bands = find_bands(search, &whole);
    if (!whole.bands) {
        find_crop(&findings->outputs);
        return !search->updates && separate_runs(search, &findings->outputs) &&
               choose_arrangement(search, tracing, findings);
    }
    whole.vector = BAND_VECTOR;
    findings->outputs = whole;
    return choose_arrangement(search, tracing, findings);
}

/* Batches */

static const hlo_instruction *guard_of(index_context *context, const gemm_trace *own,
                                       const hlo_instruction *x)
{
    const matrix_outputs *outputs = &own->findings.outputs;
    const hlo_instruction *user = NULL;
    for (; x->users.count == 1 && !hlo_is_root(x); x = user) {
        user = x->users.items[0];
        if (user->opcode != HLO_RESHAPE)
            break;
    }
    if (!user || user->opcode != HLO_SELECT || hlo_operand(user, 1) != x ||
        hlo_operand(user, 2) == x || outputs->is_product_made[hlo_operand(user, 0)->id])
        return NULL;
    const index_point *point = output_point(context, outputs, user, own->made);
    for (int i = 0; i < 2; i++)
        if (!point || moves_with_variable(context, hlo_operand(user, 0), point, own->lines[i]))
            return NULL;
    return user;
}

static void describe_batch(index_context *context, gemm_trace *own)
{
    gemm_findings *findings = &own->findings;
    const hlo_instructions products = findings->outputs.products;
    const matrix_operand *columns = findings->raw_rows ? NULL : &findings->operands[1];
    findings->gathers_columns =
        columns && columns->parameter &&
        picks_by_index(operand_source_at(context, columns, any_place_in(context, columns)).offset);
    const hlo_instruction *guards[MAX_SIBLING_PRODUCTS] = {0};
    for (int i = 0; i < products.count; i++)
        if (!(guards[i] = guard_of(context, own, products.items[i])))
            return;
    memcpy(findings->guards, guards, sizeof guards);
}

/* The trace */

static bool may_defer_prologue(const kind_search *search, const kernel_problem *problem)
{
    const gemm_findings *found = problem->findings.gemm;
    REQUIRE(problem->prologue.reduces.count == 1 && !found->guards[0] &&
            !scope_is_nested(search->scope));
    bool *follows = NEW_ARRAY(search->context->memory, bool, search->computation->id_limit);
    follows[problem->prologue.reduces.items[0]->id] = true;
    FOR_EACH (each, &search->order) {
        FOR_EACH (operand, &(*each)->operands)
            follows[(*each)->id] |= follows[(*operand)->id];
        REQUIRE(!follows[(*each)->id] || !has_instruction(found->outputs.products, *each));
    }
    return true;
}

static void trace_tile_operand(trace *tracing, const gemm_trace *own, int number)
{
    const matrix_operand *operand = &own->findings.operands[number];
    const operand_place place = {own->batch, own->lines[number > 0],
                                 index_variable(tracing->context, operand->depth)};
    trace_operand(tracing, operand, place, number ? FOR_COLUMNS : FOR_ROWS);
}

static bool take_product(trace *tracing, hlo_instruction *instruction)
{
    const gemm_trace *own = tracing->kind_state;
    const matrix_outputs *outputs = &own->findings.outputs;
    if (!has_instruction(outputs->products, instruction))
        return outputs->bands ? take_band_reduce(tracing, outputs, instruction)
                              : take_run(tracing, outputs, instruction, own->made, own->lines[1]);
    const demands *wanted = &tracing->wanted[instruction->id];
    if (!outputs->bands && (wanted->count != 1 || wanted->items[0].point != own->made))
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
    if (!arrange_outputs(search, tracing, findings))
        return trace_refuse(tracing, "an output has not one element for each of the product's");
    if (!findings->scaled && wants_scaling_unit(findings->operands->product, search->scope))
        return trace_refuse(tracing, "the tensor cores take scaled codes only from memory");

    own->batch = index_variable(context, findings->outputs.shape.batch_count);
    for (int i = 0; i < 2; i++)
        own->lines[i] = index_variable(context, findings->operands[i].lines);
    own->made =
        product_point(context, &findings->outputs, own->batch, own->lines[0], own->lines[1]);
    if (findings->outputs.bands)
        trace_band_outputs(tracing, findings->outputs.bands);
    else
        describe_batch(context, own);
    findings->may_defer_prologue = may_defer_prologue(search, &tracing->result);
    trace_run_outputs(tracing, &findings->outputs, own->made);
    tracing->own_offset =
        trace_matrix_outputs(tracing, &findings->outputs, own->batch, own->lines[0], own->lines[1]);
    if (findings->outputs.runs.count)
        tracing->own_offset = NULL; /* so nothing is in place, and the order of stores is free */
    REQUIRE(trace_back(tracing, 0, search->order.count));
    findings->computing[0] = tracing->accounts[FOR_ROWS];
    findings->computing[1] = tracing->accounts[FOR_COLUMNS];
    return true;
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

bool may_be_gemm(arena *memory, const hlo_instruction *product, const kernel_scope *scope,
                 index_matrix *matrix)
{
    matrix_engine engine;
    return is_worth_tiling(memory, product, matrix) ||
           (index_depth(product) >= LEAST_BESIDE_THIN_SIDE &&
            index_as_matrix(memory, product, matrix) &&
            maximum(matrix->row_count, matrix->column_count) >= LEAST_BESIDE_THIN_SIDE &&
            find_tensor_engine(product, UNIT_MMA, scope, &engine));
}

void match_gemm(kind_search *search)
{
    arena *memory = search->context->memory;
    const int position = heaviest_product(&search->order);
    index_matrix matrix;
    if (position < 0 || !may_be_gemm(memory, search->order.items[position], search->scope, &matrix))
        return;
    hlo_instruction *product = search->order.items[position];
    gemm_trace *own = NEW(memory, gemm_trace);
    trace tracing = trace_begin(search, KERNEL_GEMM, hlo_element_count(product->shape));
    tracing.kind_state = own;
    tracing.take_hero = take_product;
    tracing.result.findings.gemm = &own->findings;
    tracing.result.heroes = with_siblings(search, product);
    trace_matrix(search, &tracing, own);
    trace_end(search, &tracing);
}
