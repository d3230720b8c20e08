/* Manual regions, and which part of each array a rank is given. */
#include "tests/ranks/examples.h"

#include "hlo/verifier.h"
#include "parse/parse.h"
#include "program/header.h"

/* y = x + 100 * partition, on a 2 x 2 mesh. $I and $O are the shardings, and $L the local sizes. */
static const char as_stablehlo[] =
    "module attributes {mhlo.num_partitions = 4 : i32} {\n"
    "sdy.mesh @mesh = <[\"a\"=2, \"b\"=2]$D>\n"
    "func.func @main(%x: tensor<4x2xui32> $P) -> (tensor<4x2xui32> $R) {\n"
    "  %y = sdy.manual_computation(%x) in_shardings=[<@mesh, $I>] out_shardings=[<@mesh, $I>]"
    " manual_axes={\"a\", \"b\"} (%own: tensor<$Lxui32>) {\n"
    "    %p = stablehlo.partition_id : tensor<ui32>\n"
    "    %k = stablehlo.constant dense<100> : tensor<ui32>\n"
    "    %q = stablehlo.multiply %p, %k : tensor<ui32>\n"
    "    %b = stablehlo.broadcast_in_dim %q, dims = [] : (tensor<ui32>) -> tensor<$Lxui32>\n"
    "    %s = stablehlo.add %own, %b : tensor<$Lxui32>\n"
    "    sdy.return %s : tensor<$Lxui32>\n"
    "  } : (tensor<4x2xui32>) -> tensor<4x2xui32>\n"
    "  return %y : tensor<4x2xui32>\n"
    "}}";

static const char as_hlo[] =
    "HloModule m, frontend_attributes={xla.sdy.meshes={mesh = #sdy.mesh<[\"a\"=2, \"b\"=2]$D>}}\n"
    "body { own = u32[$L] parameter(0)  p = u32[] partition-id()  k = u32[] constant(100)"
    "  q = u32[] multiply(p, k)  b = u32[$L] broadcast(q), dimensions={}"
    "  ROOT s = u32[$L] add(own, b) }\n"
    "ENTRY e { x = u32[4,2] parameter(0)\n"
    "  in = u32[$L] custom-call(x), custom_call_target=\"xla.sdy.GlobalToLocalShape\","
    " frontend_attributes={xla.sdy.in_shardings=\"#sdy.sharding_per_value<[<@mesh, $I>]>\",$M}\n"
    "  s = u32[$L] call(in), to_apply=body\n"
    "  ROOT y = u32[4,2] custom-call(s), custom_call_target=\"xla.sdy.LocalToGlobalShape\","
    " frontend_attributes={$M,xla.sdy.out_shardings=\"#sdy.sharding_per_value<[<@mesh, $I>]>\"} }";

static const char *replaced(const char *string, char old, const char *new)
{
    text out = {.memory = test_memory()};
    for (; *string; string++)
        *string == old ? text_append(&out, new) : text_append_bytes(&out, string, 1);
    return text_string(&out);
}

typedef struct {
    const char *sharding, *local, *expected;
    const char *device_ids, *parameter, *result; /* more of the mesh, and attributes of main */
    int gathers;
} region;

static const char *source_of(const region *example, bool is_hlo)
{
    const char *ids = example->device_ids ? example->device_ids : "";
    if (is_hlo)
        return test_fill(test_memory(), as_hlo, "DLIM", ids, example->local,
                         replaced(example->sharding, '"', "\\\""),
                         "xla.sdy.manual_axes=\"#sdy<manual_axes{\\\"a\\\", \\\"b\\\"}>\"");
    return test_fill(test_memory(), as_stablehlo, "DLIPR", ids, replaced(example->local, ',', "x"),
                     example->sharding, example->parameter ? example->parameter : "",
                     example->result ? example->result : "");
}

#define ROWS_BY_B "{sdy.sharding = #sdy.sharding<@mesh, [{\"b\"}, {}]>}"
#define REPLICATED "{sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}"

static const region regions[] = {
    {"[{\"a\"}, {\"b\"}]", "2,1", "0 101 2 103 204 305 206 307"},
    {"[{\"b\"}, {\"a\"}]", "2,1", "0 201 2 203 104 305 106 307"},
    {"[{\"b\", \"a\"}, {}]", "1,2", "0 1 202 203 104 105 306 307"},
    {"[{\"a\", ?}p1, {\"b\"}]", "2,1", "300 201 302 203 104 5 106 7", ", device_ids=[3, 2, 1, 0]"},

    /* One partition of each pair gets x and the other 0, and what they give is added up. */
    {"[{\"a\"}, {}], unreduced={\"b\"}", "2,2", "100 101 102 103 504 505 506 507"},
    {"[{}, {}], unreduced={\"a\", \"b\"}", "4,2", "600 601 602 603 604 605 606 607"},

    /* What main declares is kept, at the cost of a slice or a gather. */
    {"[{\"a\"}, {\"b\"}]", "2,1", "0 101 2 103 204 305 206 307", .parameter = REPLICATED},
    {"[{\"a\"}, {\"b\"}]", "2,1", "0 101 2 103 204 305 206 307", .parameter = ROWS_BY_B,
     .gathers = 1},
    {"[{\"b\"}, {\"a\"}]", "2,1", "0 201 2 203 104 305 106 307", .result = REPLICATED,
     .gathers = 1},
    {"[{\"b\"}, {\"a\"}]", "2,1", "0 201 2 203 104 305 106 307",
     .parameter = "{tf.aliasing_output = 0 : i32}"},
};

TEST_EACH(each_partition_has_its_own_tile, regions)
{
    const region *example = &regions[_i];
    hlo_literal *x =
        hlo_literal_create(test_memory(), hlo_array_shape(test_memory(), HLO_U32, HLO_LIST(4, 2)));
    for (int i = 0; i < 8; i++)
        hlo_literal_set_real(x, i, i);
    for (int is_hlo = !example->parameter && !example->result; is_hlo >= 0; is_hlo--) {
        execution run = EXECUTE(source_of(example, is_hlo), .inputs = (const hlo_literal *[]){x});
        ck_assert_str_eq(spelled(run.results[0]), example->expected);
        ck_assert_int_eq(test_count(run.compiled.modules.items[0], HLO_ALL_GATHER),
                         example->gathers);
        assert_matches_reference(&run, 0);
        execution_release(&run);
    }
}

TEST_LOOP(sharding_domains_carry_the_edges, 2)
{
    hlo_module *module = test_parse(source_of(&regions[1], _i));
    ck_assert_int_eq(test_count(module, HLO_DOMAIN), 4);
    ASSERT_MENTIONS(test_print(module), "entry={manual}, exit={devices=[2,2]0,2,1,3}");
}

TEST_LOOP(a_sharding_must_fit_its_array, 2)
{
    const char *source = source_of(&(region){"[{\"a\"}, {\"b\"}]", "2,2"}, _i);
    ASSERT_MENTIONS(_i ? localising_error(source) : test_parse_error(source),
                    _i ? "does not divide u32[4,2] into parts of u32[2,2]" : "must be u32[2,2]");
    ASSERT_MENTIONS(test_parse_error(source_of(&(region){"[{\"c\"}, {}]", "2,2"}, _i)),
                    "the mesh has no axis 'c'");
}

TEST(symbolic_sizes_stay_known_inside_a_region)
{
    static const char source[] =
        "module attributes {jax.uses_shape_polymorphism = true, mhlo.num_partitions = 2 : i32} {\n"
        "sdy.mesh @mesh = <[\"a\"=2]>\n"
        "func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {\n"
        "  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xi32>) -> tensor<i32>\n"
        "  %y = sdy.manual_computation(%n, %x) in_shardings=[<@mesh, []>, <@mesh, [{\"a\"}]>]"
        " out_shardings=[<@mesh, [{\"a\"}]>] manual_axes={\"a\"}"
        " (%m: tensor<i32>, %own: tensor<?xi32>) {\n"
        "    %sizes = stablehlo.reshape %m : (tensor<i32>) -> tensor<1xi32>\n"
        "    %i = stablehlo.dynamic_iota %sizes, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>\n"
        "    %all = \"stablehlo.all_gather\"(%own) <{all_gather_dim = 0 : i64, channel_handle ="
        " #stablehlo.channel_handle<handle = 1, type = 0>, replica_groups = dense<[[0, 1]]> :"
        " tensor<1x2xi64>, use_global_device_ids}> : (tensor<?xi32>) -> tensor<?xi32>\n"
        "    %s = stablehlo.add %all, %i : tensor<?xi32>\n"
        "    sdy.return %s : tensor<?xi32>\n"
        "  } : (tensor<i32>, tensor<?xi32>) -> tensor<?xi32>\n"
        "  return %y : tensor<?xi32>\n"
        "}}";
    const source_file file = {"test", source, strlen(source)};
    const parse_options options = {.shapes = {(const char *[]){"arg0=6"}, 1}};
    diagnostic error = {0};
    hlo_module *module = test_keep(parse_module_with(&file, &options, &error));
    ck_assert_msg(module, "%s", error.message);
    ck_assert(localise_module(module, NULL, &error));
    ck_assert(hlo_list_equal(LAST(&module->boxes).whole_sizes, HLO_LIST(12)));
}

TEST(the_header_gives_each_rank_its_slice)
{
    execution run = compile_for_test(source_of(&regions[1], true), (execute_options){0});
    text header = {.memory = test_memory()};
    print_header(&run.compiled.program, &header);
    ASSERT_MENTIONS(header.characters, "#define TEST_RANKS 4");
    ASSERT_MENTIONS(header.characters, "u32[2,1] of u32[4,2]");
    ASSERT_MENTIONS(header.characters, "x: [0,0] [2,0] [0,1] [2,1]");
    ASSERT_MENTIONS(header.characters, "They never communicate");
    execution_release(&run);
}

static const char *notes_of(hlo_module *module)
{
    text notes = {.memory = test_memory()};
    ck_assert(localise_module(module, &notes, &(diagnostic){0}));
    return text_string(&notes);
}

#define TO_LOCAL(name, x)                                                              \
    name "_wish = f32[8] custom-call(" x "), custom_call_target=\"Sharding\","         \
         " sharding={devices=[4]<=[4]}  " name " = f32[2] custom-call(" name "_wish)," \
         " custom_call_target=\"SPMDFullToShardShape\", sharding={manual}  "
#define TO_GLOBAL(name, x)                                                            \
    name " = f32[8] custom-call(" x "), custom_call_target=\"SPMDShardToFullShape\"," \
         " sharding={devices=[4]<=[4]}  "

TEST(one_region_feeds_the_next_directly)
{
    static const char source[] =
        "ENTRY e { x = f32[8] parameter(0)  " TO_LOCAL("a", "x") "b = f32[2] negate(a)  " TO_GLOBAL(
            "c", "b") TO_LOCAL("d", "c") "f = f32[2] exponential(d)  ROOT " TO_GLOBAL("g", "f") "}";
    hlo_module *module = test_parse(source);
    ck_assert_str_eq(notes_of(module), "");
    ck_assert_str_eq(test_expression(module->entry->root), "copy(exponential(negate(x)))");
    ASSERT_MATCHES_REFERENCE(source, 1e-6);
}

TEST(what_lies_outside_runs_replicated_with_a_note)
{
    static const char source[] = "ENTRY e { x = f32[8] parameter(0)  " TO_LOCAL(
        "a", "x") "b = f32[2] negate(a)  " TO_GLOBAL("c", "b") "ROOT r = f32[8] add(c, x) }";
    ASSERT_MENTIONS(notes_of(test_parse(source)), "gathers it: 32 bytes, where its own part has 8");
    execution run = EXECUTE(source);
    for (int i = 0; i < 8; i++)
        ck_assert(hlo_literal_real(run.results[0], i) == 0);
    execution_release(&run);
}

TEST(an_alias_is_dropped_if_its_arrays_are_divided_into_unequal_parts)
{
    hlo_module *module = test_parse("HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"
                                    "ENTRY e { x = f32[8] parameter(0)  " TO_LOCAL("a", "x")
                                        TO_GLOBAL("b", "a") "ROOT c = f32[2,4] reshape(b) }");
    notes_of(module);
    ck_assert_int_eq(module->aliases.count, 0);
    ck_assert(hlo_verify(module, &(diagnostic){0}));
}

/* Only the parameter's sharding counts the devices, and it matters only if they differ. */
TEST_LOOP(a_region_that_divides_nothing_may_leave_one_rank, 2)
{
    hlo_module *module = test_parse(
        test_fill(test_memory(),
                  "ENTRY e { x = u32[8] parameter(0), sharding={devices=[4]<=[4]}"
                  "  a = u32[8] custom-call(x), custom_call_target=\"SPMDFullToShardShape\""
                  "  p = u32[] $P  b = u32[8] broadcast(p), dimensions={}  c = u32[8] add(a, b)"
                  "  ROOT d = u32[8] custom-call(c), custom_call_target=\"SPMDShardToFullShape\" }",
                  "P", _i ? "partition-id()" : "constant(1)"));
    ASSERT_MENTIONS(notes_of(module), _i ? "each rank gathers it" : "this sharding is ignored");
    ck_assert_int_eq(module->replica_count, _i ? 4 : 1);
}

static const char *const sharding_groups[] = {
    "ENTRY e { x = f32[8] parameter(0)"
    "  g = () custom-call(x), custom_call_target=\"xla.sdy.ShardingGroup\","
    " custom_call_has_side_effect=true  ROOT y = f32[8] negate(x) }",
    "func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {\n"
    "  sdy.sharding_group %x group_id=0 : tensor<8xf32>\n"
    "  %y = stablehlo.negate %x : tensor<8xf32>\n"
    "  return %y : tensor<8xf32>\n}",
};

TEST_EACH(sharding_groups_are_ignored, sharding_groups)
{
    ASSERT_MATCHES_REFERENCE(sharding_groups[_i], 0);
}

TEST(wishes_alone_leave_a_program_of_one_rank)
{
    hlo_module *module = test_parse("HloModule m, num_partitions=4\n"
                                    "ENTRY e { x = f32[8] parameter(0), sharding={devices=[4]<=[4]}"
                                    "  ROOT y = f32[8] negate(x) }");
    ASSERT_MENTIONS(notes_of(module), "this sharding is ignored");
    ck_assert_int_eq(module->replica_count * module->partition_count, 1);
    ck_assert_int_eq(hlo_size(module->entry->root, 0), 8);
}

/* A result is known to be replicated, or is stacked. */
TEST(a_partitioned_module_states_its_parts)
{
    execution run = EXECUTE(module_with(
        "num_partitions=4, input_output_alias={ {0}: (0, {}, may-alias) }", "s32", SUM,
        "x = s32[2,3] parameter(0), sharding={devices=[2,2]<=[4]}  y = s32[2,3] negate(x)"
        "  rows = s32[2,3] all-reduce(x), channel_id=1, replica_groups=[2,2]<=[4],"
        " use_global_device_ids=true, to_apply=f"
        "  all = s32[2,3] all-reduce(rows), channel_id=2, replica_groups=[2,2]<=[2,2]T(1,0),"
        " use_global_device_ids=true, to_apply=f"
        "  ROOT r = (s32[2,3], s32[2,3], s32[2,3]) tuple(y, rows, all)"));
    static const char *const shapes[] = {"s32[4,2,3]", "s32[4,2,3]", "s32[2,3]"};
    for (int i = 0; i < 3; i++)
        ck_assert_str_eq(hlo_shape_string(test_memory(), run.results[i]->shape), shapes[i]);
    const hlo_literal *x = run.inputs[0];
    ck_assert_int_eq(hlo_literal_integer(run.results[0], 23), -hlo_literal_integer(x, 23));
    ck_assert_int_eq(hlo_literal_integer(run.results[2], 0),
                     hlo_literal_integer(x, 0) + hlo_literal_integer(x, 3) +
                         hlo_literal_integer(x, 12) + hlo_literal_integer(x, 15));
    assert_matches_reference(&run, 0);
    execution_release(&run);
}

/* With no sharding on its root, this is what XLA makes of a shard_map that negates with in_specs of
 * P('a', 'b'), whether its out_specs are the same or P('b', 'a'). */
static const char *const updates[][3] = {
    {"", "u32[4,1,1]", "0 1 2 3"},
    {", sharding={devices=[2,2]<=[4]}", "u32[2,2]", "0 1 2 3"},
    {", sharding={devices=[2,2]<=[2,2]T(1,0)}", "u32[2,2]", "0 2 1 3"},
};

TEST_EACH(an_update_in_place_is_joined_only_as_the_module_states, updates)
{
    hlo_literal *x =
        hlo_literal_create(test_memory(), hlo_array_shape(test_memory(), HLO_U32, HLO_LIST(2, 2)));
    for (int i = 0; i < 4; i++)
        hlo_literal_set_real(x, i, -i);
    execution run = EXECUTE(
        test_fill(test_memory(),
                  "HloModule m, num_partitions=4, input_output_alias={ {}: (0, {}, may-alias) }\n"
                  "ENTRY e_spmd { x = u32[1,1] parameter(0), sharding={devices=[2,2]<=[4]}"
                  "  ROOT y = u32[1,1] negate(x)$S }",
                  "S", updates[_i][0]),
        .inputs = (const hlo_literal *[]){x});
    ck_assert_str_eq(hlo_shape_string(test_memory(), run.results[0]->shape), updates[_i][1]);
    ck_assert_str_eq(spelled(run.results[0]), updates[_i][2]);
    execution_release(&run);
}

/* Each rank adds its number to an array that all start with, and so each result counts. */
TEST(an_update_of_a_whole_parameter_keeps_the_values_of_every_rank)
{
    hlo_literal *zero =
        hlo_literal_create(test_memory(), hlo_array_shape(test_memory(), HLO_U32, HLO_NO_LIST));
    execution run =
        EXECUTE("HloModule m, num_partitions=4, input_output_alias={ {}: (0, {}, may-alias) }\n"
                "ENTRY e { x = u32[] parameter(0), sharding={replicated}"
                "  p = u32[] partition-id()  ROOT y = u32[] add(x, p) }",
                .inputs = (const hlo_literal *[]){zero});
    ck_assert_str_eq(spelled(run.results[0]), "0 1 2 3");
    execution_release(&run);
}
