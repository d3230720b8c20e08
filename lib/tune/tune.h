/* Tuning: times the configurations of each distinct kernel of a program, and keeps the fastest in a
 * tuning file. On the simulator the times are predicted.
 *
 * Each time goes into the file as soon as it is taken, and none that is there is taken again. So
 * the work can be stopped in any way, and the next call goes on from there. */
#pragma once

#include "compiler/compile.h"
#include "compiler/tuning_file.h"

typedef struct {
    const char *path;   /* of the file, which is made if it is missing */
    const char *driver; /* the library, as dlopen takes it; or NULL for HLO2PTX_DEVICE's choice */
    double budget_seconds; /* after which no trial starts, once one has been made */
    bool rehearses;        /* treats the simulator as a GPU, to try the code that measures */
} tune_options;

typedef struct {
    const plan_kernel *kernel;
    uint64_t launches;  /* in one run of each entry */
    word_list lines;    /* of its configurations, the default first */
    tuning_entry entry; /* as the file has it; with no trials if its turn has not come */
} tuned_kernel;

typedef struct {
    tuning_machine machine;
    VECTOR(tuned_kernel) kernels; /* those with a choice, the most costly first */
    int untried_count;            /* of their configurations, when the budget ran out */
    double seconds_to_check;      /* that the simulator still needs before it can choose them all */
} tune_result;

/* Tunes the code that the device would run, of a program that `compile_program` has made with these
 * options. The result points into the program. A simulator must hold no other program meanwhile. */
bool tune_program(arena *memory, const compile_options *options, const host_program *program,
                  const tune_options *tuning, tune_result *result, diagnostic *error);

/* A row for each kernel, and their sum. */
void print_tune_result(const tune_result *result, text *out);
