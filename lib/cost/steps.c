#include "cost/steps.h"

#include "base/integer.h"
#include "cost/cost.h"

static const double conditional_node_seconds = 5e-6;

/* Round figures for GPUs on one board, whose links are slower than their memory by this factor. */
static const double link_latency_seconds = 15e-6, link_slowness = 12;

/* NCCL has a block for each of its channels, and fewer channels on a small card. */
enum { USUAL_CHANNELS = 24, MULTIPROCESSORS_PER_CHANNEL = 4 };

double streaming_seconds(int64_t bytes, const gpu_target *target)
{
    return start_seconds(SCOPE_LAUNCH, target) + (double)bytes / target->machine->bytes_per_second;
}

double submission_seconds(const gpu_target *target)
{
    return target->machine->launch_seconds;
}

double decision_seconds(void)
{
    return conditional_node_seconds;
}

/* The first kernel drains and sums up, which takes about as long as the second takes to start. */
int64_t bytes_between_kernels(const gpu_target *target)
{
    const gpu_machine *machine = target->machine;
    const double idle = 2 * start_seconds(SCOPE_LAUNCH, target) - machine->launch_seconds;
    return minimum((int64_t)(idle * machine->bytes_per_second), (int64_t)machine->cache_bytes / 4);
}

double collective_seconds(int64_t bytes, const gpu_target *target)
{
    return link_latency_seconds + (double)bytes * link_slowness / target->machine->bytes_per_second;
}

int collective_multiprocessors(const gpu_target *target)
{
    return (int)minimum(USUAL_CHANNELS,
                        target->machine->multiprocessors / MULTIPROCESSORS_PER_CHANNEL);
}

/* At worst, some multiprocessors then take a second turn. */
double seconds_lost_beside_collective(double seconds, int64_t blocks, const gpu_target *target)
{
    const int left = target->machine->multiprocessors - collective_multiprocessors(target);
    return seconds * (double)(ceiling_divide(blocks, left) - 1);
}
