/* What the user settles that an export leaves open. Zero is a good value for each. */
#pragma once

#include "base/text.h"
#include "base/vector.h"
#include "hlo/shape.h"

#include <stdbool.h>
#include <string.h>

typedef VECTOR(const char *) word_list;

typedef struct {
    word_list shapes;           /* "x=8,128" or "x=1..64,128", for parameters with symbolic sizes */
    hlo_list size_ceilings;     /* for a tier: the greatest value of each size that is free */
    hlo_list fixed_sizes;       /* or a value for each, which then is not */
    bool leaves_sizes_open;     /* gives any range to the symbols that have no option */
    const char *platform_index; /* which platform of an export for several, as a number */
    bool drop_callbacks;        /* removes the calls to Python that give no array */
    bool row_major; /* for all parameters and results, whatever layouts the module gives them */
    bool row_major_in_hlo;  /* likewise, but only in HLO text, whose layouts a framework makes up */
    word_list custom_calls; /* "TARGET=SYMBOL" for each that the application serves */
    text *warnings;         /* gains a line for each */
} parse_options;

/* Such a call is left as it is, even if the reader knows its target. NULL is no target. */
static inline bool application_serves(const parse_options *options, const char *target)
{
    FOR_EACH (pair, &options->custom_calls)
        if (target && !strncmp(*pair, target, strlen(target)) && (*pair)[strlen(target)] == '=')
            return true;
    return false;
}
