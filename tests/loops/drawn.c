/* Loops drawn from a seed, run in each way that there is, against the reference evaluator. They are
 * of integers, so that every bit must agree. LOOP_SEEDS=FIRST,COUNT draws others. */
#include "tests/support/execute.h"
#include "tests/support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Most values are s32[rows,columns]. In what is written, these stand for longer text:
 *     $A that shape   $S the shape of `trips` of them   $R, $C, $T the three sizes
 *     $X the shape of the tuple that all loops and branches take: see `take_state` */
typedef struct {
    arena *memory;
    uint64_t random;
    int rows, columns, trips;
    bool mixes_rows, mixes_columns;
    text module;
    int names;
} author;

/* A computation being written. */
typedef struct {
    author *by;
    text lines;
    VECTOR(const char *) values;
    int depth;
} page;

enum { CARRIED = 2, MAX_DEPTH = 2 };

static int draw(author *by, int count)
{
    by->random = by->random * 6364136223846793005U + 1442695040888963407U;
    return (int)((by->random >> 33) % (uint64_t)count);
}

static const char *new_name(author *by)
{
    return arena_format(by->memory, "v%d", by->names++);
}

__attribute__((format(printf, 2, 3))) static const char *say(page *on, const char *format, ...)
{
    const char *name = new_name(on->by);
    va_list arguments;
    va_start(arguments, format);
    text_format(&on->lines, "  %s = %s\n", name, arena_vformat(on->by->memory, format, arguments));
    va_end(arguments);
    return name;
}

static const char *finish(page *on, const char *heading)
{
    const char *name = new_name(on->by);
    text_format(&on->by->module, "%s%s {\n%s}\n", heading, name, text_string(&on->lines));
    return name;
}

static const char *pick(page *on)
{
    const int count = on->values.count;
    return on->values.items[draw(on->by, 2) ? count - 1 : draw(on->by, count)];
}

static const char *number(page *on, int value)
{
    return say(on, "s32[] constant(%d)", value);
}

static const char *filled(page *on, const char *scalar)
{
    return say(on, "$A broadcast(%s), dimensions={}", scalar);
}

/* Every computation has the trip `t`, two arrays `a` and `b`, outputs `ys`, and unchanging inputs:
 * `xs` to scan and a square `w`. */
static page take_state(author *by, int depth)
{
    page on = {by, {.memory = by->memory}, .depth = depth};
    text_append(&on.lines, "  p = $X parameter(0)\n"
                           "  t = s32[] get-tuple-element(p), index=0\n"
                           "  a = $A get-tuple-element(p), index=1\n"
                           "  b = $A get-tuple-element(p), index=2\n"
                           "  ys = $S get-tuple-element(p), index=3\n"
                           "  xs = $S get-tuple-element(p), index=4\n"
                           "  w = s32[$C,$C] get-tuple-element(p), index=5\n"
                           "  zero = s32[] constant(0)\n");
    PUSH(by->memory, &on.values, "a");
    PUSH(by->memory, &on.values, "b");
    return on;
}

static void add_values(page *on, int count);

static const char *give_state(page *on, const char *trip)
{
    const char *zeros = say(on, "$S broadcast(zero), dimensions={}"), *first = pick(on);
    return say(on, "$X tuple(%s, %s, %s, %s, xs, w)", trip, first, pick(on), zeros);
}

static const char *trip_or_its_mirror(page *on)
{
    return draw(on->by, 3) ? "t" : say(on, "s32[] subtract(%s, t)", number(on, on->by->trips - 1));
}

/* Loops */

typedef enum { COUNTED, ENDS_BY_DATA, ENDS_BY_ROW } ending;

/* Under `vmap`, each row counts down in the first column of `b`, and stands still at zero. */
static const char *rows_going_on(page *on)
{
    const char *count = say(on, "s32[$R,1] slice(b), slice={[0:$R],[0:1]}");
    const char *zeros = say(on, "s32[$R] broadcast(zero), dimensions={}");
    return say(on, "pred[$R] compare(%s, %s), direction=GT", say(on, "s32[$R] reshape(%s)", count),
               zeros);
}

static const char *write_condition(author *by, ending how)
{
    page on = take_state(by, MAX_DEPTH);
    if (how == ENDS_BY_ROW) {
        const char *flags = rows_going_on(&on);
        say(&on, "pred[] reduce(%s, %s), dimensions={0}, to_apply=either", flags,
            say(&on, "pred[] constant(false)"));
        return finish(&on, "");
    }
    const char *limit = number(&on, by->trips);
    if (how == ENDS_BY_DATA) {
        const char *total = say(&on, "s32[] reduce(a, zero), dimensions={0,1}, to_apply=sum");
        const char *some = say(&on, "s32[] and(%s, %s)", total, number(&on, 3));
        limit = say(&on, "s32[] add(%s, %s)", limit, some);
    }
    say(&on, "pred[] compare(t, %s), direction=LT", limit);
    return finish(&on, "");
}

static const char *write_body(author *by, ending how, int depth)
{
    page on = take_state(by, depth);
    add_values(&on, 2 + draw(by, 6));
    const char *a = LAST(&on.values), *b = draw(by, 4) ? pick(&on) : "a", *one = number(&on, 1);
    if (how == ENDS_BY_ROW) {
        const char *mask =
            say(&on, "pred[$R,$C] broadcast(%s), dimensions={0}", rows_going_on(&on));
        a = say(&on, "$A select(%s, %s, a)", mask, a);
        b = say(&on, "$A select(%s, %s, b)", mask,
                say(&on, "$A subtract(b, %s)", filled(&on, one)));
        say(&on, "$X tuple(t, %s, %s, ys, xs, w)", a, b);
        return finish(&on, "");
    }
    const char *slice = say(&on, "s32[1,$R,$C] reshape(%s)", pick(&on));
    const char *ys =
        say(&on, "$S dynamic-update-slice(ys, %s, %s, zero, zero)", slice, trip_or_its_mirror(&on));
    say(&on, "$X tuple(%s, %s, %s, %s, xs, w)", say(&on, "s32[] add(t, %s)", one), a, b, ys);
    return finish(&on, "");
}

static const char *write_loop(page *on)
{
    author *by = on->by;
    const int choice = draw(by, 6);
    const ending how = choice == 0                     ? ENDS_BY_ROW
                       : choice == 1 && by->mixes_rows ? ENDS_BY_DATA
                                                       : COUNTED;
    const char *state = give_state(on, draw(by, 6) ? "zero" : number(on, 1));
    if (how == ENDS_BY_ROW) {
        const char *mask = filled(on, number(on, 3));
        const char *counts = say(on, "$A and(%s, %s)", pick(on), mask);
        state = say(on, "$X tuple(t, %s, %s, xs, xs, w)", pick(on), counts);
    }
    const char *condition = write_condition(by, how), *body = write_body(by, how, on->depth + 1);
    return say(on, "$X while(%s), condition=%s, body=%s", state, condition, body);
}

static const char *write_conditional(page *on)
{
    const char *states[3], *branches[3];
    for (int i = 0; i < 3; i++) {
        page branch = take_state(on->by, on->depth + 1);
        add_values(&branch, draw(on->by, 3));
        give_state(&branch, "t");
        branches[i] = finish(&branch, "");
        states[i] = give_state(on, "t");
    }
    return say(on, "$X conditional(%s, %s, %s, %s), branch_computations={%s, %s, %s}",
               say(on, "s32[] subtract(t, %s)", number(on, 1)), states[0], states[1], states[2],
               branches[0], branches[1], branches[2]);
}

/* Values */

static const char *elementwise(page *on)
{
    static const char *const opcodes[] = {"add", "subtract", "multiply", "xor", "maximum"};
    const char *opcode = opcodes[draw(on->by, COUNT_OF(opcodes))], *x = pick(on);
    return say(on, "$A %s(%s, %s)", opcode, x, on->values.items[draw(on->by, on->values.count)]);
}

static const char *scanned(page *on)
{
    const char *slice =
        say(on, "s32[1,$R,$C] dynamic-slice(xs, %s, zero, zero), dynamic_slice_sizes={1,$R,$C}",
            trip_or_its_mirror(on));
    return say(on, "$A reshape(%s)", slice);
}

static const char *times_weights(page *on, const char *x)
{
    return say(on, "$A dot(%s, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}", x);
}

static const char *rolled(page *on, int dimension)
{
    const char *x = pick(on);
    const int size = dimension ? on->by->columns : on->by->rows;
    const char *first = say(on,
                            dimension ? "s32[$R,1] slice(%s), slice={[0:$R],[0:1]}"
                                      : "s32[1,$C] slice(%s), slice={[0:1],[0:$C]}",
                            x);
    const char *rest = say(on,
                           dimension ? "s32[$R,%d] slice(%s), slice={[0:$R],[1:$C]}"
                                     : "s32[%d,$C] slice(%s), slice={[1:$R],[0:$C]}",
                           size - 1, x);
    return say(on, "$A concatenate(%s, %s), dimensions={%d}", rest, first, dimension);
}

static const char *summed(page *on, int dimension)
{
    const char *sums = say(on, "s32[%s] reduce(%s, zero), dimensions={%d}, to_apply=sum",
                           dimension ? "$R" : "$C", pick(on), dimension);
    return say(on, "$A broadcast(%s), dimensions={%d}", sums, !dimension);
}

/* Each row is read, or added to, at places that another value chooses. */
static const char *indexed(page *on)
{
    const char *mask = filled(on, number(on, 7));
    const char *places = say(on, "$A and(%s, %s)", pick(on), mask), *x = pick(on);
    if (draw(on->by, 2))
        return say(
            on,
            "$A gather(%s, %s), offset_dims={}, collapsed_slice_dims={1}, "
            "start_index_map={1}, operand_batching_dims={0}, start_indices_batching_dims={0}, "
            "index_vector_dim=2, slice_sizes={1,1}",
            x, places);
    return say(on,
               "$A scatter(%s, %s, %s), update_window_dims={}, inserted_window_dims={1}, "
               "scatter_dims_to_operand_dims={1}, input_batching_dims={0}, "
               "scatter_indices_batching_dims={0}, index_vector_dim=2, to_apply=sum",
               x, places, pick(on));
}

static const char *with_column_set(page *on)
{
    const char *column =
        say(on, "s32[$R,1] dynamic-slice(%s, zero, t), dynamic_slice_sizes={$R,1}", pick(on));
    const char *place = trip_or_its_mirror(on);
    return say(on, "$A dynamic-update-slice(%s, %s, zero, %s)", pick(on), column, place);
}

static const char *along_lines(page *on, int dimension)
{
    if (draw(on->by, 2))
        return say(on, "$A sort(%s), dimensions={%d}, to_apply=less", pick(on), dimension);
    const int size = dimension ? on->by->columns : on->by->rows;
    return say(on,
               dimension
                   ? "$A reduce-window(%s, zero), window={size=1x%d pad=0_0x%d_0}, to_apply=sum"
                   : "$A reduce-window(%s, zero), window={size=%dx1 pad=%d_0x0_0}, to_apply=sum",
               pick(on), size, size - 1);
}

/* NULL if the choice is not allowed here. */
static const char *some_value(page *on)
{
    author *by = on->by;
    const int dimension = draw(by, 2);
    const bool may_mix = dimension ? by->mixes_columns : by->mixes_rows;
    switch (draw(by, 14)) {
    case 0: return scanned(on);
    case 1: return say(on, "$A iota(), iota_dimension=%d", dimension);
    case 2: return filled(on, "t");
    case 3: return times_weights(on, scanned(on));
    case 4: return by->mixes_columns ? times_weights(on, pick(on)) : NULL;
    case 5: return may_mix ? rolled(on, dimension) : NULL;
    case 6: return may_mix ? summed(on, dimension) : NULL;
    case 7: return by->mixes_columns ? indexed(on) : NULL;
    case 8: return by->mixes_columns ? with_column_set(on) : NULL;
    case 9: return may_mix ? say(on, "$A reverse(%s), dimensions={%d}", pick(on), dimension) : NULL;
    case 10:
        if (on->depth >= MAX_DEPTH)
            return NULL;
        return say(on, "$A get-tuple-element(%s), index=1",
                   dimension ? write_loop(on) : write_conditional(on));
    case 11: return may_mix && draw(by, 2) ? along_lines(on, dimension) : NULL;
    default: return pick(on);
    }
}

/* Each new value joins an old one, so that little is dead. */
static void add_values(page *on, int count)
{
    while (count) {
        const char *value = some_value(on);
        if (!value)
            continue;
        PUSH(on->by->memory, &on->values, say(on, "$A add(%s, %s)", value, LAST(&on->values)));
        if (draw(on->by, 2))
            PUSH(on->by->memory, &on->values, elementwise(on));
        count--;
    }
}

static void expand(const author *by, const char *from, text *out)
{
    for (; *from; from++) {
        if (*from != '$')
            text_append_bytes(out, from, 1);
        else if (*++from == 'A')
            expand(by, "s32[$R,$C]", out);
        else if (*from == 'S')
            expand(by, "s32[$T,$R,$C]", out);
        else if (*from == 'X')
            expand(by, "(s32[], $A, $A, $S, $S, s32[$C,$C])", out);
        else
            text_format(out, "%d",
                        *from == 'R'   ? by->rows
                        : *from == 'C' ? by->columns
                                       : by->trips);
    }
}

static const char *draw_module(arena *memory, uint64_t seed)
{
    static const int sizes[] = {2, 3, 4, 5, 8, 17, 36, 70};
    author by = {memory, seed * 0x9E3779B97F4A7C15U, .module = {.memory = memory}};
    by.rows = sizes[draw(&by, COUNT_OF(sizes))];
    by.columns = sizes[draw(&by, COUNT_OF(sizes) - (by.rows > 17))];
    by.trips = 2 + draw(&by, 4);
    by.mixes_rows = draw(&by, 3) == 0;
    by.mixes_columns = draw(&by, 4) != 0;
    text_append(
        &by.module,
        "HloModule drawn\n"
        "sum { x = s32[] parameter(0)  y = s32[] parameter(1)  z = s32[] add(x, y) }\n"
        "less { x = s32[] parameter(0)  y = s32[] parameter(1)"
        "  z = pred[] compare(x, y), direction=LT }\n"
        "either { x = pred[] parameter(0)  y = pred[] parameter(1)  z = pred[] or(x, y) }\n");

    page entry = take_state(&by, 0);
    const char *loop = write_loop(&entry), *results[4];
    for (int i = 0; i < 4; i++)
        results[i] = say(&entry, "%s get-tuple-element(%s), index=%d",
                         i == 0   ? "s32[]"
                         : i == 3 ? "$S"
                                  : "$A",
                         loop, i);
    say(&entry, "(s32[], $A, $A, $S) tuple(%s, %s, %s, %s)", results[0], results[1], results[2],
        results[3]);
    finish(&entry, "ENTRY ");
    text out = {.memory = memory};
    expand(&by, text_string(&by.module), &out);
    return text_string(&out);
}

TEST_LOOP(a_drawn_loop_gives_the_same_wherever_it_runs, test_seed_count("LOOP_SEEDS", 6))
{
    arena *memory = arena_create();
    const uint64_t seed = test_first_seed("LOOP_SEEDS") + (uint64_t)_i;
    const char *hlo = draw_module(memory, seed);
    if (test_seed_count("LOOP_SEEDS", 0) == 1)
        puts(hlo);
    for (int where = LOOPS_BY_COST; where <= LOOPS_IN_WARPS; where++)
        ASSERT_MATCHES_REFERENCE(hlo, 0, .loops = (loop_placement)where, .seed = seed);
    ASSERT_MATCHES_REFERENCE(hlo, 0, "sm_90", .loops = LOOPS_IN_CLUSTERS, .seed = seed);
    ASSERT_MATCHES_REFERENCE(hlo, 0, "sm_87", .loops = LOOPS_AS_TASKS, .seed = seed);
    arena_destroy(memory);
}
