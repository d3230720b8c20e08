#include "base/arena.h"

#include "base/activity.h"
#include "base/recovery.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NEARBY_BYTES = 944 }; /* an arena then fits the sizes that malloc recycles fastest */
enum { FIRST_CHUNK_BYTES = 4 << 10, LARGEST_CHUNK_BYTES = 1 << 20 };

typedef struct chunk {
    struct chunk *next;
    alignas(max_align_t) char bytes[];
} chunk;

typedef struct cleanup {
    struct cleanup *next;
    void (*release)(void *resource);
    void *resource;
} cleanup;

struct arena {
    arena *older, **link; /* in the list of a catch that is in force, if `link` is not NULL */
    cleanup *cleanups;
    chunk *chunks;
    char *next;
    size_t left;
    size_t chunk_bytes;
    size_t held_bytes;
    alignas(max_align_t) char nearby[NEARBY_BYTES]; /* all that most scratch arenas need */
};

void (*base_out_of_memory)(void) = abort;

typedef struct catcher {
    jmp_buf landing;
    arena *newest; /* of those that were made under it and are still there */
    struct catcher *outer;
} catcher;

static _Thread_local catcher *innermost;

void throw_out_of_memory(void)
{
    if (innermost)
        longjmp(innermost->landing, 1);
    base_out_of_memory();
    abort();
}

static void *must_exist(void *allocation)
{
    if (!allocation)
        throw_out_of_memory();
    return allocation;
}

static void enlist(arena *memory)
{
    if (!innermost)
        return;
    memory->older = innermost->newest;
    if (memory->older)
        memory->older->link = &memory->older;
    memory->link = &innermost->newest;
    innermost->newest = memory;
}

static void delist(arena *memory)
{
    if (!memory->link)
        return;
    *memory->link = memory->older;
    if (memory->older)
        memory->older->link = memory->link;
    memory->link = NULL;
}

static bool finishes(catcher *own, bool (*work)(void *context), void *context, bool *succeeded)
{
    if (setjmp(own->landing))
        return false;
    *succeeded = work(context);
    return true;
}

bool catch_out_of_memory(bool (*work)(void *context), void *context, bool *ran_out,
                         diagnostic *error)
{
    const activity before = current_activity;
    catcher own = {.outer = innermost};
    innermost = &own;
    bool succeeded = false;
    *ran_out = !finishes(&own, work, context, &succeeded);
    innermost = own.outer;
    current_activity = before;
    while (own.newest) {
        arena *made = own.newest;
        delist(made);
        (*ran_out ? arena_destroy : enlist)(made);
    }
    return *ran_out ? diagnose(error, NOWHERE, "out of memory") : succeeded;
}

arena *arena_create(void)
{
    arena *memory = must_exist(malloc(sizeof *memory));
    *memory =
        (arena){.next = memory->nearby, .left = NEARBY_BYTES, .chunk_bytes = FIRST_CHUNK_BYTES};
    enlist(memory);
    return memory;
}

void arena_on_destroy(arena *memory, void (*release)(void *resource), void *resource)
{
    cleanup *added = arena_try_allocate(memory, 1, sizeof *added);
    if (!added)
        release(resource);
    *(cleanup *)must_exist(added) =
        (cleanup){.next = memory->cleanups, .release = release, .resource = resource};
    memory->cleanups = added;
}

static void destroy_child(void *child)
{
    arena_destroy(child);
}

void arena_adopt(arena *parent, arena *child)
{
    delist(child);
    arena_on_destroy(parent, destroy_child, child);
}

void arena_destroy(arena *memory)
{
    if (!memory)
        return;
    delist(memory);
    for (const cleanup *each = memory->cleanups; each; each = each->next)
        each->release(each->resource);
    for (chunk *each = memory->chunks, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    free(memory);
}

static char *add_chunk(arena *memory, size_t bytes)
{
    chunk *added = calloc(1, sizeof *added + bytes);
    if (!added)
        return NULL;
    added->next = memory->chunks;
    memory->chunks = added;
    memory->held_bytes += sizeof *added + bytes;
    return added->bytes;
}

size_t arena_bytes(const arena *memory)
{
    return memory->held_bytes;
}

void *arena_try_allocate(arena *memory, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        return NULL;
#ifdef ARENA_CHECKS_BOUNDS /* a chunk for each request, whose end a sanitizer then guards */
    return add_chunk(memory, bytes);
#endif
    const size_t unit = alignof(max_align_t);
    bytes = bytes ? (bytes + unit - 1) / unit * unit : unit;

    /* A large request gets a chunk of its own, so that the current one is not abandoned. */
    if (bytes > memory->left && bytes > memory->chunk_bytes / 4)
        return add_chunk(memory, bytes);
    if (bytes > memory->left) {
        char *fresh = add_chunk(memory, memory->chunk_bytes);
        if (!fresh)
            return NULL;
        memory->next = fresh;
        memory->left = memory->chunk_bytes;
        if (memory->chunk_bytes < LARGEST_CHUNK_BYTES)
            memory->chunk_bytes *= 2;
    }
    char *result = memory->next;
    memory->next += bytes;
    memory->left -= bytes;
    return result;
}

void *arena_allocate(arena *memory, size_t count, size_t size)
{
    return must_exist(arena_try_allocate(memory, count, size));
}

void *arena_copy(arena *memory, const void *source, size_t count, size_t size)
{
    void *copy = arena_allocate(memory, count, size);
    return count ? memcpy(copy, source, count * size) : copy;
}

char *arena_string(arena *memory, const char *characters, size_t length)
{
    char *copy = arena_allocate(memory, length + 1, 1);
    return length ? memcpy(copy, characters, length) : copy;
}

char *arena_vformat(arena *memory, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *result = arena_allocate(memory, size, 1);
    vsnprintf(result, size, format, arguments);
    return result;
}

char *arena_format(arena *memory, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *result = arena_vformat(memory, format, arguments);
    va_end(arguments);
    return result;
}
