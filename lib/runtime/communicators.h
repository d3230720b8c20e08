/* An instance's part in the collectives of its program: the communicators, the second stream, and
 * what is done when ranks fall out of step. The context must be current for most of this. */
#pragma once

#include "runtime/instance.h"
#include "runtime/nccl.h"

/* The rank's group among one row of a variant's groups. */
typedef struct membership {
    const int64_t *members; /* NULL if it is in none */
    int64_t size;
    int colour, position;
    nccl_communicator communicator; /* of the group, if some transfer needs one */
} membership;

typedef struct communicator_set {
    nccl_library nccl;
    nccl_communicator *handles;      /* the application's, and then those split from it */
    const hlo2ptx_groups **split_by; /* for each */
    int64_t count;

    cuda_stream second_stream;
    cuda_event fork, run_end;

    bool has_issued;     /* some collective, in the run in progress */
    bool has_failed;     /* in its last run, so that the other ranks may not be unloading too */
    bool is_out_of_step; /* for good: the device may have work that will never end */
    bool has_been_patient;
} communicator_set;

/* If the program has transfers, makes all of this that needs no other rank. */
INTERNAL hlo2ptx_status hlo2ptx_communicators_open(hlo2ptx_instance *instance);

/* Equal on ranks whose variants make the same calls of NCCL. */
INTERNAL uint64_t hlo2ptx_communicators_fingerprint(const hlo2ptx_instance *instance);

/* Makes the groups' communicators, together with all other ranks. It enters the context itself. */
INTERNAL hlo2ptx_status hlo2ptx_communicators_split(hlo2ptx_instance *instance);

/* Waits for the device, or marks it as stuck if its work may never end. */
INTERNAL void hlo2ptx_communicators_close(hlo2ptx_instance *instance);

/* The rest do nothing for an instance with no communicators. */

/* Around a run's steps. The second passes on the run's status, or a failure that explains it. */
INTERNAL hlo2ptx_status hlo2ptx_communicators_begin_run(const hlo2ptx_instance *instance);
INTERNAL hlo2ptx_status hlo2ptx_communicators_end_run(const hlo2ptx_runner *runner);

/* Call these before anything that waits for a stream, or for the device as freeing does. Each fails
 * where that would wait for ever. */
INTERNAL hlo2ptx_status hlo2ptx_communicators_watch(const hlo2ptx_instance *instance,
                                                    cuda_stream stream);
INTERNAL hlo2ptx_status hlo2ptx_communicators_allow_free(const hlo2ptx_instance *instance);

/* collectives.c. A command of one of the three kinds, whose `addresses` are set. */
INTERNAL hlo2ptx_status hlo2ptx_issue_collective(const hlo2ptx_runner *runner,
                                                 const hlo2ptx_command *command);

static inline bool is_collective(const hlo2ptx_command *work)
{
    return work->kind == HLO2PTX_COLLECTIVE || work->kind == HLO2PTX_START_COLLECTIVE;
}

/* The others are sends and receives on the application's communicator. */
static inline bool needs_communicator(const hlo2ptx_transfer *transfer)
{
    return transfer->kind != HLO2PTX_ALL_TO_ALL && transfer->kind != HLO2PTX_PERMUTE;
}
