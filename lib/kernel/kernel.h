/* A kernel as plain data: its launch, its memory, and how its work is divided. */
#pragma once

#include "cost/cost.h"
#include "kernel/config.h"

typedef struct kernel_layout kernel_layout;
typedef struct plan_kernel plan_kernel;
typedef struct persistent_kernel persistent_kernel;
typedef struct task_kernel task_kernel;

/* Some launches of a kernel that run beside others. */
typedef struct {
    const plan_kernel *kernel;
    int64_t count;
} plan_member;

/* An operand as TMA sees it. Axes are listed from the minor one, and a row of the box
 * is swizzled over its whole length. */
typedef struct {
    int operand, element_bytes, rank;
    int64_t offset;                       /* this and the strides are in bytes */
    int64_t sizes[5], strides[4], box[3]; /* a box is one deep along the other axes */
    bool swizzles_pairs;                  /* of 16-byte pieces, in rows of 128 bytes */

    /* With this, a box's rows are pixels: see matrix/im2col.h. */
    bool is_im2col;
    int64_t lower[3], upper[3];
    int64_t steps[3]; /* between the elements of a box, from the second axis on; 0 stands for 1 */
} plan_tensor_map;

/* An operand of a kernel that may start before the ones that it depends on have ended. */
typedef struct {
    bool is_awaited;          /* those may write it, so it is not read-only data */
    int64_t prefetched_bytes; /* from its start, which are asked into L2 before the wait */
} early_operand;

/* A kernel takes one pointer for each operand of its fusion, then one for each output, then one for
 * its scratch and one for its counters if it has those. Equal fusions share a kernel. */
struct plan_kernel {
    const char *name; /* a PTX identifier */
    int number;       /* its position in the plan's `kernels` */
    int operand_count, output_count;
    int64_t blocks;
    int threads;
    int shared_bytes;     /* dynamic shared memory */
    int64_t bytes_moved;  /* by one launch */
    int fewest_registers; /* if not 0, it should have so many even if fewer blocks then fit */

    /* Device memory through which its blocks talk. Scratch holds anything when a launch starts.
     * Counters are zero then, and the launch must leave them so. */
    int64_t scratch_bytes, counter_bytes;

    /* If not 0, it works with any number of blocks up to this, and the runtime sizes its grid for
     * the device at hand. `blocks` is then the size for the target's own card. */
    int64_t most_blocks;

    /* Its blocks wait for one another, so the launch has no more than the device holds at once. */
    bool is_cooperative;

    /* Programmatic dependent launch: it may start while the kernel before it still runs, and waits
     * for that by itself. */
    bool is_dependent_launch;
    bool has_predecessor;          /* in any of its launches */
    early_operand *early_operands; /* of such a kernel or a member of one; otherwise NULL */

    /* Its warps have roles, and it may have clusters, and tensor maps after its pointers. It needs
     * a block to itself. */
    bool is_specialised;
    bool needs_setmaxnreg; /* an equal share of the registers would not do for its roles */
    VECTOR(plan_tensor_map) tensor_maps;

    /* Whatever a run's sizes, each block has the tile that it has at the bounds, or none. */
    bool keeps_tile_order;

    const hlo_instruction *fusion;
    kernel_config config;
    const kernel_layout *layout;
    kernel_work work;
    const bool *operand_is_written; /* for each: may an output lie in the same memory? */

    /* If there are any, the kernel is their horizontal fusion, with no tiling of its own. Its one
     * parameter is a table: the operands of each launch in turn, and then all the other pointers of
     * each. */
    VECTOR(plan_member) members;

    /* If set, the kernel executes this part of the schedule, and has no tiling either. Its `fusion`
     * is the call that stands for it. */
    const persistent_kernel *persistent;

    /* If set, its members are stages that it runs in an order, and its table of pointers has each
     * array once. Its tensor maps are a second table. */
    const task_kernel *tasks;
};

/* Every driver takes 4096 bytes of parameters. */
enum { MAX_KERNEL_POINTERS = 512 };

static inline int kernel_pointer_count(const plan_kernel *kernel)
{
    return kernel->operand_count + kernel->output_count + (kernel->scratch_bytes > 0) +
           (kernel->counter_bytes > 0);
}

/* As many pointers as take the room of these, with the alignment of the maps. */
static inline int parameter_words(int pointers, int tensor_maps)
{
    enum { MAP_WORDS = 16 };
    return pointers + (tensor_maps ? (tensor_maps + 1) * MAP_WORDS : 0);
}

/* Clusters, tensor memory and setmaxnreg last as long as a launch does, so no task has them. */
static inline bool needs_whole_launch(const plan_kernel *kernel)
{
    return config_has_clusters(&kernel->config) || kernel->config.unit == UNIT_TCGEN05 ||
           kernel->needs_setmaxnreg;
}
