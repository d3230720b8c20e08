/* Copy warps: a producer of two warpgroups, which feeds wgmma with operands that do not lie as it
 * wants them. Such an operand needs no copy in a launch of its own.
 *
 *     The operand                                     Is brought
 *     has runs of only 4 or 8 bytes, or no strides    by cp.async, a run at a time
 *     is tf32 that wgmma reads, and TMA cannot give   through registers, where it is rounded, and
 *                                                     turned if it lies along its lines
 *     has not even runs of 4 bytes                    through registers, an element at a time
 *
 * A thread that loads into registers waits for memory in each of its steps. So the warps form teams
 * that take the steps in turn, and as many steps are in flight as there are teams. */
#pragma once

#include "kernel/matrix/pipeline.h"

enum { COPY_WARPS = 2 * WARPGROUP_WARPS, MOST_COPY_TEAMS = 4 };

/* What a thread takes at once: some neighbours along the operand's minor direction, at each of some
 * along its major one. It is one store to shared memory, and an access of device memory for each
 * `run` elements. */
typedef struct {
    int minor, major, run;
} copied_patch;

copied_patch copied_patch_of(const panel_plan *panel);

/* Can they bring an operand as a type, for the rows (side 0) or the columns? */
bool may_be_copied_by_warps(const matrix_operand *operand, hlo_type type);

/* A panel of such an operand, before `add_to_pipeline`. */
panel_plan plan_copied_panel(const matrix_operand *operand, const matrix_engine *engine, int side,
                             int lines, int depth, const kernel_scope *scope);

/* What the copy warps do for one step. */
typedef struct {
    int copies;    /* cp.async */
    int registers; /* that are loaded */
} copy_load;

void add_copy_load(const panel_plan *panel, copy_load *load);

/* As many as leave a thread registers for its share of a step, or 0 if even one team has too few.
 */
int count_copy_teams(copy_load load, int multiplying_warps, int most_teams);

/* Adds a panel that they fill to the work of a step. */
void count_copied_panel(const panel_plan *panel, main_loop_work *loop);
