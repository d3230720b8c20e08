/* NCCL: making communicators, asking about them, and ending them. */
#include "sim/nccl.h"

#include <stdio.h>

enum { VERSION = 22809 };

ncclResult_t nccl_start(void)
{
    PASS_ON(from_driver(driver_start()));
    return injected_failure() ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclGetVersion(int *version)
{
    DEMAND(version, "there is no place for the version");
    *version = VERSION;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
#define X(name, text) text,
    static const char *const texts[] = {NCCL_RESULTS(X)};
#undef X
    return (unsigned)result < ncclNumResults ? texts[result] : "unknown result code";
}

const char *ncclGetLastError(UNUSED ncclComm_t comm)
{
    return hlo2ptx_sim_last_error();
}

static ncclResult_t check_exists(const communicator *comm)
{
    DEMAND(handle_is(comm, HANDLE_COMMUNICATOR) && !comm->is_destroyed,
           "there is no such communicator");
    return ncclSuccess;
}

static ncclResult_t check_settled(const communicator *comm)
{
    PASS_ON(check_exists(comm));
    return comm->polls_left
               ? reject(ncclInvalidUsage, "the communicator's last call is still in progress")
               : ncclSuccess;
}

ncclResult_t check_usable(const communicator *comm)
{
    PASS_ON(check_settled(comm));
    return comm->error ? reject(comm->error, "%s", comm->reason) : ncclSuccess;
}

/* It keeps the device's context, as the CUDA runtime would. */
static ncclResult_t create(communicator **made, int device, const ncclConfig_t *config,
                           bool is_blocking)
{
    DEMAND(!config || config->magic == NCCL_CONFIG_MAGIC,
           "the configuration is not from NCCL_CONFIG_INITIALIZER");
    if (!(*made = handle_create(HANDLE_COMMUNICATOR, sizeof **made)))
        return from_driver(out_of_host_memory());
    (*made)->handle.device = device;
    (*made)->is_blocking = config && config->blocking >= 0 ? config->blocking : is_blocking;
    contexts[device].retained++;
    return ncclSuccess;
}

static void destroy(communicator *comm)
{
    const int device = comm->handle.device;
    comm->is_destroyed = true;
    arrivals_drop(device, comm);
    board_leave(comm);
    if (comm->users)
        return;
    if (comm->child)
        destroy(comm->child);
    handle_destroy(comm);
    context_release(device);
}

void communicator_release(communicator *comm)
{
    if (--comm->users == 0 && comm->is_destroyed)
        destroy(comm);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    ENTER_NCCL;
    DEMAND(id, "there is no place for the id");
    return board_create(id);
}

static ncclResult_t join(ncclComm_t *place, int size, const ncclUniqueId *id, int rank, int device,
                         const ncclConfig_t *config)
{
    DEMAND(place, "there is no place for the communicator");
    *place = NULL;
    DEMAND(rank >= 0 && rank < size && size <= MAX_DEVICES,
           "there is no rank %d of %d, or they are more than %d", rank, size, MAX_DEVICES);
    DEMAND(device >= 0 && device < settings.device_count,
           "there is no device %d: HLO2PTX_SIM_DEVICES is %d", device, settings.device_count);
    communicator *comm;
    PASS_ON(create(&comm, device, config, true));
    comm->size = size;
    comm->rank = rank;
    ncclResult_t result = board_sit(comm, id);
    result = result ? result : group_add(&(nccl_call){comm, .terms.kind = CALL_JOIN});
    if (result == ncclSuccess || result == ncclInProgress)
        *place = comm;
    else
        destroy(comm);
    return result;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config)
{
    ENTER_NCCL;
    return join(made, size, &id, rank, current_device(), config);
}

ncclResult_t ncclCommInitRank(ncclComm_t *made, int size, ncclUniqueId id, int rank)
{
    return ncclCommInitRankConfig(made, size, id, rank, NULL);
}

ncclResult_t ncclCommInitAll(ncclComm_t *made, int size, const int *devices)
{
    ENTER_NCCL;
    DEMAND(made && size > 0, "there is no place for the communicators");
    ncclUniqueId id;
    PASS_ON(board_create(&id));
    group_start();
    ncclResult_t result = ncclSuccess;
    int joined = 0;
    while (joined < size && !(result = join(&made[joined], size, &id, joined,
                                            devices ? devices[joined] : joined, NULL)))
        joined++;
    for (int rank = 0; result && rank < joined; rank++) {
        destroy(made[rank]);
        made[rank] = NULL;
    }
    if (!result)
        return group_end();
    group_abandon();
    return result;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int colour, int key, ncclComm_t *made,
                           ncclConfig_t *config)
{
    ENTER_NCCL;
    PASS_ON(check_usable(comm));
    DEMAND(made && colour >= NCCL_SPLIT_NOCOLOR,
           "a split needs a colour of 0 or more, and a place for the communicator");
    *made = NULL;
    nccl_call call = {comm, .terms.kind = CALL_SPLIT, .choice = {colour, key}, .child_place = made};
    call.source.bytes = sizeof call.choice;
    call.target.bytes = comm->size * sizeof call.choice;
    PASS_ON(create(&call.child, comm->handle.device, config, comm->is_blocking));
    const ncclResult_t result = board_share(call.child, comm, mix(comm->name, ++comm->split_count));
    if (result)
        destroy(call.child);
    return result ? result : group_add(&call);
}

void finish_split(const nccl_call *split, ncclResult_t result)
{
    communicator *parent = split->comm, *child = split->child;
    if (result || split->choice.colour == NCCL_SPLIT_NOCOLOR) {
        destroy(child);
        return;
    }
    const struct split_choice *choices = (const struct split_choice *)split->output;
    for (int rank = 0; rank < parent->size; rank++) {
        if (choices[rank].colour != split->choice.colour)
            continue;
        int position = 0;
        for (int other = 0; other < parent->size; other++)
            position += choices[other].colour == choices[rank].colour &&
                        (choices[other].key < choices[rank].key ||
                         (choices[other].key == choices[rank].key && other < rank));
        child->seats[position] = parent->seats[rank];
        child->rank = rank == parent->rank ? position : child->rank;
        child->size++;
    }
    if (parent->is_blocking) {
        *split->child_place = child;
    } else {
        parent->child = child;
        parent->child_place = split->child_place;
    }
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    ENTER_NCCL;
    PASS_ON(check_exists(comm));
    DEMAND(state, "there is no place for the state");
    if (comm->polls_left && --comm->polls_left == 0 && comm->child) {
        *comm->child_place = comm->child;
        comm->child = NULL;
    }
    *state = comm->polls_left ? ncclInProgress : check_usable(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    ENTER_NCCL;
    PASS_ON(check_settled(comm));
    return from_driver(arrivals_land_for(comm->handle.device, comm));
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    ENTER_NCCL;
    if (!comm)
        return ncclSuccess;
    PASS_ON(check_settled(comm));
    PASS_ON(from_driver(arrivals_land_for(comm->handle.device, comm)));
    destroy(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    ENTER_NCCL;
    if (!comm)
        return ncclSuccess;
    PASS_ON(check_exists(comm));
    destroy(comm);
    return ncclSuccess;
}

#define DEFINE_QUERY(function, field)                       \
    ncclResult_t function(ncclComm_t comm, int *answer)     \
    {                                                       \
        ENTER_NCCL;                                         \
        PASS_ON(check_settled(comm));                       \
        DEMAND(answer, "there is no place for the answer"); \
        *answer = comm->field;                              \
        return ncclSuccess;                                 \
    }

DEFINE_QUERY(ncclCommCount, size)
DEFINE_QUERY(ncclCommUserRank, rank)
DEFINE_QUERY(ncclCommCuDevice, handle.device)
