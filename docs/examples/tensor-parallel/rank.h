#ifndef RANK_H
#define RANK_H

#include "model.h"

#include <nccl.h>

/* Does one rank's work, and returns how many of its results are wrong, or -1 after a failure. */
int run_rank(ncclComm_t communicator, int device);

#endif
