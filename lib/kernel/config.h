/* A configuration: every choice that is made for one kernel, flat, and printed as one line. A kind
 * lists the legal ones for a problem, and leaves at zero the fields that it has no use for. */
#pragma once

#include "base/text.h"
#include "hlo/module.h"
#include "kernel/kind.h"

typedef struct {
    matrix_unit unit;
    int rows, columns, depth;     /* of a block's tile if there is a unit, or else of a thread's */
    int warps_down, warps_across; /* of those that multiply */
    int groups, features;         /* of a direct convolution's tile, and the inputs of each */
    int stages;                   /* steps of the main loop that shared memory holds */
    int lookahead;                /* steps by which attention's scores are ahead of its softmax */
    int ping_pong;                /* 1 if its warpgroups take turns at the tensor cores */
    int specialised; /* 1 if mma.sync is fed by a producer and TMA, as the other tensor cores are */
    int cluster;     /* blocks that share their loads: by multicast, or as tcgen05's pair */
    int splits;      /* split-K: blocks that each take a part of one reduction */
    int cluster_splits; /* of those, so many are a cluster, whose sums meet in shared memory */
    int epilogue_warps; /* that write one tile while the others multiply the next */
    int prologue_warps; /* that take the prologue while the others multiply */
    int copy_warps;     /* that bring what TMA cannot: see matrix/copy_warps.h */
    int raw_rows;       /* 1 if the rows are copied as stored, and computed in registers */
    int raw_columns;    /* the same for attention's keys and values */
    int shared_taps;  /* 1 if a step is a line of a convolution's taps, which share their pixels */
    int kept_columns; /* 1 if the stages keep their columns from one tile to the next */
    int kept_lines;   /* 1 if a stencil's rows hand the filter's lines down in registers */
    int planes;       /* of a stencil's arrays, which a block has whole in shared memory */
    int resident_vectors; /* 1 if a block computes its few vectors for all its steps at once */
    int threads;          /* of a block */
    int team;             /* threads of a block that share a row */
    int stride;           /* between a team's threads, or between the rows of a thread's tile */
    int vector;           /* adjacent elements that a thread takes together */
    int unroll;           /* vectors that it has in flight */
} kernel_config;

static inline bool config_has_producer(const kernel_config *config)
{
    return unit_is_asynchronous(config->unit) || config->specialised;
}

/* Is the kernel launched in clusters? */
static inline bool config_has_clusters(const kernel_config *config)
{
    return config->cluster > 1 || config->cluster_splits;
}

/* Such as "gemm unit=wgmma tile=128x256x64 warps=8x1 stages=4 cluster=2". Tuning files store these
 * lines, so a field keeps its name and meaning. */
const char *config_line(arena *memory, kernel_kind kind, const kernel_config *config);

/* A kind's configurations, with its best guess first. */
typedef struct {
    arena *memory;
    bool wants_all; /* if not, the first is enough, and it should be found quickly */
    VECTOR(kernel_config) configs;
} config_list;

void offer_config(config_list *list, kernel_config config); /* unless it is there already */

typedef struct {
    int rows, columns;
} tile_size;

/* What overrules the cost model. */
typedef struct config_preference {
    /* If set, it is shown each distinct fusion with the lines of its configurations, the cost
     * model's choice first and the others from the cheapest on. It returns a position among them.
     */
    int (*pick)(void *context, const hlo_computation *fusion, const kernel_scope *scope,
                const char *const *lines, int count);
    void *context;

    tile_size tile; /* for matrix kernels to take where it fits, or zero */
} config_preference;
