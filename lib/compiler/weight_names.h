/* From a parameter's path to the names that its tensor may have.
 *
 * params['layers'][0]['w'] gives params.layers.0.w and layers.0.w. A pattern is text in which each
 * `*` stands for any characters, and nothing else is special. */
#pragma once

#include "base/diagnostic.h"
#include "parse/options.h"

/* The keys of a path or of a tensor's name, with a dot between each two. */
const char *keys_of(arena *memory, const char *name);

/* Does the pattern match the path, or its keys? */
bool path_matches(arena *memory, const char *pattern, const char *path);

typedef struct {
    const char *whole, *inner; /* with and without the argument's own name, or twice the same */
    bool is_renamed;
} tensor_name;

/* Applies each of the pairs PATTERN=NAME in turn, and sets its flag in `is_used` if it matches. */
tensor_name name_for_path(arena *memory, const char *path, word_list renames, bool *is_used);

/* Fails if the name of some pair has more stars than its pattern. */
bool check_renames(word_list renames, diagnostic *error);

/* As `hlo2ptx_checkpoint_find` takes them. */
const char *const *spellings_of(arena *memory, tensor_name name);
