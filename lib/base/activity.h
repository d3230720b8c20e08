/* What this thread is working on, so that an internal error can say, even if it is a crash. */
#pragma once

#include "base/diagnostic.h"

/* All NULL outside a pass. Whoever changes it puts it back, since it points into a module. */
typedef struct {
    const char *pass;
    const char *instruction; /* its opcode, or the name of a kernel; or NULL */
    location where;
} activity;

extern _Thread_local activity current_activity;

/* Each returns what there was before. */
activity begin_pass(const char *name);
activity begin_instruction(const char *name, location where);

/* Rewords the recorded error as a fault of ours, which the user is asked to report. One that has no
 * place gets the current instruction's. Returns false. */
bool blame_compiler(diagnostic *error);

/* Records such an error, unless there is one already. Returns false. */
bool diagnose_internal(diagnostic *error, location where, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
