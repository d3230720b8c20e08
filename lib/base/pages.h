/* Huge pages for malloc. A short compilation spends a tenth of its time on page faults otherwise.
 * These are hints to glibc and Linux: where they are not taken, nothing changes. */
#pragma once

#include <stddef.h>

/* For a command: lets malloc keep what is freed, and take blocks of any reserve from its heaps. */
void pages_keep_heaps(void);

/* Puts the calling thread's next `bytes` or so of allocations on huge pages. Returns what it took
 * up of the small ones before them, to be freed when the thread has done its work. */
void *pages_reserve_huge(size_t bytes);
