/* libhlo2ptx-rt, which loads and runs the programs that hlo2ptx compiles. It needs the NVIDIA
 * driver at run time, and no CUDA header.
 *
 * Instances are independent. The runs of one take turns, from whatever threads and on whatever
 * streams; its other calls are for one thread at a time. Every call leaves the thread's current
 * CUDA context as it found it. */
#ifndef HLO2PTX_RUNTIME_H
#define HLO2PTX_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A runtime runs only the objects of its own version, which is also the number of its soname. */
#define HLO2PTX_ABI_VERSION 5

/* Of every array in device memory, and of the workspace, in bytes. */
#define HLO2PTX_ALIGNMENT 16

/* Later versions may add failures. */
typedef enum {
    HLO2PTX_OK = 0,
    HLO2PTX_INVALID_ARGUMENT = 1,
    HLO2PTX_NO_DRIVER = 2,
    HLO2PTX_NO_DEVICE = 3,
    HLO2PTX_TOO_OLD = 4, /* the GPU or its driver, for the program; or one of it and this library */
    HLO2PTX_OUT_OF_MEMORY = 5,
    HLO2PTX_DEVICE_ERROR = 6, /* any other failure of the driver, or a fault in a kernel */
    HLO2PTX_BAD_WEIGHTS = 7,  /* they cannot be read, or are not what was compiled for */
    HLO2PTX_CALL_FAILED = 8,  /* for a custom call to return, if no other suits */
    HLO2PTX_NO_NCCL = 9,      /* the program needs NCCL, which is missing or too old */
    HLO2PTX_NCCL_ERROR = 10,  /* a failure of NCCL, or of another rank's load */
    HLO2PTX_CHECK_FAILED = 11 /* a run has reached a Python callback; the instance can go on */
} hlo2ptx_status;

/* Why the calling thread's last failed call failed, and what to do. Empty if none has. */
const char *hlo2ptx_last_error(void);

typedef enum { HLO2PTX_LOG_ERROR, HLO2PTX_LOG_WARNING, HLO2PTX_LOG_INFO } hlo2ptx_log_level;

/* Start from HLO2PTX_DEFAULT_OPTIONS. Strings and weights are read only during the load; the rest
 * must outlive the instance. */
typedef struct {
    size_t size; /* of this structure */

    int64_t device;     /* the CUDA device's number; its primary context is used */
    void *context;      /* or a CUcontext to use instead, if there are no collectives */
    const char *driver; /* the library to use as the driver, whatever HLO2PTX_DEVICE says */

    void *workspace;        /* device memory to work in, or NULL to have it allocated */
    size_t workspace_bytes; /* its size: at least the program's `workspace_bytes` */

    /* For a program with external weights: a .safetensors file, an index of such files, or a folder
     * that has either. Or else the contents of one file, or else `weights_files` below. */
    const char *weights_file;
    const void *weights;
    size_t weights_bytes;

    /* Both or neither. They replace the driver's allocator for all device memory, and are called
     * with the context current. `allocate` returns aligned memory, or NULL if it has none. */
    void *(*allocate)(void *user, size_t bytes);
    void (*deallocate)(void *user, void *device);

    /* Hears of every failure, of what a load chooses, and of how far it is with the weights. */
    void (*log)(void *user, hlo2ptx_log_level level, const char *message);

    void *user; /* for those three, and for custom calls */

    int64_t no_graphs; /* not 0: launch kernels singly, as HLO2PTX_GRAPHS=off does */

    /* For a program of several ranks, each of which has an instance on a device of its own. If it
     * has collectives, all ranks load it at once, each with its ncclComm_t, and run it alike. If
     * it has none, a rank and the number of ranks may stand in for that, and NCCL is not needed. */
    void *communicator;
    int64_t rank, rank_count;
    const char *nccl; /* the library that made the communicator, if it is not libnccl.so.2 */

    /* Not 0: the application sees to it that the instance's runs never overlap on the device, as
     * by using one stream. That saves each run the wait for an event, and the record of one. */
    int64_t no_ordering;

    const char *const *weights_files; /* several paths like `weights_file`, and then NULL */
} hlo2ptx_options;

/* clang-format off */
#define HLO2PTX_DEFAULT_OPTIONS \
    {sizeof(hlo2ptx_options), 0, NULL, NULL, NULL, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0, \
     NULL, 0, 0, NULL, 0, NULL}
/* clang-format on */

/* A parameter, a result or a weight. */
typedef struct {
    const char *name; /* of its field in NAME_args, or of its tensor */
    const char *path; /* as the framework names it, such as "params['w']"; or NULL */
    const char *type; /* as HLO spells it, such as "f32" */
    int64_t rank;
    const int64_t *sizes;
    const int64_t *layout; /* the dimensions, from the fastest varying to the slowest */
    int64_t bytes;
    int64_t alias; /* the position of the array that it may share memory with, or -1 */

    /* The fields above describe what one rank holds, which is a shard of a whole
     * array. The whole may have one more dimension, at the front, along which ranks' arrays are
     * stacked. `starts` has the shard's first index for each rank in turn, `whole_rank` numbers
     * each; or it is NULL, and every rank holds all. */
    int64_t whole_rank;
    const int64_t *whole_sizes, *starts;
} hlo2ptx_array;

/* A size that each run chooses. An array's own `sizes` and `bytes` are then the greatest. */
typedef struct {
    const char *name;    /* of its field in NAME_args */
    int64_t array, axis; /* the first is a position among the entry's arrays */
    int64_t least, greatest;
} hlo2ptx_size;

/* One compiled module. */
typedef struct {
    const char *name; /* what its functions' names start with */
    int64_t parameter_count, result_count;
    const hlo2ptx_array *const *arrays; /* the parameters, then the results */
    int64_t variant_count; /* the code for each architecture, which is the runtime's business */
    const struct hlo2ptx_variant *const *variants;
    int64_t size_count;
    const hlo2ptx_size *sizes;
    const struct hlo2ptx_sizing *sizing; /* likewise the runtime's business */
} hlo2ptx_entry;

/* What a generated object exports as NAME_program. In every version it starts with the same two
 * fields. */
typedef struct {
    int64_t abi_version;
    const char *name;
    int64_t entry_count;
    const hlo2ptx_entry *const *entries; /* in the order of the command line */
    int64_t workspace_bytes;             /* which the entries share */
    int64_t weight_count;
    const hlo2ptx_array *const *weights; /* in the order that strcmp gives their names */
    int64_t weight_bytes;                /* on the device once they are prepared, at most */
    const void *weight_data;             /* NULL if they are external */
    const struct hlo2ptx_weight_source *weight_sources;
    int64_t rank_count;
    int64_t tier_count; /* more rows of `entries`, which the runtime chooses by a run's sizes */
} hlo2ptx_program;

/* A program loaded on one device, with its constants and its workspace. */
typedef struct hlo2ptx_instance hlo2ptx_instance;

/* NAME_load, NAME_run and NAME_run_host, for bindings. `arrays` has a pointer for each of the
 * entry's arrays, and then an int64_t for each of its sizes. A load that fails leaves NULL in
 * `*instance`. */
hlo2ptx_status hlo2ptx_load(const hlo2ptx_program *program, hlo2ptx_instance **instance,
                            const hlo2ptx_options *options);
hlo2ptx_status hlo2ptx_run(const hlo2ptx_entry *entry, hlo2ptx_instance *instance,
                           void *const *arrays, void *stream);
hlo2ptx_status hlo2ptx_run_host(const hlo2ptx_entry *entry, hlo2ptx_instance *instance,
                                void *const *arrays);

/* What one of an entry's arrays measures along an axis, and in bytes, in a run that has a value for
 * each of the entry's sizes. Both give -1 for sizes that a run would refuse, with its message. */
int64_t hlo2ptx_array_size(const hlo2ptx_entry *entry, const int64_t *sizes, int64_t position,
                           int64_t axis);
int64_t hlo2ptx_array_bytes(const hlo2ptx_entry *entry, const int64_t *sizes, int64_t position);

/* Waits for the device, and frees all that the load made. NULL is allowed. */
void hlo2ptx_unload(hlo2ptx_instance *instance);

/* The device's name, and the architecture whose code was chosen for it, such as "sm_80". */
const char *hlo2ptx_device_name(const hlo2ptx_instance *instance);
const char *hlo2ptx_architecture(const hlo2ptx_instance *instance);

/* The instance's rank: 0 in a program of one, and -1 if the load needed none and was told none. */
int64_t hlo2ptx_rank(const hlo2ptx_instance *instance);

/* For an application that has learnt that another rank is lost. Any thread may call this, during
 * another call too. The instance's waits then fail, and its unload aborts its collectives. */
void hlo2ptx_abandon(hlo2ptx_instance *instance);

/* These copy a rank's shard out of a whole array on the host, and into one. The whole has the
 * layout of the shard, with a stacking dimension slowest. Ranks must not join into one array at
 * once if their shards overlap, or share a byte. */
void hlo2ptx_split(const hlo2ptx_array *array, int64_t rank, void *part, const void *whole);
void hlo2ptx_join(const hlo2ptx_array *array, int64_t rank, void *whole, const void *part);

/* Memory on the instance's device, for applications that do not use CUDA themselves. Zero bytes
 * give NULL. Free it before the instance is unloaded, and after the runs that use it have ended:
 * freeing need not wait for them. */
hlo2ptx_status hlo2ptx_allocate(hlo2ptx_instance *instance, void **device, size_t bytes);
hlo2ptx_status hlo2ptx_free(hlo2ptx_instance *instance, void *device);

/* These follow the work on the default stream, and return when the bytes have arrived. */
hlo2ptx_status hlo2ptx_copy_to_device(hlo2ptx_instance *instance, void *device, const void *host,
                                      size_t bytes);
hlo2ptx_status hlo2ptx_copy_to_host(hlo2ptx_instance *instance, void *host, const void *device,
                                    size_t bytes);

/* Waits for a stream, or the default one for NULL. A fault in a kernel is reported here, and so is
 * a failed check. */
hlo2ptx_status hlo2ptx_synchronize(hlo2ptx_instance *instance, void *stream);

/* What the function of a --custom-call is given, with the context current. It puts its work on the
 * stream, and need not wait. */
typedef struct {
    size_t size; /* of this structure */
    const char *target;
    hlo2ptx_instance *instance; /* for the memory helpers above; it cannot be run or unloaded */
    void *stream;
    void *user; /* from the options */
    int64_t operand_count, result_count;
    const hlo2ptx_array *const *arrays; /* the operands, then the results */
    void *const *buffers;               /* where each is on the device */
    const char *const *attributes;      /* a name, its value, the next name, ..., NULL */
} hlo2ptx_call;

/* The value of an attribute as text, for strtod and the like; or NULL if there is none. */
const char *hlo2ptx_call_attribute(const hlo2ptx_call *call, const char *name);

#ifdef __cplusplus
}
#endif

#endif
