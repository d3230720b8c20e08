/* A hash table from byte strings to pointers. It cannot be iterated, so that no output can come
 * to depend on addresses. Make one as `map table = {.memory = memory};`. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef struct {
    arena *memory;
    struct map_entry *entries;
    size_t count, capacity;
} map;

/* The value under a key, or NULL. */
void *map_get(const map *table, const void *key, size_t key_size);

/* Where the value under a key is kept, until the next insertion. A new key is copied in, with
 * NULL as its value; storing NULL is as good as removing it. */
void **map_slot(map *table, const void *key, size_t key_size);

/* The same with an object as the key: a pointer, a number, or a structure with no padding. */
#define MAP_GET(table, key) map_get(table, &(key), sizeof(key))
#define MAP_SLOT(table, key) map_slot(table, &(key), sizeof(key))

/* Makes room for that many keys in all, which saves growing to it step by step. */
void map_reserve(map *table, size_t count);

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);
