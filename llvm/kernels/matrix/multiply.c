#include "llvm/kernels/matrix/multiply.h"

#include "kernel/matrix/scaled.h"
#include "llvm/encoding.h"
#include "llvm/formula.h"
#include "llvm/tensor.h"

#include <float.h>

typedef const index_expression *expression;

static ir_value *starting_sums(const warp_tile *tile, bool adds)
{
    ir_value *sums = carried_get(tile->emitter, tile->sums);
    for (int i = 0; !adds && i < tile->sums.count; i++)
        sums[i] = ir_constant(tile->emitter->ir, tile->engine->accumulator, 0);
    return sums;
}

/* Lanes */

/* The thread's rows or columns at some adjacent depths, as [depth][line]. */
static ir_value *load_lines(const warp_tile *tile, panel from, bool are_rows, expression depth,
                            int layers)
{
    element_emitter *emitter = tile->emitter;
    const int count = 2 * (are_rows ? tile->down : tile->across);
    const int along_depth = from.planned->is_depth_minor ? layers : 1;
    const int along_lines = from.planned->is_depth_minor || are_rows ? 1 : 2;
    ir_value *values = NEW_ARRAY(emitter->memory, ir_value, count * layers);
    for (int layer = 0; layer < layers; layer += along_depth) {
        for (int i = 0; i < count; i += along_lines) {
            expression line =
                are_rows ? warp_tile_row(tile, i / 2 * tile->across * FRAGMENT_ELEMENTS + i % 2 * 2)
                         : warp_tile_column(tile, i / 2 * FRAGMENT_ELEMENTS + i % 2);
            ir_value run[WIDEST_ACCESS_BYTES];
            LLVMValueRef address =
                panel_address(emitter, from, line, index_affine(emitter->indices, 1, depth, layer));
            gpu_load(emitter->ir, address, from.planned->type, along_depth * along_lines, false,
                     run);
            for (int j = 0; j < along_depth * along_lines; j++)
                values[(layer + j % along_depth) * count + i + j % along_lines] = run[j];
        }
    }
    return values;
}

static void multiply_by_lanes(const warp_tile *tiles, int count, panel left, const panel *rights)
{
    element_emitter *emitter = tiles->emitter;
    const int layers = WIDEST_ACCESS_BYTES / hlo_type_bytes(left.planned->type);
    ELEMENT_FOR (emitter, loop, left.planned->depth / layers) {
        expression depth = index_affine(emitter->indices, layers, loop.trip, 0);
        const ir_value *rows = load_lines(tiles, left, true, depth, layers);
        for (const warp_tile *tile = tiles; tile < tiles + count; tile++) {
            const ir_value *columns = load_lines(tile, rights[tile - tiles], false, depth, layers);
            ir_value *sums = carried_get(emitter, tile->sums);
            for (int layer = 0; layer < layers; layer++) {
                for (int i = 0; i < tile->sums.count; i++) {
                    const int fragment = i / FRAGMENT_ELEMENTS;
                    const int row = 2 * (layer * tile->down + fragment / tile->across) + i / 2 % 2;
                    const int column = 2 * (layer * tile->across + fragment % tile->across) + i % 2;
                    sums[i] = ir_multiply_add(emitter->ir, rows[row], columns[column], sums[i]);
                }
            }
            carried_set(emitter, tile->sums, sums);
        }
    }
}

/* Warps */

/* A word holds one tf32, of depth t or t + 4. With `takes_pairs` those are 2t and 2t + 1 instead.
 *
 * TMA's swizzle puts the two pieces that a warp reads from each of four rows in the
 * same banks. There the upper half of the warp takes its two depths in the other order. */
static void load_single_words(const warp_tile *tile, panel from, expression line, expression depth,
                              bool is_left, bool takes_pairs, ir_value words[4])
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const bool is_crossed =
        from.planned->fill == LOAD_TMA && !takes_pairs && from.planned->span > slice_depth(tile);
    const int apart = takes_pairs ? 1 : slice_depth(tile) / 2;
    expression crossing = index_divide(indices, tile->lane, is_crossed ? WARP_SIZE / 2 : WARP_SIZE);
    expression in_order = index_below(indices, crossing, 1);
    depth = by_lane(tile, depth, 1 + takes_pairs, 1, 4, 0);
    for (int line_half = 0; line_half < 2; line_half++) {
        expression own_line = by_lane(tile, line, 1, 4, 8, 8 * line_half);
        ir_value loaded[2];
        for (int turn = 0; turn < 2; turn++) {
            expression half = index_affine(indices, turn ? -1 : 1, crossing, turn);
            expression own_depth = index_combine(indices, apart, half, depth);
            gpu_load(emitter->ir, panel_address(emitter, from, own_line, own_depth), HLO_U32, 1,
                     false, &loaded[turn]);
        }
        for (int half = 0; half < 2; half++)
            words[is_left ? 2 * half + line_half : 2 * line_half + half] =
                element_choose(emitter, in_order, loaded[half], loaded[!half]);
    }
}

/* Of rows of bytes that lie along their lines. A transposing ldmatrix moves 16 bits at a time, so
 * lane 4g + t gets two depths of the lines 2g and 2g + 1, and sorts the bytes of two such words.
 * The depths 4t to 4t + 3 are shared between the two so that each finds all the banks. */
static void load_turned_bytes(const warp_tile *tile, panel from, expression line, expression depth,
                              ir_value words[4])
{
    enum { EVEN_BYTES = 0x6420, CROSSED_EVEN_BYTES = 0x2064, TO_ODD_BYTES = 0x1111 };
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    expression pair = by_lane(tile, by_lane(tile, indices->zero, 1, 4, 2, 0), 1, 8, 2, 0);
    depth = index_combine(indices, 2, index_modulo(indices, pair, 2), depth);
    depth =
        by_lane(tile, by_lane(tile, by_lane(tile, depth, 1, 1, 2, 0), 4, 2, 4, 0), 16, 16, 2, 0);
    ir_value matrices[4];
    tensor_load_matrices(emitter->ir, panel_address(emitter, from, line, depth), true, matrices);
    for (int i = 0; i < 4; i++) {
        expression picks = by_lane(tile, indices->zero, CROSSED_EVEN_BYTES - EVEN_BYTES, 2, 2,
                                   EVEN_BYTES + i % 2 * TO_ODD_BYTES);
        words[i] =
            tensor_pick_bytes(emitter->ir, matrices[i & 2], matrices[i | 1],
                              ir_resize(emitter->ir, element_index(emitter, picks), HLO_U32));
    }
}

/* Sixteen lines of a slice, as four matrices of 8 lines by 16 bytes. A left operand wants the two
 * halves of the lines first, and a right operand the two halves of the depth. */
static void load_raw_words(const warp_tile *tile, panel from, expression line, int slice,
                           bool is_left, bool takes_pairs, ir_value words[4])
{
    element_emitter *emitter = tile->emitter;
    const int half = slice_depth(tile) / 2;
    expression depth = index_constant(emitter->indices, (int64_t)slice * 2 * half);
    if (hlo_type_bytes(from.planned->type) == 4 && (takes_pairs || !from.planned->is_depth_minor)) {
        load_single_words(tile, from, line, depth, is_left, takes_pairs, words);
        return;
    }
    if (has_turned_bytes(from.planned)) {
        load_turned_bytes(tile, from, line, depth, words);
        return;
    }
    line = by_lane(tile, line, 8, is_left ? 8 : 16, 2, 0);
    depth = by_lane(tile, depth, half, is_left ? 16 : 8, 2, 0);
    expression *major = from.planned->is_depth_minor ? &line : &depth;
    *major = by_lane(tile, *major, 1, 1, 8, 0);
    tensor_load_matrices(emitter->ir, panel_address(emitter, from, line, depth),
                         !from.planned->is_depth_minor, words);
}

static void load_words(const warp_tile *tile, panel from, expression line, int slice, bool is_left,
                       bool takes_pairs, ir_value words[4])
{
    load_raw_words(tile, from, line, slice, is_left, takes_pairs, words);
    for (int i = 0; from.planned->rounding == ROUNDED_IN_REGISTERS && i < 4; i++)
        words[i] = tensor_round_to_tf32(tile->emitter->ir, words[i]);
}

void load_left_words(const warp_tile *tile, panel left, int fragment, int slice, ir_value *words)
{
    expression row =
        index_affine(tile->emitter->indices, 1, tile->row, (int64_t)fragment * tile->row_step);
    load_words(tile, left, row, slice, true, false, words);
}

/* The left operand's words for one slice, as [down][LEFT_WORDS]. */
static void load_left(const warp_tile *tile, panel left, int slice, ir_value *words)
{
    for (int i = 0; i < tile->down; i++, words += LEFT_WORDS)
        load_left_words(tile, left, i, slice, words);
}

/* Words of bf16 whose sum is some f32, but for any bits below the least bf16. Each has an element
 * of one slice, and one of the next. */
enum { HIGH, MIDDLE, LOW, BF16_TERMS };

typedef struct {
    ir_value terms[BF16_TERMS][4];
} split_words;

static ir_value upper_half(ir_builder *ir, ir_value x)
{
    return ir_reinterpret(ir, masked(ir, ir_reinterpret(ir, x, HLO_U32), 0xffff0000), HLO_F32);
}

/* Each term is the upper half of one of these, and all have one sign. An infinity or a NaN is all
 * in the low one, and so never meets the other operand's lesser terms, which may be zero. */
static void split_float(ir_builder *ir, ir_value x, ir_value terms[BF16_TERMS])
{
    const ir_value largest = ir_real(ir, HLO_F32, FLT_MAX);
    terms[HIGH] = IR_APPLY(ir, "llvm.nvvm.fmin.f", HLO_F32, x, largest);
    terms[HIGH] = IR_APPLY(ir, "llvm.nvvm.fmax.f", HLO_F32, terms[HIGH], ir_negate(ir, largest));
    const ir_value high = upper_half(ir, terms[HIGH]);
    terms[MIDDLE] = ir_subtract(ir, terms[HIGH], high);
    const ir_value rest = ir_subtract(ir, x, high);
    terms[LOW] = ir_subtract(ir, rest, upper_half(ir, terms[MIDDLE]));
}

static split_words load_split(const warp_tile *tile, panel from, expression first, int offset,
                              int slice, bool is_left)
{
    enum { UPPER_HALVES = 0x7632 };
    ir_builder *ir = tile->emitter->ir;
    expression line = index_affine(tile->emitter->indices, 1, first, offset);
    ir_value words[2][4], terms[2][BF16_TERMS];
    for (int i = 0; i < 2; i++)
        load_raw_words(tile, from, line, slice + i, is_left, false, words[i]);
    split_words split;
    for (int word = 0; word < 4; word++) {
        for (int i = 0; i < 2; i++)
            split_float(ir, ir_reinterpret(ir, words[i][word], HLO_F32), terms[i]);
        for (int term = 0; term < BF16_TERMS; term++) {
            const ir_value low = ir_reinterpret(ir, terms[0][term], HLO_U32);
            const ir_value high = ir_reinterpret(ir, terms[1][term], HLO_U32);
            split.terms[term][word] =
                tensor_pick_bytes(ir, low, high, ir_integer(ir, HLO_U32, UPPER_HALVES));
        }
    }
    return split;
}

/* Two slices. Tensor cores truncate their sums, so these start from zero, take the least products
 * first, and are added with rounding. The three that are left out are zero wherever the whole
 * product fits an f32. */
static void multiply_in_bf16x6(const warp_tile *tile, panel left, panel right, int slice)
{
    static const int products[][2] = {{LOW, HIGH},    {HIGH, LOW},    {MIDDLE, MIDDLE},
                                      {MIDDLE, HIGH}, {HIGH, MIDDLE}, {HIGH, HIGH}};
    static const matrix_engine engine = {UNIT_MMA, {HLO_BF16, HLO_BF16}, HLO_F32};
    ir_builder *ir = tile->emitter->ir;
    ir_value *sums = carried_get(tile->emitter, tile->sums);
    split_words *rows = NEW_ARRAY(tile->emitter->memory, split_words, tile->down);
    for (int i = 0; i < tile->down; i++)
        rows[i] = load_split(tile, left, tile->row, i * tile->row_step, slice, true);
    for (int j = 0; j < tile->across; j += 2) {
        const split_words columns =
            load_split(tile, right, tile->column, j * FRAGMENT_COLUMNS, slice, false);
        for (int i = 0; i < 2 * tile->down; i++) {
            const ir_value zero = ir_real(ir, HLO_F32, 0);
            const int own = i % 2 * 2,
                      first = (i / 2 * tile->across + j + i % 2) * FRAGMENT_ELEMENTS;
            ir_value part[] = {zero, zero, zero, zero};
            for (size_t k = 0; k < COUNT_OF(products); k++)
                tensor_multiply_warp(ir, &engine, rows[i / 2].terms[products[k][0]],
                                     &columns.terms[products[k][1]][own], part);
            for (int k = 0; k < FRAGMENT_ELEMENTS; k++)
                sums[first + k] = ir_add(ir, sums[first + k], part[k]);
        }
    }
    carried_set(tile->emitter, tile->sums, sums);
}

/* Lane 4g + t has line g at depth t of a slice, of either operand. With TMA's swizzle, half a warp
 * would find those in half of the banks. It takes depths 0, 3, 12 and 15 instead, xored with twice
 * the slice's number, which are apart whichever way the panel lies. */
static expression depth_of_double(const warp_tile *tile, const panel_plan *planned, int slice)
{
    index_context *indices = tile->emitter->indices;
    if (planned->fill != LOAD_TMA || planned->depth != 4 * slice_depth(tile))
        return by_lane(tile, indices->zero, 1, 1, 4, slice * 4);
    expression depth = by_lane(tile, indices->zero, slice % 2 ? -1 : 3, 1, 2, 2 * slice);
    return by_lane(tile, depth, slice / 2 ? 4 : 12, 2, 2, 0);
}

static ir_value load_double(const warp_tile *tile, panel from, expression first, int offset,
                            int slice)
{
    expression line = by_lane(tile, first, 1, 4, 8, offset);
    expression depth = depth_of_double(tile, from.planned, slice);
    ir_value value;
    gpu_load(tile->emitter->ir, panel_address(tile->emitter, from, line, depth), HLO_F64, 1, false,
             &value);
    return value;
}

/* Two slices. */
static void multiply_doubles(const warp_tile *tile, panel left, panel right, int slice)
{
    ir_value *sums = carried_get(tile->emitter, tile->sums);
    ir_value *rows = NEW_ARRAY(tile->emitter->memory, ir_value, tile->down * LEFT_WORDS);
    for (int i = 0; i < tile->down * LEFT_WORDS; i++)
        rows[i] = load_double(tile, left, tile->row, i / LEFT_WORDS * tile->row_step + i % 2 * 8,
                              slice + i / 2 % 2);
    for (int j = 0; j < tile->across; j++) {
        ir_value columns[2];
        for (int i = 0; i < 2; i++)
            columns[i] = load_double(tile, right, tile->column, j * FRAGMENT_COLUMNS, slice + i);
        for (ptrdiff_t i = 0; i < tile->down; i++)
            tensor_multiply_doubles(tile->emitter->ir, &rows[i * LEFT_WORDS], columns,
                                    &sums[(i * tile->across + j) * FRAGMENT_ELEMENTS]);
    }
    carried_set(tile->emitter, tile->sums, sums);
}

static void multiply_by_warp(const warp_tile *tile, const ir_value *left, bool takes_pairs,
                             panel right, int slice, bool adds)
{
    ir_value *sums = starting_sums(tile, adds);
    for (int j = 0; j < tile->across; j += 2) {
        expression line =
            index_affine(tile->emitter->indices, 1, tile->column, (int64_t)j * FRAGMENT_COLUMNS);
        ir_value words[4];
        load_words(tile, right, line, slice, false, takes_pairs, words);
        for (int i = 0; i < 2 * tile->down; i++)
            tensor_multiply_warp(tile->emitter->ir, tile->engine, &left[i / 2 * LEFT_WORDS],
                                 &words[i % 2 * 2],
                                 &sums[(i / 2 * tile->across + j + i % 2) * FRAGMENT_ELEMENTS]);
    }
    carried_set(tile->emitter, tile->sums, sums);
}

int warp_part_count(const warp_tile *tile, panel left)
{
    return left.planned->depth / slice_depth(tile) / (takes_two_slices(tile->engine) ? 2 : 1);
}

void multiply_warp_part(const warp_tile *tiles, int count, panel left, const panel *rights,
                        int part, bool adds)
{
    if (takes_two_slices(tiles->engine)) {
        for (int i = 0; i < count; i++)
            (tiles->engine->is_bf16x6 ? multiply_in_bf16x6 : multiply_doubles)(&tiles[i], left,
                                                                               rights[i], 2 * part);
        return;
    }
    ir_value *words = NEW_ARRAY(tiles->emitter->memory, ir_value, tiles->down * LEFT_WORDS);
    load_left(tiles, left, part, words);
    for (int i = 0; i < count; i++)
        multiply_by_warp(&tiles[i], words, false, rights[i], part, adds || part > 0);
}

/* The word that has a scale of some line of the tile. */
static ir_value load_scales(const warp_tile *tile, panel from, expression line, int scale)
{
    index_context *indices = tile->emitter->indices;
    expression word =
        index_combine(indices, CHUNK_LINES / CHUNK_LANES, index_modulo(indices, line, CHUNK_LANES),
                      index_divide(indices, index_modulo(indices, line, CHUNK_LINES), CHUNK_LANES));
    word = index_combine(indices, CHUNK_LINES, index_divide(indices, line, CHUNK_LINES), word);
    expression offset = index_affine(indices, CHUNK_SCALES, word,
                                     scale_offset(from.planned, scale - scale % CHUNK_SCALES));
    ir_value loaded;
    gpu_load(tile->emitter->ir, shared_at(tile->emitter, from.base, offset), HLO_U32, 1, false,
             &loaded);
    return loaded;
}

/* Lanes 4g and 4g + 1 supply the scales of rows g and g + 8, and the first those of column g. */
void multiply_scaled(const warp_tile *tile, panel left, panel right, const panel_plan scales[2])
{
    element_emitter *emitter = tile->emitter;
    ir_value *sums = carried_get(emitter, tile->sums);
    ir_value *rows = NEW_ARRAY(emitter->memory, ir_value, tile->down * LEFT_WORDS);
    ir_value *row_scales = NEW_ARRAY(emitter->memory, ir_value, tile->down);
    for (int slice = 0; slice < warp_part_count(tile, left); slice++) {
        const int scale = slice * scales_in_slice(tile->engine);
        load_left(tile, left, slice, rows);
        for (int i = 0; i < tile->down; i++) {
            expression row =
                by_lane(tile, by_lane(tile, tile->row, 1, 4, 8, i * tile->row_step), 8, 1, 2, 0);
            row_scales[i] = load_scales(tile, (panel){&scales[0], left.base}, row, scale);
        }
        ir_value words[4];
        for (int j = 0; j < tile->across; j++) {
            expression line =
                index_affine(emitter->indices, 1, tile->column, (int64_t)j * FRAGMENT_COLUMNS);
            if (j % 2 == 0)
                load_words(tile, right, line, slice, false, false, words);
            const ir_value column_scales = load_scales(tile, (panel){&scales[1], right.base},
                                                       by_lane(tile, line, 1, 4, 8, 0), scale);
            for (ptrdiff_t i = 0; i < tile->down; i++)
                tensor_multiply_scaled(
                    emitter->ir, tile->engine, &rows[i * LEFT_WORDS], &words[j % 2 ? 2 : 0],
                    (ir_value[]){row_scales[i], column_scales}, scale % CHUNK_SCALES,
                    &sums[(i * tile->across + j) * FRAGMENT_ELEMENTS]);
        }
    }
    carried_set(emitter, tile->sums, sums);
}

/* Any unit */

/* The words of some slices, as [slice][down][LEFT_WORDS]. */
static ir_value *load_slices(const warp_tile *tile, panel left, int first, int count)
{
    const int each = tile->down * LEFT_WORDS;
    ir_value *words = NEW_ARRAY(tile->emitter->memory, ir_value, count * each);
    for (ptrdiff_t i = 0; i < count; i++)
        load_left(tile, left, first + (int)i, &words[i * each]);
    return words;
}

/* wgmma reads its registers for as long as it runs, so a half is loaded only once the same half of
 * the step before has ended. Loading sooner and moving the words afterwards will not do: ptxas
 * drops the moves, and then overwrites what is being read. */
void multiply_in_halves(const warp_tile *tiles, int count, panel left, const panel *rights)
{
    const int slices = left.planned->depth / slice_depth(tiles), parts = slices > 1 ? 2 : 1;
    for (int first = 0; first < slices; first += slices / parts) {
        tensor_await_products(tiles->emitter->ir, parts - 1);
        multiply_words(tiles, count, load_slices(tiles, left, first, slices / parts), first,
                       slices / parts, rights);
    }
}

void multiply_panels(const warp_tile *tiles, int count, panel left, const panel *rights, bool adds)
{
    if (tiles->engine->unit == UNIT_FMA) {
        multiply_by_lanes(tiles, count, left, rights);
        return;
    }
    if (tiles->engine->unit == UNIT_MMA) {
        for (int part = 0; part < warp_part_count(tiles, left); part++)
            multiply_warp_part(tiles, count, left, rights, part, adds);
        return;
    }
    const int slices = left.planned->depth / slice_depth(tiles);
    ir_value *words =
        loads_rows(tiles->engine, left.planned) ? load_slices(tiles, left, 0, slices) : NULL;
    multiply_by_group(tiles, count, words, left, rights, adds);
}

void multiply_words(const warp_tile *tiles, int count, ir_value *left, int first_slice, int slices,
                    const panel *rights)
{
    if (tiles->engine->unit == UNIT_WGMMA) {
        multiply_slices_by_group(tiles, count, left, (panel){0}, rights,
                                 (slice_range){first_slice, slices, 1}, true);
        return;
    }
    for (int slice = 0; slice < slices; slice++, left += (ptrdiff_t)tiles->down * LEFT_WORDS)
        for (int i = 0; i < count; i++)
            multiply_by_warp(&tiles[i], left, false, rights[i], first_slice + slice, true);
}

/* Two fragments of 16-bit sums are the words of a left operand as they stand. One fragment of tf32
 * is, if the right operand takes its depth in pairs. */
packed_values pack_values(const warp_tile *tile, const ir_value *left, int depth)
{
    ir_builder *ir = tile->emitter->ir;
    const bool is_tf32 = tile->engine->types[0] == HLO_F32;
    const int slices = depth / slice_depth(tile);
    ir_value *words = NEW_ARRAY(tile->emitter->memory, ir_value, slices * tile->down * LEFT_WORDS);
    for (int i = 0; i < slices * tile->down * LEFT_WORDS; i++) {
        const int slice = i / LEFT_WORDS / tile->down, down = i / LEFT_WORDS % tile->down;
        const int first = (down * slices + slice) * LEFT_WORDS, word = i % LEFT_WORDS;
        words[i] = is_tf32 ? tensor_round_to_tf32(ir, left[first + word / 2 + word % 2 * 2])
                           : encoding_pack(ir, &left[2 * (first + word)], 2);
    }
    return (packed_values){words, slices * tile->down * LEFT_WORDS};
}

void multiply_values(const warp_tile *tile, packed_values left, panel right)
{
    const bool is_tf32 = tile->engine->types[0] == HLO_F32;
    const int slices = right.planned->depth / slice_depth(tile);
    ir_value *words = left.items;
    if (tile->engine->unit == UNIT_WGMMA)
        multiply_by_group(tile, 1, words, (panel){0}, &right, true);
    else
        for (int slice = 0; slice < slices; slice++)
            multiply_by_warp(tile, &words[slice * tile->down * LEFT_WORDS], is_tf32, right, slice,
                             true);
}
