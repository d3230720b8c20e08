/* What every pass is: a function on a module, and what it may know of the compilation. */
#pragma once

#include "hlo/module.h"
#include "target/scope.h"

typedef enum { FUSION_BY_PRIORITY, FUSION_BY_REVERSE_POST_ORDER, FUSION_OFF } fusion_order;

/* A C function of the application's, which serves the custom calls of one target. */
typedef struct {
    const char *target, *symbol;
} application_function;

/* Where loops run. One that cannot run where it is told to is a series of launches. */
typedef enum {
    LOOPS_BY_COST,
    LOOPS_AS_LAUNCHES,
    LOOPS_IN_THREADS,
    LOOPS_IN_BLOCKS,
    LOOPS_IN_GRID,
    LOOPS_IN_WARPS,
    LOOPS_IN_CLUSTERS,
    LOOPS_AS_TASKS, /* and with them all else that can be: see schedule/tasks/kernel.h */
} loop_placement;

enum {
    FORCE_SWEEPS = 1 << 0,        /* of attention's scores, and one for its gradient */
    FORCE_STRIP_SUMS = 1 << 1,    /* of pairs */
    FORCE_LOADER = 1 << 2,        /* of a task kernel's weights */
    FORCE_HEAD_STARTS = 1 << 3,   /* of its GEMMs */
    FORCE_SORTED_GROUPS = 1 << 4, /* of quantised weights */
};

typedef struct {
    const gpu_target *target;
    fusion_order fusion;
    bool deterministic; /* no float atomics, whose order varies */
    bool exact;         /* as if every instruction were marked: see `hlo_is_exact` */
    const application_function *application_functions;
    int application_function_count;
    loop_placement loops;
    bool inspects_launches; /* each is to be checked by itself, so none becomes a stage of tasks */
    bool keeps_collectives; /* even those that move nothing between ranks */
    scope_level scope;      /* who runs the module's kernels */
    int cluster_blocks;     /* if that is a cluster */
    bool
        keeps_weights; /* in registers: the scope is local, and has its multiprocessors to itself */
    const struct config_preference *preference; /* see kernel/config.h; or NULL */

    /* For tests: a bit for each form of convolution, and for each other choice, that is taken
     * wherever it applies, whatever it costs. */
    unsigned forced_forms, forced_choices;
} pass_options;

static inline kernel_scope scope_for(const pass_options *options)
{
    const kernel_scope scope =
        sized_scope(options->target, options->scope, options->cluster_blocks);
    return options->loops == LOOPS_AS_TASKS ? scope_for_tasks(scope) : scope;
}

/* The function that an instruction calls, or NULL. The "calls" pass numbers such calls from 1. */
static inline const application_function *application_function_of(const pass_options *options,
                                                                  const hlo_instruction *call)
{
    const int64_t number = call->opcode == HLO_CUSTOM_CALL ? call->attributes->number : 0;
    return number ? &options->application_functions[number - 1] : NULL;
}

typedef struct {
    hlo_module *module;
    const pass_options *options;
    arena *scratch; /* emptied after the pass */
    diagnostic *error;
    bool changed;       /* for the pass to set */
    kernel_scope scope; /* of the options, if they have a device */
} pass_context;

/* Returns false after it has recorded an error. */
typedef bool pass_function(pass_context *pass);
