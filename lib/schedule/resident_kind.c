#include "kernel/trace.h"

/* Fusion never makes this kind. lib/loops does, and brings its analysis. */
void try_resident(kind_search *search)
{
    (void)search;
}
