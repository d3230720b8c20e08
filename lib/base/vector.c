#include "base/vector.h"

#include "base/recovery.h"

#include <limits.h>
#include <string.h>

void *vector_grow(arena *memory, const void *items, int *capacity, size_t item_size)
{
    const int old = *capacity;
    if (old > INT_MAX / 2)
        throw_out_of_memory();
    *capacity = old ? 2 * old : 2;
    void *grown = arena_allocate(memory, (size_t)*capacity, item_size);
    return old ? memcpy(grown, items, (size_t)old * item_size) : grown;
}
