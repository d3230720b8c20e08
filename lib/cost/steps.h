/* What the host's steps cost, other than kernels. */
#pragma once

#include "target/target.h"

#include <stdint.h>

/* A copy or a custom call that reads and writes so many bytes in all. */
double streaming_seconds(int64_t bytes, const gpu_target *target);

/* How much longer the first launch of a run waits than those that follow another. */
double submission_seconds(const gpu_target *target);

/* From the end of the kernel that makes a loop's or a branch's decision to the start of the next.
 */
double decision_seconds(void);

/* What device memory could deliver from one kernel's last loads to the next one's first. */
int64_t bytes_between_kernels(const gpu_target *target);

double collective_seconds(int64_t bytes, const gpu_target *target);

/* Those that NCCL's kernel holds while a collective is in flight. */
int collective_multiprocessors(const gpu_target *target);

/* What a persistent grid of some blocks, which takes `seconds` alone, loses by leaving those free.
 */
double seconds_lost_beside_collective(double seconds, int64_t blocks, const gpu_target *target);
