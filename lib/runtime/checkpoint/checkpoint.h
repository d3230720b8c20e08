/* A checkpoint as it is published: .safetensors files, perhaps named by an index, perhaps in a
 * folder. The compiler and the load both read one through this.
 *
 * Opening reads only the tables. Data is read when it is asked for, and never mapped, so that a
 * file which shrinks meanwhile gives an error and no signal. Each failure is HLO2PTX_BAD_WEIGHTS,
 * unless memory ran out, and names its file. */
#pragma once

#include "runtime/checkpoint/elements.h"

#include <time.h>

/* An open file, or bytes in memory that stand in for one. */
typedef struct checkpoint_file {
    const char *path;
    const char *bytes; /* or NULL */
    int descriptor;
    int64_t size;
    struct timespec modified;
    struct checkpoint_file *next;
} checkpoint_file;

typedef struct checkpoint_tensor {
    const char *name, *dtype;
    const element_type *type; /* NULL if the dtype is unknown */
    int rank;
    const int64_t *sizes;
    const checkpoint_file *file;
    int64_t offset; /* of its data in that */
    struct checkpoint_tensor *next;
} checkpoint_tensor;

typedef struct {
    const char *name;                  /* for messages */
    const checkpoint_tensor **tensors; /* in the order of their keys */
    int64_t count;
    checkpoint_file *files;
    struct checkpoint_block *memory;
} checkpoint;

/* Each path is a .safetensors file, an index, or a folder that has either; NULL ends the list.
 * Close the checkpoint even if one of these fails. The bytes must last until then. */
INTERNAL hlo2ptx_status hlo2ptx_checkpoint_open(checkpoint *self, const char *const *paths);
INTERNAL hlo2ptx_status hlo2ptx_checkpoint_open_bytes(checkpoint *self, const char *name,
                                                      const void *bytes, size_t size);
INTERNAL void hlo2ptx_checkpoint_close(checkpoint *self);

/* What stands between the keys of a name. Names that have the same keys are the same to us. */
#define KEY_PUNCTUATION "[]'\"./"
INTERNAL int hlo2ptx_compare_keys(const char *left, const char *right);

/* Finds the tensor that has one of some names, or gives NULL. The names come in pairs, and NULL
 * ends them. The first pair that any tensor has decides, and only one tensor may have it. `seeker`
 * is for that message. */
INTERNAL hlo2ptx_status hlo2ptx_checkpoint_find(const checkpoint *self, const char *const *names,
                                                const char *seeker,
                                                const checkpoint_tensor **found);

/* How many characters must be added, dropped or changed to make one name of the other, up to a
 * limit for very long ones. */
INTERNAL int hlo2ptx_name_distance(const char *left, const char *right);

/* Fails for a tensor that is not there, and suggests the one whose name is nearest. */
INTERNAL hlo2ptx_status hlo2ptx_checkpoint_lacks(const checkpoint *self, const char *name,
                                                 const char *seeker);

/* Can a tensor give the values of an array of this type and these sizes? */
INTERNAL hlo2ptx_status hlo2ptx_tensor_check(const checkpoint_tensor *tensor, const char *type,
                                             int64_t rank, const int64_t *sizes,
                                             const char *seeker);

/* Reads elements in row-major order, and converts them. Whoever has read all that it wants then
 * asks whether the file is as it was when it was opened. */
INTERNAL hlo2ptx_status hlo2ptx_tensor_read(const checkpoint_tensor *tensor, int64_t first,
                                            int64_t count, element_run to);
INTERNAL hlo2ptx_status hlo2ptx_file_check_unchanged(const checkpoint_file *file);
