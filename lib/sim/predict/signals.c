#include "sim/predict/signals.h"

static uint32_t word_at(sampling *s, const warp *w, uint64_t address)
{
    uint32_t *first = &s->word_buckets[(mix(0, address) >> 32) % WORD_BUCKETS];
    for (uint32_t i = *first; i; i = s->words.items[i].next)
        if (s->words.items[i].address == address)
            return i;
    if (!s->words.count)
        ADD(w->cluster->worker, &s->words, (signal_word){0});
    ADD(w->cluster->worker, &s->words, (signal_word){address, .next = *first});
    return *first = s->words.count - 1;
}

/* A barrier's word is updated for the next meeting while some blocks have yet to see the last one
 * end. They do not wait for that. A warp that has updated a word, polled it and now updates it
 * again shows where a meeting ended. */
void signal_trace(sampling *s, const warp *w, uint64_t address, access_kind kind, bool is_used,
                  event *e)
{
    const uint32_t number = word_at(s, w, address);
    signal_word *signalled = &s->words.items[number];
    warp_trace *own = &w->cluster->watch.sample->warps[w->number];
    const bool has_updated = own->updated_word == number;
    const bool was_in_ended_meeting = has_updated && own->update <= signalled->ended;
    e->gate = number;
    if (kind == ACCESS_READ) {
        e->flags |= EVENT_OF_WORD | EVENT_AWAITS;
        e->updates = was_in_ended_meeting ? signalled->ended : signalled->updates;
        own->has_polled_update |= has_updated;
        return;
    }
    if (has_updated && own->has_polled_update && !was_in_ended_meeting)
        signalled->ended = signalled->updates;
    e->flags |= EVENT_OF_WORD | EVENT_SIGNALS | (is_used ? EVENT_AWAITS : 0);
    e->updates = own->update = ++signalled->updates;
    own->updated_word = number;
    own->has_polled_update = false;
}
