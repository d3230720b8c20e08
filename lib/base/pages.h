/* Huge pages for code and malloc. A short compilation spends a sixth of its time on faults
 * otherwise. These are hints to glibc and Linux: where they are not taken, nothing changes. */
#pragma once

#include <stddef.h>

/* For a command, as it starts: has its own file read in huge pages, and lets malloc keep a reserve.
 * A library never calls this, since the heap is then its application's. */
void pages_prepare_process(void);

/* Puts the calling thread's next `bytes` or so of allocations on huge pages. Returns what it took
 * up of the small ones before them, to be freed when the thread has done its work. In a process
 * that was not prepared, it does nothing and returns NULL. */
void *pages_reserve_huge(size_t bytes);
