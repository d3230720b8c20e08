#include "compiler/cubin.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Files in memory, which the child inherits. However we end, none is left behind. */
enum { SOURCE_FILE, CUBIN_FILE, LOG_FILE, FILE_COUNT };

const char *toolkit_file(arena *memory, const char *name)
{
    const char *toolkit = getenv("CUDA_HOME");
    return arena_format(memory, "%s/%s", toolkit && *toolkit ? toolkit : "/usr/local/cuda", name);
}

/* Returns errno's value for a failure to start it. */
static int run_ptxas(arena *memory, char **words, int log, int *status)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    pid_t child;
    int reason = posix_spawnp(&child, "ptxas", &actions, NULL, words, environ);
    if (reason == ENOENT)
        reason =
            posix_spawn(&child, toolkit_file(memory, "bin/ptxas"), &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (reason == 0 && waitpid(child, status, 0) < 0)
        reason = errno == EINTR ? 0 : errno;
    return reason;
}

/* With a NUL after them; or none, if they cannot be read. */
static byte_span contents_of(arena *memory, int file)
{
    struct stat status;
    const size_t size = fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
    char *bytes = NEW_ARRAY(memory, char, size + 1);
    return (byte_span){bytes, pread(file, bytes, size, 0) == (ssize_t)size ? size : 0};
}

static bool assemble(arena *memory, const int *files, const text *ptx, const char *architecture,
                     byte_span *cubin, diagnostic *error)
{
    char *paths[FILE_COUNT];
    for (int i = 0; i < FILE_COUNT; i++) {
        if (files[i] < 0)
            return diagnose(error, NOWHERE, "cannot make a file for ptxas: %s", strerror(errno));
        paths[i] = arena_format(memory, "/proc/self/fd/%d", files[i]);
    }
    if (dprintf(files[SOURCE_FILE], "%s", text_string(ptx)) < 0)
        return diagnose(error, NOWHERE, "cannot write a file for ptxas: %s", strerror(errno));
    char *words[] = {"ptxas",           "-arch", (char *)architecture, paths[SOURCE_FILE], "-o",
                     paths[CUBIN_FILE], NULL};
    int status = 0;
    const int reason = run_ptxas(memory, words, files[LOG_FILE], &status);
    if (reason)
        return diagnose(error, NOWHERE,
                        "--cubin needs the CUDA toolkit's ptxas, which cannot be run (%s): put it "
                        "on PATH, or set CUDA_HOME",
                        strerror(reason));
    const byte_span result = contents_of(memory, files[status == 0 ? CUBIN_FILE : LOG_FILE]);
    if (status != 0 || result.size == 0)
        return diagnose(error, NOWHERE, "ptxas failed on the %s code: %.*s", architecture,
                        (int)strcspn(result.bytes, "\n"), (const char *)result.bytes);
    *cubin = result;
    return true;
}

bool assemble_cubin(arena *memory, const text *ptx, const char *architecture, byte_span *cubin,
                    diagnostic *error)
{
    int files[FILE_COUNT];
    for (int i = 0; i < FILE_COUNT; i++)
        files[i] = memfd_create("ptxas", 0);
    const bool succeeded = assemble(memory, files, ptx, architecture, cubin, error);
    for (int i = 0; i < FILE_COUNT; i++)
        if (files[i] >= 0)
            close(files[i]);
    return succeeded;
}
