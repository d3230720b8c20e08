#include "tests/fusion/fused.h"

static const char SOFTMAX[] =
    SUM "x = f32[300,500] parameter(0)  z = f32[] constant(0)  e = f32[300,500] exponential(x)"
        "  s = f32[300] reduce(e, z), dimensions={1}, to_apply=sum"
        "  b = f32[300,500] broadcast(s), dimensions={0}  ROOT d = f32[300,500] divide(e, b)";

TEST_LOOP(either_queue_makes_one_kernel_of_a_softmax, 2)
{
    const hlo_module *module =
        fused_by("seed,fuse,dce", _i ? FUSION_BY_PRIORITY : FUSION_BY_REVERSE_POST_ORDER, SOFTMAX);
    ck_assert_int_eq(test_count(module, HLO_FUSION), 1);
    ck_assert_int_eq(test_count(module, HLO_EXPONENTIAL), 1);
}

TEST(with_fusion_off_each_operation_is_a_kernel)
{
    const hlo_module *module = fused_by("seed,fuse,merge,fuse-outputs,dce", FUSION_OFF, SOFTMAX);
    ck_assert_int_eq(test_count(module, HLO_FUSION), 4);
}

/* One producer, and two users that no kernel can run together. */
static hlo_module *two_users(const char *passes, const char *producer)
{
    return fused_by(passes, FUSION_BY_PRIORITY,
                    arena_format(test_memory(),
                                 "x = f32[100000] parameter(0)  y = f32[100000] parameter(1)"
                                 "  w = f32[100000] parameter(2)  v = f32[100000] parameter(3)  %s"
                                 "  a = f32[100000] reverse(p), dimensions={0}"
                                 "  b = f32[99999] slice(p), slice={[1:100000]}"
                                 "  ROOT r = (f32[100000], f32[99999]) tuple(a, b)",
                                 producer));
}

TEST(instruction_fusion_duplicates_only_what_is_cheap)
{
    ck_assert_int_eq(test_count(two_users("seed,fuse,dce", "p = f32[100000] abs(x)"), HLO_ABS), 2);
    ck_assert_int_eq(test_count(two_users("seed,fuse,dce", "p = f32[100000] tanh(x)"), HLO_TANH),
                     1);
}

TEST(the_merger_duplicates_where_fewer_bytes_move)
{
    static const char passes[] = "seed,fuse,merge,dce";
    const hlo_module *module = two_users(passes, "p = f32[100000] tanh(x)");
    ck_assert_int_eq(test_count(module, HLO_TANH), 2);
    ck_assert_int_eq(test_count(module, HLO_FUSION), 2);
    module = two_users(passes, "s = f32[100000] add(x, y)  t = f32[100000] add(w, v)"
                               "  u = f32[100000] add(s, t)  p = f32[100000] tanh(u)");
    ck_assert_int_eq(test_count(module, HLO_TANH), 1);
}

TEST(a_stored_broadcast_is_still_not_read_back)
{
    const hlo_module *module =
        fused_by("seed,fuse,merge,dce", FUSION_BY_PRIORITY,
                 "x = f32[1000] parameter(0)  b = f32[1000,1000] broadcast(x), dimensions={1}"
                 "  s = f32[999,1000] slice(b), slice={[1:1000], [0:1000]}"
                 "  ROOT r = (f32[1000,1000], f32[999,1000]) tuple(b, s)");
    ck_assert_int_eq(hlo_operand(fusion_with(module, HLO_SLICE), 0)->opcode, HLO_PARAMETER);
}

TEST(siblings_share_their_reads)
{
    const hlo_module *module =
        fused_by("seed,fuse,fuse-outputs,dce", FUSION_BY_PRIORITY,
                 "x = f32[100000] parameter(0)  a = f32[100000] sine(x)  b = f32[100000] tanh(x)"
                 "  ROOT r = (f32[100000], f32[100000]) tuple(a, b)");
    ck_assert_ptr_eq(fusion_with(module, HLO_SINE), fusion_with(module, HLO_TANH));
}

TEST(a_join_never_makes_a_cycle)
{
    const hlo_module *module =
        fused_by("seed,fuse,fuse-outputs,dce", FUSION_BY_PRIORITY,
                 "x = f32[1000] parameter(0)  a = f32[1000] sine(x)"
                 "  c = f32[1000] custom-call(a), custom_call_target=\"library\""
                 "  ROOT r = f32[1000] add(a, c)");
    hlo_instruction *sine = fusion_with(module, HLO_SINE), *add = fusion_with(module, HLO_ADD);
    ck_assert_ptr_ne(sine, add);
    ck_assert(joining_makes_cycle(sine, add));
    ck_assert(!joining_makes_cycle(sine, test_find(module, "c")));
}

TEST(a_small_update_stays_in_place)
{
    const hlo_module *module =
        fused_by("seed,fuse,merge,fuse-outputs,dce", FUSION_BY_PRIORITY,
                 "x = f32[100000] parameter(0)  u = f32[8] parameter(1)  i = s32[] parameter(2)"
                 "  d = f32[100000] dynamic-update-slice(x, u, i)  n = f32[100000] negate(d)"
                 "  ROOT r = (f32[100000], f32[100000]) tuple(d, n)");
    ck_assert_ptr_ne(fusion_with(module, HLO_DYNAMIC_UPDATE_SLICE),
                     fusion_with(module, HLO_NEGATE));
}
