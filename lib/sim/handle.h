/* The driver's objects that an application holds by pointer. Each starts with a `struct handle`,
 * and is registered, so that a stale or mistaken pointer is refused without being followed. */
#pragma once

#include "sim/api.h"

#include <stdbool.h>

typedef enum {
    HANDLE_STREAM,
    HANDLE_EVENT,
    HANDLE_GRAPH,
    HANDLE_NODE,
    HANDLE_EXECUTABLE,
    HANDLE_HOST_MEMORY,
    HANDLE_COMMUNICATOR,
} handle_kind;

struct handle {
    struct handle *next;
    handle_kind kind;
    int device;      /* the current one when it was made */
    uint64_t serial; /* never that of another handle */
};

/* A zeroed object of that size, or NULL. */
void *handle_create(handle_kind kind, size_t size);
void handle_destroy(void *object);
bool handle_is(const void *object, handle_kind kind);
/* The first object of a kind if `after` is NULL, or else the next; NULL at the end. */
void *handle_next(const void *after, handle_kind kind);
void *handle_first_of(int device, handle_kind kind);
size_t handle_count(void);

#define EACH_HANDLE(type, each, kind) \
    for (type *each = handle_next(NULL, kind); each; each = handle_next(each, kind))
