#include "tools/command.h"

#include "base/activity.h"
#include "base/pages.h"
#include "config.h"
#include "tools/files.h"
#include "tools/options.h"
#include "tools/progress.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HUGE_HEAP_BYTES = 28 << 20 };

static const char *command_name = PACKAGE_NAME;

/* There may be no memory to spare, and other threads may be running. */
static _Noreturn void exit_saying(const diagnostic *error)
{
    discard_outputs();
    progress_clear();
    fprintf(stderr, "%s: error: %s\n%s", error->place[0] ? error->place : command_name,
            error->message, error->excerpt);
    _exit(EXIT_BAD_INPUT);
}

static void exit_on_no_memory(void)
{
    exit_saying(&(diagnostic){.message = "out of memory"});
}

void exit_on_internal_error(const char *reason)
{
    diagnostic error = {0};
    diagnose_internal(&error, NOWHERE, "%s", reason);
    exit_saying(&error);
}

static void discard_and_die(int number)
{
    discard_outputs();
    signal(number, SIG_DFL);
    raise(number);
}

/* Outside a pass, the code may be a driver's or the application's, and the signal takes its course.
 */
static void exit_on_crash(int number)
{
    if (current_activity.pass)
        exit_on_internal_error(strsignal(number));
    discard_and_die(number);
}

/* On a stack of its own, in case the main thread's has overflowed. A sanitiser's handlers stay. */
static void catch_crashes(void)
{
    static const int crashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    static char stack[1 << 16];
    struct sigaction before;
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        if (sigaction(crashes[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(crashes[i],
                      &(struct sigaction){.sa_handler = exit_on_crash, .sa_flags = SA_ONSTACK},
                      NULL);
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && present.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
}

static void prepare_for_the_worst(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
    base_out_of_memory = exit_on_no_memory;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (signal(endings[i], discard_and_die) == SIG_IGN)
            signal(endings[i], SIG_IGN);
    catch_crashes();
    signal(SIGXFSZ, SIG_IGN); /* so that a file over the size limit is a failed write */
}

bool print_text(const text *contents, diagnostic *error)
{
    progress_clear();
    struct stat status;
    TRY(fstat(STDOUT_FILENO, &status) != 0 || check_not_input(&status, "standard output", error));
    fwrite(text_string(contents), 1, contents->length, stdout);
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           diagnose(error, NOWHERE, "cannot write standard output: %s", strerror(errno));
}

static void print_notes(void *line, const char *lines)
{
    (void)line;
    progress_clear();
    const bool has_place = strncmp(lines, "warning: ", strlen("warning: ")) != 0;
    fprintf(stderr, "%s%s%s", has_place ? "" : command_name, has_place ? "" : ": ", lines);
}

static void show_progress(void *line, const char *words)
{
    (void)line;
    progress_say("%s", words);
}

/* Dumps are written at once: they are most wanted when the compilation fails. */
static bool write_dump(void *line, const char *name, const char *contents, diagnostic *error)
{
    const char *folder = ((const command_line *)line)->dump_folder;
    arena *scratch = arena_create();
    const bool succeeded = make_folder(scratch, folder, error) &&
                           replace_file(arena_format(scratch, "%s/%s", folder, name), contents,
                                        strlen(contents), error);
    arena_destroy(scratch);
    return succeeded;
}

observer command_observer(const command_line *line)
{
    return (observer){.context = (void *)line,
                      .notes = print_notes,
                      .progress = show_progress,
                      .times = line->time_passes ? print_notes : NULL,
                      .dump = line->dump_folder ? write_dump : NULL};
}

static bool print_help(arena *memory, const command *self, const command_line *line,
                       diagnostic *error)
{
    text out = {.memory = memory};
    if (line->help) {
        text_format(&out, "Usage: %s %s\n\n%s\nA MODULE of - is standard input.\n\n", self->name,
                    self->usage, self->summary);
        describe_options(self->kind, &out);
        text_append(&out, "\nExit status: 0, 1 for bad input or a failed run, 2 for bad usage.\n");
    } else if (line->version) {
        text_format(&out, "%s " PACKAGE_VERSION "\n", self->name);
    } else {
        describe_passes(&out);
    }
    return print_text(&out, error);
}

static int run_command(arena *memory, const command *self, int word_count, char **words,
                       diagnostic *error)
{
    command_line line = {0};
    if (!parse_command_line(memory, self->kind, word_count, words, &line, error))
        return EXIT_BAD_USAGE;
    if (line.help || line.version || line.list_passes)
        return print_help(memory, self, &line, error) ? 0 : EXIT_BAD_INPUT;
    if (line.modules.count == 0)
        diagnose(error, NOWHERE, "no module was given");
    if (line.modules.count > 1 && self->kind != COMPILE_COMMAND)
        diagnose(error, NOWHERE, "there are two modules, %s and %s", line.modules.items[0],
                 line.modules.items[1]);
    if (error->failed || (self->check && !self->check(memory, &line, error)))
        return EXIT_BAD_USAGE;
    if (!line.time_passes)
        progress_enable();
    return self->run(memory, &line, error) && commit_outputs(error) ? 0 : EXIT_BAD_INPUT;
}

int command_main(const command *self, int argument_count, char **arguments)
{
    command_name = self->name;
    prepare_for_the_worst();
    pages_prepare_process();
    void *small_pages = pages_reserve_huge(HUGE_HEAP_BYTES);
    arena *memory = arena_create();
    diagnostic error = {0};
    const int status = run_command(memory, self, argument_count - 1, arguments + 1, &error);
    discard_outputs();
    progress_clear();
    if (status != 0) {
        text message = {.memory = memory};
        diagnostic_render(&error, self->name, &message);
        if (status == EXIT_BAD_USAGE)
            text_format(&message, "Usage: %s %s\nSee %s --help.\n", self->name, self->usage,
                        self->name);
        fputs(text_string(&message), stderr);
    }
    arena_destroy(memory);
    free(small_pages);
    return status;
}
