#include "base/activity.h"

_Thread_local activity current_activity;

activity begin_pass(const char *name)
{
    const activity before = current_activity;
    current_activity = (activity){name};
    return before;
}

activity begin_instruction(const char *name, location where)
{
    const activity before = current_activity;
    current_activity = (activity){before.pass, name, where};
    return before;
}

/* The reason is cut short, so that the request always fits. */
bool blame_compiler(diagnostic *error)
{
    const activity now = current_activity;
    const diagnostic plain = *error;
    error->failed = false;
    diagnose(error, plain.place[0] ? NOWHERE : now.where, "internal error");
    error->is_internal = true;
    if (now.pass)
        diagnostic_append(error, " in the pass '%s'", now.pass);
    if (now.instruction)
        diagnostic_append(error, ", at %.100s", now.instruction);
    return diagnostic_append(error, ": %.700s; please report this, with the module", plain.message);
}

bool diagnose_internal(diagnostic *error, location where, const char *format, ...)
{
    TRY(!error->failed);
    va_list arguments;
    va_start(arguments, format);
    vdiagnose(error, where, format, arguments);
    va_end(arguments);
    return blame_compiler(error);
}
