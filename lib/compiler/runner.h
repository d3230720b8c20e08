/* The table of passes, as the files of this folder share it. */
#pragma once

#include "compiler/pipeline.h"

/* A step of the driver, which unlike a pass may compile modules of its own. */
typedef bool driver_step(pass_context *pass, const pipeline_options *options,
                         placement_table *placements);

typedef struct pass_entry pass_entry;
struct pass_entry {
    const char *name; /* NULL at the end of a table */
    const char *summary;
    pass_function *run;
    driver_step *drive;      /* instead of `run` */
    const pass_entry *group; /* instead of `run`: passes to repeat until none changes anything */
    bool follows_weights;    /* what depends only on weights is split off before this one */
    bool begins_fusion;      /* "lower" stops before this one */
};

extern const pass_entry pipeline_passes[];

/* Runs the rest of the pipeline on a module that a step has made. */
bool run_passes_after(hlo_module *module, driver_step *last_done, const pipeline_options *options,
                      diagnostic *error);

/* Gives each loop and conditional a row of the table, and replaces one that is cheaper as a
 * persistent kernel with a `call` of it: see schedule/placement.h. */
driver_step place_loops;

/* Gives each convolution the cheapest of its forms: see passes/convolution/forms.h. */
driver_step choose_convolution_forms;
