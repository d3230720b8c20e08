#include "base/map.h"

#include <stdbool.h>
#include <string.h>

struct map_entry {
    const void *key; /* NULL in a free entry, and empty for a key that its hash tells apart */
    size_t key_size;
    uint64_t hash;
    void *value;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ (hash >> 32);
}

/* For one seed and one size up to a word's, no two keys have the same hash: `mix` loses nothing. */
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    const char *next = bytes;
    uint64_t hash = mix(seed, size);
    for (; size >= sizeof(uint64_t); size -= sizeof(uint64_t), next += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, next, sizeof word);
        hash = mix(hash, word);
    }
    uint64_t rest = 0;
    while (size--)
        rest = rest << 8 | (unsigned char)*next++;
    return mix(hash, rest);
}

static bool is_told_by_hash(size_t key_size)
{
    return key_size <= sizeof(uint64_t);
}

/* The entry that holds the key, or the free one where it belongs. */
static struct map_entry *probe(const map *table, const void *key, size_t key_size, uint64_t hash)
{
    for (size_t at = hash;; at++) {
        struct map_entry *entry = &table->entries[at & (table->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->key_size == key_size &&
                            (is_told_by_hash(key_size) || memcmp(entry->key, key, key_size) == 0)))
            return entry;
    }
}

void map_reserve(map *table, size_t count)
{
    const map old = *table;
    if (2 * count <= old.capacity)
        return;
    for (table->capacity = 16; table->capacity < 2 * count;)
        table->capacity *= 2;
    table->entries = NEW_ARRAY(table->memory, struct map_entry, table->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        const struct map_entry *entry = &old.entries[i];
        if (entry->key)
            *probe(table, entry->key, entry->key_size, entry->hash) = *entry;
    }
}

void *map_get(const map *table, const void *key, size_t key_size)
{
    return table->count ? probe(table, key, key_size, hash_bytes(0, key, key_size))->value : NULL;
}

void **map_slot(map *table, const void *key, size_t key_size)
{
    if (2 * table->count >= table->capacity)
        map_reserve(table, table->count + 1);
    const uint64_t hash = hash_bytes(0, key, key_size);
    struct map_entry *entry = probe(table, key, key_size, hash);
    if (!entry->key) {
        key = is_told_by_hash(key_size) ? "" : arena_copy(table->memory, key, key_size, 1);
        *entry = (struct map_entry){key, key_size, hash, NULL};
        table->count++;
    }
    return &entry->value;
}
