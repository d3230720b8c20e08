/* The cost model: the only code in the compiler that turns counted work into seconds. It ranks
 * choices, and its figures are not timings. docs/cost.md has the formulas, and their calibration.
 */
#pragma once

#include "hlo/module.h"
#include "target/scope.h"

enum { SECTOR_BYTES = 32, CACHE_LINE_BYTES = 128 };
enum { MULTIPROCESSOR_REGISTERS = 1 << 16, MOST_THREAD_REGISTERS = 255 };

/* The main loop of a GEMM or of attention. All from `multiply_adds` on are for one step of one
 * block.
 */
typedef struct {
    matrix_unit unit; /* UNIT_NONE if the kernel has no such loop */
    int element_bytes, stages;
    double steps;        /* of the busiest block */
    double spared_steps; /* of those, that a block leaves out on average */
    double multiply_adds;
    double loaded_bytes;    /* from L2 */
    double shared_bytes;    /* to and from shared memory */
    double looked_up_bytes; /* more through its port, from tables, beside the instructions */
    double operations;      /* lane instructions, beside the products */
    double computing;       /* of those, what makes an operand from loads of the same step */
    double lookups;
    double row_words;   /* that each thread loads for its wgmma, which wait for them */
    int drifting_warps; /* of one scheduler, if a step is so long that they fall out of step */

    /* For attention on wgmma: the warpgroups that each make weights between their products, and the
     * lane instructions of the special function unit for that. With a lookahead, half of a group's
     * products run meanwhile. */
    int weighing_groups;
    double special_operations;
    bool looks_ahead;

    int warps;            /* that multiply, or 0 if they always spread evenly over the schedulers */
    bool is_serial;       /* a warp's operations and its products wait for each other */
    bool has_one_group;   /* and no other warpgroup fills the gap between two steps */
    double covered_share; /* of that waiting, by another warpgroup or by independent work */
    bool has_producer;    /* so the warps that multiply do not meet at a barrier in each step */
    bool has_copy_warps;
    bool alternates;         /* a block multiplies while the others beside it load or write */
    bool is_ping_pong;       /* one warpgroup multiplies while the other does what follows */
    bool has_epilogue_warps; /* what follows the loop runs beside that of the block's next turn */
    bool has_many_epilogue_warps; /* seven, and not three */
} main_loop_work;

typedef struct {
    /* Of the whole kernel. */
    int64_t bytes; /* distinct bytes read, plus those written */
    int64_t written_bytes;
    int64_t cached_bytes;      /* of those, what is likely to be in L2 */
    int64_t copied_bytes;      /* by a copy that has to come first */
    double streamed_bytes;     /* that come from device memory once more, being too many for L2 */
    double reread_bytes;       /* that come from L2 once more */
    double scattered_accesses; /* that each cost a sector of their own */
    double lookups;            /* of cache lines in L1 */
    double operations;         /* lane instructions outside the main loop */

    /* The grid. A persistent one is counted as if each of its turns were a block. */
    int64_t blocks;
    int threads, registers, shared_bytes; /* of a block, a thread, and a block */
    int64_t idle_threads;                 /* of the last block, which `operations` leaves out */

    /* What one thread waits for, one after another. */
    double loads;     /* round trips to memory */
    bool loads_ahead; /* each starts before the instructions that the one before it feeds */
    double at_once;   /* elements whose instructions do not wait for one another; 0 for one */
    double exchanges; /* shuffles and barriers */
    double closing_operations; /* at its end, while the others have nothing to do */
    double handshakes;         /* meetings of blocks, through device memory */
    double handed_bytes;       /* that one block writes and reads for those */
    double handed_loads;       /* round trips that it takes for that, beyond the first of each */
    double sent_bytes;         /* that one block stores in the others of its cluster, at its end */

    /* What each block does before the rest, on data in L2. */
    struct {
        double operations, loads, exchanges;
        double lookups;       /* of scattered reads */
        bool is_beside_loads; /* the first of the rest are in flight meanwhile */
        int warps;            /* that do it, if not all */
        bool is_beside_loop;  /* only the block's epilogue waits for those */
    } opening;

    main_loop_work main_loop;
} kernel_work;

/* From the end of the kernel before it to its own end. */
double cost_seconds(const kernel_work *work, const kernel_scope *scope);

/* The same if only a share of the work is needed. The rest of the launch's blocks start and end. */
double cost_of_share(const kernel_work *work, double share, int64_t launched_blocks,
                     const kernel_scope *scope);

/* The same in parts, for a launch that follows its predecessor sooner, or that several kernels
 * share. */
typedef struct {
    double gap, running;
    double busy; /* of `running`: for how long it would keep others from memory or the pipes */
} kernel_cost;

kernel_cost cost_in_parts(const kernel_work *work, const kernel_scope *scope);
kernel_cost cost_side_by_side(kernel_cost a, kernel_cost b);
kernel_cost cost_as_dependent_launch(kernel_cost cost, const gpu_machine *machine);

/* What that takes off a short kernel, on a target that has it. */
double dependent_launch_saving(const gpu_target *target);

/* A load that L2 serves. */
double cached_load_seconds(const gpu_target *target);

/* What bank conflicts add on a whole device, if ldmatrix gathers so many bytes from any rows. */
double scattered_rows_seconds(double bytes, const gpu_target *target);

/* What the least of kernels takes in a scope, and what the scope can do in a second. */
double start_seconds(scope_level level, const gpu_target *target);
double byte_rate(const kernel_scope *scope);
double operation_rate(const kernel_scope *scope);

/* The share of the usual time for an instruction that arithmetic alone takes. */
double arithmetic_share(void);

/* The least time of a product on the tensor cores, with a launch to itself. */
double least_product_seconds(double multiply_adds, const gpu_target *target);

/* How many of a kernel's blocks one multiprocessor holds at once. */
int resident_blocks(const kernel_work *work, const kernel_scope *scope);

/* With fewer threads than this, a kernel cannot keep its scope's memory busy. */
int64_t threads_to_fill(const kernel_scope *scope);

/* Lane instructions for one element of an instruction, or for one step of a reduction. */
int estimate_operations(const hlo_instruction *instruction);

/* The same within a loop of arithmetic alone, which keeps one pipe full. */
int estimate_gapless_operations(const hlo_instruction *instruction);
