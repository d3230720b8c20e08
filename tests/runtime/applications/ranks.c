/* A thread for each rank loads, runs and unloads. In the last round one rank leaves early. */
#include "sharded.h"
#include "sim/api_nccl.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 4 };

static ncclComm_t communicators[SHARDED_RANKS];

static void require(int condition)
{
    if (!condition) {
        fprintf(stderr, "a rank failed: %s\n", hlo2ptx_last_error());
        _Exit(1);
    }
}

static void *work(void *argument)
{
    ncclComm_t *own = argument;
    hlo2ptx_options options = HLO2PTX_DEFAULT_OPTIONS;
    options.communicator = *own;
    options.device = own - communicators;
    for (int32_t round = 1; round <= ROUNDS; round++) {
        float x[2] = {1, 1}, sum[2], gathered[4], passed[2];
        const sharded_args args = {x, &round, sum, gathered, passed};
        hlo2ptx_instance *instance;
        require(sharded_load(&instance, &options) == HLO2PTX_OK);
        if (round < ROUNDS)
            require(sharded_run_host(instance, &args) == HLO2PTX_OK && sum[1] == 6 &&
                    passed[0] == (float)(1 << round));
        else if (options.device != 0)
            require(sharded_run_host(instance, &args) == HLO2PTX_NCCL_ERROR);
        if (round == ROUNDS)
            ncclCommAbort(*own);
        hlo2ptx_unload(instance);
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[SHARDED_RANKS];
    require(ncclCommInitAll(communicators, SHARDED_RANKS, NULL) == ncclSuccess);
    for (int i = 0; i < SHARDED_RANKS; i++)
        require(pthread_create(&threads[i], NULL, work, &communicators[i]) == 0);
    for (int i = 0; i < SHARDED_RANKS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
