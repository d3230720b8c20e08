/* A cooperative kernel gets no more blocks than the device holds, and makes do with any number. */
#include "runtime/instance.h"
#include "tests/runtime/fixture.h"

extern const hlo2ptx_program rotating_program; /* rotating.hlo */

enum { LENGTH = 8192 };

/* That program, as if its loop had asked for another number of blocks. */
static const hlo2ptx_program *asking_for(int64_t blocks)
{
    static hlo2ptx_kernel kernel;
    static const hlo2ptx_kernel *kernels[2];
    static hlo2ptx_variant variant;
    static hlo2ptx_entry entry;
    static hlo2ptx_program program;
    static const hlo2ptx_variant *const variants[] = {&variant};
    static const hlo2ptx_entry *const entries[] = {&entry};
    program = rotating_program;
    entry = *program.entries[0];
    variant = *entry.variants[0];
    kernel = *variant.kernels[0];
    ck_assert(variant.kernel_count == 2 && kernel.is_cooperative && kernel.blocks > 5);
    kernel.blocks = kernel.most_blocks = blocks;
    kernels[0] = &kernel;
    kernels[1] = variant.kernels[1];
    variant.kernels = kernels;
    entry.variants = variants;
    program.entries = entries;
    return &program;
}

TEST(the_grid_is_cut_down_to_what_is_resident)
{
    hlo2ptx_instance *instance = load(asking_for(1000000), NULL);
    const hlo2ptx_runner *runner = instance->runners;
    int multiprocessors;
    runner->gpu->driver.device_attribute(&multiprocessors, DRIVER_MULTIPROCESSORS,
                                         runner->gpu->handle);
    const unsigned blocks = hlo2ptx_count_blocks(runner, &(hlo2ptx_command){.kernel = 0});
    ck_assert_int_eq(blocks % multiprocessors, 0);
    ck_assert_int_le(blocks / multiprocessors * runner->variant->kernels[0]->threads, 2048);
    hlo2ptx_unload(instance);
}

TEST_LOOP(fewer_blocks_do_the_same_work_again_and_again, 2)
{
    static int32_t x[LENGTH], y[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        x[i] = i;
    hlo2ptx_options options = simulated();
    options.no_graphs = _i;
    const hlo2ptx_program *program = asking_for(5);
    hlo2ptx_instance *instance = load(program, &options);
    for (int run = 0; run < 3; run++) {
        ASSERT_OK(hlo2ptx_run_host(program->entries[0], instance, (void *[]){x, y}));
        int wrong = 0;
        for (int i = 0; i < LENGTH; i++)
            wrong += y[i] != -((i + 9000) % LENGTH);
        ck_assert_int_eq(wrong, 0);
    }
    hlo2ptx_unload(instance);
}
