/* Does something on every rank at once, since each may wait for the others. */
#pragma once

#include "base/diagnostic.h"

#include <hlo2ptx/runtime.h>

typedef hlo2ptx_status rank_job(void *context, int rank);

/* The error is the first that any rank has. The others may then wait for that one for ever, so they
 * get a few seconds. If they need more, `*is_stuck` is set: leave alone all that they use. */
bool on_each_rank(int count, rank_job *job, void *context, bool *is_stuck, diagnostic *error);
