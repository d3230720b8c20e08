/* A word of a left operand is two neighbours along the depth. So each thread first brings their two
 * codes to the low bits of a word's halves, and then works on both at once. */
#include "llvm/kernels/matrix/raw_parts.h"

#include "base/integer.h"
#include "index/access.h"
#include "llvm/encoding.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/pair.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

static int first_depth(word_place at)
{
    return at.slice * RAW_SLICE_DEPTH + at.word / 2 * 8;
}

static expression piece_of(const raw_rows *rows, expression step, word_place at)
{
    const int piece = raw_piece(rows->raw, rows->depth);
    return index_affine(rows->tiles->emitter->indices, rows->depth / piece, step,
                        first_depth(at) / piece);
}

expression raw_line_at(const raw_rows *rows, expression first_row, expression group, int half)
{
    const warp_tile *tile = rows->tiles;
    index_context *indices = tile->emitter->indices;
    expression row = tile->lines_in_word ? index_affine(indices, 2, group, half)
                                         : index_affine(indices, 1, group, half * 8L);
    expression line =
        index_combine(indices, 1, rows->origin.line, warp_tile_line(tile, first_row, row));
    return index_confine(indices, line, rows->operand->lines);
}

index_read raw_element_at(const raw_rows *rows, expression step, word_place at, int half)
{
    const warp_tile *tile = rows->tiles;
    index_context *indices = tile->emitter->indices;
    const int piece = raw_piece(rows->raw, rows->depth);
    operand_place place = {rows->origin.batch,
                           raw_line_at(rows, first_row_of(tile, at.fragment),
                                       index_divide(indices, tile->lane, 4), at.word % 2)};
    expression number =
        index_confine(indices, piece_of(rows, step, at), rows->operand->depth / piece);
    expression within = index_affine(indices, 2, index_modulo(indices, tile->lane, 4),
                                     first_depth(at) % piece + half);
    place.depth = index_combine(indices, piece, number, within);
    return operand_read(indices, rows->operand, place);
}

/* Sides are loaded a round of steps ahead, since they queue behind all the codes that the pipeline
 * has asked for. If the four lanes of a row need the same ones, each loads those of another step.
 */

static int round_steps(const raw_rows *rows)
{
    FOR_EACH (side, &rows->raw->sides)
        if (!side->is_same_in_slice)
            return 1;
    return RAW_ROUND_STEPS;
}

index_reads sides_of_step(const raw_rows *rows, expression step)
{
    const int down = rows->tiles->down;
    const int words =
        rows->raw->sides.count ? rows->depth / RAW_SLICE_DEPTH * down * LEFT_WORDS : 0;
    index_reads sides = {0};
    for (int i = 0; i < 2 * words; i++) {
        const int word = i / 2;
        const word_place at = {word / LEFT_WORDS / down, word / LEFT_WORDS % down,
                               word % LEFT_WORDS};
        raw_sides_of(rows->tiles->emitter->indices, rows->raw,
                     raw_element_at(rows, step, at, i % 2), &sides, NULL);
    }
    return sides;
}

typedef VECTOR(ir_value) side_words;

/* Loads every `stride`th of the sides, which are of one parameter. They stay in the words that they
 * came in, since any instruction that unpacked them would wait for the load. */
static void load_side(element_emitter *emitter, index_reads sides, int first, int stride,
                      side_words *words, side_place *places)
{
    const hlo_instruction *parameter = sides.items[first].array;
    const int count = sides.count / stride, size = hlo_type_bytes(hlo_type_of(parameter));
    index_touch *touches = NEW_ARRAY(emitter->memory, index_touch, count);
    for (int i = 0; i < count; i++)
        touches[i] =
            (index_touch){index_linearize(emitter->indices, sides.items[first + i * stride].point,
                                          hlo_sizes(parameter)),
                          emitter->indices->one};
    const index_accesses accesses =
        index_group_accesses(emitter->indices, parameter->shape, touches, count, false);
    const int64_t number = parameter->attributes->number;
    for (int at = 0; at < accesses.count; at++) {
        const index_access *access = &accesses.items[at];
        const int each = (int)minimum(access->width, maximum(4 / size, 1));
        for (int i = 0; i < count; i++)
            if (touches[i].access == at)
                places[first + i * stride] =
                    (side_place){words->count + touches[i].lane / each, touches[i].lane % each};
        ir_value loaded[WIDEST_ACCESS_BYTES];
        gpu_load(emitter->ir,
                 element_address(emitter, emitter->operands[number], hlo_type_of(parameter),
                                 access->offset),
                 hlo_integer_type(HLO_UNSIGNED, 8 * size * each), access->width / each, false,
                 loaded);
        for (int i = 0; i < access->width / each; i++)
            PUSH(emitter->memory, words, loaded[i]);
    }
}

/* The places are the same in every round, since nothing is known of its number. */
static side_words load_sides(const raw_rows *rows, const main_loop *loop, ir_value step,
                             const side_place **places)
{
    element_emitter *emitter = rows->tiles->emitter;
    expression own = index_modulo(emitter->indices, rows->tiles->lane, round_steps(rows));
    step = ir_add(emitter->ir, step, element_index(emitter, own));
    step = ir_minimum(emitter->ir, step, u32(emitter->ir, loop->step_count - 1));
    const index_reads sides =
        sides_of_step(rows, element_variable(emitter, step, loop->step_count));
    side_place *found = NEW_ARRAY(emitter->memory, side_place, sides.count);
    side_words words = {0};
    const int each = rows->raw->sides.count;
    for (int i = 0; i < sides.count; i++) {
        const int back = rows->raw->sides.items[i % each].repeats;
        if (back)
            found[i] = found[i - back];
        else if (i < each)
            load_side(emitter, sides, i, each, &words, found);
    }
    *places = found;
    return words;
}

static void load_first_sides(raw_rows *rows, const main_loop *loop)
{
    const side_words words = load_sides(rows, loop, loop->first, &rows->places);
    for (int i = 0; i < 2; i++)
        rows->sides[i] = carry_values(rows->tiles->emitter, words.items, words.count);
}

static ir_value place_in_round(const raw_rows *rows, const pipeline_step *step)
{
    ir_builder *ir = rows->tiles->emitter->ir;
    return masked(ir, ir_subtract(ir, step->loop.counter, step->sweep->first),
                  (uint64_t)round_steps(rows) - 1);
}

static void define_sides(const raw_rows *rows, const pipeline_step *step)
{
    element_emitter *emitter = rows->tiles->emitter;
    ir_builder *ir = emitter->ir;
    const index_reads sides = sides_of_step(rows, step->number);
    const ir_value owner = ir_or(ir, masked(ir, element_index(emitter, rows->tiles->lane), ~3U),
                                 place_in_round(rows, step));
    ir_value *present = carried_get(emitter, rows->sides[0]);
    for (int i = 0; i < rows->sides->count; i++) {
        present[i] = encoding_of(ir, present[i]);
        if (round_steps(rows) > 1)
            present[i] = gpu_shuffle_from(ir, present[i], owner);
    }
    for (int i = 0; i < sides.count; i++) {
        const index_read *side = &sides.items[i];
        if (element_recall(emitter, side->array, side->point))
            continue;
        const side_place at = rows->places[i];
        ir_value *values = NEW_ARRAY(emitter->memory, ir_value, at.position + 1);
        encoding_unpack(ir, present[at.word], hlo_type_of(side->array), at.position + 1, values);
        element_remember(emitter, side->array, side->point, &values[at.position]);
    }
}

static void start_round(const raw_rows *rows, const main_loop *loop, ir_value step)
{
    element_emitter *emitter = rows->tiles->emitter;
    carried_set(emitter, rows->sides[0], carried_get(emitter, rows->sides[1]));
    const ir_value next = plus(emitter->ir, step, round_steps(rows));
    carried_set(emitter, rows->sides[1],
                load_sides(rows, loop, next, &(const side_place *){0}).items);
}

/* Pairs */

typedef struct {
    element_emitter *emitter;
    const raw_operand *raw;
    hlo_type type;
    ir_value codes, entries;
} pair_job;

/* Lane i of a warp keeps the table's entry for the code i % 16. */
static ir_value make_entries(const raw_rows *rows)
{
    element_emitter *emitter = rows->tiles->emitter;
    index_context *indices = emitter->indices;
    const raw_operand *raw = rows->raw;
    const operand_place first = {indices->zero, indices->zero, indices->zero};
    index_read entry =
        raw_part_of(indices, raw, operand_read(indices, rows->operand, first), raw->table);
    const index_read code = raw_part_of(indices, raw, entry, raw->codes);
    element_begin_scope(emitter);
    const ir_value own =
        encoding_value(emitter->ir, hlo_type_of(raw->codes),
                       element_index(emitter, index_modulo(indices, rows->tiles->lane, 16)));
    element_remember(emitter, code.array, code.point, &own);
    const ir_value value = *element_emit(emitter, entry.array, (tile_layout){&entry.point, 1});
    element_end_scope(emitter);
    return value;
}

/* A shuffle ignores all but the low five bits of its lane, so it needs no mask. */
static void define_code(const pair_job *job, index_read element, ir_value code)
{
    element_emitter *emitter = job->emitter;
    ir_builder *ir = emitter->ir;
    const raw_operand *raw = job->raw;
    index_read part = raw_part_of(emitter->indices, raw, element, raw->table);
    if (part.array == raw->table) {
        const ir_value entry = gpu_shuffle_from(ir, job->entries, code);
        element_remember(emitter, part.array, part.point, COPY_ARRAY(emitter->memory, &entry, 1));
        part = raw_part_of(emitter->indices, raw, part, raw->codes);
    }
    const ir_value value =
        encoding_value(ir, hlo_type_of(raw->codes), masked(ir, code, ones(raw_code_bits(raw))));
    element_remember(emitter, part.array, part.point, COPY_ARRAY(emitter->memory, &value, 1));
}

static ir_value compute_pair(const pair_job *job, const index_read elements[2])
{
    element_emitter *emitter = job->emitter;
    const hlo_instruction *x = elements->array;
    const index_point *points[2];
    for (int i = 0; i < 2 && is_made_from_code(job->raw, x); i++)
        define_code(job, elements[i], shifted(emitter->ir, job->codes, -16 * i));
    for (int i = 0; i < 2; i++)
        points[i] = elements[i].point;
    return pair_of(emitter->ir, job->type, element_emit(emitter, x, (tile_layout){points, 2}));
}

static ir_value make_pair(const pair_job *job, const index_read elements[2])
{
    ir_builder *ir = job->emitter->ir;
    const hlo_instruction *x = elements->array;
    const hlo_type type = job->type;
    const pair_method method = raw_pair_method(job->raw, x, type);
    if (method == PAIR_COMPUTED)
        return compute_pair(job, elements);
    if (method == PAIR_STORED)
        return job->codes;
    if (method == PAIR_INTEGER)
        return pair_from_integers(ir, type, raw_code_type(job->raw, x), job->codes, NULL);
    if (method == PAIR_FLOAT)
        return pair_from_floats(ir, type, raw_code_type(job->raw, x), job->codes);

    const index_reads low = index_reads_of(job->emitter->indices, x, elements[0].point, NULL);
    const index_reads high = index_reads_of(job->emitter->indices, x, elements[1].point, NULL);
    pair_job inner = *job;
    inner.type = method == PAIR_CONVERTED ? hlo_type_of(hlo_operand(x, 0)) : type;
    ir_value terms[3] = {0};
    for (int i = method == PAIR_CENTRED; i < low.count; i++)
        terms[i] = make_pair(&inner, (index_read[]){low.items[i], high.items[i]});
    if (method == PAIR_CENTRED)
        return pair_from_integers(ir, type, raw_code_type(job->raw, hlo_operand(x, 0)), job->codes,
                                  &terms[1]);
    switch (x->opcode) {
    case HLO_CONVERT: return pair_from_floats(ir, type, inner.type, terms[0]);
    case HLO_ADD: return pair_add(ir, type, terms[0], terms[1]);
    case HLO_SUBTRACT: return pair_subtract(ir, type, terms[0], terms[1]);
    case HLO_MULTIPLY: return pair_multiply(ir, type, terms[0], terms[1]);
    case HLO_FMA: return tensor_pair_multiply_add(ir, type, terms[0], terms[1], terms[2]);
    default: return terms[0];
    }
}

/* The formula could make anything of the zeros past the depth. */
static ir_value make_word(const raw_rows *rows, expression step, word_place at, ir_value codes,
                          const ir_value *gathered)
{
    element_emitter *emitter = rows->tiles->emitter;
    const pair_job job = {emitter, rows->raw, rows->tiles->engine->types[0], codes, rows->entries};
    index_read elements[2];
    for (int half = 0; half < 2; half++)
        elements[half] = raw_element_at(rows, step, at, half);
    if (gathered)
        define_gathered_sides(rows, elements, gathered);
    const ir_value word = make_pair(&job, elements);
    expression exists = index_below(emitter->indices, piece_of(rows, step, at),
                                    rows->operand->depth / raw_piece(rows->raw, rows->depth));
    return element_choose(emitter, exists, word, u32(emitter->ir, 0));
}

/* What a fragment takes from shared memory for a chunk. */
typedef struct {
    ir_value words[CHUNK_WORDS];
    const ir_value *gathered; /* or NULL */
} loaded_chunk;

static void convert_codes(const raw_rows *rows, expression step, int fragment, int chunk,
                          const loaded_chunk *loaded, ir_value *words)
{
    for (ptrdiff_t i = 0; i < CHUNK_WORDS; i++) {
        const word_place at = {chunk * CHUNK_SLICES + (int)i / LEFT_WORDS, fragment,
                               (int)i % LEFT_WORDS};
        words[i] = make_word(rows, step, at, loaded->words[i],
                             loaded->gathered ? &loaded->gathered[i * rows->tables->planes] : NULL);
    }
}

void make_raw_words(const raw_rows *rows, expression step, panel codes, int fragment, int chunk,
                    ir_value *words)
{
    loaded_chunk loaded = {0};
    load_raw_codes(rows, codes, fragment, chunk, loaded.words);
    convert_codes(rows, step, fragment, chunk, &loaded, words);
}

/* For each fragment. */
static const loaded_chunk *load_chunk(const raw_rows *rows, panel codes, const expression *groups,
                                      int chunk)
{
    loaded_chunk *loaded = NEW_ARRAY(rows->tiles->emitter->memory, loaded_chunk, rows->tiles->down);
    for (int i = 0; i < rows->tiles->down; i++) {
        load_raw_codes(rows, codes, i, chunk, loaded[i].words);
        loaded[i].gathered = groups ? gather_sides(rows, i, groups[chunk]) : NULL;
    }
    return loaded;
}

static void multiply_chunk(const raw_rows *rows, expression step, int chunk,
                           const loaded_chunk *loaded, const panel *rights)
{
    const int down = rows->tiles->down;
    ir_value *words = NEW_ARRAY(rows->tiles->emitter->memory, ir_value, down * CHUNK_WORDS);
    for (int fragment = 0; fragment < down; fragment++) {
        ir_value own[CHUNK_WORDS];
        convert_codes(rows, step, fragment, chunk, &loaded[fragment], own);
        for (int i = 0; i < CHUNK_WORDS; i++)
            words[(i / LEFT_WORDS * down + fragment) * LEFT_WORDS + i % LEFT_WORDS] = own[i];
    }
    multiply_words(rows->tiles, rows->tile_count, words, chunk * CHUNK_SLICES, CHUNK_SLICES,
                   rights);
}

/* Each chunk is multiplied as it is made. With mma.sync few words are then live. A chunk's wgmma
 * run while the next is converted, whose codes are loaded before them. */
static void multiply_step(const raw_rows *rows, const pipeline_step *step, panel codes,
                          const panel *rights)
{
    const int chunks = rows->depth / RAW_CHUNK_DEPTH;
    const expression *groups = rows->tables->planes ? groups_of_step(rows, step->number) : NULL;
    define_sides(rows, step);
    const loaded_chunk *next = NULL;
    for (int chunk = 0; chunk < chunks; chunk++) {
        const loaded_chunk *own = next ? next : load_chunk(rows, codes, groups, chunk);
        if (rows->tiles->engine->unit == UNIT_WGMMA && chunk + 1 < chunks)
            next = load_chunk(rows, codes, groups, chunk + 1);
        multiply_chunk(rows, step->number, chunk, own, rights);
    }
}

static void take_steps(const raw_rows *rows, pipeline *self, const main_loop *loop,
                       bool starts_rounds)
{
    element_emitter *emitter = rows->tiles->emitter;
    PIPELINE_FOR(self, step, loop)
    {
        if (starts_rounds)
            ELEMENT_IF (emitter, as_condition(emitter, is(emitter->ir, place_in_round(rows, &step),
                                                          HLO_EQ, 0)))
                start_round(rows, loop, step.loop.counter);
        panel rights[MAX_SIBLING_PRODUCTS];
        for (int i = 0; i < rows->tile_count; i++)
            rights[i] = pipeline_panel(self, &step, 1 + i);
        multiply_step(rows, &step, pipeline_panel(self, &step, 0), rights);
        await_tiles(rows->tiles, rows->tile_count);
    }
}

/* With a producer, each round can be a loop of its own. That is better than a branch, which ptxas
 * turns into predicates: an instruction waits for its operands' loads even if its predicate fails.
 */
void multiply_raw_rows(raw_rows rows, pipeline *self, const main_loop *loop)
{
    element_emitter *emitter = rows.tiles->emitter;
    ir_builder *ir = emitter->ir;
    load_first_sides(&rows, loop);
    if (rows.raw->table)
        rows.entries = make_entries(&rows);
    if (rows.tables->planes)
        fill_side_tables(&rows, self, loop);
    if (!self->planned->has_producer || rows.sides->count == 0) {
        take_steps(&rows, self, loop, rows.sides->count);
        return;
    }
    IR_FOR (ir, round, loop->first, loop->limit, u32(ir, round_steps(&rows))) {
        round.unroll = 1;
        element_begin_scope(emitter);
        main_loop part = *loop;
        part.first = round.counter;
        part.limit = ir_minimum(ir, ir_add(ir, round.counter, round.step), loop->limit);
        start_round(&rows, loop, round.counter);
        take_steps(&rows, self, &part, false);
        element_end_scope(emitter);
    }
}
