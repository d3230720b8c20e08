/* Loading and running a program of several ranks. */
#include "runtime/graph_api.h"
#include "runtime/team.h"
#include "tests/runtime/ranks.h"

#include <stdlib.h>

static uint64_t held(void)
{
    open_devices();
    return SIMULATOR(hlo2ptx_sim_held)();
}

static void load_and_run(test_rank *self, int no_graphs)
{
    self->options.no_graphs = no_graphs;
    hlo2ptx_instance *instance = load(&mixing_program, &self->options);
    ck_assert_int_eq(hlo2ptx_rank(instance), self->number);
    ck_assert_int_eq(instance->team->communicator_count, 3); /* and two splits for six groups */
    for (int run = 0; run < 2; run++)
        ASSERT_OK(run_mixing(instance));
    hlo2ptx_unload(instance);
}

TEST_LOOP(every_kind_of_transfer_runs_with_graphs_and_without, 2)
{
    const uint64_t before = held();
    on_ranks(RANKS, load_and_run, _i);
    ck_assert_int_eq(held(), before);
}

TEST(a_communicator_may_be_non_blocking)
{
    const uint64_t before = held();
    on_non_blocking_ranks(load_and_run, false);
    ck_assert_int_eq(held(), before);
}
