/* Text files as editors save them. */
#pragma once

#include "base/diagnostic.h"
#include "base/span.h"

/* A copy of UTF-8 or UTF-16 contents, as UTF-8 with no byte-order mark. */
const source_file *decode_source(arena *memory, const char *name, byte_span contents);
