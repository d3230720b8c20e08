/* Memory that is freed by lifetime: all that an arena gave out goes when the arena does. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct arena arena;

arena *arena_create(void);
void arena_destroy(arena *memory);       /* NULL is allowed */
size_t arena_bytes(const arena *memory); /* that it holds */

/* Zeroed memory for `count` objects, aligned for any type. Never NULL: see base/recovery.h. */
void *arena_allocate(arena *memory, size_t count, size_t size) __attribute__((returns_nonnull));

/* The same, but NULL when memory runs out. Use it where the input decides the size. */
void *arena_try_allocate(arena *memory, size_t count, size_t size);

void *arena_copy(arena *memory, const void *source, size_t count, size_t size);
char *arena_string(arena *memory, const char *characters, size_t length);
char *arena_format(arena *memory, const char *format, ...) __attribute__((format(printf, 2, 3)));
char *arena_vformat(arena *memory, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

#define NEW(memory, type) ((type *)arena_allocate(memory, 1, sizeof(type)))
#define NEW_ARRAY(memory, type, count) \
    ((type *)arena_allocate(memory, (size_t)(count), sizeof(type)))
#define COPY_ARRAY(memory, source, count) \
    arena_copy(memory, source, (size_t)(count), sizeof *(source))

/* Called when an allocation fails and nothing catches that. It must not return. A command sets it
 * to report and exit; the default aborts. */
extern void (*base_out_of_memory)(void);
