/* How library code is heard. It prints nothing, and tells an observer instead. */
#pragma once

#include "base/diagnostic.h"

/* Any of the functions may be NULL. */
typedef struct {
    void *context;

    /* Warnings and notes as whole lines, "PLACE: warning: MESSAGE" or, with no place,
     * "warning: MESSAGE". Any thread may call this one. */
    void (*notes)(void *context, const char *lines);

    /* A few words on the work that starts now. */
    void (*progress)(void *context, const char *words);

    /* Whole lines on where the compile time goes. */
    void (*times)(void *context, const char *lines);

    /* What a stage has made, with a name for a file to keep it in. A failure ends the work. */
    bool (*dump)(void *context, const char *name, const char *contents, diagnostic *error);
} observer;

void observe_notes(const observer *self, const text *lines);
void observe_warning(const observer *self, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void observe_progress(const observer *self, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Text from a file, with a space for each character that could steer a terminal. */
const char *printable(arena *memory, const char *words);

/* On a clock that never goes back. */
double seconds_now(void);
