#include "run/timeline.h"

#include "base/json.h"

#include <math.h>

/* Launches that overlap go on different tracks. */
void timeline_print(const timeline *launches, const char *title, text *out)
{
    VECTOR(long long) track_ends = {0};
    double origin = INFINITY;
    FOR_EACH (launch, launches)
        origin = fmin(origin, launch->start);
    json_t *trace = owned_json(out->memory, json_object());
    json_t *events = put_member(trace, "traceEvents", json_array());
    put_item(events, json_pack("{ss si ss s{ss}}", "ph", "M", "pid", 1, "name", "process_name",
                               "args", "name", title));
    FOR_EACH (launch, launches) {
        const long long start = llround(1e9 * (launch->start - origin));
        const long long end = llround(1e9 * (launch->start + launch->seconds - origin));
        int track = 0;
        while (track < track_ends.count && track_ends.items[track] > start)
            track++;
        if (track == track_ends.count)
            PUSH(out->memory, &track_ends, 0);
        track_ends.items[track] = end;
        json_t *event =
            put_item(events, json_pack("{ss si si ss sf sf}", "ph", "X", "pid", 1, "tid", track + 1,
                                       "name", launch->name, "ts", 1e-3 * (double)start, "dur",
                                       1e-3 * (double)(end - start)));
        if (launch->bound)
            put_member(event, "args", json_pack("{ss}", "bound", launch->bound));
    }
    print_json(trace, JSON_REAL_PRECISION(13), out);
}
