/* The table of live handles, hashed by address. */
#include "sim/handle.h"

#include "sim/driver.h"

#include <stdlib.h>

static struct handle *buckets[512];
static size_t count;

static struct handle **bucket_of(const void *object)
{
    return &buckets[mix(0, (uintptr_t)object) % COUNT_OF(buckets)];
}

static struct handle **link_to(const void *object)
{
    struct handle **link = bucket_of(object);
    while (*link && *link != object)
        link = &(*link)->next;
    return link;
}

void *handle_create(handle_kind kind, size_t size)
{
    static uint64_t serial;
    struct handle *made = calloc(1, size);
    if (!made)
        return NULL;
    *made = (struct handle){*bucket_of(made), kind, current_device(), ++serial};
    count++;
    return *bucket_of(made) = made;
}

void handle_destroy(void *object)
{
    *link_to(object) = ((struct handle *)object)->next;
    count--;
    free(object);
}

bool handle_is(const void *object, handle_kind kind)
{
    const struct handle *found = *link_to(object);
    return found && found->kind == kind;
}

void *handle_next(const void *after, handle_kind kind)
{
    struct handle **bucket = after ? bucket_of(after) : buckets;
    for (struct handle *each = after ? ((const struct handle *)after)->next : *bucket;;
         each = *bucket) {
        for (; each; each = each->next)
            if (each->kind == kind)
                return each;
        if (!count || ++bucket == buckets + COUNT_OF(buckets))
            return NULL;
    }
}

void *handle_first_of(int device, handle_kind kind)
{
    EACH_HANDLE (struct handle, each, kind)
        if (each->device == device)
            return each;
    return NULL;
}

size_t handle_count(void)
{
    return count;
}
