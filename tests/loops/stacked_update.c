/* A scan that stacks the slices of an input, each with a small change, as one over a cache does. */
#include "tests/loops/examples.h"

enum { STACK_BYTES = 4 * 3 * 8 * 40 * 16 };

/* `updating` defines `new`, from the slice `old`, the f32[8,16] `h` and the s32[8] `w`. It also
 * says which state of the slice the trip reads. */
static const char *scan_over_cache(const char *trip, const char *updating, const char *read)
{
    const char *body = test_fill(
        test_memory(),
        "back = subtract(s32[] constant(2), t)  nought = f32[] constant(0)"
        "  s = dynamic-slice(xs, $T, zero, zero, zero), dynamic_slice_sizes={1,8,40,16}"
        "  old = f32[8,40,16] reshape(s)  $U"
        "  total = reduce($R, nought), dimensions={1}, to_apply=sum  next_h = add(h, total)"
        "  y = f32[1,8,40,16] reshape(new)"
        "  next_ys = dynamic-update-slice(ys, y, $T, zero, zero, zero)",
        "TUR", trip, updating, read);
    return arena_format(test_memory(), "HloModule m, input_output_alias={ {1}: (1, {}) }\n%s",
                        scan_text((scan_example){3, "f32[8,16]", "f32[3,8,40,16]", "f32[3,8,40,16]",
                                                 "s32[8]", body}));
}

#define SCATTER(result, target)                                                                   \
    "  " result " = scatter(" target ", w, h), update_window_dims={1}, inserted_window_dims={1}," \
    " scatter_dims_to_operand_dims={1}, input_batching_dims={0},"                                 \
    " scatter_indices_batching_dims={0}, index_vector_dim=1, to_apply=sum"

#define UPDATE(result, target)                                                \
    "  first = s32[1] slice(w), slice={[0:1]}  row = s32[] reshape(first)"    \
    "  u = f32[8,1,16] reshape(h)  " result " = dynamic-update-slice(" target \
    ", u, zero, row, zero)"

static const struct {
    const char *trip, *updating, *read;
} caches[] = {
    {"t", SCATTER("new", "old"), "new"},
    {"back", SCATTER("new", "old"), "new"},
    {"t", SCATTER("new", "old"), "old"},
    {"t", UPDATE("new", "old"), "new"},
    {"t", UPDATE("between", "old") SCATTER("new", "between"), "new"},
    {"t", UPDATE("between", "old") SCATTER("new", "between"), "between"},
};

/* Some indices are out of range, and must not reach another trip's slice. */
TEST_EACH(a_donated_stack_is_updated_in_place, caches)
{
    const char *hlo = scan_over_cache(caches[_i].trip, caches[_i].updating, caches[_i].read);
    execution run =
        EXECUTE(hlo, .loops = LOOPS_AS_LAUNCHES, .low = -20, .high = 60, .whole_numbers = true);
    assert_matches_reference(&run, 0);
    ck_assert_int_lt(run.total.bytes_moved, STACK_BYTES * 5 / 4);
    ck_assert_int_lt(run.program->workspace_bytes, STACK_BYTES / 10);
    execution_release(&run);
}

TEST_LOOP(its_input_is_left_alone_if_the_caller_keeps_it_apart, 2)
{
    ASSERT_MATCHES_REFERENCE(scan_over_cache("t", SCATTER("new", "old"), _i ? "old" : "new"), 0,
                             .separate_aliases = true, .low = -20, .high = 60,
                             .whole_numbers = true);
}
