/* A compiled program at work in this process. Its object is linked in and called as an
 * application would call it, so what runs is what ships. Rank r is on device r. */
#pragma once

#include "runtime/instance.h"
#include "runtime/nccl.h"
#include "schedule/report.h"
#include "tools/rank_threads.h"
#include "llvm/host/loader.h"

#include <dlfcn.h>

typedef struct {
    const char *driver;    /* the library, as dlopen takes it */
    bool separate_aliases; /* gives the two arrays of an aliased pair memory of their own */
    byte_span weights;     /* a .safetensors file, if the program has external ones */
} resident_options;

typedef struct {
    hlo2ptx_instance *instance;
    void **arrays; /* on the device, for each array of the signature */
} resident_rank;

typedef struct {
    const host_entry *entry;
    resident_options options;
    diagnostic *error;
    loaded_object *object;
    hlo2ptx_status (*load)(hlo2ptx_instance **, const hlo2ptx_options *);
    hlo2ptx_status (*run)(hlo2ptx_instance *, void *const *arrays, void *stream);
    const host_variant *variant; /* the one that the runtime chose */

    int rank_count;
    resident_rank *ranks;
    bool *is_stuck; /* see `on_each_rank` */

    /* Only for a program with collectives. */
    gpu_device first_gpu;
    nccl_library nccl;
    nccl_communicator *communicators;
} resident;

/* One of the simulator's own functions, or NULL on a GPU. */
#define SIMULATOR_FUNCTION(self, function) \
    ((__typeof__(&(function)))dlsym((self)->ranks->instance->gpu.library, #function))

/* Loads a program of one entry, and allocates its arrays. Close it even if this fails. */
bool resident_open(resident *self, arena *memory, const host_program *program, byte_span object,
                   resident_options options, diagnostic *error);
void resident_close(resident *self);

bool resident_each_rank(const resident *self, rank_job *job, void *context);

/* A whole array by its position in the signature. Reading gives NULL on error. */
bool resident_write(const resident *self, int position, const hlo_literal *array);
const hlo_literal *resident_read(const resident *self, arena *memory, int position);

/* Fails unless a parameter still holds what was written, or has been updated in place. */
bool resident_check_unchanged(const resident *self, int position, const hlo_literal *written);

/* Runs once and waits. */
bool resident_run(const resident *self);

/* The first rank's last run as the simulator counted it, or on a GPU as the plan has it. */
report resident_report(const resident *self, arena *memory);
