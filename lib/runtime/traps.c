/* A run that reaches a trap leaves its number in a word among the constants, where it stays through
 * later runs until a wait reports it. */
#include "runtime/instance.h"

hlo2ptx_status hlo2ptx_report_traps(hlo2ptx_instance *instance, cuda_stream stream)
{
    for (int64_t i = 0; i < runner_count(instance->program); i++) {
        const hlo2ptx_runner *runner = &instance->runners[i];
        if (runner->variant->trap_count == 0)
            continue;
        void *word = (char *)runner->constants + runner->variant->trap_offset;
        uint32_t number;
        PROPAGATE(hlo2ptx_gpu_download(runner->gpu, &number, word, sizeof number, stream));
        if (number == 0 || number > runner->variant->trap_count)
            continue;
        PROPAGATE(hlo2ptx_gpu_upload(runner->gpu, word, &(uint32_t){0}, sizeof number));
        return hlo2ptx_fail(HLO2PTX_CHECK_FAILED,
                            "a run of %s failed a check: it reached the Python callback at %s, and "
                            "so its results are undefined",
                            runner->entry->name, runner->variant->traps[number - 1]);
    }
    return HLO2PTX_OK;
}
