#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local error_message last_error;

const char *hlo2ptx_last_error(void)
{
    return last_error.text;
}

error_message hlo2ptx_keep_error(void)
{
    return last_error;
}

void hlo2ptx_restore_error(const error_message *kept)
{
    last_error = *kept;
}

hlo2ptx_status hlo2ptx_fail(hlo2ptx_status status, const char *format, ...)
{
    char message[sizeof last_error];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error.text, message, strlen(message) + 1);
    return status;
}

hlo2ptx_status hlo2ptx_fail_for_memory(void)
{
    return hlo2ptx_fail(HLO2PTX_OUT_OF_MEMORY, "out of host memory");
}

void hlo2ptx_log(const hlo2ptx_options *options, hlo2ptx_log_level level, const char *format, ...)
{
    if (!options->log)
        return;
    char message[sizeof last_error];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    options->log(options->user, level, message);
}
