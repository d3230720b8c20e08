/* Where ranks meet. A board is a sparse file in memory, which another process opens through the
 * /proc of the one that made it. Its start is mapped, and each seat has a later stretch for the
 * bytes that it sends. A process holds a record lock for each of its seats, so its death shows. */
#include "sim/nccl.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MAX_NAMES = 256, MAX_NOTICES = 8192, STRETCH_BITS = 38, CHUNK_BYTES = 16 << 10 };

/* A call that is pinned up. */
typedef struct notice {
    uint64_t communicator, sequence;
    call_terms terms;
    off_t input;
    int unread;    /* by how many of its partners */
    bool has_read; /* all of theirs */
} notice;

typedef struct {
    pid_t process; /* 0 while it is free */
    int device;
    bool is_idle; /* it waits, and has seen all that happened up to `seen` */
    uint32_t seen;
    int name_count, notice_count;
    uint64_t names[MAX_NAMES]; /* of its communicators that still work */
    off_t input_end;
    notice notices[MAX_NOTICES];
} seat;

typedef struct {
    pthread_mutex_t lock;
    uint32_t changes; /* a futex */
    int size;
    char failure[MESSAGE_BYTES]; /* a misuse, which ends all its communicators */
    seat seats[MAX_DEVICES];
} shared_board;

/* What a unique id holds. */
typedef struct {
    pid_t process;
    int descriptor;
    char name[64];
} board_address;

struct board {
    struct board *next;
    board_address address;
    int descriptor, references;
    bool awaits_ranks; /* it was made here, and stays open until they have all found it */
    shared_board *shared;
};

static board *boards;

static ncclResult_t system_failure(const char *action)
{
    return reject(ncclSystemError, "cannot %s: %s", action, strerror(errno));
}

static void lock(shared_board *shared)
{
    if (pthread_mutex_lock(&shared->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&shared->lock);
}

static void announce(shared_board *shared)
{
    shared->changes++;
    syscall(SYS_futex, &shared->changes, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

/* Opening and closing */

/* Takes over the descriptor, which may be -1 with errno set. */
static ncclResult_t map_board(board **made, const board_address *address, int descriptor)
{
    board *b = NULL;
    void *mapped = MAP_FAILED;
    if (descriptor >= 0 && (b = malloc(sizeof *b)))
        mapped = mmap(NULL, sizeof *b->shared, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (mapped == MAP_FAILED) {
        const ncclResult_t result = system_failure("open the memory that the ranks share");
        if (descriptor >= 0)
            close(descriptor);
        free(b);
        return result;
    }
    *b = (board){boards, *address, descriptor, .shared = mapped};
    *made = boards = b;
    return ncclSuccess;
}

static void close_if_unused(board *b)
{
    if (b->references || b->awaits_ranks)
        return;
    board **link = &boards;
    while (*link != b)
        link = &(*link)->next;
    *link = b->next;
    munmap(b->shared, sizeof *b->shared);
    close(b->descriptor);
    free(b);
}

ncclResult_t board_create(ncclUniqueId *id)
{
    static unsigned serial;
    board_address address = {getpid()};
    snprintf(address.name, sizeof address.name, "hlo2ptx-nccl-%d-%lld-%u.", address.process,
             (long long)time(NULL), serial++);
    address.descriptor = memfd_create(address.name, MFD_CLOEXEC);
    board *b;
    PASS_ON(map_board(&b, &address, address.descriptor));
    if (ftruncate(b->descriptor, sizeof *b->shared) != 0) {
        const ncclResult_t result = system_failure("size the memory that the ranks share");
        close_if_unused(b);
        return result;
    }
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&b->shared->lock, &kind);
    pthread_mutexattr_destroy(&kind);
    b->awaits_ranks = true;
    *id = (ncclUniqueId){{0}};
    memcpy(id, &address, sizeof address);
    return ncclSuccess;
}

static ncclResult_t find_board(board **found, const ncclUniqueId *id)
{
    board_address address;
    memcpy(&address, id, sizeof address);
    address.name[sizeof address.name - 1] = '\0';
    for (*found = boards; *found; *found = (*found)->next)
        if (strcmp((*found)->address.name, address.name) == 0)
            return ncclSuccess;
    char link[64], target[128] = "", expected[128];
    snprintf(link, sizeof link, "/proc/%d/fd/%d", address.process, address.descriptor);
    const int length = snprintf(expected, sizeof expected, "/memfd:%s ", address.name);
    DEMAND(readlink(link, target, sizeof target - 1) > 0 && strncmp(target, expected, length) == 0,
           "the id is not from the simulator's ncclGetUniqueId on this machine, or has been used");
    return map_board(found, &address, open(link, O_RDWR | O_CLOEXEC));
}

static struct flock claim_on(int number)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = number, .l_len = 1};
}

static seat *seat_of(const communicator *comm, int rank)
{
    return &comm->board->shared->seats[comm->seats[rank]];
}

static ncclResult_t take_seat(const board *b, const communicator *comm)
{
    shared_board *shared = b->shared;
    shared->size = shared->size ? shared->size : comm->size;
    for (int rank = 0; rank < shared->size; rank++)
        if (shared->seats[rank].process == getpid() &&
            shared->seats[rank].device == comm->handle.device)
            return reject(ncclInvalidUsage, "ranks %d and %d are both on device %d", rank,
                          comm->rank, comm->handle.device);
    seat *own = &shared->seats[comm->rank];
    if (shared->size != comm->size)
        return reject(ncclInvalidUsage, "rank %d says that there are %d ranks, and another %d",
                      comm->rank, comm->size, shared->size);
    if (own->process)
        return reject(ncclInvalidUsage, "there are two of rank %d", comm->rank);
    struct flock claim = claim_on(comm->rank);
    if (fcntl(b->descriptor, F_SETLK, &claim) != 0)
        return system_failure("lock the memory that the ranks share");
    own->process = getpid();
    own->device = comm->handle.device;
    own->names[own->name_count++] = comm->name;
    return ncclSuccess;
}

/* Makes the thread's last error that of every rank. */
static ncclResult_t fail_all(shared_board *shared, ncclResult_t result)
{
    if (!*shared->failure)
        snprintf(shared->failure, sizeof shared->failure, "%s", hlo2ptx_sim_last_error());
    announce(shared);
    return result;
}

ncclResult_t board_sit(communicator *comm, const ncclUniqueId *id)
{
    board *b;
    PASS_ON(find_board(&b, id));
    comm->name = 1;
    for (int rank = 0; rank < comm->size; rank++)
        comm->seats[rank] = rank;
    lock(b->shared);
    const ncclResult_t result = take_seat(b, comm);
    if (result)
        fail_all(b->shared, result);
    pthread_mutex_unlock(&b->shared->lock);
    if (result) {
        close_if_unused(b);
        return result;
    }
    comm->board = b;
    b->references++;
    return ncclSuccess;
}

ncclResult_t board_share(communicator *child, const communicator *parent, uint64_t name)
{
    seat *own = seat_of(parent, parent->rank);
    lock(parent->board->shared);
    const bool has_room = own->name_count < MAX_NAMES;
    if (has_room)
        own->names[own->name_count++] = name;
    pthread_mutex_unlock(&parent->board->shared->lock);
    if (!has_room)
        return reject(ncclSystemError, "a rank can have %d communicators of one id", MAX_NAMES);
    child->board = parent->board;
    child->board->references++;
    child->name = name;
    child->rank = parent->rank;
    memcpy(child->seats, parent->seats, sizeof child->seats);
    return ncclSuccess;
}

/* The name's position, or the count of names. */
static int find_name(const seat *s, uint64_t name)
{
    int at = 0;
    while (at < s->name_count && s->names[at] != name)
        at++;
    return at;
}

static void drop_name(const communicator *comm)
{
    seat *own = seat_of(comm, comm->rank);
    const int at = find_name(own, comm->name);
    if (at < own->name_count)
        own->names[at] = own->names[--own->name_count];
}

void board_leave(communicator *comm)
{
    board *b = comm->board;
    if (!b)
        return;
    lock(b->shared);
    drop_name(comm);
    announce(b->shared);
    pthread_mutex_unlock(&b->shared->lock);
    if (comm->users)
        return;
    b->awaits_ranks = false;
    b->references--;
    close_if_unused(b);
}

/* Exchanging. All of this holds the board's lock. */

static bool is_paired(call_kind kind)
{
    return kind == CALL_SEND || kind == CALL_RECEIVE;
}

/* The ranks of a call's partners are from `first` up to `end`. A collective is its own partner. */
typedef struct {
    int first, end;
} rank_range;

static rank_range partners_of(const nccl_call *call)
{
    return is_paired(call->terms.kind) ? (rank_range){call->terms.peer, call->terms.peer + 1}
                                       : (rank_range){0, call->comm->size};
}

static ncclResult_t pin_up(nccl_call *call)
{
    communicator *comm = call->comm;
    seat *own = seat_of(comm, comm->rank);
    if (own->notice_count == MAX_NOTICES)
        return reject(ncclSystemError, "a group can have %d calls for a rank", MAX_NOTICES);
    if (own->notice_count == 0)
        own->input_end = (off_t)(comm->seats[comm->rank] + 1) << STRETCH_BITS;
    uint64_t *sequence = call->terms.kind == CALL_SEND      ? &comm->sends[call->terms.peer]
                         : call->terms.kind == CALL_RECEIVE ? &comm->receives[call->terms.peer]
                                                            : &comm->collectives;
    const rank_range partners = partners_of(call);
    call->notice = &own->notices[own->notice_count++];
    *call->notice = (notice){comm->name, ++*sequence, call->terms, own->input_end,
                             .unread = partners.end - partners.first};
    for (uint64_t done = 0; done < call->source.bytes;) {
        const ssize_t written = pwrite(comm->board->descriptor, call->input + done,
                                       call->source.bytes - done, own->input_end);
        if (written <= 0)
            return system_failure("write to the memory that the ranks share");
        done += written;
        own->input_end += written;
    }
    return ncclSuccess;
}

static notice *find_partner(const nccl_call *call, int rank)
{
    seat *other = seat_of(call->comm, rank);
    const call_kind kind = call->terms.kind;
    for (notice *each = other->notices; each < other->notices + other->notice_count; each++) {
        const call_terms *theirs = &each->terms;
        if (each->communicator == call->notice->communicator &&
            each->sequence == call->notice->sequence &&
            is_paired(theirs->kind) == is_paired(kind) &&
            (!is_paired(kind) || (theirs->kind != kind && theirs->peer == call->comm->rank)))
            return each;
    }
    return NULL;
}

typedef struct {
    char characters[200];
} call_text;

static call_text describe(const call_terms *terms)
{
    call_text text;
    char *at = stpcpy(text.characters, call_names[terms->kind]);
    if (terms->kind != CALL_JOIN && terms->kind != CALL_SPLIT)
        at += sprintf(at, " of %" PRIu64 " %s", terms->count, nccl_types[terms->type].name);
    if (terms->kind == CALL_ALL_REDUCE || terms->kind == CALL_REDUCE_SCATTER)
        at += sprintf(at, " by %s", reduction_names[terms->reduction]);
    if (terms->kind == CALL_BROADCAST || is_paired(terms->kind))
        at += sprintf(at, " %s rank %d", terms->kind == CALL_SEND ? "to" : "from", terms->peer);
    sprintf(at, "%s", terms->is_captured ? " in a graph" : "");
    return text;
}

static ncclResult_t compare(const nccl_call *call, int rank, const call_terms *theirs)
{
    const call_terms *ours = &call->terms;
    const bool paired = is_paired(ours->kind);
    const char *difference = !paired && ours->kind != theirs->kind      ? "order"
                             : ours->type != theirs->type               ? "types"
                             : ours->count != theirs->count             ? "counts"
                             : ours->reduction != theirs->reduction     ? "reductions"
                             : !paired && ours->peer != theirs->peer    ? "roots"
                             : ours->is_captured != theirs->is_captured ? "capture"
                                                                        : NULL;
    return difference
               ? reject(ncclInvalidUsage, "mismatched %s: rank %d calls %s where rank %d calls %s",
                        difference, call->comm->rank, describe(ours).characters, rank,
                        describe(theirs).characters)
               : ncclSuccess;
}

static ncclResult_t read_input(const nccl_call *call, off_t offset, char *to, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        const ssize_t got =
            pread(call->comm->board->descriptor, to + done, bytes - done, offset + done);
        if (got <= 0)
            return system_failure("read the memory that the ranks share");
        done += got;
    }
    return ncclSuccess;
}

static ncclResult_t reduce_input(const nccl_call *call, off_t offset, int rank)
{
    if (rank == 0)
        return read_input(call, offset, call->output, call->target.bytes);
    for (uint64_t done = 0; done < call->target.bytes; done += CHUNK_BYTES) {
        char chunk[CHUNK_BYTES];
        const size_t bytes = MIN(CHUNK_BYTES, call->target.bytes - done);
        PASS_ON(read_input(call, offset + done, chunk, bytes));
        nccl_reduce(&call->terms, call->output + done, chunk, bytes, rank, call->comm->size);
    }
    return ncclSuccess;
}

static ncclResult_t read_partner(const nccl_call *call, int rank, off_t input)
{
    const uint64_t sent = call->source.bytes, received = call->target.bytes;
    switch (call->terms.kind) {
    case CALL_ALL_REDUCE: return reduce_input(call, input, rank);
    case CALL_REDUCE_SCATTER: return reduce_input(call, input + call->comm->rank * received, rank);
    case CALL_SPLIT:
    case CALL_ALL_GATHER: return read_input(call, input, call->output + rank * sent, sent);
    default: return read_input(call, input, call->output, rank == call->terms.peer ? received : 0);
    }
}

static bool has_left(const communicator *comm, int rank)
{
    const seat *s = seat_of(comm, rank);
    return s->process && find_name(s, comm->name) == s->name_count;
}

/* Reads a call's partners, if they are all there. */
static ncclResult_t advance(const nccl_call *call)
{
    const communicator *comm = call->comm;
    const rank_range partners = partners_of(call);
    if (has_left(comm, comm->rank))
        return reject(ncclRemoteError, "the communicator of rank %d has been aborted", comm->rank);
    bool are_all_there = !call->notice->has_read;
    for (int rank = partners.first; rank < partners.end; rank++) {
        if (has_left(comm, rank) && (!call->notice->has_read || call->notice->unread))
            return reject(ncclRemoteError,
                          "rank %d waits in %s for rank %d, which has failed or left", comm->rank,
                          describe(&call->terms).characters, rank);
        const notice *theirs = call->notice->has_read ? NULL : find_partner(call, rank);
        if (theirs)
            PASS_ON(compare(call, rank, &theirs->terms));
        are_all_there &= theirs != NULL;
    }
    if (!are_all_there)
        return ncclSuccess;
    for (int rank = partners.first; rank < partners.end; rank++) {
        notice *theirs = find_partner(call, rank);
        PASS_ON(read_partner(call, rank, theirs->input));
        theirs->unread--;
    }
    call->notice->has_read = true;
    announce(comm->board->shared);
    return ncclSuccess;
}

static bool do_all_wait(const shared_board *shared)
{
    for (const seat *each = shared->seats; each < shared->seats + shared->size; each++)
        if (!each->process ||
            (each->name_count && !(each->is_idle && each->seen == shared->changes)))
            return false;
    return true;
}

static void notice_deaths(const board *b)
{
    for (int number = 0; number < b->shared->size; number++) {
        seat *s = &b->shared->seats[number];
        struct flock claim = claim_on(number);
        if (s->name_count && s->process != getpid() && fcntl(b->descriptor, F_GETLK, &claim) == 0 &&
            claim.l_type == F_UNLCK) {
            s->name_count = 0;
            announce(b->shared);
        }
    }
}

static ncclResult_t await_change(const nccl_call *calls, size_t count, const nccl_call *unfinished)
{
    const board *b = calls->comm->board;
    const uint32_t seen = b->shared->changes;
    for (size_t i = 0; i < count; i++) {
        seat *own = seat_of(calls[i].comm, calls[i].comm->rank);
        own->is_idle = true;
        own->seen = seen;
    }
    if (do_all_wait(b->shared))
        return reject(ncclInvalidUsage,
                      "deadlock: all ranks wait, and rank %d in %s; they make their calls in "
                      "different orders, or without a group that they need",
                      unfinished->comm->rank, describe(&unfinished->terms).characters);
    pthread_mutex_unlock(&b->shared->lock);
    const struct timespec patience = {.tv_nsec = 100 * 1000 * 1000};
    const bool is_quiet =
        syscall(SYS_futex, &b->shared->changes, FUTEX_WAIT, seen, &patience, NULL, 0) != 0 &&
        errno == ETIMEDOUT;
    lock(b->shared);
    if (is_quiet)
        notice_deaths(b);
    return ncclSuccess;
}

static bool is_finished(const nccl_call *call)
{
    return call->notice->has_read && !call->notice->unread;
}

static ncclResult_t meet(shared_board *shared, nccl_call *calls, size_t count)
{
    for (size_t i = 0; i < count; i++)
        PASS_ON(pin_up(&calls[i]));
    announce(shared);
    for (const nccl_call *first = calls, *end = calls + count;;) {
        while (first < end && is_finished(first))
            first++;
        if (first == end)
            return ncclSuccess;
        if (*shared->failure)
            return reject(ncclInvalidUsage, "%s", shared->failure);
        const uint32_t before = shared->changes;
        for (const nccl_call *each = first; each < end; each++)
            PASS_ON(advance(each));
        if (shared->changes == before)
            PASS_ON(await_change(calls, count, first));
    }
}

ncclResult_t board_exchange(nccl_call *calls, size_t count)
{
    shared_board *shared = calls->comm->board->shared;
    lock(shared);
    bool is_in_use = false;
    for (size_t i = 0; i < count; i++)
        is_in_use |= seat_of(calls[i].comm, calls[i].comm->rank)->notice_count != 0;
    const ncclResult_t result =
        is_in_use ? reject(ncclInvalidUsage, "two threads make calls for one rank at once")
                  : meet(shared, calls, count);
    if (result == ncclInvalidUsage)
        fail_all(shared, result);
    for (size_t i = 0; i < count && !is_in_use; i++) {
        seat *own = seat_of(calls[i].comm, calls[i].comm->rank);
        own->notice_count = 0;
        own->is_idle = false;
        if (result)
            drop_name(calls[i].comm);
    }
    announce(shared);
    pthread_mutex_unlock(&shared->lock);
    return result;
}
