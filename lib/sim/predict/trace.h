/* Records what warps do during a prediction. */
#pragma once

#include "sim/access.h"
#include "sim/allocation.h"

/* Takes the place of a probe's own function. */
execute_function execute_traced;

/* The instruction in hand signals a gate, which is made if it is 0, or waits for one. A barrier
 * keeps the gate of each phase. These do nothing in a cluster that is no sample. */
void trace_signal(const warp *w, uint32_t *gate);
void trace_await(const warp *w, uint32_t gate);

/* A tcgen05.mma of so many columns, or a tcgen05.cp of none, and what it reads of shared memory. */
void trace_tensor_core(const warp *w, int columns, int shared_bytes);

void trace_shared(const warp *w, const memory_access *a, lanes group, int extra_passes);
/* Also moves the data. */
void trace_global(warp *w, memory_access *a, lanes group, allocation *home);

/* For sampling.c. */
void trace_start(struct sampling *s, cluster *c);
bool trace_watches_early(const struct sampling *s, uint64_t number);
bool trace_has_short_clusters(const struct sampling *s); /* going by its samples */
