/* Weights in the forms that checkpoints pack them in, and as their programs unpack them. Every sum
 * is exact, so any misplaced code, scale or zero point shows. */
#include "kernel/layout.h"
#include "tests/kernels/drawing.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#include <stdio.h>
#include <string.h>

typedef enum { ALONG_DEPTH, ACROSS_LINES, ALONG_LINES } packing; /* [N,K/8], [K/8,N], [K,N/8] */
typedef enum { UNSIGNED, SIGNED, LESS_EIGHT, LESS_ZEROS, LISTED, E2M1 } meaning;

enum { ALL_BUT_VECTORS = 0x1e }; /* of the parameters */

typedef struct {
    const char *words;
    packing packing;
    meaning meaning;
    int vectors, lines, depth, group;
    bool has_bytes; /* as its fields, and not halves of them */
    int ways, gap;  /* as in fusion/matrix/fields.h, and between a word's weights; or 0 for 1 */
    bool is_reversed, is_concatenated, is_gathered, is_f16, is_f32, is_scaled_in_f32, is_on_left;
} form;

static int width_of(form own)
{
    return (int)strtol(own.words + 1, NULL, 10);
}

static int bits_of(form own)
{
    return own.has_bytes ? 8 : 4;
}

static int fields_of(form own)
{
    return width_of(own) / bits_of(own);
}

static const char *matrix_sizes(arena *memory, form own, int depth, int lines)
{
    return own.packing == ALONG_DEPTH ? arena_format(memory, "%d,%d", lines, depth)
                                      : arena_format(memory, "%d,%d", depth, lines);
}

/* The words as runs, with an axis of this size for their fields, or none if it is 0. */
static const char *run_sizes(arena *memory, form own, int fields)
{
    const int gap = own.gap ? own.gap : 1, run = gap * fields_of(own);
    text sizes = {.memory = memory};
    text_append(&sizes,
                matrix_sizes(memory, own, own.depth / (own.packing == ALONG_LINES ? 1 : run),
                             own.lines / (own.packing == ALONG_LINES ? run : 1)));
    if (own.packing == ACROSS_LINES) {
        sizes = (text){.memory = memory};
        text_format(&sizes, "%d", own.depth / run);
    }
    if (fields)
        text_format(&sizes, ",%d", fields);
    if (gap > 1)
        text_format(&sizes, ",%d", gap);
    if (own.packing == ACROSS_LINES)
        text_format(&sizes, ",%d", own.lines);
    return text_string(&sizes);
}

static int shift_of(form own, int i)
{
    const int count = fields_of(own), ways = own.ways ? own.ways : 1;
    const int number = i % ways * (count / ways) + i / ways;
    const int low = bits_of(own) * (own.is_reversed ? count - 1 - number : number);
    return own.meaning == SIGNED ? width_of(own) - bits_of(own) - low : low;
}

/* Makes v$I from the words w and the counts c$I, which have the sizes $S. */
static void decode(text *hlo, form own, const char *sizes, const char *number)
{
    static const char *const meanings[] = {
        [SIGNED] = "v$I = s32[$S] convert(f$I)",
        [UNSIGNED] = "v$I = s32[$S] convert(f$I)",
        [LESS_ZEROS] = "v$I = s32[$S] convert(f$I)",
        [LESS_EIGHT] = "i$I = s32[$S] convert(f$I)  e$I = s32[$S] broadcast(eight), dimensions={}"
                       "  v$I = s32[$S] subtract(i$I, e$I)",
        [LISTED] = "i$I = s32[$S] convert(f$I)  v$I = $U[$S] gather(table, i$I), offset_dims={},"
                   " collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=$R,"
                   " slice_sizes={1}"};
    int rank = 1;
    for (const char *each = sizes; *each; each++)
        rank += *each == ',';
    const char *field =
        own.meaning == SIGNED
            ? "t$I = $Q[$S] shift-left(w, c$I)  m$I = $Q[$S] broadcast(top), dimensions={}"
              "  f$I = $Q[$S] shift-right-arithmetic(t$I, m$I)"
            : "t$I = $Q[$S] shift-right-logical(w, c$I)"
              "  m$I = $Q[$S] broadcast(mask), dimensions={}  f$I = $Q[$S] and(t$I, m$I)";
    const char *both = arena_format(hlo->memory, "%s\n%s\n", field,
                                    meanings[own.meaning == E2M1 ? LISTED : own.meaning]);
    text_append(hlo, test_fill(hlo->memory, both, "SIRQU", sizes, number,
                               arena_format(hlo->memory, "%d", rank), "$Q", "$U"));
}

/* Makes v from q. */
static void unpack(text *hlo, form own)
{
    arena *memory = hlo->memory;
    const int axis = own.packing == ACROSS_LINES ? 1 : 2, count = fields_of(own);
    const char *bare = run_sizes(memory, own, 0);
    text list = {.memory = memory};
    if (own.is_concatenated) {
        const char *part = own.gap ? bare : run_sizes(memory, own, 1);
        text_format(hlo, "w = $Q[%s] reshape(q)\n", part);
        for (int i = 0; i < count; i++) {
            text_format(hlo,
                        "k%d = $Q[] constant(%d)  c%d = $Q[%s] broadcast(k%d), dimensions={}\n", i,
                        shift_of(own, i), i, part, i);
            decode(hlo, own, part, arena_format(memory, "%d", i));
            text_format(&list, "%sv%d", i ? ", " : "", i);
        }
        text_format(hlo, "v = concatenate(%s), dimensions={%d}\n", text_string(&list), axis);
        return;
    }
    const char *whole = run_sizes(memory, own, count);
    for (int i = 0; i < count; i++)
        text_format(&list, "%s%d", i ? ", " : "", shift_of(own, i));
    text_format(hlo,
                "bare = $Q[%s] reshape(q)  w = $Q[%s] broadcast(bare), dimensions={0,%d%s}\n"
                "k = $Q[%d] constant({%s})  c = $Q[%s] broadcast(k), dimensions={%d}\n",
                bare, whole, 3 - axis, own.gap ? ",3" : "", count, text_string(&list), whole, axis);
    decode(hlo, own, whole, "");
}

/* A value for each group and line, as one for each weight. */
static void spread(text *hlo, form own, const char *name, const char *type, const char *source)
{
    const int groups = own.depth / own.group, along = own.packing == ALONG_DEPTH;
    if (own.is_gathered)
        text_format(hlo,
                    "%s = %s[$W] gather(%s, g_idx), offset_dims={%d}, collapsed_slice_dims={%d},"
                    " start_index_map={%d}, index_vector_dim=1, slice_sizes={%s}\n",
                    name, type, source, !along, along, along,
                    matrix_sizes(hlo->memory, own, 1, own.lines));
    else
        text_format(hlo,
                    "all_%s = %s[%d,%d,%d] broadcast(%s), dimensions={0,%d}"
                    "  %s = %s[$W] reshape(all_%s)\n",
                    name, type, along ? own.lines : groups, along ? groups : own.group,
                    along ? own.group : own.lines, source, 2 - along, name, type, name);
}

static const char *product_of(arena *memory, form own)
{
    const int count = fields_of(own), along = own.packing == ALONG_DEPTH;
    const bool is_listed = own.meaning >= LISTED, across = own.packing == ALONG_LINES;
    text hlo = {.memory = memory};
    text_format(&hlo,
                "ENTRY e { x = $T[%d,%d] parameter(0)  q = $Q[%s] parameter(1)\n"
                "scales = $U[$G] parameter(2)  words = s32[$G] parameter(3)"
                "  g_idx = s32[%d] parameter(4)\ntable = $U[16] constant({%s})\n"
                "mask = $Q[] constant(%d)  top = $Q[] constant(%d)  eight = s32[] constant(8)\n"
                "low = s32[] constant(15)  lows = s32[$G] broadcast(low), dimensions={}"
                "  zeros = s32[$G] and(words, lows)\n",
                own.vectors, own.depth,
                matrix_sizes(memory, own, own.depth / (across ? 1 : count),
                             own.lines / (across ? count : 1)),
                own.depth,
                own.meaning == E2M1 ? "0, .5, 1, 1.5, 2, 3, 4, 6, -0, -.5, -1, -1.5, -2, -3, -4, -6"
                                    : "7, -9, 2, 31, 0, -4, 18, 5, -1, 11, -22, 3, 14, -6, 27, 1",
                (1 << bits_of(own)) - 1, width_of(own) - bits_of(own));
    unpack(&hlo, own);
    text_format(&hlo, "codes = %s[$W] reshape(v)\n", is_listed ? "$U" : "s32");
    spread(&hlo, own, "s", "$U", "scales");
    spread(&hlo, own, "z", "s32", "zeros");
    text_format(
        &hlo,
        "centred = %s  real = $U[$W] convert(centred)  scaled = $U[$W] multiply(real, s)\n"
        "y = $T[$W] convert(scaled)\n"
        "ROOT p = f32[%d,%d] dot(%s), lhs_contracting_dims={%d}, rhs_contracting_dims={%d} }",
        own.meaning == LESS_ZEROS ? "subtract(codes, z)" : "copy(codes)",
        own.is_on_left ? own.lines : own.vectors, own.is_on_left ? own.vectors : own.lines,
        own.is_on_left ? "y, x" : "x, y", own.is_on_left ? along : 1, own.is_on_left ? 1 : along);
    const char *type = own.is_f32 ? "f32" : own.is_f16 ? "f16" : "bf16";
    return test_fill(memory, text_string(&hlo), "QTUWG", own.words, type,
                     own.is_scaled_in_f32 ? "f32" : type,
                     matrix_sizes(memory, own, own.depth, own.lines),
                     matrix_sizes(memory, own, own.depth / own.group, own.lines));
}

/* Words have all their bits drawn. Groups are uneven, and some are past either end. */
static execution run_form(drawing *draw, form own, execute_options options)
{
    enum { WORDS = 1, ZEROS = 3, G_IDX = 4 };
    const char *hlo = product_of(draw->memory, own);
    const hlo_instructions parameters = test_parse(hlo)->entry->parameters;
    const hlo_literal *inputs[G_IDX + 1] = {0};
    for (int number = WORDS; number <= G_IDX; number += number == WORDS ? ZEROS - WORDS : 1) {
        hlo_literal *drawn = hlo_literal_create(draw->memory, parameters.items[number]->shape);
        for (int64_t i = 0; i < hlo_element_count(drawn->shape); i++) {
            const int group = below(draw, (size_t)(own.depth / own.group) + 2) - 1;
            hlo_literal_set_bits(drawn, i, number == G_IDX ? (uint32_t)group : draw->state >> 32);
        }
        inputs[number] = drawn;
    }
    options.inputs = inputs;
    options.low = -2;
    options.high = 2;
    options.whole_numbers = true;
    execution run = execute(hlo, options);
    assert_matches_reference(&run, 0);
    return run;
}

static const form published[] = {
    /* GPTQ: with act-order, in bytes, interleaved, and of odd sizes. */
    {"s32", ACROSS_LINES, LESS_ZEROS, 9, 136, 352, 32, .is_gathered = true, .is_f16 = true},
    {"s32", ACROSS_LINES, LESS_ZEROS, 16, 72, 160, 32, .has_bytes = true},
    {"s32", ACROSS_LINES, LESS_ZEROS, 9, 72, 160, 32, .ways = 2},
    {"s32", ACROSS_LINES, LESS_ZEROS, 9, 67, 168, 168},

    /* torchao, GGUF's Q4_0, bitsandbytes' NF4, gpt-oss, and Keras. */
    {"u8", ALONG_DEPTH, LESS_EIGHT, 9, 72, 160, 32, .is_reversed = true, .is_concatenated = true},
    {"u8", ALONG_DEPTH, LESS_EIGHT, 9, 72, 160, 32, .gap = 16, .is_concatenated = true},
    {"u8", ALONG_DEPTH, LISTED, 9, 72, 192, 64, .is_reversed = true, .is_concatenated = true,
     .is_scaled_in_f32 = true},
    {"u8", ALONG_DEPTH, E2M1, 9, 72, 160, 32, .is_concatenated = true},
    {"s8", ACROSS_LINES, SIGNED, 9, 80, 160, 160, .is_concatenated = true},
};

TEST_LOOP(published_forms_are_raw, 2 * COUNT_OF(published))
{
    drawing draw = begin(_i);
    execution run =
        run_form(&draw, published[_i / 2],
                 (execute_options){_i % 2 ? "sm_90a" : "sm_80", .config = "*rows=raw*"});
    ck_assert_int_eq(run.program->kernels.count, 1);
    execution_release(&run);
    arena_destroy(draw.memory);
}

/* There are more tiles than multiprocessors. */
TEST(a_block_fills_its_tables_again_for_each_tile)
{
    drawing draw = begin(0);
    const form own = {"s32", ACROSS_LINES, LESS_ZEROS, 8, 8600, 64, 16, .is_gathered = true};
    execution run =
        run_form(&draw, own, (execute_options){"sm_90a", .config = "*wgmma tile=64x64x*rows=raw"});
    execution_release(&run);
    arena_destroy(draw.memory);
}

/* With one vector of f32 they are reductions, whose threads take a word of weights at a time. */
TEST_EACH(published_forms_suit_a_reduction, published)
{
    drawing draw = begin(_i);
    form own = published[_i];
    own.is_f32 = true;
    own.vectors = 1;
    own.depth *= 4;
    execution run = run_form(&draw, own, (execute_options){0});
    execution_release(&run);
    arena_destroy(draw.memory);
}

/* Each half of the bytes would be small enough for the load to store by itself. */
TEST_EACH(published_forms_stay_packed_as_weights, published)
{
    drawing draw = begin(_i);
    execution run = compile_for_test(
        product_of(draw.memory, published[_i]),
        (execute_options){"sm_90a", .weights = ALL_BUT_VECTORS, .config = "*rows=raw*"});
    const char *prepared = run.compiled.program.preparations.items[0].split.explanation;
    ck_assert(published[_i].is_gathered || !strstr(prepared, "shift-"));
    execution_release(&run);
    arena_destroy(draw.memory);
}

/* The load sorts the rows by group, and a kernel gathers the vectors in that order. */
TEST_LOOP(act_order_is_sorted_by_the_load, 3)
{
    drawing draw = begin(_i);
    form own = published[0];
    own.has_bytes = _i == 1;
    own.packing = _i == 2 ? ALONG_DEPTH : ACROSS_LINES;
    execution run =
        run_form(&draw, own,
                 (execute_options){"sm_90a", .weights = ALL_BUT_VECTORS, .config = "*rows=raw*"});
    ck_assert_int_le(run.program->kernels.count, 2);
    ck_assert_ptr_nonnull(
        strstr(run.compiled.program.preparations.items[0].split.explanation, "= reduce("));
    execution_release(&run);
    arena_destroy(draw.memory);
}

static form draw_form(drawing *draw)
{
    static const char *const words[] = {"u8", "u8", "s8", "s32", "s32", "u32", "u16"};
    form own = {words[below(draw, COUNT_OF(words))]};
    own.packing = (packing)below(draw, 3);
    own.meaning = (meaning)below(draw, E2M1 + 1);
    if (own.meaning == SIGNED && own.words[0] == 'u')
        own.meaning = LESS_ZEROS;
    own.has_bytes = width_of(own) > 8 && own.meaning != E2M1 && !below(draw, 3);
    own.ways = fields_of(own) > 2 ? PICK(draw, 1, 2, fields_of(own) / 2) : 1;
    own.gap = below(draw, width_of(own) == 8 ? 2 : 8) ? 0 : PICK(draw, 2, 8, 16, 32);
    own.is_reversed = !below(draw, 3);
    own.is_concatenated = below(draw, 2);
    own.is_gathered = !below(draw, 3);
    own.is_f16 = below(draw, 2);
    own.is_f32 = !below(draw, 8);
    own.is_scaled_in_f32 = !below(draw, 4);
    own.is_on_left = !below(draw, 5);
    own.vectors = PICK(draw, 1, 3, 8, 16, 16, 40);
    own.lines = PICK(draw, 64, 67, 96, 132, 160, 288);
    own.group = PICK(draw, 8, 32, 32, 64, 88);
    own.depth = own.group * PICK(draw, 2, 3, 9);
    const int run = fields_of(own) * (own.gap ? own.gap : 1);
    while ((own.packing == ALONG_LINES ? own.lines : own.depth) % run)
        *(own.packing == ALONG_LINES ? &own.lines : &own.depth) +=
            own.packing == ALONG_LINES ? 1 : own.group;
    return own;
}

/* FIELD_SEEDS=FIRST,COUNT tries others, and prints the configuration that each reached. */
TEST_LOOP(drawn_forms_agree_with_the_reference, test_seed_count("FIELD_SEEDS", 16))
{
    drawing draw = begin(3000000 + (int)test_first_seed("FIELD_SEEDS") + _i);
    const form own = draw_form(&draw);
    const execute_options options = {_i % 2 ? "sm_90a" : "sm_80", .liked_config = "*rows=raw*",
                                     .loops = _i % 8 < 2 ? LOOPS_AS_TASKS : LOOPS_BY_COST,
                                     .config_number = (unsigned)below(&draw, 200),
                                     .weights =
                                         own.is_gathered && _i % 4 < 2 ? ALL_BUT_VECTORS : 0};
    execution run = run_form(&draw, own, options);
    const plan_kernel *last = LAST(&run.program->kernels);
    if (getenv("FIELD_SEEDS") && last->layout)
        printf("%d: %s\n", _i, config_line(draw.memory, last->layout->problem.kind, &last->config));
    execution_release(&run);
    arena_destroy(draw.memory);
}
