/* Operands in shared memory, for the matrix and attention kernels.
 *
 * A panel is a tile of one operand. Its minor direction is cut into strips of `span` elements, and
 * a strip is `major` rows of that span. The 16-byte pieces of a row are swizzled, as the copy
 * engine writes them and wgmma reads them. The same order keeps ldmatrix free of bank conflicts.
 *
 * A pipeline has several stages, each with the panels of one step of a kernel's main loop. */
#pragma once

#include "kernel/kernel.h"
#include "kernel/matrix/engine.h"

enum { PANEL_ALIGNMENT = 1024, MAX_PIPELINE_PANELS = 4, BARRIER_BYTES = 8 };

typedef enum {
    LOAD_COMPUTED, /* by the element emitter */
    LOAD_CP_ASYNC, /* by cp.async */
    LOAD_TMA,      /* by TMA, through a tensor map */
    LOAD_FETCHED,  /* through the registers of copy warps */
    LOAD_RESIDENT, /* it is in no stage: those of all steps are there already, from its offset on */
    LOAD_BORROWED, /* it is an earlier panel, seen the other way round */
} load_path;

/* Where f32 becomes tf32. */
typedef enum {
    NOT_ROUNDED,          /* it is of another type, or for multiply-adds */
    ROUNDED_IN_REGISTERS, /* by each warp that loads it */
    ROUNDED_BY_TMA,
    ROUNDED_IN_PLACE, /* by the producer that copied it, since wgmma reads it as it lies */
    ROUNDED_BY_COPY_WARPS,
} panel_rounding;

typedef struct {
    const matrix_operand *operand;
    load_path fill;
    panel_rounding rounding;
    hlo_type type;
    int lines, depth;
    bool is_depth_minor;
    int major, minor, span;
    bool swizzles_pairs; /* of pieces, for a unit that takes 32 bytes from each of four rows */
    int offset, bytes;
    bool steps_along_lines; /* and not along the depth */
    int step_depth;         /* from one step to the next, if that is not its own depth */
    int chunk;              /* features that go through all taps together, or 0: see tma.h */
    int tensor_map;         /* its number, if the panel is mapped */
    int box_rows;           /* of a strip, that one of its copies takes */
    int sharers;            /* blocks of a cluster that each load a part of it for all */
    bool is_paired;         /* its loads report to the first block of a pair */

    /* In a persistent kernel: it is not in the pipeline, but in the stage's `kept` memory, where
     * those of all steps follow one another from `offset`. There is no producer then, and only one
     * sweep.
     */
    bool is_kept;
} panel_plan;

/* For tcgen05, whose issuer is one more warp: see llvm/kernels/matrix/tensor_memory.h. */
typedef struct {
    int columns;        /* that the kernel uses, or 0 */
    int slots, readers; /* the second counts the warps that return each slot */
    int offset;         /* of its barriers in shared memory */
} tensor_memory_plan;

enum { SLOT_BARRIERS = 3 };

typedef struct pipeline_plan {
    panel_plan panels[MAX_PIPELINE_PANELS];
    int panel_count, stages, stage_bytes;
    int warps;          /* that multiply; they come first in the block */
    bool has_producer;  /* one more group of warps fills the pipeline, and mbarriers keep the two in
                           step */
    int epilogue_warps; /* after the producer's: they write the tiles that the others make */
    int prologue_warps; /* in their place: they take the kernel's prologue during the main loop */
    int copy_warps, copy_teams; /* if the producer is made of those: see copy_warps.h */
    int cluster;
    int barrier_offset;
    tensor_memory_plan tensor_memory; /* the same in all of a kernel's pipelines */
    int producer_registers;           /* if not the usual number */

    /* An elected lane drives TMA, in fewer instructions. A stage's copies then start in one burst,
     * which in attention is predicted to hold up wgmma's reads by more than that saves. */
    bool elects_lane;

    /* The same producer may fill further pipelines, each with its own stages and barriers. */
    const struct pipeline_plan *next;
} pipeline_plan;

/* Completes a panel from its type, its sizes and its direction. */
panel_plan cut_into_strips(panel_plan panel);

/* A panel that threads fill, at offset 0, for an engine's rows (side 0) or columns. */
panel_plan plan_panel(const matrix_operand *operand, const matrix_engine *engine, int side,
                      int lines, int depth, const kernel_scope *scope);

/* The same for the source of some rows, as it is stored. */
panel_plan plan_source_panel(const matrix_operand *source, int lines, int depth);

/* Adds a panel to each stage. A producer loads it through a tensor map if it can. */
void add_to_pipeline(arena *memory, plan_kernel *kernel, pipeline_plan *pipeline, panel_plan panel);

/* Sets the kernel's threads and shared memory. What else the kernel keeps there ends at `bytes`. */
void finish_pipeline(plan_kernel *kernel, pipeline_plan *pipeline, int bytes);

/* After that, and once the pipelines are linked: gives them tensor memory, and an issuer. */
void add_tensor_memory(plan_kernel *kernel, pipeline_plan *pipeline, tensor_memory_plan planned);

/* The warpgroups that the producer and the epilogue warps fill. */
int producer_groups(const pipeline_plan *pipeline);

/* Past the end of a sweep, the steps whose operands are still read, though never used. */
int steps_read_in_vain(const pipeline_plan *pipeline);

/* Does a finished pipeline need setmaxnreg, if a thread that multiplies holds so many registers of
 * tiles? */
bool outgrows_equal_registers(const plan_kernel *kernel, int tile_registers);

/* Is it bytes that lie along their lines? Those then come in another order: see `warp_tile_line`.
 */
static inline bool has_turned_bytes(const panel_plan *panel)
{
    return !panel->is_depth_minor && hlo_type_bytes(panel->type) == 1;
}

/* Do these rows pass through registers on their way to the unit? */
bool loads_rows(const matrix_engine *engine, const panel_plan *rows);
