#include "runtime/weights.h"

#include "runtime/prepare.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Two loads share a copy if all of this is equal, and the hashes too. A file's name or a buffer's
 * address says nothing of what is in it now. */
typedef struct {
    const hlo2ptx_program *program;
    const hlo2ptx_preparation *preparation; /* with its recipes */
    int64_t rank;                           /* or 0, if all have the same */
    cuda_context context;
    void *(*allocate)(void *user, size_t bytes);
    void *allocator_state;
} copy_key;

typedef struct shared_copy {
    copy_key key;
    weights_hash hash; /* 0 for weights in the object, which cannot differ */
    void *device;      /* NULL until it is ready */
    int64_t users;
    struct shared_copy *next;
} shared_copy;

/* The lock is not held while weights are read, so ranks in one process load side by side. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t copy_is_settled = PTHREAD_COND_INITIALIZER;
static shared_copy *copies;

/* With no hash, any will do. It waits for those that are being made, so that two loads at once do
 * not make two. */
static shared_copy *find_copy(const copy_key *key, const weights_hash *hash)
{
    for (shared_copy *copy = copies; copy;) {
        const bool has_key = memcmp(&copy->key, key, sizeof *key) == 0;
        if (has_key && !copy->device) {
            pthread_cond_wait(&copy_is_settled, &lock);
            copy = copies;
        } else if (has_key && (!hash || memcmp(&copy->hash, hash, sizeof *hash) == 0)) {
            return copy;
        } else {
            copy = copy->next;
        }
    }
    return NULL;
}

static void remove_copy(shared_copy *copy)
{
    shared_copy **link = &copies;
    while (*link != copy)
        link = &(*link)->next;
    *link = copy->next;
    free(copy);
}

/* This and the next are called with the lock, and let go of it for a while. */
static hlo2ptx_status make_copy(const weight_source *from, const copy_key *key, void **device)
{
    shared_copy *copy = calloc(1, sizeof *copy);
    if (!copy)
        return hlo2ptx_fail_for_memory();
    *copy = (shared_copy){.key = *key, .users = 1, .next = copies};
    copies = copy;
    pthread_mutex_unlock(&lock);

    void *made;
    weights_hash hash = {0};
    hlo2ptx_status status =
        hlo2ptx_gpu_allocate(from->gpu, &made, (size_t)from->preparation->bytes);
    if (status == HLO2PTX_OK)
        status = hlo2ptx_prepare(from, made, from->program->weight_data ? NULL : &hash);
    if (status != HLO2PTX_OK)
        hlo2ptx_gpu_free(from->gpu, made);

    pthread_mutex_lock(&lock);
    copy->hash = hash;
    if (status == HLO2PTX_OK)
        *device = copy->device = made;
    else
        remove_copy(copy);
    pthread_cond_broadcast(&copy_is_settled);
    return status;
}

/* The first load hashes as it copies. Only a later one reads the weights just to compare them. */
static hlo2ptx_status find_or_make(const weight_source *from, const copy_key *key, void **device)
{
    shared_copy *copy = find_copy(key, NULL);
    if (copy && !from->program->weight_data) {
        weights_hash hash;
        pthread_mutex_unlock(&lock);
        const hlo2ptx_status status = hlo2ptx_prepare(from, NULL, &hash);
        pthread_mutex_lock(&lock);
        PROPAGATE(status);
        copy = find_copy(key, &hash);
    }
    if (!copy)
        return make_copy(from, key, device);
    copy->users++;
    *device = copy->device;
    return HLO2PTX_OK;
}

static hlo2ptx_status share(const weight_source *from, void **device)
{
    if (from->preparation->bytes == 0)
        return HLO2PTX_OK;
    const hlo2ptx_options *options = &from->gpu->options;
    copy_key key = {.program = from->program,
                    .preparation = from->preparation,
                    .context = from->gpu->context,
                    .allocate = options->allocate,
                    .allocator_state = options->allocate ? options->user : NULL};
    for (int64_t i = 0; i < from->program->weight_count; i++)
        if (from->program->weights[i]->starts)
            key.rank = from->rank;
    pthread_mutex_lock(&lock);
    const hlo2ptx_status status = find_or_make(from, &key, device);
    pthread_mutex_unlock(&lock);
    return status;
}

/* The object has each weight whole, and of its parameter's type. */
static void find_in_object(const hlo2ptx_program *program, const checkpoint_file *object,
                           checkpoint_tensor *tensors)
{
    for (int64_t i = 0; i < program->weight_count; i++)
        tensors[i] = (checkpoint_tensor){.name = program->weights[i]->name,
                                         .type = hlo2ptx_type_named(program->weights[i]->type),
                                         .file = object,
                                         .offset = program->weight_sources[i].offset};
}

static hlo2ptx_status find_in_checkpoint(const hlo2ptx_program *program,
                                         const hlo2ptx_options *options, checkpoint *given,
                                         checkpoint_tensor *tensors)
{
    const char *const one_file[] = {options->weights_file, NULL};
    PROPAGATE(options->weights
                  ? hlo2ptx_checkpoint_open_bytes(given, "the weights' buffer", options->weights,
                                                  options->weights_bytes)
                  : hlo2ptx_checkpoint_open(given, *one_file ? one_file : options->weights_files));
    for (int64_t i = 0; i < program->weight_count; i++) {
        const hlo2ptx_array *weight = program->weights[i];
        const checkpoint_tensor *tensor;
        PROPAGATE(hlo2ptx_checkpoint_find(given, program->weight_sources[i].names, weight->name,
                                          &tensor));
        if (!tensor)
            return hlo2ptx_checkpoint_lacks(given, weight->name, program->name);
        PROPAGATE(hlo2ptx_tensor_check(tensor, weight->type, weight->whole_rank,
                                       weight->whole_sizes, program->name));
        tensors[i] = *tensor;
    }
    return HLO2PTX_OK;
}

static hlo2ptx_status check_options(const hlo2ptx_program *program, const hlo2ptx_options *options)
{
    const int sources = (options->weights_file != NULL) + (options->weights != NULL) +
                        (options->weights_files && *options->weights_files);
    const bool is_external = program->weight_count && !program->weight_data;
    if (sources == is_external)
        return HLO2PTX_OK;
    return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                        is_external ? "%s has external weights: set one of weights_file, "
                                      "weights_files and weights in the options"
                                    : "the options give weights, but %s was not compiled with "
                                      "--external-weights",
                        program->name);
}

hlo2ptx_status hlo2ptx_weights_acquire(const gpu_device *gpu, const hlo2ptx_program *program,
                                       const hlo2ptx_preparation *preparation, int64_t rank,
                                       void **device)
{
    PROPAGATE(check_options(program, &gpu->options));
    if (!preparation)
        return HLO2PTX_OK;
    checkpoint_tensor *tensors = calloc((size_t)program->weight_count + 1, sizeof *tensors);
    if (!tensors)
        return hlo2ptx_fail_for_memory();
    const checkpoint_file object = {.path = program->name, .bytes = program->weight_data};
    checkpoint given = {0};
    hlo2ptx_status status = HLO2PTX_OK;
    if (program->weight_data || program->weight_count == 0)
        find_in_object(program, &object, tensors);
    else
        status = find_in_checkpoint(program, &gpu->options, &given, tensors);
    const weight_source from = {.gpu = gpu,
                                .program = program,
                                .preparation = preparation,
                                .rank = rank,
                                .tensors = tensors};
    if (status == HLO2PTX_OK)
        status = share(&from, device);
    hlo2ptx_checkpoint_close(&given);
    free(tensors);
    return status;
}

void hlo2ptx_weights_release(const gpu_device *gpu, void *device)
{
    if (!device)
        return;
    pthread_mutex_lock(&lock);
    shared_copy *copy = copies;
    while (copy->device != device || copy->key.context != gpu->context)
        copy = copy->next;
    if (--copy->users == 0) {
        remove_copy(copy);
        hlo2ptx_gpu_free(gpu, device);
    }
    pthread_mutex_unlock(&lock);
}
