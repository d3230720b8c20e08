#include "run/rank_threads.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { PATIENCE_SECONDS = 5 };

/* On the heap, so that a thread that is left behind can still finish. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t has_changed;
    rank_job *job;
    void *context;
    int claimed, finished;
    diagnostic error;
    pthread_t threads[];
} gathering;

static void *run_rank(void *context)
{
    gathering *all = context;
    pthread_mutex_lock(&all->lock);
    const int rank = all->claimed++;
    const bool may_start = !all->error.failed;
    pthread_mutex_unlock(&all->lock);

    const hlo2ptx_status status = may_start ? all->job(all->context, rank) : HLO2PTX_OK;
    pthread_mutex_lock(&all->lock);
    if (status != HLO2PTX_OK)
        diagnose(&all->error, NOWHERE, "on rank %d: %s", rank, hlo2ptx_last_error());
    all->finished++;
    pthread_cond_signal(&all->has_changed);
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

/* With the lock held. */
static bool await_all(gathering *all, int count)
{
    while (all->finished < count && !all->error.failed)
        pthread_cond_wait(&all->has_changed, &all->lock);
    const struct timespec limit = {time(NULL) + PATIENCE_SECONDS};
    while (all->finished < count)
        REQUIRE(pthread_cond_timedwait(&all->has_changed, &all->lock, &limit) == 0);
    return true;
}

bool on_each_rank(int count, rank_job *job, void *context, bool *is_stuck, diagnostic *error)
{
    if (count == 1)
        return job(context, 0) == HLO2PTX_OK ||
               diagnose(error, NOWHERE, "%s", hlo2ptx_last_error());
    gathering *all = malloc(sizeof *all + (size_t)count * sizeof(pthread_t));
    if (!all)
        return diagnose(error, NOWHERE, "not enough memory for %d ranks", count);
    *all = (gathering){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, job, context};

    pthread_mutex_lock(&all->lock);
    int started = 0;
    while (started < count && pthread_create(&all->threads[started], NULL, run_rank, all) == 0)
        started++;
    if (started < count)
        diagnose(&all->error, NOWHERE, "cannot start a thread for each of %d ranks", count);
    const bool have_finished = await_all(all, started);
    const bool succeeded = !all->error.failed || diagnose(error, NOWHERE, "%s", all->error.message);
    pthread_mutex_unlock(&all->lock);

    *is_stuck |= !have_finished;
    while (started--)
        have_finished ? pthread_join(all->threads[started], NULL)
                      : pthread_detach(all->threads[started]);
    if (have_finished)
        free(all);
    return succeeded;
}
