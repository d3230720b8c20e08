/* What an output may take the place of: an empty file, or an earlier output of its kind. Never one
 * of the command's inputs, under whatever name. */
#pragma once

#include "base/diagnostic.h"
#include "base/span.h"

#include <sys/stat.h>

/* Stands in each archive of results, to tell it from one of weights or of data. */
#define ARCHIVE_MARK "the results of hlo2ptx-run"

typedef enum {
    HEADER_FILE,
    OBJECT_FILE,
    PTX_FILE,
    REPORT_FILE,
    ARRAY_FILE,
    ARCHIVE_FILE,
    TIMELINE_FILE
} output_kind;

/* Protects an open file until the process ends. So a command opens its inputs before it writes. */
void protect_input(int descriptor, const char *name);

/* Fails if that is the status of a protected file. The message calls it `name`. */
bool check_not_input(const struct stat *file, const char *name, diagnostic *error);

/* Fails unless a regular file with these contents, which are not empty, may be replaced by one of
 * the kind. */
bool check_earlier_output(byte_span contents, const char *path, output_kind kind,
                          diagnostic *error);
