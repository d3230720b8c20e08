/* One thread for each GPU of this machine. */
#include "rank.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static ncclComm_t communicators[MODEL_RANKS];

/* The other ranks would wait for this one, so a failure ends them all. */
static void *work(void *argument)
{
    ncclComm_t *own = argument;
    if (run_rank(*own, (int)(own - communicators)) != 0) {
        fflush(stdout);
        _Exit(1);
    }
    ncclCommDestroy(*own);
    return NULL;
}

int main(void)
{
    pthread_t threads[MODEL_RANKS];
    if (ncclCommInitAll(communicators, MODEL_RANKS, NULL) != ncclSuccess) {
        fprintf(stderr, "cannot start NCCL on %d GPUs: %s\n", MODEL_RANKS, ncclGetLastError(NULL));
        return 1;
    }
    for (int i = 0; i < MODEL_RANKS; i++)
        if (pthread_create(&threads[i], NULL, work, &communicators[i]) != 0)
            _Exit(1);
    for (int i = 0; i < MODEL_RANKS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
