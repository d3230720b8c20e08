/* A program as its caller sees it: the arrays that go in and come out, and their names in C. */
#pragma once

#include "sizes/table.h"

typedef struct {
    const char *path;       /* as the framework names it, such as "params['w']"; or NULL */
    const char *field;      /* an identifier in C and C++ that no other array has */
    const hlo_shape *shape; /* with its layout; a token counts as pred[0] */
    bool is_token;
    int64_t bytes;
    size_list sizes; /* if any is chosen at run time; `shape` and `bytes` then have the greatest */
    int alias;       /* the position of the array that it may share memory with, or -1 */

    hlo_boxes boxes; /* `shape` is that of one rank's box, if there are any starts */

    /* Where it is in the module: a parameter's number, and a shape index in that or in the root. */
    int64_t parameter;
    hlo_list index;
} signature_array;

typedef struct {
    VECTOR(signature_array) arrays; /* the parameters, then the results, with tuples flattened */
    int parameter_count;
    int64_t rank_count;
    size_table *sizes;        /* or NULL */
    const char **size_fields; /* an identifier for each of its free sizes */
} signature;

/* Take it after `localise_module` and before the other passes, which change the entry's types. It
 * outlives the module, but for its sizes. */
signature signature_of(arena *memory, const hlo_module *module);

/* The position of the parameter that has a free size, or -1 if that has become a weight. */
int signature_array_of(const signature *interface, const free_size *size);

/* "f32[8,128]", or with the fields of the sizes that vary, "f32[x_size0,128]". */
const char *signature_shape_string(arena *memory, const signature *interface,
                                   const signature_array *array);

/* The array that the ranks' boxes make up. */
const hlo_shape *signature_whole_shape(arena *memory, const signature_array *array);

/* Takes an array out of the aliased pair that it is in, if any. */
void signature_unpair(signature *interface, int position);

/* Replaces the aliases of the module that a signature was taken from with the signature's own. */
void signature_write_aliases(const signature *interface, hlo_module *module);

/* The letters and digits of `words`, with one underscore for each run of anything else between. */
char *identifier_from(arena *memory, const char *words);
