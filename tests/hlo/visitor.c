#include "hlo/visitor.h"
#include "tests/support/hlo.h"

static const char GRAPH[] = "x = f32[] parameter(0)"
                            "  stray = f32[] sign(x)"
                            "  first = f32[] abs(x)"
                            "  a = f32[] negate(x)"
                            "  b = f32[] add(a, x), control-predecessors={first}"
                            "  ROOT r = f32[] clamp(a, b, a)";

typedef struct {
    text calls;
    diagnostic error;
} journal;

#define NOTING(handler, format)                                               \
    static bool handler(void *context, const hlo_instruction *instruction)    \
    {                                                                         \
        text_format(&((journal *)context)->calls, format, instruction->name); \
        return true;                                                          \
    }

NOTING(note, "%s ")
NOTING(note_own, "own:%s ")
NOTING(note_unary, "unary:%s ")
NOTING(note_binary, "binary:%s ")
NOTING(note_before, "<%s ")
NOTING(note_after, "%s> ")
NOTING(note_finish, "end:%s ")

static bool refuse(void *context, const hlo_instruction *instruction)
{
    return diagnose(&((journal *)context)->error, NOWHERE, "refused %s", instruction->name);
}

/* The calls that a walk makes, and then any error. */
static const char *walk(const hlo_module *module, const hlo_visitor *visitor)
{
    journal log = {.calls = {.memory = test_memory()}};
    const bool succeeded = hlo_visit(module->entry, visitor, &log, &log.error);
    ck_assert(succeeded != log.error.failed);
    return arena_format(test_memory(), "%s%s", text_string(&log.calls), log.error.message);
}

#define WALK(source, ...) walk(test_parse(source), &(hlo_visitor){__VA_ARGS__})

TEST(operands_and_control_predecessors_come_first_and_each_once)
{
    ck_assert_str_eq(WALK(GRAPH, .otherwise = note), "x a first b r ");
}

TEST(what_the_root_does_not_reach_can_be_taken_in)
{
    ck_assert_str_eq(WALK(GRAPH, .otherwise = note, .visits_unreachable = true),
                     "x stray a first b r ");
}

TEST(handlers_fall_back_by_arity_and_then_to_the_default)
{
    ck_assert_str_eq(WALK(GRAPH, .on[HLO_ABS] = note_own, .on_unary = note_unary,
                          .on_binary = note_binary, .otherwise = note),
                     "x unary:a own:first binary:b r ");
}

TEST(an_opcode_with_no_handler_is_unimplemented)
{
    ck_assert_str_eq(WALK(GRAPH, .on[HLO_PARAMETER] = note, .on_unary = note),
                     "x a first unimplemented: no handler for add");
}

TEST(hooks_run_around_each_handler_and_at_the_end)
{
    ck_assert_str_eq(WALK("x = f32[] parameter(0)  y = f32[] negate(x)", .otherwise = note,
                          .before = note_before, .after = note_after, .finish = note_finish),
                     "<x x x> <y y y> end:y ");
}

TEST(an_error_in_a_handler_or_a_hook_stops_the_walk)
{
    ck_assert_str_eq(
        WALK(GRAPH, .on[HLO_NEGATE] = refuse, .otherwise = note, .finish = note_finish),
        "x refused a");
    ck_assert_str_eq(WALK(GRAPH, .before = refuse, .otherwise = note), "refused x");
    ck_assert_str_eq(WALK(GRAPH, .after = refuse, .otherwise = note), "x refused x");
    ck_assert_str_eq(WALK(GRAPH, .finish = refuse, .otherwise = note), "x a first b r refused r");
}

static bool is_not_a_sum(void *context, const hlo_instruction *instruction)
{
    (void)context;
    return instruction->opcode != HLO_ADD;
}

TEST(a_walk_can_leave_out_a_branch)
{
    ck_assert_str_eq(WALK(GRAPH, .otherwise = note, .wants = is_not_a_sum), "x a r ");
}

TEST(a_cycle_is_reported_even_if_nothing_reads_it)
{
    const hlo_module *module = test_parse(GRAPH);
    hlo_set_operand(test_find(module, "stray"), 0, test_find(module, "stray"));
    ck_assert_str_eq(walk(module, &(hlo_visitor){.otherwise = note, .visits_unreachable = true}),
                     "x a first b r there is a cycle: stray depends on itself");

    hlo_add_control_dependency(test_find(module, "b"), test_find(module, "a"));
    ck_assert_str_eq(walk(module, &(hlo_visitor){.otherwise = note}),
                     "x there is a cycle: a depends on itself");
}

TEST(a_chain_may_be_deeper_than_the_machine_stack)
{
    enum { LENGTH = 200000 };
    hlo_module *module = test_parse("x = f32[] parameter(0)");
    hlo_computation *chain = module->entry;
    for (int i = 0; i < LENGTH; i++)
        chain->root =
            hlo_add_instruction(chain, HLO_NEGATE, chain->root->shape, &chain->root, 1, NULL);
    const hlo_instructions order = hlo_post_order(test_memory(), chain);
    ck_assert_int_eq(order.count, LENGTH + 1);
    ck_assert_ptr_eq(LAST(&order), chain->root);
    hlo_module_destroy(module);
}

static hlo_instruction *add_to_subtract(void *count, hlo_builder *builder, hlo_instruction *sum)
{
    ++*(int *)count;
    hlo_instruction *twice = hlo_add(builder, hlo_operand(sum, 1), hlo_operand(sum, 1));
    return hlo_subtract(builder, twice, hlo_operand(sum, 1));
}

TEST(a_replacement_takes_over_users_and_order_and_is_not_visited)
{
    hlo_module *module = test_parse("x = f32[] parameter(0)  first = f32[] abs(x)"
                                    "  dead = f32[] negate(x)"
                                    "  b = f32[] add(dead, x), control-predecessors={first}"
                                    "  ROOT r = f32[] sign(b)");
    diagnostic error = {0};
    bool changed = false;
    int count = 0;
    ck_assert(hlo_rewrite_module(module, &(hlo_rewriter){.on[HLO_ADD] = add_to_subtract}, &count,
                                 &changed, &error));
    ck_assert(changed && count == 1);
    test_assert_module(module, "x = f32[] parameter(0)  first = f32[] abs(x)  t = f32[] add(x, x)"
                               "  b = f32[] subtract(t, x), control-predecessors={first}"
                               "  ROOT r = f32[] sign(b)");
}

static hlo_instruction *widen(void *context, hlo_builder *builder, hlo_instruction *instruction)
{
    (void)context;
    return hlo_convert(builder, instruction, HLO_F64);
}

TEST(a_replacement_must_keep_the_shape)
{
    hlo_module *module = test_parse(GRAPH);
    diagnostic error = {0};
    bool changed = false;
    ck_assert(
        hlo_rewrite_module(module, &(hlo_rewriter){.on[HLO_DOT] = widen}, NULL, &changed, &error));
    ck_assert(!changed);
    ck_assert(
        !hlo_rewrite_module(module, &(hlo_rewriter){.on_binary = widen}, NULL, &changed, &error));
    ck_assert_str_eq(error.message, "internal error, at add: a rule replaced add of shape f32[] by "
                                    "convert of shape f64[]; please report this, with the module");
}

static hlo_instruction *keep(void *context, hlo_builder *builder, hlo_instruction *instruction)
{
    (void)context, (void)builder, (void)instruction;
    return NULL;
}

/* The post-order, and then a rewrite, which leaves the computation remembering it. */
static const char *order_before_rewriting(hlo_computation *computation)
{
    text names = {.memory = test_memory()};
    const hlo_instructions order = hlo_post_order(test_memory(), computation);
    FOR_EACH (each, &order)
        text_format(&names, "%s ", (*each)->name);
    bool changed = false;
    ck_assert(hlo_rewrite(computation, &(hlo_rewriter){.otherwise = keep}, NULL, &changed,
                          &(diagnostic){0}));
    return text_string(&names);
}

TEST(a_remembered_order_gives_way_to_every_change)
{
    hlo_computation *entry = test_parse("a = f32[] constant(1)  b = f32[] constant(2)"
                                        "  c = f32[] constant(3)  ROOT r = f32[] add(a, b)")
                                 ->entry;
    hlo_instruction *a = entry->first, *b = a->next, *c = b->next, *r = entry->root;
    ck_assert_str_eq(order_before_rewriting(entry), "c a b r ");
    ck_assert_str_eq(order_before_rewriting(entry), "c a b r ");
    hlo_set_operand(r, 0, c);
    ck_assert_str_eq(order_before_rewriting(entry), "a c b r ");
    hlo_add_control_dependency(b, a);
    ck_assert_str_eq(order_before_rewriting(entry), "b a c r ");
    hlo_drop_control_dependencies(a);
    ck_assert_str_eq(order_before_rewriting(entry), "a c b r ");
    entry->root = a;
    ck_assert_str_eq(order_before_rewriting(entry), "c b r a ");
    hlo_remove_instruction(r);
    ck_assert_str_eq(order_before_rewriting(entry), "b c a ");
    hlo_add_instruction(entry, HLO_CONSTANT, a->shape, NULL, 0, a->attributes)->name = "d";
    ck_assert_str_eq(order_before_rewriting(entry), "b c d a ");
}
