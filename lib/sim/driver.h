/* What the driver's entry points share. Work is done when it is submitted, under one lock, so
 * every stream is always idle; only what NCCL receives comes later (arrival.h). */
#pragma once

#include "sim/api_graph.h"
#include "sim/program.h"

/* A device's primary context, which is its only one. */
struct context {
    int retained;
    CUresult fault; /* as on a GPU, a faulty kernel spoils the context until it is reset */
    char *fault_reason;
    module *modules;
};

extern struct context contexts[];

/* That of the thread's current context, or 0 if it has none. */
int current_device(void);
/* Is some context current, and not that device's? */
bool is_other_device(int device);
/* Refuses `what`, which belongs to that device, if another's context is current. */
CUresult check_owner(int device, const char *what);
CUresult context_push(int device);
void context_pop(void);
void context_release(int device);

typedef enum { NEEDS_INITIALIZATION, NEEDS_CONTEXT } requirement;

int driver_lock(void);
void driver_unlock(int *held);
CUresult driver_start(void);
CUresult driver_check(requirement needed);
CUresult check_current_context(void);
/* These two fail when it is the turn of a failure that was asked for. */
CUresult injected_failure(void);
CUresult injected_shortage(void);
/* Keeps the reason for hlo2ptx_sim_last_error, and returns the code. */
CUresult refuse(CUresult code, const char *format, ...) __attribute__((format(printf, 2, 3)));
CUresult spoil_context(CUresult code, const char *reason);
CUresult out_of_host_memory(void);
CUresult check_version(int since, const char *call);

CUresult check_context(CUcontext context);
CUresult check_context_or_current(CUcontext context);
CUresult check_function(const kernel *wanted); /* that it is of some device */
CUresult check_stream(CUstream stream);
/* For a call that a capture forbids: in any mode, or unless the modes are relaxed. */
CUresult check_no_capture(bool any_mode, const char *call);

/* For a call that waits for all of the current device's work. */
CUresult streams_drain_all(void);
void streams_destroy_all(int device);
void graphs_destroy_all(int device);

#define TRY(call)                        \
    do {                                 \
        const CUresult result_ = (call); \
        if (result_)                     \
            return result_;              \
    } while (0)

#define REQUIRE_VALID(condition, ...)                             \
    do {                                                          \
        if (!(condition))                                         \
            return refuse(CUDA_ERROR_INVALID_VALUE, __VA_ARGS__); \
    } while (0)

#define REQUIRE_POINTER(name) REQUIRE_VALID(name, "%s: `" #name "` is NULL", __func__)

/* Until the function returns. */
#define HOLD_DRIVER_LOCK __attribute__((cleanup(driver_unlock), unused)) int held_ = driver_lock()

#define ENTER(needed) \
    HOLD_DRIVER_LOCK; \
    TRY(driver_check(needed))

#define ENTER_SINCE(version, needed) \
    ENTER(needed);                   \
    TRY(check_version(version, __func__))
