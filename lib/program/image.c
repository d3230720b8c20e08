#include "program/image.h"

#include <limits.h>
#include <string.h>

_Static_assert(sizeof(void *) == sizeof(int64_t), "the CUDA driver needs a 64-bit host");

/* The numbers in the tables are counts, sizes and offsets, or just below zero. */
#define FIRST_REFERENCE INT64_MIN

static void *add_block(image *self, block_kind kind, const void *bytes, size_t size)
{
    PUSH(self->memory, &self->blocks, (image_block){kind, {size ? bytes : "", size}});
    return (void *)(intptr_t)(FIRST_REFERENCE + (self->blocks.count - 1));
}

int referred_block(int64_t word)
{
    return word <= FIRST_REFERENCE + INT_MAX ? (int)(word - FIRST_REFERENCE) : -1;
}

static void *add_once(image *self, block_kind kind, const void *bytes, size_t size)
{
    const uint64_t digest[] = {kind, size, hash_bytes(0, bytes, size)};
    self->known.memory = self->memory;
    void **reference = MAP_SLOT(&self->known, digest);
    const image_block *earlier =
        *reference ? &self->blocks.items[referred_block((intptr_t)*reference)] : NULL;
    if (!earlier || (size && memcmp(earlier->contents.bytes, bytes, size) != 0))
        *reference = add_block(self, kind, bytes, size);
    return *reference;
}

void *image_bytes(image *self, const void *bytes, size_t size)
{
    return add_once(self, BLOCK_BYTES, bytes, size);
}

void *image_string(image *self, const char *string)
{
    return string ? add_once(self, BLOCK_STRING, string, strlen(string) + 1) : NULL;
}

void *image_words(image *self, const void *words, size_t size)
{
    return add_block(self, BLOCK_WORDS, arena_copy(self->memory, words, size, 1), size);
}

void *image_function(image *self, const char *symbol)
{
    return add_block(self, BLOCK_FUNCTION, symbol, strlen(symbol) + 1);
}

void *image_weights(image *self)
{
    return add_block(self, BLOCK_WEIGHTS, NULL, 0);
}

static void resolve_references(byte_span words, const void *const *addresses)
{
    for (size_t offset = 0; offset < words.size; offset += sizeof(int64_t)) {
        char *at = (char *)words.bytes + offset;
        int64_t word;
        memcpy(&word, at, sizeof word);
        if (referred_block(word) >= 0)
            memcpy(at, (const void *)&addresses[referred_block(word)], sizeof word);
    }
}

const void *image_place(image *self, const void *root, function_finder *find, void *context,
                        const char **missing)
{
    const void **addresses = NEW_ARRAY(self->memory, const void *, self->blocks.count);
    for (int i = 0; i < self->blocks.count; i++) {
        const image_block *block = &self->blocks.items[i];
        addresses[i] = block->kind == BLOCK_WEIGHTS ? NULL : block->contents.bytes;
        if (block->kind == BLOCK_WORDS)
            resolve_references(block->contents, addresses);
        if (block->kind != BLOCK_FUNCTION)
            continue;
        addresses[i] = find ? find(context, block->contents.bytes) : NULL;
        if (!addresses[i]) {
            *missing = block->contents.bytes;
            return NULL;
        }
    }
    return addresses[referred_block((intptr_t)root)];
}
