#include "base/pages.h"

#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20, LARGEST_HEAP_BLOCK_BYTES = 32 << 20 };

extern char etext; /* the end of the program's code, from the linker */

static bool owns_the_heap;

void pages_prepare_process(void)
{
    owns_the_heap = true;
    const uintptr_t start = getauxval(AT_PHDR) & -getauxval(AT_PAGESZ);
    madvise((void *)start, (uintptr_t)&etext - start, MADV_HUGEPAGE);
#ifdef M_MMAP_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_HEAP_BLOCK_BYTES);
#endif
}

/* A large block comes from the end of the heap. When it shrinks, the rest is the end again. */
void *pages_reserve_huge(size_t bytes)
{
    char *block = owns_the_heap ? malloc(HUGE_PAGE_BYTES + bytes) : NULL;
    if (!block)
        return NULL;
    const size_t unaligned = HUGE_PAGE_BYTES - (uintptr_t)block % HUGE_PAGE_BYTES;
    madvise(block + unaligned, bytes, MADV_HUGEPAGE);
    char *shrunk = realloc(block, unaligned);
    return shrunk ? shrunk : block;
}
