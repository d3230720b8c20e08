#include "kernel/gemm/configs.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "passes/support.h"

#include <math.h>
#include <string.h>

/* Engines */

static bool has_highest_precision(const hlo_instruction *product)
{
    const hlo_precision *precision = product->attributes->precision;
    return precision[0] == HLO_PRECISION_HIGHEST || precision[1] == HLO_PRECISION_HIGHEST;
}

static bool allows_tf32(const hlo_instruction *product)
{
    const char *algorithm = product->attributes->algorithm;
    return algorithm ? strcmp(algorithm, "dot_tf32_tf32_f32") == 0
                     : !has_highest_precision(product);
}

static bool is_tensor_f8(hlo_type type)
{
    return type == HLO_F8E4M3FN || type == HLO_F8E5M2;
}

static bool take_type(matrix_engine *engine, hlo_type type)
{
    if (!converts_exactly(engine->types[0], type) || !converts_exactly(engine->types[1], type))
        return false;
    engine->types[0] = engine->types[1] = type;
    return true;
}

bool find_tensor_engine(const hlo_instruction *product, matrix_unit unit, const kernel_scope *scope,
                        matrix_engine *engine)
{
    *engine = (matrix_engine){
        unit,
        {hlo_type_of(hlo_operand(product, 0)), hlo_type_of(hlo_operand(product, 1))},
        hlo_accumulator_type(product)};
    hlo_type *types = engine->types;
    if (!scope_has(scope, unit == UNIT_WGMMA ? FEATURE_WGMMA : FEATURE_MMA))
        return false;
    if (engine->accumulator == HLO_S32) {
        for (int side = 0; side < 2; side++) {
            REQUIRE(hlo_type_bits(types[side]) <= 8);
            types[side] = hlo_is_unsigned(types[side]) ? HLO_U8 : HLO_S8;
        }
        return true;
    }

    /* Tensor cores truncate their sums of floats. */
    REQUIRE(engine->accumulator == HLO_F32 && !hlo_is_exact(product));
    if (unit == UNIT_WGMMA && is_tensor_f8(types[0]) && is_tensor_f8(types[1]))
        return !has_highest_precision(product);
    if (take_type(engine, HLO_F16) || take_type(engine, HLO_BF16))
        return true;
    types[0] = types[1] = HLO_F32;
    return allows_tf32(product);
}

double engine_rate(const matrix_engine *engine, const kernel_scope *scope)
{
    const gpu_machine *machine = scope->target->machine;
    const int bytes = hlo_type_bytes(engine->types[0]);
    if (engine->unit == UNIT_FMA)
        return machine->operations_per_second / (bytes == 8 ? 3 : 1);
    return (engine->unit == UNIT_WGMMA                            ? machine->wgmma_per_second
            : scope_is_nested(scope) && machine->wgmma_per_second ? machine->wgmma_per_second
                                                                  : machine->mma_per_second) *
           2 / bytes;
}

bool is_copied_as(const matrix_operand *operand, hlo_type type, const kernel_scope *scope)
{
    /* No unit takes bytes that lie along the lines, so those are turned in registers. */
    return scope_has(scope, FEATURE_CP_ASYNC) && operand->run_bytes &&
           operand_type(operand) == type && (operand->is_depth_minor || hlo_type_bytes(type) > 1);
}

/* Tiles */

typedef struct {
    matrix_unit unit;
    int rows, columns, depth_bytes, warps_down, warps_across;
} tile_form;

/* clang-format off */
static const tile_form tile_forms[] = {
    {UNIT_WGMMA, 128, 256, 128, 8, 1}, {UNIT_WGMMA, 256, 128, 128, 8, 1},
    {UNIT_WGMMA, 128, 192, 128, 8, 1}, {UNIT_WGMMA, 128, 128, 128, 8, 1},
    {UNIT_WGMMA, 256,  64, 128, 8, 1}, {UNIT_WGMMA, 128,  64, 128, 8, 1},
    {UNIT_WGMMA,  64, 128, 128, 4, 1}, {UNIT_WGMMA,  64,  64, 128, 4, 1},

    {UNIT_MMA,  128, 256,  64, 2, 4}, {UNIT_MMA,  128, 128,  64, 2, 2},
    {UNIT_MMA,  128, 128,  64, 2, 4}, {UNIT_MMA,  128,  64, 128, 2, 2},
    {UNIT_MMA,  128,  64,  64, 4, 2}, {UNIT_MMA,   64, 128, 128, 2, 2},
    {UNIT_MMA,   64, 128,  64, 2, 4}, {UNIT_MMA,   64,  64, 128, 2, 2},
    {UNIT_MMA,   64,  64,  64, 2, 2}, {UNIT_MMA,  128,  32, 128, 4, 1},
    {UNIT_MMA,   32, 128, 128, 1, 4}, {UNIT_MMA,   32,  64, 128, 1, 4},
    {UNIT_MMA,   64,  16, 256, 4, 1}, {UNIT_MMA,   16, 128, 128, 1, 4},
    {UNIT_MMA,   16,  64, 256, 1, 4}, {UNIT_MMA,   32,  32, 128, 2, 2},
    {UNIT_MMA,   32,  32,  64, 2, 2},

    {UNIT_FMA, 128, 128,  64, 2, 4}, {UNIT_FMA, 128,  64,  64, 4, 2},
    {UNIT_FMA,  64,  64,  64, 2, 2}, {UNIT_FMA,  64,  64,  64, 2, 4},
    {UNIT_FMA,  32,  32, 128, 2, 4}, {UNIT_FMA,  32,  32,  64, 2, 4},
};
/* clang-format on */

bool find_tile_size(const char *name, tile_size *size, text *known)
{
    for (const tile_form *form = tile_forms; form < tile_forms + COUNT_OF(tile_forms); form++) {
        const char *listed = arena_format(known->memory, " %dx%d", form->rows, form->columns);
        *size = (tile_size){form->rows, form->columns};
        if (strcmp(listed + 1, name) == 0)
            return true;
        if (!strstr(text_string(known), listed))
            text_append(known, listed);
    }
    return false;
}

/* Figures of the model, beside the device's own. */
static const double load_seconds = 6e-7;     /* from asking for a step to having it */
static const double cache_speedup = 3.2;     /* of L2 over device memory */
static const double epilogue_operations = 8; /* for each element, before anything is fused */

typedef struct {
    const matrix_operand *operands;
    int products;
    const kernel_scope *scope;
} tile_request;

static hlo_type type_in_tile(const gemm_tile *tile, int operand)
{
    return tile->engine.types[operand > 0];
}

static int lines_in_tile(const gemm_tile *tile, int operand)
{
    return operand == 0 ? tile->rows : tile->columns;
}

static int step_bytes(const tile_request *request, const gemm_tile *tile)
{
    return (tile->rows + request->products * tile->columns) * tile->depth *
           hlo_type_bytes(tile->engine.types[0]);
}

/* How many elements each thread computes for a step. */
static int computed_elements(const tile_request *request, const gemm_tile *tile)
{
    int elements = 0;
    for (int i = 0; i <= request->products; i++)
        if (!is_copied_as(&request->operands[i], type_in_tile(tile, i), request->scope))
            elements += lines_in_tile(tile, i) * tile->depth;
    return elements / (WARP_SIZE * tile->warps_down * tile->warps_across);
}

/* wgmma reads 16-bit types either way round. Rows of tf32 can also go through registers. */
static bool suits_group(const tile_request *request, const gemm_tile *tile)
{
    for (int i = 0; i <= request->products; i++) {
        const matrix_operand *operand = &request->operands[i];
        const hlo_type type = type_in_tile(tile, i);
        REQUIRE(is_copied_as(operand, type, request->scope));
        REQUIRE(operand->run_bytes == WIDEST_ACCESS_BYTES);
        REQUIRE(operand->is_depth_minor || hlo_type_bytes(type) == 2 ||
                (i == 0 && tile->rows <= 128));
        REQUIRE(operand->is_strided || lines_in_tile(tile, i) <= 128);
    }
    return true;
}

static bool fits_registers(const tile_request *request, const gemm_tile *tile)
{
    const int threads = WARP_SIZE * tile->warps_down * tile->warps_across;
    const int words = hlo_type_bytes(tile->engine.accumulator) / 4;
    const int copies = is_tensor_f8(tile->engine.types[0]) ? 2 : 1;
    const int sums = request->products * copies * words * tile->rows * tile->columns / threads;
    const int computed = computed_elements(request, tile) * words;
    bool has_narrow_copies = false;
    for (int i = 0; i <= request->products; i++)
        has_narrow_copies |= request->operands[i].run_bytes < WIDEST_ACCESS_BYTES;
    if (tile->engine.unit == UNIT_FMA)
        return sums <= 64 && computed <= 16;
    return computed || has_narrow_copies ? sums <= 64 && sums + 2 * computed <= 144 : sums <= 128;
}

static int choose_stages(const tile_request *request, const gemm_tile *tile)
{
    const bool is_group = tile->engine.unit == UNIT_WGMMA;
    const int room =
        request->scope->shared_bytes - (is_group ? tile->warps_down * STAGING_BYTES + 1024 : 0);
    const int64_t steps = ceiling_divide(request->operands->depth, tile->depth);
    const int64_t wanted = is_group                           ? 8
                           : computed_elements(request, tile) ? 2
                                                              : clamp(steps + 1, 2, 4);
    return (int)minimum(wanted, room / step_bytes(request, tile));
}

/* Halving the loads of the columns pays once the grid is more than one wave of full tiles. */
static int choose_cluster(const tile_request *request, const gemm_tile *tile)
{
    bool is_shared = tile->engine.unit == UNIT_WGMMA && tile->rows >= 128 &&
                     ceiling_divide(request->operands->lines, tile->rows) % 2 == 0 &&
                     2 * tile->count > request->scope->multiprocessors;
    for (int i = 0; i <= request->products; i++)
        is_shared &= request->operands[i].is_strided;
    return is_shared ? 2 : 1;
}

/* The lines of a tile that a resident loop would not load again. It keeps the operand that has more
 * of them, which is taken to be its weights, if all of a block's turns fit beside the pipeline. */
static int kept_lines(const tile_request *request, const gemm_tile *tile, int64_t turns)
{
    const matrix_operand *operands = request->operands;
    const int lines = operands[0].lines > request->products * operands[1].lines
                          ? tile->rows
                          : request->products * tile->columns;
    const int room =
        (request->scope->level == SCOPE_GRID ? request->scope->target->block_shared_bytes : 0) -
        tile->stages * step_bytes(request, tile);
    const int64_t each =
        round_up(operands->depth, tile->depth) * hlo_type_bytes(tile->engine.types[0]);
    return room / turns / each >= lines ? lines : 0;
}

/* A step takes as long as its arithmetic, its loads from L2, or the wait for them. */
static double estimate_tile(const tile_request *request, const gemm_tile *tile)
{
    const kernel_scope *scope = request->scope;
    const bool is_group = tile->engine.unit == UNIT_WGMMA;
    const double area = (double)request->products * tile->rows * tile->columns;
    const double warp_rows = is_group ? 128 : (double)tile->rows / tile->warps_down;
    const double warp_columns = (double)request->products * tile->columns / tile->warps_across;
    const double fragment_loads = 8 / warp_rows + 8 / warp_columns;
    const double lone_group = is_group && tile->warps_down == WARPGROUP_WARPS ? 0.2 : 0;
    const double arithmetic =
        area * tile->depth * (1 + fragment_loads + lone_group) / engine_rate(&tile->engine, scope);
    const int64_t blocks_each = ceiling_divide(tile->count, scope->multiprocessors);
    const double spared_lines = (1 - 1.0 / tile->cluster) * request->products * tile->columns +
                                kept_lines(request, tile, blocks_each);
    const double loaded = 1 - spared_lines / (tile->rows + request->products * tile->columns);
    const double loads = step_bytes(request, tile) * loaded /
                         (cache_speedup * scope->target->machine->bytes_per_second);

    const int64_t resident =
        is_group || scope->level == SCOPE_GRID
            ? 1
            : clamp((160 << 10) / (tile->stages * step_bytes(request, tile)), 1, 4);
    const double turns = (double)blocks_each;
    const double rounds = ceil(turns / (double)resident);
    const double step = fmax(turns * scope->multiprocessors * fmax(arithmetic, loads),
                             rounds * load_seconds / (tile->stages - 1));
    const double epilogue = turns * scope->multiprocessors * area * epilogue_operations /
                            scope->target->machine->operations_per_second;
    const double start = is_group ? 2 * load_seconds : rounds * load_seconds;
    return start + step * (double)ceiling_divide(request->operands->depth, tile->depth) + epilogue;
}

static bool find_engine(const tile_request *request, matrix_unit unit, matrix_engine *engine)
{
    const matrix_operand *rows = request->operands;
    const hlo_type accumulator = hlo_accumulator_type(rows->product);
    const bool uses_tensor_cores =
        find_tensor_engine(rows->product, UNIT_MMA, request->scope, engine);
    if (unit == UNIT_FMA) {
        *engine = (matrix_engine){unit, {accumulator, accumulator}, accumulator};
        return !uses_tensor_cores;
    }
    REQUIRE(uses_tensor_cores && find_tensor_engine(rows->product, unit, request->scope, engine));
    if (rows->side == 1)
        *engine = (matrix_engine){unit, {engine->types[1], engine->types[0]}, accumulator};
    return true;
}

static bool make_tile(const tile_request *request, const tile_form *form, gemm_tile *tile)
{
    *tile = (gemm_tile){.rows = form->rows,
                        .columns = form->columns,
                        .warps_down = form->warps_down,
                        .warps_across = form->warps_across};
    REQUIRE(find_engine(request, form->unit, &tile->engine));
    const matrix_operand *operands = request->operands;
    const int size = hlo_type_bytes(tile->engine.types[0]);
    tile->depth =
        (int)clamp(next_power_of_two(operands->depth * size), SLICE_BYTES, form->depth_bytes) /
        size;
    tile->count = operands->shape.batch_count * ceiling_divide(operands[0].lines, tile->rows) *
                  ceiling_divide(operands[1].lines, tile->columns);
    tile->stages = choose_stages(request, tile);
    tile->cluster = choose_cluster(request, tile);
    REQUIRE(tile->stages >= 2 && fits_registers(request, tile));
    REQUIRE(form->unit != UNIT_WGMMA ||
            (suits_group(request, tile) && tile->count <= INT32_MAX / 2));
    tile->seconds = estimate_tile(request, tile);
    return true;
}

/* The smallest forms fit any product, so there is always one. */
gemm_tile choose_tile(const matrix_operand *operands, int products, const kernel_scope *scope)
{
    const tile_request request = {operands, products, scope};
    gemm_tile best = {.seconds = INFINITY}, tile;
    for (const tile_form *form = tile_forms; form < tile_forms + COUNT_OF(tile_forms); form++) {
        if (!make_tile(&request, form, &tile))
            continue;
        if (form->rows == scope->target->forced_tile.rows &&
            form->columns == scope->target->forced_tile.columns)
            return tile;
        best = tile.seconds < best.seconds ? tile : best;
    }
    return best;
}
