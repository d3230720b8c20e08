/* Shared memory, and the record of who last used each part of it. */
#pragma once

#include "sim/access.h"
#include "sim/order.h"

/* A cell covers this many bytes until a narrower access splits it into cells of the kernel's
 * granule. So the few narrow accesses of a matrix kernel do not slow its many wide ones. */
enum { CELL_BYTES = 16 };

/* Threads are numbered through the cluster. */
typedef struct cell {
    uint32_t written_at;
    uint32_t read_at; /* the earliest read since the last write or the floor */
    uint32_t readers; /* since then: the warps of the block that owns the memory */
    uint16_t writer;
    uint16_t reader; /* the last, with SEVERAL_READERS if it is not the only one */
} cell;

/* Some pieces of one size in a block's shared memory. */
typedef struct {
    block *owner;
    const uint32_t *offsets;
    int count;
    uint32_t size;
} shared_pieces;

/* The block that a shared or generic address lies in. Faults if there is none, or it has exited. */
block *shared_owner(const warp *w, int lane, uint64_t address);

INLINE uint32_t shared_offset(uint64_t address)
{
    return address & ((1u << RANK_SHIFT) - 1);
}

/* The two ends of an asynchronous write and read, which move no data themselves. Between the ends
 * of a write nothing else may use the memory, and between those of a read nothing may write it.
 * Each beginning checks the bounds. */
void shared_begin_write(const warp *w, int lane, const shared_pieces *p);
void shared_end_write(const cluster *c, const shared_pieces *p);
/* For a write that was begun as an access with FLAG_IN_FLIGHT, and has a piece for each lane. */
void shared_end_lane_writes(const warp *w, const shared_pieces *p, lanes mask);
/* `seen` is the clock of whoever reads, and `what` names the instruction. */
void shared_begin_read(const warp *w, int lane, const shared_pieces *p, const uint32_t *seen,
                       const char *what);
void shared_end_read(const warp *w, int lane, const shared_pieces *p, uint32_t began_at,
                     const char *what);
/* A read by the warp's tensor engine, which lasts for all who have not waited for its commit. */
void shared_read_by_tensor_core(const warp *w, int lane, const shared_pieces *p);
