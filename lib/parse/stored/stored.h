/* The formats that are meant to be stored: MLIR bytecode of VHLO, which is the versioned form of
 * StableHLO, and the file that `jax.export.Exported.serialize()` wraps around it.
 *
 * Both are decoded to StableHLO text in MLIR's generic form, so that one reader and one translator
 * serve every format. The elements of constants stay where they are, and the text points at them:
 * `dense_stored<OFFSET, LENGTH>`. */
#pragma once

#include "base/diagnostic.h"
#include "base/span.h"
#include "parse/options.h"

#define BYTECODE_MARK "ML\xefR"

/* What a file says that its text cannot. It is all zero for a file that was text to begin with. */
typedef struct {
    byte_span bytecode;
    word_list platforms;

    /* For each of main's last arguments, its sizes as formulas: "8", "batch", "2*batch + 1". */
    VECTOR(word_list) argument_sizes;

    /* If the file is of a later version than we know, words to add to any error; or else NULL. */
    const char *version_note;
} stored_facts;

bool is_bytecode(byte_span contents);

/* bytecode.c. Appends the text of `facts->bytecode`, which is from the file `name`. */
bool decode_bytecode(const char *name, stored_facts *facts, text *out, diagnostic *error);

/* export.c. Finds the bytecode and the other facts in a serialised export. */
bool open_export(arena *memory, const char *name, byte_span contents, stored_facts *facts,
                 diagnostic *error);
