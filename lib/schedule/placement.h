/* Where each loop and conditional runs, and why. The driver fills this table in by trials, before
 * fusion (compiler/loop_trials.c). It lies beside the module, whose instructions name its rows by
 * the attribute `placement`. One that became a persistent kernel is a `call` of the loop as it was,
 * so the module still has its meaning without the table. */
#pragma once

#include "schedule/persistent/kernel.h"

/* One way of running a loop. */
typedef struct {
    const char *name;    /* such as "one block" */
    const char *refusal; /* why it cannot run so, or was not worth compiling; or NULL */
    double seconds;      /* estimated */
} placement_trial;

struct placement {
    int64_t number;      /* counted from 1 */
    const char *refusal; /* why nothing was tried, or NULL */
    VECTOR(placement_trial) trials;
    int chosen;                      /* among the trials */
    const persistent_kernel *kernel; /* NULL if the host runs it, as launches */
};

/* Equal loops have one row. */
struct placement_table {
    VECTOR(const placement *) rows;
};

/* NULL if the instruction has none. */
static inline const placement *placement_of(const placement_table *table,
                                            const hlo_instruction *instruction)
{
    const int64_t number = instruction->attributes->placement;
    return number > 0 && number <= table->rows.count ? table->rows.items[number - 1] : NULL;
}

/* The persistent kernel that runs a call, or NULL. */
static inline const persistent_kernel *persistent_kernel_of(const placement_table *table,
                                                            const hlo_instruction *instruction)
{
    const placement *row =
        instruction->opcode == HLO_CALL ? placement_of(table, instruction) : NULL;
    return row ? row->kernel : NULL;
}
