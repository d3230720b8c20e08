#include "cost/steps.h"

#include "cost/cost.h"

static const double conditional_node_seconds = 5e-6;

/* Round figures for GPUs on one board, whose links are slower than their memory by this factor. */
static const double link_latency_seconds = 15e-6, link_slowness = 12;

double streaming_seconds(int64_t bytes, const device_model *target)
{
    return start_seconds(SCOPE_LAUNCH) + (double)bytes / target->machine->bytes_per_second;
}

double decision_seconds(void)
{
    return conditional_node_seconds;
}

double collective_seconds(int64_t bytes, const device_model *target)
{
    return link_latency_seconds + (double)bytes * link_slowness / target->machine->bytes_per_second;
}
