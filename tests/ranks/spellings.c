/* Groups and shardings as they are written, and what is wrong with those that are refused. */
#include "tests/ranks/examples.h"

#include "parse/mesh.h"
#include "run/reference.h"

static const char *reducing(const char *attributes, const char *groups)
{
    return module_with(
        attributes, "f32", SUM,
        arena_format(test_memory(),
                     "x = f32[4] parameter(0)"
                     "  ROOT r = f32[4] all-reduce(x), replica_groups=%s, to_apply=f",
                     groups));
}

static const char *const groups[][2] = {
    {"{ {0, 1}, {2, 3} }", "{{0,1},{2,3}}"},
    {"[2,3]<=[6]", "{{0,1,2},{3,4,5}}"},
    {"[3,2]<=[2,3]T(1,0)", "{{0,3},{1,4},{2,5}}"},
    {"[2,4]<=[2,2,2]T(2,0,1)", "{{0,2,4,6},{1,3,5,7}}"},
    {"mesh['a'=2,'b'=3] {'a'}", "{{0,3},{1,4},{2,5}}"},
    {"mesh['a'=2,'b'=2] {'b','a'}", "{{0,2,1,3}}"},
    {"mesh['a'=8] {'a':(2)2}", "{{0,2},{1,3},{4,6},{5,7}}"},
    {"mesh['a'=2,'b'=2], device_ids=([2,2]T(1,0)) {'b'}", "{{0,2},{1,3}}"},
    {"mesh[\"a\"=2,\"b\"=2], device_ids=(3,2,1,0) {\"a\"}", "{{3,1},{2,0}}"},
};

TEST_EACH(groups_have_three_forms, groups)
{
    ASSERT_MENTIONS(test_print(test_parse(reducing("replica_count=1", groups[_i][0]))),
                    groups[_i][1]);
}

#define AXIS(name, more) "#stablehlo.axis_ref<name = \"" name "\"" more ">"

static const char *const mesh_groups[][3] = {
    {"@m", AXIS("a", ""), "{{0,2},{1,3}}"},
    {"@m", AXIS("b", "") ", " AXIS("a", ""), "{{0,2,1,3}}"},
    {"#stablehlo.mesh<axes = [#stablehlo.mesh_axis<name = \"x\", size = 4>],"
     " device_ids = dense<[3, 2, 1, 0]> : tensor<4xi64>>",
     AXIS("x", ", sub_axis_info = (2)2"), "{{3,2},{1,0}}"},
};

TEST_EACH(stablehlo_names_groups_by_the_axes_of_a_mesh, mesh_groups)
{
    const char *source = test_fill(
        test_memory(),
        "module attributes {mhlo.num_partitions = 4} { sdy.mesh @m = <[\"a\"=2, \"b\"=2]>\n"
        "func.func @main(%x: tensor<f32>) -> tensor<f32> {\n"
        "%r = \"stablehlo.cross-replica-sum\"(%x) {replica_groups ="
        " #stablehlo.replica_group_mesh_axes<mesh = $M, axes = [$A]>} : (tensor<f32>) -> "
        "tensor<f32>"
        "\nreturn %r : tensor<f32> } }",
        "MA", mesh_groups[_i][0], mesh_groups[_i][1]);
    ASSERT_MENTIONS(test_print(test_parse(source)), mesh_groups[_i][2]);
}

static const char *const malformed[][2] = {
    {"[2,3]<=[8]", "each of 6 devices once"},
    {"[8]<=[8]", "the number of groups"},
    {"[2,2]<=[2,2]T(0,0)", "each of 2 axes once"},
    {"[1,99999999999]<=[99999999999]", "the limit of 16384 devices"},
    {"[0,4]<=[0]", "from 1 to"},
    {"mesh['a'=4] {'b'}", "no axis 'b'"},
    {"mesh['a'=4] {'a','a'}", "overlap"},
    {"mesh['a'=4,'b'=4] {'a','a':(1)2}", "overlap"},
    {"mesh['a'=4] {'a':(3)2}", "not factors"},
    {"mesh['a'=2], device_ids=(0,0) {'a'}", "each of 2 devices once"},
};

TEST_EACH(malformed_groups_are_refused, malformed)
{
    ASSERT_MENTIONS(test_parse_error(reducing("replica_count=1", malformed[_i][0])),
                    malformed[_i][1]);
}

static const char *const unfit[][2] = {
    {"x = f32[4] parameter(0)  ROOT r = f32[4] all-reduce(x), replica_groups={{0,4}}, to_apply=f",
     "there is no replica 4"},
    {"x = f32[4] parameter(0)  ROOT r = f32[4] all-reduce(x), replica_groups={{0,1}}, to_apply=f",
     "must have each replica"},
    {"x = f32[4] parameter(0)  ROOT r = f32[4] collective-broadcast(x), replica_groups={{0,1},{1}}",
     "replica 1 appears twice"},
    {"x = f32[4] parameter(0)"
     "  ROOT r = f32[4] collective-permute(x), source_target_pairs={{0,1},{2,1}}",
     "replica 1 appears twice"},
    {"x = f32[4] parameter(0)  ROOT r = f32[8] all-gather(x), dimensions={0}", "f32[16]"},
    {"x = f32[6] parameter(0)  ROOT r = f32[6] all-to-all(x), dimensions={0}",
     "does not divide among 4"},
    {"x = f32[4] parameter(0)  s = (f32[4], f32[5]) collective-permute-start(x),"
     " source_target_pairs={}  ROOT r = f32[5] collective-permute-done(s)",
     "the result is f32[4]"},
};

TEST_EACH(groups_must_fit_the_devices, unfit)
{
    ASSERT_MENTIONS(localising_error(module_with("replica_count=4", "f32", SUM, unfit[_i][0])),
                    unfit[_i][1]);
}

TEST(an_unstated_number_of_devices_is_the_least_that_will_do)
{
    hlo_module *module = test_parse(reducing("num_partitions=1", "{{0,2},{1}}"));
    ck_assert(localise_module(module, NULL, &(diagnostic){0}));
    ck_assert_int_eq(module->replica_count, 3);
}

static const char *const shardings[][2] = {
    {"{replicated}", "{replicated}"},
    {"{maximal device=1}", "{}"},
    {"{unreduced}", "{}"},
    {"{devices=[2,1,4]<=[8] last_tile_dims={unreduced}}", "{}"},
    {"{devices=[1,1,4]<=[4] last_tile_dim_replicate}", "{replicated}"},
    {"{devices=[2,2]0,1,2,3 metadata={op_name=\"a}\"}}", "{devices=[2,2]<=[4]}"},
    {"{devices=[2,1,2]<=[2,2]T(1,0) last_tile_dim_replicate}",
     "{devices=[2,1,2]0,2,1,3 last_tile_dim_replicate}"},
    {"{devices=[2,2,2]<=[8] last_tile_dims={manual, replicated}}",
     "{devices=[2,4]<=[8] last_tile_dim_replicate}"},
};

TEST_EACH(shardings_are_read, shardings)
{
    const source_file file = {"test", shardings[_i][0], strlen(shardings[_i][0])};
    scanner in = scan_start(&file, &(diagnostic){0});
    hlo_shardings read = {0};
    ck_assert(parse_shardings(test_memory(), &in, &read) && read.count == 1);
    ck_assert_str_eq(hlo_sharding_string(test_memory(), read.items[0]), shardings[_i][1]);
}

TEST(the_evaluator_names_a_rank_that_never_comes)
{
    hlo_module *module =
        test_parse("HloModule m, replica_count=2\n"
                   "meet { x = u32[] parameter(0)"
                   "  ROOT y = u32[] collective-permute(x), source_target_pairs={{1,0}} }\n"
                   "skip { ROOT x = u32[] parameter(0) }\n"
                   "ENTRY e { r = u32[] replica-id()  i = s32[] convert(r)"
                   "  ROOT c = u32[] conditional(i, r, r), branch_computations={meet, skip} }");
    diagnostic error = {0};
    ck_assert(localise_module(module, NULL, &error));
    ck_assert(!evaluate_arrays(test_memory(), module, (const hlo_literal *[1]){0}, &error));
    ASSERT_MENTIONS(error.message, "rank 0 waits in this collective-permute for rank 1");
}
