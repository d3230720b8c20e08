#include "kernel/matrix/scaled.h"

#include "base/integer.h"
#include "hlo/query.h"

/* TMA takes at most 256 elements in a row, so a chunk is copied as pairs of scales. */
enum { CHUNK_PAIRS = CHUNK_BYTES / 2 };

bool find_scaling_unit(const kernel_scope *scope, matrix_unit *unit)
{
    *unit = scope_has(scope, FEATURE_TCGEN05) ? UNIT_TCGEN05 : UNIT_MMA;
    return scope_has(scope, FEATURE_TMA) &&
           (*unit == UNIT_TCGEN05 || scope_has(scope, FEATURE_MMA_SCALED));
}

static bool is_marked(const hlo_instruction *x)
{
    return x->attributes->mark == HLO_MARK_BLOCK_SCALED;
}

bool wants_scaling_unit(const hlo_instruction *product, const kernel_scope *scope)
{
    return is_marked(product) && find_scaling_unit(scope, &(matrix_unit){0});
}

/* The parameter that a factor is made from, and its first type of floats that is narrow. NULL if
 * more than reshapes have been fused in before the mark. */
static const hlo_instruction *source_of(const hlo_instruction *x, hlo_type *type)
{
    for (; !is_marked(x) && x->operands.count; x = hlo_operand(x, 0))
        if (x->opcode == HLO_CONVERT && hlo_type_of(x) == HLO_BF16)
            *type = hlo_type_of(hlo_operand(x, 0));
    if (!is_marked(x))
        return NULL;
    while (x->opcode == HLO_RESHAPE)
        x = hlo_operand(x, 0);
    return x->opcode == HLO_PARAMETER ? x : NULL;
}

static matrix_operand as_matrix(const hlo_instruction *parameter, int64_t lines, int64_t depth,
                                int packing)
{
    return (matrix_operand){.lines = lines,
                            .depth = depth,
                            .is_depth_minor = true,
                            .parameter = parameter,
                            .run_bytes = WIDEST_ACCESS_BYTES,
                            .is_strided = true,
                            .pitch = depth,
                            .batch_span = 1,
                            .run_depth = depth,
                            .packing = packing};
}

static bool describe_side(const matrix_operand *operand, int side, scaled_operands *scaled)
{
    matrix_engine *engine = &scaled->engine;
    const hlo_instruction *product = hlo_operand(operand->product, operand->side);
    REQUIRE(product->opcode == HLO_MULTIPLY);
    const hlo_instruction *codes = source_of(hlo_operand(product, 0), &engine->types[side]),
                          *table = source_of(hlo_operand(product, 1), &engine->scale_type);
    REQUIRE(codes && table);
    engine->scale_block = scale_block_of(engine->scale_type);
    const int packing = 8 / hlo_type_bits(engine->types[side]);
    const int64_t batches = operand->shape.batch_count,
                  chunks =
                      ceiling_divide(operand->depth, CHUNK_SCALES * (int64_t)engine->scale_block);
    scaled->codes[side] =
        as_matrix(codes, batches * operand->lines, operand->depth / packing, packing);
    scaled->tables[side] = as_matrix(table, batches * ceiling_divide(operand->lines, CHUNK_LINES),
                                     chunks * CHUNK_PAIRS, 1);
    return true;
}

const scaled_operands *find_scaled_operands(arena *memory, const matrix_operand operands[2],
                                            const kernel_scope *scope)
{
    matrix_unit unit;
    if (!is_marked(operands->product) || !find_scaling_unit(scope, &unit))
        return NULL;
    scaled_operands *scaled = NEW(memory, scaled_operands);
    scaled->engine = (matrix_engine){unit, .accumulator = HLO_F32};
    return describe_side(&operands[0], 0, scaled) && describe_side(&operands[1], 1, scaled) ? scaled
                                                                                            : NULL;
}

int scale_chunk_count(const matrix_engine *engine, int depth)
{
    return depth / (CHUNK_SCALES * engine->scale_block);
}

panel_plan plan_scale_panel(const scaled_operands *scaled, int side, int lines, int depth)
{
    const int down = lines / CHUNK_LINES, chunks = scale_chunk_count(&scaled->engine, depth);
    return (panel_plan){.operand = &scaled->tables[side],
                        .fill = LOAD_CP_ASYNC,
                        .type = HLO_U16,
                        .lines = down,
                        .depth = chunks * CHUNK_PAIRS,
                        .is_depth_minor = true,
                        .major = down,
                        .minor = chunks * CHUNK_PAIRS,
                        .span = CHUNK_PAIRS,
                        .bytes =
                            (int)round_up((int64_t)down * chunks * CHUNK_BYTES, PANEL_ALIGNMENT),
                        .sharers = 1};
}

int scale_offset(const panel_plan *scales, int scale)
{
    const int chunk = scale / CHUNK_SCALES * scales->lines;
    return scales->offset + chunk * CHUNK_BYTES + scale % CHUNK_SCALES;
}
