/* --rerun: the ways in which an application runs a program after its first run. */
#pragma once

#include "run/loaded.h"

typedef enum {
    RERUN_AGAIN,    /* on the same arrays, with whatever the run before left in the workspace */
    RERUN_MOVED,    /* on arrays at other addresses */
    RERUN_CAPTURED, /* as part of the application's own graph */
    RERUN_COUNT,
} rerun_kind;

extern const char *const rerun_names[RERUN_COUNT];

/* Spoils all the arrays, so that no result is left over. The parameters must be written anew. */
bool rerun_prepare(const loaded_program *self, rerun_kind kind);
/* Runs once and waits. */
bool rerun(const loaded_program *self, rerun_kind kind);
