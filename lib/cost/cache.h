/* What L2 holds from one launch to the next: arrays, of which the least recently used go first. */
#pragma once

#include "base/vector.h"
#include "target/machine.h"

#include <stdbool.h>

typedef struct {
    const void *array;
    double bytes, whole_bytes; /* that a launch touches, and that the array has */
    bool writes;
} cache_use;

typedef VECTOR(cache_use) cache_uses;

typedef struct {
    arena *memory;
    const gpu_machine *machine;
    cache_uses held; /* the latest first */
} cache_model;

/* Runs a launch, and returns the share of its bytes that never reach device memory. */
double use_cache(cache_model *cache, const cache_uses *launch);
