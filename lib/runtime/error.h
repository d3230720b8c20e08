/* The message behind a status, which is kept for each thread. */
#pragma once

#include <hlo2ptx/runtime.h>

/* The runtime's own functions stay out of the shared library's exports. They keep the prefix,
 * since the static library cannot hide them. */
#define INTERNAL __attribute__((visibility("hidden")))

#define PROPAGATE(call)                      \
    do {                                     \
        const hlo2ptx_status failed_ = call; \
        if (failed_ != HLO2PTX_OK)           \
            return failed_;                  \
    } while (0)

/* Sets the thread's message and returns `status`. The old message may be among the arguments. */
INTERNAL hlo2ptx_status hlo2ptx_fail(hlo2ptx_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
INTERNAL hlo2ptx_status hlo2ptx_fail_for_memory(void);

/* For work whose own failures must not replace the thread's message. */
typedef struct {
    char text[1024];
} error_message;
INTERNAL error_message hlo2ptx_keep_error(void);
INTERNAL void hlo2ptx_restore_error(const error_message *kept);

/* Tells the application's log, if it has one. */
INTERNAL void hlo2ptx_log(const hlo2ptx_options *options, hlo2ptx_log_level level,
                          const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Every status passes through this on its way to the application, so that a failure is logged. */
static inline hlo2ptx_status hlo2ptx_report(const hlo2ptx_options *options, hlo2ptx_status status)
{
    if (status != HLO2PTX_OK)
        hlo2ptx_log(options, HLO2PTX_LOG_ERROR, "%s", hlo2ptx_last_error());
    return status;
}
