/* Errors. A function that can fail returns false or NULL and leaves the reason in a `diagnostic`,
 * which keeps the first one: later errors are usually its echoes. */
#pragma once

#include "base/text.h"

#include <stdbool.h>

/* Returns false from a function that answers a question, if a condition for "yes" does not hold. */
#define REQUIRE(condition) TRY(condition)

/* Passes on an error, which the callee has left in a diagnostic. */
#define TRY(succeeded)    \
    do {                  \
        if (!(succeeded)) \
            return false; \
    } while (0)

typedef struct {
    const char *name;
    const char *characters; /* ends in NUL */
    size_t length;
} source_file;

/* A place in a source file, or nowhere if `file` is NULL. */
typedef struct {
    const source_file *file;
    size_t offset;
} location;

#define NOWHERE ((location){0})

/* A zeroed diagnostic holds no error. It owns no memory, and outlives the source it quotes. */
typedef struct {
    bool failed;
    bool is_internal; /* a fault of the compiler's, and not of its input */
    char place[512];  /* "file:line:column", or empty */
    char message[1024];
    char excerpt[512]; /* the source line and a caret under it, or empty */
} diagnostic;

/* Records an error unless there is one already. Returns false, for `return diagnose(...)`. */
bool diagnose(diagnostic *error, location where, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool vdiagnose(diagnostic *error, location where, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/* Adds to the end of the recorded message. Returns false. */
bool diagnostic_append(diagnostic *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* "place: error: message", then the excerpt. `program` stands in for a missing place. */
void diagnostic_render(const diagnostic *error, const char *program, text *out);
