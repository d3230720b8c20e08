/* A command whose pass goes wrong says which, and where, and asks for a report. */
#include "base/activity.h"
#include "hlo/visitor.h"
#include "parse/parse.h"
#include "tests/support/test.h"
#include "tools/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static hlo_instruction *crash(void *context, hlo_builder *builder, hlo_instruction *x)
{
    (void)context, (void)builder, (void)x;
    abort();
}

static hlo_instruction *build_nonsense(void *context, hlo_builder *builder, hlo_instruction *x)
{
    (void)context;
    return hlo_reshape(builder, x, HLO_LIST(5));
}

static hlo_instruction *change_shape(void *context, hlo_builder *builder, hlo_instruction *x)
{
    (void)context;
    return hlo_reshape(builder, x, HLO_LIST(2, 2));
}

static hlo_rule *const faults[] = {crash, build_nonsense, change_shape};
static hlo_rewriter faulty;

static bool run_faulty_pass(arena *memory, const command_line *line, diagnostic *error)
{
    (void)memory;
    static const char source[] = "x = f32[4] parameter(0)\nROOT y = f32[4] tanh(x)";
    hlo_module *module = parse_module(line->modules.items[0], source, strlen(source), error);
    begin_pass("faulty");
    return hlo_rewrite_module(module, &faulty, NULL, &(bool){false}, error);
}

TEST_EACH(an_internal_error_names_the_pass_and_the_instruction, faults)
{
    int channel[2], status;
    ck_assert_int_eq(pipe(channel), 0);
    if (fork() == 0) {
        dup2(channel[1], STDERR_FILENO);
        faulty.on[HLO_TANH] = faults[_i];
        const command self = {COMPILE_COMMAND, "hlo2ptx", .run = run_faulty_pass};
        _exit(command_main(&self, 2, (char *[]){"hlo2ptx", "m.hlo"}));
    }
    wait(&status);
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    char said[1024] = "";
    ck_assert_int_gt(read(channel[0], said, sizeof said - 1), 0);
    ck_assert_ptr_eq(strstr(said, "m.hlo:2:"), said);
    ck_assert_ptr_nonnull(strstr(said, "error: internal error in the pass 'faulty', at tanh: "));
    ck_assert_ptr_nonnull(
        strstr(said, "please report this, with the module\nROOT y = f32[4] tanh"));
}
