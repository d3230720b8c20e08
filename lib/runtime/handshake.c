#include "runtime/handshake.h"

#include "runtime/instance.h"

/* Each is reduced to its maximum, so a word and its complement show whether all are equal. */
typedef struct {
    uint64_t failed_rank; /* one more than the rank, or 0 */
    uint64_t fingerprint, complement;
} answer;

static const char ASK[] = "ask about the communicator";

static bool needs_rank(const hlo2ptx_program *program)
{
    for (int64_t i = 0; i < program->entry_count; i++)
        for (int64_t v = 0; v < program->entries[i]->variant_count; v++)
            if (program->entries[i]->variants[v]->rank_offset >= 0)
                return true;
    for (int64_t i = 0; i < program->weight_count; i++)
        if (program->weights[i]->starts)
            return true;
    return false;
}

static hlo2ptx_status check_count(const hlo2ptx_program *program, int64_t count, const char *source)
{
    return count == program->rank_count
               ? HLO2PTX_OK
               : hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                              "%s was compiled for %lld ranks, and %s %lld", program->name,
                              (long long)program->rank_count, source, (long long)count);
}

static hlo2ptx_status take_rank_from_options(handshake *call, const hlo2ptx_program *program,
                                             const hlo2ptx_options *options)
{
    if (options->rank_count == 0)
        return needs_rank(program)
                   ? hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                                  "%s was compiled for %lld ranks: set rank and rank_count in the "
                                  "options, or a communicator",
                                  program->name, (long long)program->rank_count)
                   : HLO2PTX_OK;
    PROPAGATE(check_count(program, options->rank_count, "the options say"));
    if (options->rank < 0 || options->rank >= options->rank_count)
        return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                            "there is no rank %lld: they are numbered 0 to %lld",
                            (long long)options->rank, (long long)options->rank_count - 1);
    call->rank = options->rank;
    return HLO2PTX_OK;
}

/* The application's allocator serves only the context that its options name. */
static hlo2ptx_status make_room_for_answers(handshake *call, const hlo2ptx_options *options)
{
    gpu_device *gpu = &call->gpu;
    int device;
    PROPAGATE(NCCL_CALL(&call->nccl, ASK, device, options->communicator, &device));
    gpu->options.device = device;
    gpu->options.context = NULL;
    PROPAGATE(hlo2ptx_gpu_choose(gpu));
    if (options->context ? options->context != gpu->context : options->device != device) {
        gpu->options.allocate = NULL;
        gpu->options.deallocate = NULL;
    }
    PROPAGATE(hlo2ptx_gpu_enter(gpu));
    return hlo2ptx_gpu_leave(gpu, hlo2ptx_gpu_allocate(gpu, &call->answers, sizeof(answer)));
}

static hlo2ptx_status take_rank_from_communicator(handshake *call, const hlo2ptx_program *program,
                                                  const hlo2ptx_options *options)
{
    nccl_communicator all = options->communicator;
    int rank, count;
    PROPAGATE(hlo2ptx_gpu_start(&call->gpu, options));
    PROPAGATE(hlo2ptx_nccl_open(&call->nccl, &call->gpu));
    PROPAGATE(hlo2ptx_nccl_settle(&call->nccl, all, NCCL_IN_PROGRESS, "use the communicator"));
    PROPAGATE(NCCL_CALL(&call->nccl, ASK, rank, all, &rank));
    call->rank = rank;
    if (hlo2ptx_has_transfers(program))
        PROPAGATE(make_room_for_answers(call, options));
    PROPAGATE(NCCL_CALL(&call->nccl, ASK, size, all, &count));
    PROPAGATE(check_count(program, count, "the communicator has"));
    if (options->rank_count && (options->rank_count != count || options->rank != rank))
        return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                            "the options say rank %lld of %lld, and their communicator %d of %d",
                            (long long)options->rank, (long long)options->rank_count, rank, count);
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_handshake_begin(handshake *call, const hlo2ptx_program *program,
                                       const hlo2ptx_options *options)
{
    const bool is_alone = program->rank_count == 1 && !hlo2ptx_has_transfers(program);
    *call = (handshake){.rank = is_alone ? 0 : -1};
    if (is_alone)
        return HLO2PTX_OK;
    if (!hlo2ptx_has_transfers(program) && (options->rank_count || !options->communicator))
        return take_rank_from_options(call, program, options);
    if (!options->communicator)
        return hlo2ptx_fail(
            HLO2PTX_INVALID_ARGUMENT,
            "%s has collectives among %lld ranks: load it on each of them, with its "
            "ncclComm_t as the communicator in the options",
            program->name, (long long)program->rank_count);
    return take_rank_from_communicator(call, program, options);
}

static hlo2ptx_status exchange(const handshake *call, answer *all)
{
    static const char action[] = "agree with the other ranks";
    const nccl_library *nccl = &call->nccl;
    nccl_communicator communicator = call->gpu.options.communicator;
    PROPAGATE(hlo2ptx_gpu_upload(&call->gpu, call->answers, all, sizeof *all));
    const nccl_result result =
        nccl->call.all_reduce(call->answers, call->answers, sizeof *all / sizeof(uint64_t),
                              NCCL_U64, NCCL_MAXIMUM, communicator, NULL);
    hlo2ptx_status status = hlo2ptx_nccl_settle(nccl, communicator, result, action);
    if (status == HLO2PTX_OK)
        status = hlo2ptx_nccl_wait(nccl, &call->gpu, NULL, &communicator, 1);
    return status == HLO2PTX_OK
               ? hlo2ptx_gpu_download(&call->gpu, all, call->answers, sizeof *all, NULL)
               : status;
}

static hlo2ptx_status agreement_of(const answer *all)
{
    if (all->failed_rank)
        return hlo2ptx_fail(HLO2PTX_NCCL_ERROR,
                            "the load has failed on rank %lld, whose own message says why",
                            (long long)all->failed_rank - 1);
    if (all->fingerprint != ~all->complement)
        return hlo2ptx_fail(HLO2PTX_NCCL_ERROR,
                            "the ranks have loaded code with different collectives: link the same "
                            "object on all, and for unlike GPUs compile it with only one --arch");
    return HLO2PTX_OK;
}

static hlo2ptx_status answer_and_free(handshake *call, answer *ours)
{
    gpu_device *gpu = &call->gpu;
    PROPAGATE(hlo2ptx_gpu_enter(gpu));
    const hlo2ptx_status status = exchange(call, ours);
    call->is_stuck = status != HLO2PTX_OK && gpu->driver.query_stream(NULL) == DRIVER_NOT_READY;
    if (call->is_stuck)
        hlo2ptx_gpu_give_up(gpu);
    hlo2ptx_gpu_free(gpu, call->answers);
    return hlo2ptx_gpu_leave(gpu, status == HLO2PTX_OK ? agreement_of(ours) : status);
}

hlo2ptx_status hlo2ptx_handshake_finish(handshake *call, hlo2ptx_status status,
                                        uint64_t fingerprint)
{
    answer ours = {status == HLO2PTX_OK ? 0 : (uint64_t)call->rank + 1, fingerprint, ~fingerprint};
    if (call->answers && status == HLO2PTX_OK) {
        status = answer_and_free(call, &ours);
    } else if (call->answers) {
        const error_message own = hlo2ptx_keep_error();
        answer_and_free(call, &ours);
        hlo2ptx_restore_error(&own);
    }
    hlo2ptx_nccl_close(&call->nccl);
    hlo2ptx_gpu_close(&call->gpu);
    return status;
}
