/* A compiled program at work in this process. The runtime is given the same tables that an object
 * file would hold, so what runs is what ships. Rank r is on device r. */
#pragma once

#include "base/observer.h"
#include "program/program.h"
#include "run/rank_threads.h"
#include "runtime/instance.h"
#include "runtime/nccl.h"
#include "schedule/report.h"

#include <dlfcn.h>

typedef struct {
    const char *driver;    /* the library, as dlopen takes it */
    bool separate_aliases; /* gives the two arrays of an aliased pair memory of their own */
    bool ignores_checks;   /* as made-up inputs may fail them */
    const char *const *weights_files; /* as the load takes them, if the program has weights */
    hlo_list sizes;                   /* of every run, if the program leaves any to it */
    observer listener;                /* hears the runtime's warnings */
} loaded_options;

typedef struct {
    hlo2ptx_instance *instance;
    void **arrays; /* on the device, for each array of the signature; then the sizes */
} loaded_rank;

typedef struct {
    const host_entry *entry; /* the tier for the sizes, with the arrays at those */
    int runner;              /* and its position */
    loaded_options options;
    diagnostic *error;
    const hlo2ptx_program *tables;
    const host_variant *variant; /* the one that the runtime chose */

    int rank_count;
    loaded_rank *ranks;
    bool *is_stuck; /* see `on_each_rank` */

    /* Only for a program with collectives. */
    gpu_device first_gpu;
    nccl_library nccl;
    nccl_communicator *communicators;
} loaded_program;

/* One of the simulator's own functions, or NULL on a GPU. */
#define SIMULATOR_FUNCTION_OF(gpu, function) \
    ((__typeof__(&(function)))dlsym((gpu).library, #function))
#define SIMULATOR_FUNCTION(self, function) \
    SIMULATOR_FUNCTION_OF((self)->ranks->instance->gpu, function)

/* The interface of a program's first entry at some sizes; or the runtime's reason to refuse them.
 */
bool interface_at_sizes(arena *memory, const host_program *program, hlo_list sizes,
                        signature *interface, diagnostic *error);

/* Loads a program of one entry, and allocates its arrays. Close it even if this fails. */
bool loaded_open(loaded_program *self, arena *memory, const host_program *program,
                 loaded_options options, diagnostic *error);
void loaded_close(loaded_program *self);

bool loaded_each_rank(const loaded_program *self, rank_job *job, void *context);

/* A whole array by its position in the signature. Reading gives NULL on error. */
bool loaded_write(const loaded_program *self, int position, const hlo_literal *array);
const hlo_literal *loaded_read(const loaded_program *self, arena *memory, int position);

/* Fails unless a parameter still holds what was written, or has been updated in place. */
bool loaded_check_unchanged(const loaded_program *self, int position, const hlo_literal *written);

/* Puts a run of one rank on a stream. */
hlo2ptx_status loaded_submit(const loaded_rank *own, void *stream);

/* Runs once and waits. */
bool loaded_run(const loaded_program *self);

/* The first rank's last run as the simulator counted it, or on a GPU as the plan has it. */
report loaded_report(const loaded_program *self, arena *memory);
