#include "run/timeline.h"

#include <math.h>

/* Launches that overlap go on different tracks. Names and bounds need no escapes. */
void timeline_print(const timeline *launches, const char *title, text *out)
{
    VECTOR(long long) track_ends = {0};
    double origin = INFINITY;
    FOR_EACH (launch, launches)
        origin = fmin(origin, launch->start);
    text_format(out,
                "{\"traceEvents\": [\n"
                "  {\"ph\": \"M\", \"pid\": 1, \"name\": \"process_name\", "
                "\"args\": {\"name\": \"%s\"}}",
                title);
    FOR_EACH (launch, launches) {
        const long long start = llround(1e9 * (launch->start - origin));
        const long long end = llround(1e9 * (launch->start + launch->seconds - origin));
        int track = 0;
        while (track < track_ends.count && track_ends.items[track] > start)
            track++;
        if (track == track_ends.count)
            PUSH(out->memory, &track_ends, 0);
        track_ends.items[track] = end;
        text_format(out,
                    ",\n  {\"ph\": \"X\", \"pid\": 1, \"tid\": %d, \"name\": \"%s\", "
                    "\"ts\": %.3f, \"dur\": %.3f",
                    track + 1, launch->name, 1e-3 * (double)start, 1e-3 * (double)(end - start));
        if (launch->bound)
            text_format(out, ", \"args\": {\"bound\": \"%s\"}", launch->bound);
        text_append(out, "}");
    }
    text_append(out, "\n]}\n");
}
