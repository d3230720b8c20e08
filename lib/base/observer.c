#include "base/observer.h"

#include <stdio.h>
#include <time.h>

enum { LONGEST_MESSAGE = 1024 };

void observe_notes(const observer *self, const text *lines)
{
    if (self->notes && lines->length)
        self->notes(self->context, text_string(lines));
}

void observe_warning(const observer *self, const char *format, ...)
{
    if (!self->notes)
        return;
    char message[LONGEST_MESSAGE], line[sizeof message + sizeof "warning: \n"];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(line, sizeof line, "warning: %s\n", message);
    self->notes(self->context, line);
}

void observe_progress(const observer *self, const char *format, ...)
{
    if (!self->progress)
        return;
    char words[LONGEST_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    self->progress(self->context, words);
}

const char *printable(arena *memory, const char *words)
{
    char *copy = arena_format(memory, "%s", words);
    for (char *each = copy; *each; each++)
        if ((unsigned char)*each < ' ' || *each == '\177')
            *each = ' ';
    return copy;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
