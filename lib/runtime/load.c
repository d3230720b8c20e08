/* An instance's life: its options, and what its entries share. */
#include "runtime/communicators.h"
#include "runtime/handshake.h"
#include "runtime/weights.h"

#include <stdlib.h>

static hlo2ptx_status read_options(const hlo2ptx_options *given, hlo2ptx_options *options)
{
    if (!given)
        return HLO2PTX_OK;
    if (given->size != sizeof *given)
        return hlo2ptx_fail(
            HLO2PTX_INVALID_ARGUMENT,
            "the options' size is %zu, not %zu: start from HLO2PTX_DEFAULT_OPTIONS, "
            "and compile the application again with the headers of this "
            "libhlo2ptx-rt",
            given->size, sizeof *given);
    *options = *given;
    if (!options->allocate != !options->deallocate)
        return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                            "the options must have both allocate and deallocate, or neither");
    return HLO2PTX_OK;
}

static hlo2ptx_status check_version(const hlo2ptx_program *program)
{
    if (program->abi_version != HLO2PTX_ABI_VERSION)
        return hlo2ptx_fail(HLO2PTX_TOO_OLD,
                            "%s was compiled for ABI version %lld, and this libhlo2ptx-rt has %d: "
                            "compile it again with the hlo2ptx of the same release",
                            program->name, (long long)program->abi_version, HLO2PTX_ABI_VERSION);
    return HLO2PTX_OK;
}

static hlo2ptx_status check_workspace(const hlo2ptx_program *program,
                                      const hlo2ptx_options *options)
{
    if (gpu_address(options->workspace) % HLO2PTX_ALIGNMENT)
        return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT, "the workspace is not aligned to %d bytes",
                            HLO2PTX_ALIGNMENT);
    if (options->workspace && options->workspace_bytes < (size_t)program->workspace_bytes)
        return hlo2ptx_fail(
            HLO2PTX_INVALID_ARGUMENT, "the workspace has %zu bytes, and %s needs %lld",
            options->workspace_bytes, program->name, (long long)program->workspace_bytes);
    return HLO2PTX_OK;
}

/* The entries share one preparation, unless a driver has refused the best code of only some. */
static hlo2ptx_status give_weights(hlo2ptx_instance *instance, hlo2ptx_runner *runner)
{
    const hlo2ptx_preparation *preparation = runner->variant->preparation;
    for (const hlo2ptx_runner *earlier = instance->runners; earlier < runner; earlier++)
        if (earlier->variant->preparation == preparation) {
            runner->weights = earlier->weights;
            return HLO2PTX_OK;
        }
    runner->owns_weights = true;
    return hlo2ptx_weights_acquire(&instance->gpu, instance->program, preparation, instance->rank,
                                   &runner->weights);
}

/* Where sizes vary, a kernel may read elements that none has written, and make no use of them. The
 * simulator would take that for a fault, so there they start as NaNs. */
static hlo2ptx_status spoil_workspace(const hlo2ptx_instance *instance, size_t bytes)
{
    const gpu_device *gpu = &instance->gpu;
    bool varies = false;
    for (int64_t i = 0; i < instance->program->entry_count; i++)
        varies |= instance->program->entries[i]->size_count > 0;
    if (!varies || !bytes || !gpu->simulator_error)
        return HLO2PTX_OK;
    PROPAGATE(GPU_CALL(gpu, "fill the workspace", fill, gpu_address(instance->workspace), 0xff,
                       bytes, NULL));
    return hlo2ptx_gpu_wait(gpu, NULL);
}

/* The workspace comes last, when the memory that the weights were prepared in is free again. */
static hlo2ptx_status prepare(hlo2ptx_instance *instance)
{
    const hlo2ptx_program *program = instance->program;
    const gpu_device *gpu = &instance->gpu;
    PROPAGATE(hlo2ptx_order_open(&instance->order, gpu));
    size_t workspace_bytes = 0;
    for (int64_t i = 0; i < runner_count(program); i++) {
        hlo2ptx_runner *runner = &instance->runners[i];
        *runner = (hlo2ptx_runner){.instance = instance, .gpu = gpu, .entry = program->entries[i]};
        PROPAGATE(hlo2ptx_runner_open(runner));
        if ((size_t)runner->variant->workspace_bytes > workspace_bytes)
            workspace_bytes = (size_t)runner->variant->workspace_bytes;
    }
    PROPAGATE(hlo2ptx_communicators_open(instance));
    for (int64_t i = 0; i < runner_count(program); i++)
        PROPAGATE(give_weights(instance, &instance->runners[i]));
    instance->workspace = gpu->options.workspace;
    instance->owns_workspace = !instance->workspace;
    if (instance->owns_workspace)
        PROPAGATE(hlo2ptx_gpu_allocate(gpu, &instance->workspace, workspace_bytes));
    return spoil_workspace(instance, workspace_bytes);
}

/* All that needs no other rank. Unload what it has made even if it fails. */
static hlo2ptx_status load_alone(const hlo2ptx_program *program, const hlo2ptx_options *options,
                                 int64_t rank, hlo2ptx_instance **made)
{
    PROPAGATE(check_workspace(program, options));
    hlo2ptx_instance *instance = *made =
        calloc(1, sizeof *instance + (size_t)runner_count(program) * sizeof *instance->runners);
    if (!instance)
        return hlo2ptx_fail_for_memory();
    instance->program = program;
    instance->rank = rank;
    PROPAGATE(hlo2ptx_gpu_open(&instance->gpu, options));
    PROPAGATE(hlo2ptx_gpu_enter(&instance->gpu));
    return hlo2ptx_gpu_leave(&instance->gpu, prepare(instance));
}

static hlo2ptx_status load(const hlo2ptx_program *program, hlo2ptx_instance **instance,
                           const hlo2ptx_options *options)
{
    if (!program || !instance)
        return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT, "a load needs a program, and a place for the "
                                                      "instance");
    PROPAGATE(check_version(program));
    hlo2ptx_instance *made = NULL;
    handshake call;
    hlo2ptx_status status = hlo2ptx_handshake_begin(&call, program, options);
    if (status == HLO2PTX_OK)
        status = load_alone(program, options, call.rank, &made);
    const bool communicates = status == HLO2PTX_OK && made->communicators;
    status = hlo2ptx_handshake_finish(&call, status,
                                      communicates ? hlo2ptx_communicators_fingerprint(made) : 0);
    if (made)
        made->gpu.is_stuck = call.is_stuck;
    if (communicates && status == HLO2PTX_OK)
        status = hlo2ptx_communicators_split(made);
    if (status == HLO2PTX_OK)
        *instance = made;
    else
        hlo2ptx_unload(made);
    return status;
}

hlo2ptx_status hlo2ptx_load(const hlo2ptx_program *program, hlo2ptx_instance **instance,
                            const hlo2ptx_options *options)
{
    if (instance)
        *instance = NULL;
    hlo2ptx_options settings = HLO2PTX_DEFAULT_OPTIONS;
    const hlo2ptx_status status = read_options(options, &settings);
    return hlo2ptx_report(&settings,
                          status == HLO2PTX_OK ? load(program, instance, &settings) : status);
}

/* Failures are ignored: nothing could be done about them, and the thread's message must stay. */
void hlo2ptx_unload(hlo2ptx_instance *instance)
{
    if (!instance)
        return;
    gpu_device *gpu = &instance->gpu;
    const bool entered = gpu->context && gpu->driver.push_context(gpu->context) == 0;
    if (instance->communicators)
        hlo2ptx_communicators_close(instance);
    else if (entered && !gpu->is_stuck)
        gpu->driver.wait_for_context();
    for (int64_t i = 0; i < runner_count(instance->program); i++) {
        if (instance->runners[i].owns_weights)
            hlo2ptx_weights_release(gpu, instance->runners[i].weights);
        hlo2ptx_runner_close(&instance->runners[i]);
    }
    hlo2ptx_order_close(&instance->order, gpu);
    if (instance->owns_workspace)
        hlo2ptx_gpu_free(gpu, instance->workspace);
    if (entered)
        gpu->driver.pop_context(&(cuda_context){0});
    hlo2ptx_gpu_close(gpu);
    free(instance);
}

int64_t hlo2ptx_rank(const hlo2ptx_instance *instance)
{
    return instance ? instance->rank : -1;
}

const char *hlo2ptx_device_name(const hlo2ptx_instance *instance)
{
    return instance ? instance->gpu.name : "";
}

const char *hlo2ptx_architecture(const hlo2ptx_instance *instance)
{
    return instance ? instance->runners[0].variant->architecture : "";
}
