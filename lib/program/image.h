/* Constant data that points into itself, before it has a place. It is then either given one in this
 * process, or written into an object file.
 *
 * An image is a list of blocks. Adding one gives a reference: a pointer that stands for the block's
 * address in later blocks, and that nothing may follow. Every reference is a word that no number in
 * the tables can be, so the structures of the ABI are written as ordinary C. */
#pragma once

#include "base/map.h"
#include "base/span.h"
#include "base/vector.h"

#include <stdint.h>

typedef enum {
    BLOCK_BYTES,    /* with no reference among them */
    BLOCK_STRING,   /* likewise, with its NUL and no alignment */
    BLOCK_WORDS,    /* of eight bytes, each a number or a reference */
    BLOCK_FUNCTION, /* of the application's, whose symbol the contents are */
    BLOCK_WEIGHTS,  /* the embedded ones, which have no contents here */
} block_kind;

typedef struct {
    block_kind kind;
    byte_span contents;
} image_block;

typedef struct {
    arena *memory;
    VECTOR(image_block) blocks;
    map known; /* the references of bytes and strings, by a digest of them */
} image;

/* Words are copied. The contents of the other kinds must outlive the image. Equal bytes, and equal
 * strings, are stored once. */
void *image_bytes(image *self, const void *bytes, size_t size);
void *image_string(image *self, const char *string); /* NULL stays so */
void *image_words(image *self, const void *words, size_t size);
void *image_function(image *self, const char *symbol);
void *image_weights(image *self);

/* The position of the block that a word refers to, or -1 if it is a number. */
int referred_block(int64_t word);

/* Gives the address of one of the application's functions, or NULL if there is none. */
typedef void *function_finder(void *context, const char *symbol);

/* Turns all references into addresses in this process, and returns that of `root`. The weights get
 * none. If a function is not found, this returns NULL and sets `*missing`. `find` may be NULL. */
const void *image_place(image *self, const void *root, function_finder *find, void *context,
                        const char **missing);
