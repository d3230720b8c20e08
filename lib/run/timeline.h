/* --timeline: a run's launches in Chrome's trace format, which Perfetto opens. */
#pragma once

#include "base/text.h"
#include "base/vector.h"

typedef struct {
    const char *name;
    const char *bound; /* or NULL */
    double start, seconds;
} timed_launch;

typedef VECTOR(timed_launch) timeline;

/* The title says where the times come from. */
void timeline_print(const timeline *launches, const char *title, text *out);
