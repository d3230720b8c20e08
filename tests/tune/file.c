/* The tuning file. Users keep these, so version1.json must never be changed to suit the code. */
#include "compiler/tuned.h"
#include "tests/support/hlo.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define PRODUCT                                                       \
    "x = bf16[256,512] parameter(0)  w = bf16[512,256] parameter(1) " \
    "ROOT y = bf16[256,256] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}"

#define HEAD "{\"format\": \"hlo2ptx tuning\", \"version\": 1, \"machines\": [\n"
#define MACHINE(device, times, kernels)                                              \
    "{\"architecture\": \"sm_90a\", \"device\": \"" device "\", \"times\": \"" times \
    "\", \"kernels\": {\n" kernels "}}"
#define CHOICE(line) "\"KEY\": {\"configuration\": \"" line "\"}"

static void hear(void *heard, const char *lines)
{
    text_append(heard, lines);
}

/* The line that a file picks for PRODUCT. */
static const char *pick_with(const tuning_file *file, const char *device, const char *const *lines,
                             text *heard)
{
    const gpu_target *target = target_find("sm_90a");
    const kernel_scope scope = scope_of(target, SCOPE_LAUNCH);
    const observer listener = {.context = heard, .notes = hear};
    tuned_choices *choices = tuned_choices_create(test_memory(), file, device, &listener);
    const config_preference *preference = tuned_preference(choices, NULL);
    const int picked =
        preference->pick(preference->context, test_parse(PRODUCT)->entry, &scope, lines, 3);
    warn_of_unused_tuning(choices, &target, 1);
    return lines[picked];
}

#define STORED "gemm unit=mma tile=16x64x128 warps=1x4 stages=4"

/* What releases may offer for that file's kernel. It knows of split-k, and not of `later`. */
static const struct {
    const char *lines[3];
    int picked;
} releases[] = {
    {{"gemm", STORED " later=2", STORED}, 2},
    {{"gemm", STORED " later=2", STORED " later=1"}, 1},
    {{"gemm", STORED " split-k=2 later=1", STORED " later=1"}, 2},
    {{"gemm", "gemm later=x unit=mma tile=16x64x128 warps=1x4 stages=4", "gemm later=y"}, 1},
    {{"gemm", STORED " split-k=2", STORED "0"}, 0},
};

TEST_EACH(a_file_of_version_1_is_read_and_obeyed, releases)
{
    arena *memory = test_memory();
    diagnostic error = {0};
    const tuning_file *file = tuning_open(
        memory, arena_format(memory, "%s/tests/tune/version1.json", getenv("srcdir")), &error);
    ck_assert_msg(file && file->sections.count == 1, "%s", error.message);
    const tuning_machine machine = {"sm_90a", "H100 SXM", .is_predicted = true};
    const tuning_entry *entry =
        tuning_find(file, &machine, tuning_key(memory, test_parse(PRODUCT)->entry));
    ck_assert_msg(entry, "the canonical text has changed, and with it the keys of users' files");
    ck_assert(entry->is_checked);
    ck_assert_str_eq(entry->compiler, "0.1.0");
    ck_assert_double_eq_tol(entry->trials.items[0].seconds, 3.972e-6, 1e-12);
    text heard = {.memory = memory};
    ck_assert_str_eq(pick_with(file, NULL, releases[_i].lines, &heard),
                     releases[_i].lines[releases[_i].picked]);
    ck_assert_int_eq(heard.length > 0, releases[_i].picked == 0);
}

static const tuning_file *parsed(const char *json, diagnostic *error)
{
    text filled = {.memory = test_memory()};
    for (const char *key; (key = strstr(json, "KEY")); json = key + strlen("KEY"))
        text_format(&filled, "%.*s%s", (int)(key - json), json,
                    tuning_key(filled.memory, test_parse(PRODUCT)->entry));
    text_append(&filled, json);
    return tuning_parse(filled.memory, &(source_file){"t", filled.characters, filled.length},
                        error);
}

static const struct {
    const char *json, *device, *picked, *warning;
} choices[] = {
    {HEAD MACHINE("X", "measured", CHOICE("c")) "]}", NULL, "c", ""},
    {"\xef\xbb\xbf" HEAD MACHINE("X", "measured", CHOICE("c")) "]}\r\n", NULL, "c", ""},
    {HEAD MACHINE("X", "measured", CHOICE("c")) "], \"later\": [1]}", NULL, "c", ""},
    {HEAD MACHINE("X", "measured", CHOICE("d")) "]}", NULL, "a",
     "t:3:1: warning: 'd' is no longer"},
    {HEAD MACHINE("X", "measured", CHOICE("b") ",\n\"0\": {\"configuration\": \"c\"}") "]}", NULL,
     "b", "t:4:1: warning: 1 of the 2 entries"},
    {HEAD "]}", NULL, "a", "t: warning: it has nothing for sm_90a"},
    {HEAD MACHINE("X", "predicted", CHOICE("b")) "," MACHINE("Y", "measured", CHOICE("c")) "]}",
     "X", "c", ""},
    {HEAD MACHINE("X", "measured", CHOICE("b")) "," MACHINE("Y", "measured", CHOICE("c")) "]}", "Y",
     "c", ""},
    {HEAD MACHINE("X", "measured", CHOICE("b")) "," MACHINE("Y", "measured", CHOICE("c")) "]}",
     NULL, "b", "warning: the entries for Y give way to those for X"},
};

TEST_EACH(an_entry_is_obeyed_or_warned_of, choices)
{
    diagnostic error = {0};
    const tuning_file *file = parsed(choices[_i].json, &error);
    ck_assert_msg(file, "%s", error.message);
    text heard = {.memory = test_memory()};
    ck_assert_str_eq(pick_with(file, choices[_i].device, (const char *[]){"a", "b", "c"}, &heard),
                     choices[_i].picked);
    ck_assert_msg(*choices[_i].warning ? strstr(text_string(&heard), choices[_i].warning) != NULL
                                       : heard.length == 0,
                  "it said: %s", text_string(&heard));
}

static const struct {
    const char *json, *place, *words;
} damage[] = {
    {"", "t:1:1", "not valid JSON"},
    {HEAD "<<<<<<< HEAD\n]}", "t:2:1", "not valid JSON"},
    {HEAD "{\"architecture\": \"sm_9", "t:2:", "not valid JSON"},
    {HEAD MACHINE("X", "measured", CHOICE("a") ",\n" CHOICE("b")) "]}", "t:4:", "duplicate"},
    {"{\"model_type\": \"gpt2\"}", "t:1:1", "not a tuning file"},
    {"[]", "t:1:1", "not a tuning file"},
    {"{\"format\": \"hlo2ptx tuning\",\n\"version\": 2}", "t:2:1", "of version 2"},
    {"{\"format\": \"hlo2ptx tuning\",\n\"version\": \"1\"}", "t:2:1", "a whole number"},
    {HEAD MACHINE("X", "guessed", "") "]}", "t:2:", "\"times\" must be"},
    {HEAD MACHINE("X", "measured", "\"0\": {}") "]}", "t:3:", "\"configuration\" is missing"},
    {HEAD MACHINE("X", "measured", CHOICE("a") ", \"0\": {\n\"configuration\": 3}") "]}", "t:4:1",
     "must be a string"},
    {HEAD MACHINE("X", "measured",
                  "\"0\": {\"configuration\": \"a\", \"microseconds\": {\n\"a\": -1}}") "]}",
     "t:4:1", "a time, or null"},
};

TEST_EACH(damage_is_a_located_error, damage)
{
    diagnostic error = {0};
    ck_assert_ptr_null(parsed(damage[_i].json, &error));
    ck_assert_msg(strstr(error.place, damage[_i].place) && strstr(error.message, damage[_i].words),
                  "%s: %s", error.place, error.message);
}

TEST(what_is_recorded_is_read_back)
{
    char path[] = "tuning-XXXXXX";
    close(mkstemp(path));
    const tuning_machine machines[] = {{"sm_80", "A \"quoted\" GPU"}, {"sm_90a", "Another"}};
    tuning_entry entry = {.key = "0", .chosen = "a", .summary = "f32[]", .compiler = "1"};
    PUSH(test_memory(), &entry.trials, (tuning_trial){"a", 1234.567e-6});
    diagnostic error = {0};
    tuning_record(path, &machines[0], &entry, &error);
    tuning_record(path, &machines[1], &entry, &error);
    PUSH(test_memory(), &entry.trials, (tuning_trial){"b", INFINITY});
    tuning_record(path, &machines[0], &entry, &error);
    const tuning_file *file = tuning_open(test_memory(), path, &error);
    unlink(path);
    ck_assert_msg(!error.failed, "%s", error.message);
    const tuning_entry *read = tuning_find(file, &machines[0], "0");
    ck_assert_double_eq_tol(read->trials.items[0].seconds, 1234.567e-6, 1e-15);
    ck_assert_double_infinite(read->trials.items[1].seconds);
    ck_assert_int_eq(tuning_find(file, &machines[1], "0")->trials.count, 1);
}
