#include "kernel/registers.h"

#include "base/integer.h"

enum { SCHEDULERS = 4, FEWEST_WORTH_GIVING = 80 };

/* Each scheduler has a quarter of the registers, for whole warps. */
static int64_t blocks_with(int64_t registers, int threads)
{
    const int64_t warps = MULTIPROCESSOR_REGISTERS / SCHEDULERS / WARP_SIZE / registers;
    return maximum(SCHEDULERS * warps / ceiling_divide(threads, WARP_SIZE), 1);
}

/* ptxas would spill to meet the bound, so it leaves more than a kind's estimate, unless the kind
 * asks for it. */
int blocks_to_fit(const plan_kernel *kernel, const gpu_machine *machine)
{
    if (kernel->persistent)
        return 0;
    int64_t needed = kernel->work.registers;
    FOR_EACH (member, &kernel->members)
        needed = maximum(needed, member->kernel->work.registers);
    const int64_t turns = maximum(ceiling_divide(kernel->blocks, machine->multiprocessors), 1);
    if (kernel->fewest_registers)
        return (int)minimum(
            turns, blocks_with(maximum(needed, kernel->fewest_registers), kernel->threads));
    const int64_t ample = maximum(needed + needed / 4, FEWEST_WORTH_GIVING);
    return turns <= blocks_with(ample, kernel->threads) ? (int)turns : 0;
}
