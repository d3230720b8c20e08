/* From a panel of codes as they are stored, to the words of a left operand. */
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/matrix/raw_parts.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

/* The four lanes of a row have eight depths in a word each. */
enum { OCTET = 8, CHUNK_OCTETS = RAW_CHUNK_DEPTH / OCTET };

static LLVMValueRef byte_address(const raw_rows *rows, panel from, expression row, expression byte)
{
    element_emitter *emitter = rows->tiles->emitter;
    expression minor = index_divide(emitter->indices, byte, hlo_type_bytes(from.planned->type));
    return from.planned->is_depth_minor ? panel_address(emitter, from, row, minor)
                                        : panel_address(emitter, from, minor, row);
}

/* A transposing ldmatrix moves 16 bits at a time. A thread thus gets adjacent lines where it should
 * get lines 8 apart, and takes them as they come: see `warp_tile_line`. */
static void load_along_lines(const raw_rows *rows, panel from, int fragment, int chunk,
                             ir_value *words)
{
    const warp_tile *tile = rows->tiles;
    index_context *indices = tile->emitter->indices;
    ir_builder *ir = tile->emitter->ir;
    const int bits = raw_code_bits(rows->raw), in_byte = 8 / bits;
    expression number = index_divide(indices, first_row_of(tile, fragment), FRAGMENT_ROWS);
    expression byte = index_affine(indices, 16, index_divide(indices, number, in_byte), 0);
    expression depth = index_affine(indices, 1, tile->lane, (int64_t)chunk * RAW_CHUNK_DEPTH);
    ir_value matrices[4];
    tensor_load_matrices(ir, byte_address(rows, from, depth, byte), true, matrices);
    for (int i = 0; i < CHUNK_WORDS; i++) {
        expression shift = index_affine(indices, 8, index_modulo(indices, number, in_byte),
                                        (int64_t)((i % 2) ^ rows->raw->field_order[0]) * bits);
        words[i] = ir_shift_right(ir, matrices[i / 2], element_index(tile->emitter, shift));
    }
}

/* Picking a lane's pair from an octet. That lies in two words, a code to a byte; or in one word and
 * a copy that is shifted by a code. */

static bool has_code_in_each_byte(const raw_operand *raw)
{
    return raw_code_bits(raw) == 8 || raw->source.field_gap;
}

static uint32_t byte_of_depth(const raw_operand *raw, int depth)
{
    const int packing = raw->source.field_gap ? 1 : raw->source.packing;
    const int place =
        depth - depth % packing + (packing > 1 ? raw->field_order[depth % packing] : 0);
    return (uint32_t)(has_code_in_each_byte(raw) ? place : place / 2 + place % 2 * 4);
}

static bool has_pairs_in_bytes(const raw_operand *raw)
{
    for (int field = 0; field < raw->source.packing; field++)
        REQUIRE(raw->field_order[field] == field);
    return !has_code_in_each_byte(raw);
}

/* prmt takes the low bytes of its halves by the first and the third of a selector's digits. */
static ir_value selector_of_lane(const raw_rows *rows)
{
    element_emitter *emitter = rows->tiles->emitter;
    index_context *indices = emitter->indices;
    uint32_t all = 0;
    for (int lane = 0; lane < 4; lane++)
        all |= (byte_of_depth(rows->raw, 2 * lane) | byte_of_depth(rows->raw, 2 * lane + 1) << 8)
               << (lane / 2 * 16 + lane % 2 * 4);
    expression lane = index_modulo(indices, rows->tiles->lane, 4);
    expression shift = index_combine(indices, 16, index_divide(indices, lane, 2),
                                     index_affine(indices, 4, index_modulo(indices, lane, 2), 0));
    return masked(emitter->ir,
                  ir_shift_right(emitter->ir, u32(emitter->ir, all), element_index(emitter, shift)),
                  0x707);
}

/* A product can put a byte's upper code in the upper half, and spares the integer pipe. */
static ir_value pick_pair(const raw_rows *rows, const ir_value *octet, ir_value selector)
{
    enum { ZEROS_ABOVE = 0x4440, SPREADING = 0x1001 };
    ir_builder *ir = rows->tiles->emitter->ir;
    if (has_pairs_in_bytes(rows->raw)) {
        selector = ir_or(ir, masked(ir, selector, 3), u32(ir, ZEROS_ABOVE));
        return times(ir, tensor_pick_bytes(ir, octet[0], u32(ir, 0), selector), SPREADING);
    }
    return tensor_pick_bytes(
        ir, octet[0], has_code_in_each_byte(rows->raw) ? octet[1] : shifted(ir, octet[0], -4),
        selector);
}

/* Where an octet of a step starts in its row, and how far its codes are from their bytes' ends. */
typedef struct {
    int byte, shift;
} octet_place;

static octet_place locate_octet(const raw_operand *raw, int depth)
{
    const int gap = raw->source.field_gap;
    if (!gap)
        return (octet_place){depth * raw_code_bits(raw) / 8};
    return (octet_place){depth / (2 * gap) * gap + depth % gap,
                         4 * raw->field_order[depth / gap % 2]};
}

/* The four lanes of a row read the same 16 bytes, and each picks its own from them. */
static void load_along_depth(const raw_rows *rows, panel from, int fragment, int chunk,
                             ir_value *words)
{
    const warp_tile *tile = rows->tiles;
    index_context *indices = tile->emitter->indices;
    ir_builder *ir = tile->emitter->ir;
    const ir_value selector = selector_of_lane(rows);
    for (int half = 0; half < 2; half++) {
        expression row = index_combine(
            indices, 1, first_row_of(tile, fragment),
            index_affine(indices, 1, index_divide(indices, tile->lane, 4), 8L * half));
        ir_value loaded[WIDEST_ACCESS_BYTES / 4];
        for (int i = 0, present = -1; i < CHUNK_OCTETS; i++) {
            const octet_place at = locate_octet(rows->raw, chunk * RAW_CHUNK_DEPTH + i * OCTET);
            const int within = at.byte % WIDEST_ACCESS_BYTES, first = at.byte - within;
            if (first != present)
                gpu_load(ir, byte_address(rows, from, row, index_constant(indices, first)), HLO_U32,
                         COUNT_OF(loaded), false, loaded);
            present = first;
            words[2 * i + half] =
                shifted(ir, pick_pair(rows, &loaded[within / 4], selector), -at.shift);
        }
    }
}

static expression adjacent_lines(const warp_tile *tile, int fragment)
{
    index_context *indices = tile->emitter->indices;
    return index_combine(indices, 2, index_divide(indices, tile->lane, 4),
                         first_row_of(tile, fragment));
}

/* A word has several depths of one line. The four lanes of a row read the same words, of two
 * adjacent lines. */
static void load_words_across(const raw_rows *rows, panel from, int fragment, int chunk,
                              ir_value *words)
{
    element_emitter *emitter = rows->tiles->emitter;
    const int each = OCTET / rows->raw->source.packing;
    const ir_value selector = selector_of_lane(rows);
    for (int i = 0; i < CHUNK_OCTETS; i++) {
        ir_value octets[2][2];
        for (int word = 0; word < each; word++) {
            expression depth =
                index_constant(emitter->indices, ((int64_t)chunk * CHUNK_OCTETS + i) * each + word);
            ir_value loaded[2];
            gpu_load(emitter->ir,
                     panel_address(emitter, from, adjacent_lines(rows->tiles, fragment), depth),
                     HLO_U32, 2, false, loaded);
            for (int half = 0; half < 2; half++)
                octets[half][word] = loaded[half];
        }
        for (int half = 0; half < 2; half++)
            words[2 * i + half] = pick_pair(rows, octets[half], selector);
    }
}

/* A byte has a pair of one line. Each lane reads its own, of two adjacent lines. */
static void load_bytes_across(const raw_rows *rows, panel from, int fragment, int chunk,
                              ir_value *words)
{
    element_emitter *emitter = rows->tiles->emitter;
    ir_builder *ir = emitter->ir;
    const uint32_t selector = byte_of_depth(rows->raw, 0) | byte_of_depth(rows->raw, 1) << 8;
    expression lane = index_modulo(emitter->indices, rows->tiles->lane, 4);
    for (int i = 0; i < CHUNK_OCTETS; i++) {
        expression depth =
            index_affine(emitter->indices, 1, lane, ((int64_t)chunk * CHUNK_OCTETS + i) * 4);
        ir_value bytes;
        gpu_load(ir, panel_address(emitter, from, adjacent_lines(rows->tiles, fragment), depth),
                 HLO_U16, 1, false, &bytes);
        bytes = ir_resize(ir, bytes, HLO_U32);
        for (uint32_t half = 0; half < 2; half++)
            words[2 * i + half] = pick_pair(rows, &bytes, u32(ir, selector + half * 0x101));
    }
}

void load_raw_codes(const raw_rows *rows, panel from, int fragment, int chunk, ir_value *words)
{
    if (rows->raw->source.is_packed_across)
        (hlo_type_bytes(from.planned->type) == 1 ? load_bytes_across : load_words_across)(
            rows, from, fragment, chunk, words);
    else if (raw_code_bits(rows->raw) < 16)
        (from.planned->is_depth_minor ? load_along_depth : load_along_lines)(rows, from, fragment,
                                                                             chunk, words);
    else
        for (int i = 0; i < CHUNK_SLICES; i++, words += LEFT_WORDS)
            load_left_words(rows->tiles, from, fragment, chunk * CHUNK_SLICES + i, words);
}
