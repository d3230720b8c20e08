/* The stand-in for NCCL.
 *
 * Ranks meet at a board, which is memory that threads and processes share. At the end of a group,
 * a rank pins up its calls with the bytes that they send, and waits until it has read its partners'
 * and they have read its own. Real NCCL may block there too. What it has received then reaches
 * device memory late (arrival.h). */
#pragma once

#include "sim/api_nccl.h"
#include "sim/counters.h"
#include "sim/handle.h"
#include "sim/task.h"

/* One for each unique id, which the communicators that are split from it share. A rank has a seat
 * there, whose number is its rank in the first communicator. */
typedef struct board board;

typedef struct communicator {
    struct handle handle;
    board *board;
    uint64_t name; /* the same on all its ranks */
    int rank, size;
    uint8_t seats[MAX_DEVICES]; /* by rank */

    int users;         /* calls in progress, which keep it in memory */
    bool is_destroyed; /* as far as the application knows */
    ncclResult_t error;
    char reason[MESSAGE_BYTES];
    uint64_t split_count;

    /* One that does not block has done its work by the end of the call, but admits it only after
     * it has been polled. Only then does a split hand over the new one. */
    bool is_blocking;
    int polls_left;
    ncclComm_t child, *child_place;

    /* How many calls it has pinned up. The board's lock guards these. */
    uint64_t collectives, sends[MAX_DEVICES], receives[MAX_DEVICES];
} communicator;

/* clang-format off */
#define CALL_KINDS(X) \
    X(JOIN, ncclCommInitRank) X(SPLIT, ncclCommSplit) X(ALL_REDUCE, ncclAllReduce) \
    X(ALL_GATHER, ncclAllGather) X(REDUCE_SCATTER, ncclReduceScatter) X(BROADCAST, ncclBroadcast) \
    X(SEND, ncclSend) X(RECEIVE, ncclRecv)
/* clang-format on */

#define X(kind, function) CALL_##kind,
typedef enum { CALL_KINDS(X) } call_kind;
#undef X
extern const char *const call_names[];

/* What partners must agree on. Fields that a kind lacks are zero. */
typedef struct {
    call_kind kind;
    uint64_t count;
    ncclDataType_t type;
    ncclRedOp_t reduction;
    int peer; /* or the root */
    bool is_captured;
} call_terms;

typedef struct {
    communicator *comm;
    uint64_t serial; /* of that, which a graph may outlive */
    call_terms terms;
    CUstream stream;
    stream_identity identity;
    device_range source, target; /* those of a split have sizes only */

    struct split_choice {
        int colour, key;
    } choice;
    ncclComm_t child, *child_place;

    /* While it runs, on the host. */
    char *input, *output;
    struct notice *notice;
} nccl_call;

#define reject(code, ...) ((ncclResult_t)refuse((CUresult)(code), __VA_ARGS__))

#define PASS_ON(call)                        \
    do {                                     \
        const ncclResult_t result_ = (call); \
        if (result_)                         \
            return result_;                  \
    } while (0)

#define DEMAND(condition, ...)                               \
    do {                                                     \
        if (!(condition))                                    \
            return reject(ncclInvalidArgument, __VA_ARGS__); \
    } while (0)

#define ENTER_NCCL    \
    HOLD_DRIVER_LOCK; \
    PASS_ON(nccl_start())

static inline ncclResult_t from_driver(CUresult result)
{
    return result ? ncclUnhandledCudaError : ncclSuccess;
}

/* nccl_communicator.c. These and the next need the driver's lock. */
ncclResult_t nccl_start(void);
/* That it exists, and can take a call now. */
ncclResult_t check_usable(const communicator *comm);
void communicator_release(communicator *comm); /* for a user */
/* Ends a split, whose call has run with that result. */
void finish_split(const nccl_call *split, ncclResult_t result);

/* nccl_group.c. Adds a call to the thread's group, or runs it as a group of its own. */
ncclResult_t group_add(const nccl_call *call);
void group_start(void);
ncclResult_t group_end(void);
void group_abandon(void); /* ends it, and makes none of its calls */

/* nccl_board.c. All but the last need the driver's lock. */
ncclResult_t board_create(ncclUniqueId *id);
/* Gives a new communicator, whose size and rank are set, its board, seats and name. */
ncclResult_t board_sit(communicator *comm, const ncclUniqueId *id);
/* The others no longer wait for it. Once it has no users, it also gives up the board. */
void board_leave(communicator *comm);
/* Gives a child its parent's board, and that name. It keeps the parent's rank for now. */
ncclResult_t board_share(communicator *child, const communicator *parent, uint64_t name);
/* Runs calls that all have one board. */
ncclResult_t board_exchange(nccl_call *calls, size_t count);

/* nccl_reduce.c */
extern const struct nccl_type {
    const char *name;
    ptx_type element;
    int bytes;
} nccl_types[ncclNumTypes];
extern const char *const reduction_names[ncclNumOps];

/* Folds the elements of rank `position`, which is not the first, into those of the earlier ones. */
void nccl_reduce(const call_terms *terms, char *sums, const char *added, size_t bytes, int position,
                 int size);
