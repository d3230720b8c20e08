/* Barriers in shared memory, which count arrivals and the bytes of asynchronous copies. */
#pragma once

#include "sim/transfer.h"

/* Makes the barrier at a shared address wait for a write that the lane has begun. The write ends
 * only when a thread waits for the phase, and nothing else is left for the phase to wait for. */
void mbarrier_attach(warp *w, int lane, uint64_t address, const shared_pieces *written);
/* Arrives on behalf of the warp's tensor engine, for all that it has been given so far. */
void mbarrier_commit(warp *w, int lane, uint64_t address);

/* A try_wait sleeps until its barrier changes. This wakes all that sleep in a cluster where nothing
 * else can run, to return false. Returns whether there were any. */
bool mbarriers_time_out(cluster *c);
/* Faults with the state of the barrier that the warp last waited for in vain, if there is one. */
void mbarrier_report_deadlock(warp *w);
/* The warp was the last of its block. */
void mbarriers_note_exit(warp *w);
void mbarriers_destroy(block *b);
