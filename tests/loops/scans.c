/* The passes that know how a scan moves through its arrays. */
#include "hlo/query.h"
#include "tests/loops/examples.h"

static int count_opcode(const hlo_computation *computation, hlo_opcode opcode)
{
    int count = 0;
    HLO_FOR_EACH_INSTRUCTION (instruction, computation)
        count += instruction->opcode == opcode;
    return count;
}

static hlo_module *after_passes(const char *hlo, const char *passes)
{
    hlo_module *module = test_parse(hlo);
    diagnostic error = {0};
    const pipeline_options options = {{target_find("sm_80")}, .verify_each = true};
    ck_assert_msg(run_passes(module, passes, &options, &error), "%s", error.message);
    return module;
}

#define WRITE(start) \
    "y = f32[1,5] reshape(h)  next_ys = f32[6,5] dynamic-update-slice(ys, y, " start ", zero)"

static const struct {
    int trips;
    const char *body;
    bool is_unfilled;
} stackings[] = {
    {6, WRITE("t"), true},
    {6,
     "n = s32[] constant(5)  i = s32[] subtract(n, t)"
     "  " WRITE("i"),
     true},
    {6,
     "n = s32[] constant(6)  low = pred[] compare(t, zero), direction=LT  up = s32[] add(t, n)"
     "  i = s32[] select(low, up, t)  " WRITE("i"),
     true},
    {3,
     "i = s32[] add(t, t)  y = f32[2,5] broadcast(h), dimensions={1}"
     "  next_ys = f32[6,5] dynamic-update-slice(ys, y, i, zero)",
     true},

    {5, WRITE("t"), false},                           /* the last slice is left */
    {6, "i = s32[] add(t, one)  " WRITE("i"), false}, /* the first */
    {6, "i = s32[] add(t, t)  " WRITE("i"), false},   /* every other */
    {6,
     "s = f32[4] slice(h), slice={[0:4]}  y = f32[1,4] reshape(s)"
     "  next_ys = f32[6,5] dynamic-update-slice(ys, y, t, zero)",
     false},
    {6,
     "y = f32[1,5] slice(ys), slice={[3:4],[0:5]}  x = f32[1,5] reshape(h)  z = f32[1,5] add(x, y)"
     "  next_ys = f32[6,5] dynamic-update-slice(ys, z, t, zero)",
     false},
};

TEST_EACH(outputs_start_unfilled_only_if_all_is_written_and_none_read, stackings)
{
    const char *hlo = scan_text((scan_example){
        stackings[_i].trips, "f32[5]", "f32[6,5]", "f32[]", "f32[5]",
        arena_format(test_memory(), "next_h = f32[5] add(h, w)  %s", stackings[_i].body)});
    ck_assert_int_eq(count_opcode(after_passes(hlo, "lower,trips,stack")->entry, HLO_CUSTOM_CALL),
                     stackings[_i].is_unfilled);
    ASSERT_MATCHES_REFERENCE(hlo, 0, .loops = LOOPS_AS_LAUNCHES);
    ASSERT_MATCHES_REFERENCE(hlo, 0);
}

#define SLICE(start)                                                                         \
    "s = s32[1,3,20] dynamic-slice(xs, " start ", zero, zero), dynamic_slice_sizes={1,3,20}" \
    "  x = s32[3,20] reshape(s)"
#define TIMES_W(x) \
    "  z = s32[3,4] dot(" x ", w), lhs_contracting_dims={1}, rhs_contracting_dims={0}"

static const struct {
    const char *xs, *body;
    bool is_batched;
} products[] = {
    {"s32[6,3,20]", SLICE("t") TIMES_W("x"), true},
    {"s32[9,3,20]", "n = s32[] constant(7)  i = s32[] subtract(n, t)  " SLICE("i") TIMES_W("x"),
     true},
    {"s32[6,3,20]",
     SLICE("t") "  n = s32[] constant(3)  ns = s32[3,20] broadcast(n), dimensions={}"
                "  m = s32[3,20] maximum(x, ns)" TIMES_W("m"),
     true},
    {"s32[3,120]",
     "n = s32[] constant(20)  i = s32[] multiply(t, n)"
     "  x = s32[3,20] dynamic-slice(xs, zero, i), dynamic_slice_sizes={3,20}"
     "  v = s32[4,3] dot(w, x), lhs_contracting_dims={0}, rhs_contracting_dims={1}"
     "  z = s32[3,4] transpose(v), dimensions={1,0}",
     true},

    {"s32[5,3,20]", SLICE("t") TIMES_W("x"), false}, /* the last start is clamped */
    {"s32[6,3,20]",
     SLICE("t") "  ts = s32[3,20] broadcast(t), dimensions={}  m = s32[3,20] add(x, ts)" TIMES_W(
         "m"),
     false},
};

TEST_EACH(a_product_of_each_slice_is_made_once_before_the_loop, products)
{
    const char *hlo = scan_text((scan_example){
        6, "s32[3,4]", "s32[]", products[_i].xs, "s32[20,4]",
        arena_format(test_memory(),
                     "%s  twice = s32[3,4] add(h, h)  next_h = s32[3,4] add(twice, z)"
                     "  next_ys = s32[] add(ys, t)",
                     products[_i].body)});
    const hlo_module *module = after_passes(hlo, "lower");
    ck_assert_int_eq(count_opcode(module->entry, HLO_DOT), products[_i].is_batched);
    ck_assert_int_eq(test_count(module, HLO_DOT), 1);
    ASSERT_MATCHES_REFERENCE(hlo, 0);
}

TEST_LOOP(a_few_trips_of_elementwise_work_are_no_loop, 2)
{
    const char *hlo = scan_text((scan_example){
        _i ? 9 : 5, "u32[100]", "u32[2]", "u32[2]", "u32[100]",
        "first = u32[1] slice(ys), slice={[0:1]}  key = u32[] reshape(first)"
        "  keys = u32[100] broadcast(key), dimensions={}  mixed = u32[100] xor(h, keys)"
        "  next_h = u32[100] multiply(mixed, w)  next_ys = u32[2] add(ys, xs)"});
    ck_assert_int_eq(test_count(after_passes(hlo, "lower"), HLO_WHILE), _i);
    ASSERT_MATCHES_REFERENCE(hlo, 0);
}

static const char *const forgeries[] = {"mark=stacks", "backend_config={\"stacks\":true}"};

/* An update that were taken to stack would leave the rest of its result unwritten. */
TEST_EACH(the_input_cannot_mark_an_update_as_stacking, forgeries)
{
    const char *hlo = arena_format(test_memory(),
                                   "x = f32[6] parameter(0)  y = f32[2] parameter(1)"
                                   "  i = s32[] parameter(2)"
                                   "  ROOT r = f32[6] dynamic-update-slice(x, y, i), %s",
                                   forgeries[_i]);
    const hlo_computation *entry = after_passes(hlo, "lower")->entry;
    ck_assert_int_eq(count_opcode(entry, HLO_DYNAMIC_UPDATE_SLICE), 1);
    HLO_FOR_EACH_INSTRUCTION (instruction, entry)
        ck_assert(!hlo_is_stacking(instruction));
}
