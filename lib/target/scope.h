/* A scope is who runs a kernel, and with what budget. A kernel with a launch of its own has the
 * whole GPU. One inside a persistent kernel has that kernel's grid, one of its blocks, or one
 * thread. */
#pragma once

#include "target/device.h"

/* From the widest to the narrowest. */
typedef enum { SCOPE_LAUNCH, SCOPE_GRID, SCOPE_BLOCK, SCOPE_THREAD } scope_level;

typedef struct {
    scope_level level;
    const device_model *target;
    unsigned features;   /* those of the target that a kernel may use here */
    int multiprocessors; /* that its blocks are spread over */
    int shared_bytes;    /* that one of its blocks may have */
} kernel_scope;

/* The rest of a persistent block's shared memory holds its arrays. */
enum { BLOCK_SCOPE_SHARED_BYTES = 16384 };

kernel_scope scope_of(const device_model *target, scope_level level);

static inline bool scope_has(const kernel_scope *scope, device_feature feature)
{
    return scope->features & feature;
}

static inline bool scope_is_wider(scope_level level, scope_level other)
{
    return level < other;
}

static inline scope_level wider_scope(scope_level a, scope_level b)
{
    return scope_is_wider(a, b) ? a : b;
}

static inline scope_level narrower_scope(scope_level a, scope_level b)
{
    return scope_is_wider(a, b) ? b : a;
}

/* Is the kernel inside a persistent one? */
static inline bool scope_is_nested(const kernel_scope *scope)
{
    return scope->level != SCOPE_LAUNCH;
}
