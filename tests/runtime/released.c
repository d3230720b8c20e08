/* An object that an earlier compiler made. If this fails, the runtime has broken lib/runtime/abi.h:
 * a field may only be added with a new ABI version, and read only from objects that have it. */
#include "tests/runtime/ranks.h"

extern const hlo2ptx_program abi1_program, abi2_program;
hlo2ptx_status hear_released(const hlo2ptx_call *call);

hlo2ptx_status hear_released(const hlo2ptx_call *call)
{
    float value = 0;
    const hlo2ptx_status status =
        hlo2ptx_copy_to_host(call->instance, &value, call->buffers[0], sizeof value);
    *(float *)call->user += value;
    return status;
}

TEST_LOOP(an_object_of_the_first_version_runs_with_graphs_and_without, 2)
{
    float heard = 0;
    hlo2ptx_options options = with_weights("{" W0 "," W1 "}");
    options.user = &heard;
    options.no_graphs = _i;
    hlo2ptx_instance *instance = load(&abi1_program, &options);
    const hlo2ptx_entry *const *entries = abi1_program.entries;

    int32_t n = 6, steps[4];
    ASSERT_OK(hlo2ptx_run_host(entries[0], instance, (void *[]){&n, steps}));
    ck_assert_mem_eq(steps, ((int32_t[]){8, 80, 56, -24}), sizeof steps);

    float x[4] = {5, 1, 1, 1}, result[4];
    ASSERT_OK(hlo2ptx_run_host(entries[1], instance, (void *[]){x, result}));
    ASSERT_FLOATS(result, 60, 60, 120, 200);

    ASSERT_OK(hlo2ptx_run_host(entries[2], instance, (void *[]){x, result}));
    ck_assert(result[0] == 51 && heard == 5 + 6 + 7 + 50);
    hlo2ptx_unload(instance);
}

static hlo2ptx_options file;

static void run_second_version(test_rank *self, int no_graphs)
{
    self->options.weights = file.weights;
    self->options.weights_bytes = file.weights_bytes;
    self->options.no_graphs = no_graphs;
    assert_runs_sharded(&abi2_program, &self->options);
}

TEST_LOOP(an_object_of_the_second_version_runs_with_graphs_and_without, 2)
{
    file = with_weights("{" W0 "," W1 "}");
    on_ranks(RANKS, run_second_version, _i);
}
