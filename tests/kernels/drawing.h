/* HLO text that is drawn from a seed. MATRIX_SWEEP_START moves the seeds on, for a longer search
 * than `make check` has time for. */
#pragma once

#include "base/text.h"

#include <stdint.h>
#include <stdlib.h>

typedef struct {
    arena *memory;
    uint64_t state;
    text hlo;
} drawing;

static inline int below(drawing *draw, size_t count)
{
    draw->state = draw->state * 6364136223846793005 + 1442695040888963407;
    return (int)((draw->state >> 33) % count);
}

#define PICK(draw, ...) ((int[]){__VA_ARGS__}[below(draw, COUNT_OF(((int[]){__VA_ARGS__})))])

static inline drawing begin(int seed)
{
    const char *start = getenv("MATRIX_SWEEP_START");
    arena *memory = arena_create();
    drawing draw = {memory,
                    0x9e3779b97f4a7c15 * (uint64_t)(seed + (start ? strtol(start, NULL, 10) : 0)),
                    {.memory = memory}};
    text_append(&draw.hlo, "ENTRY e {\n");
    return draw;
}
