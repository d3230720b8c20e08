/* A launch, a copy, a fill or a group of NCCL calls that has passed the driver's checks. A stream
 * runs it at once, unless it is capturing; a node of a graph keeps it. */
#pragma once

#include "sim/arrival.h"
#include "sim/machine.h"

typedef struct {
    CUgraphNodeType type;
    union {
        launch_request launch; /* which owns its parameters */
        struct {
            uint64_t to, from, size;
            bool to_host, from_host;
        } copy;
        struct {
            uint64_t to, count;
            uint32_t value, unit;
        } fill;
        struct {
            char *calls; /* owned */
            size_t bytes;
        } nccl;
    };
} task;

/* Checks a launch, and copies its parameters. The configuration's stream is not looked at. */
CUresult task_of_launch(task *made, const CUlaunchConfig *config, CUfunction entry,
                        void **parameters, void **extra);
CUresult task_set_attribute(task *t, int id, const CUlaunchAttributeValue *value);
/* What can be checked only once a launch has all its attributes. */
CUresult check_launch(const task *t);
CUresult task_of_copy(task *made, const CUDA_MEMCPY3D *copy);
CUresult task_of_fill(task *made, const CUDA_MEMSET_NODE_PARAMS *fill);
CUresult task_duplicate(task *made, const task *original);
void task_free(task *t);

CUresult run_launch(const task *t, const launch_setting *setting);
/* Adds the memory that it uses to `used`, if that is not NULL. */
CUresult run_copy_or_fill(const task *t, traffic *used);
/* For a node of a graph. It gives up the driver's lock while it waits for other ranks. */
CUresult run_nccl(const task *t, traffic *used);

/* For work that is about to be put on a stream. */
CUresult stream_examine(CUstream stream, stream_identity *identity, bool *is_capturing);
/* Runs a task, or captures it. Either way it is freed. */
CUresult stream_submit(CUstream stream, task *t);
