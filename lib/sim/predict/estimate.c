#include "sim/predict/estimate.h"

#include "sim/predict/machines.h"
#include "sim/predict/replay.h"
#include "sim/predict/waves.h"

#include <math.h>

enum {
    MAX_REPLAYED_STEPS = 4 << 20, /* for a launch, though a warp may always have the next figure */
    LEAST_WARP_STEPS = 8 << 10,
    MAX_ROUNDS = 16, /* the first few start in step, and are slower than the rest */
    MAX_CLOCKS = 3,  /* that are tried */
};

/* Tensor cores that are this busy take the clock all the way down. */
static const double throttling_use = 0.9;

typedef struct {
    pool *memory;
    const sampling *sampling;
    walker *walker;
    replay_plan plan;
    int most_steps; /* of a warp */
} estimator;

static walked_sample walk_sample(const estimator *self, pool *memory, const sample *own)
{
    const int warps = self->sampling->warps;
    walked_sample walked = {own, pool_allocate(memory, warps, sizeof *walked.paths)};
    for (int i = 0; i < warps; i++)
        walked.paths[i] = walk_trace(self->walker, memory, &own->warps[i], self->most_steps);
    return walked;
}

/* As many as the launch has and there is time for. */
static int count_rounds(const estimator *self, const walked_sample *walked)
{
    const sampling *s = self->sampling;
    int longest = 1;
    for (int i = 0; i < s->warps; i++)
        longest =
            walked->paths[i].share < 1 ? INT32_MAX : MAX(longest, walked->paths[i].steps.count);
    const uint64_t rounds = MIN(s->clusters / s->resident, (uint64_t)self->most_steps / longest);
    return MAX(MIN(rounds, MAX_ROUNDS), 1);
}

/* The clock falls with the use of the tensor cores, and that use rises as it falls. */
static replay_result replay_setting_clock(estimator *self)
{
    const machine *m = settings.machine;
    const sampling *s = self->sampling;
    const uint32_t *blocks = s->request->cluster;
    const double occupied = (double)s->resident * blocks[0] * blocks[1] * blocks[2] / s->depth /
                            m->device.multiprocessors;
    for (int tries = 1;; tries++) {
        const replay_result result = replay(self->memory, &self->plan);
        const double load = fmin(result.use[BOUND_TENSOR] * occupied / throttling_use, 1);
        const double clock = m->clock_ghz - load * (m->clock_ghz - m->tensor_clock_ghz);
        if (tries == MAX_CLOCKS || fabs(clock - self->plan.clock_ghz) < 0.01 * clock)
            return result;
        self->plan.clock_ghz = clock;
    }
}

/* Its blocks wait for each other, so the samples run side by side. */
static estimate estimate_cooperative(estimator *self)
{
    const sampling *s = self->sampling;
    walked_sample walked[MAX_SAMPLES];
    self->most_steps = MAX(self->most_steps / s->sample_count, LEAST_WARP_STEPS);
    for (int i = 0; i < s->sample_count; i++)
        walked[i] = walk_sample(self, self->memory, &s->samples[i]);
    self->plan.samples = walked;
    self->plan.sample_count = s->sample_count;
    const replay_result result = replay_setting_clock(self);
    return (estimate){result.first_seconds, result.bound};
}

/* Its blocks wait for each other in any pattern, so all are replayed, and each stands for itself.
 */
static estimate estimate_all(estimator *self)
{
    const sampling *s = self->sampling;
    walked_sample *walked = pool_allocate(self->memory, s->sample_count, sizeof *walked);
    for (int i = 0; i < s->sample_count; i++) {
        const sample *own = &s->samples[i];
        warp_path *paths = pool_allocate(self->memory, s->warps, sizeof *paths);
        for (int number = 0; number < s->warps; number++) {
            const event *first = own->warps[number].events.items;
            paths[number] = (warp_path){first, first + own->warps[number].events.count};
        }
        walked[own->number] = (walked_sample){own, paths};
    }
    self->plan.samples = walked;
    self->plan.sample_count = s->sample_count;
    self->plan.depth = 1;
    self->plan.walker = self->walker;
    const replay_result result = replay_setting_clock(self);
    return (estimate){result.first_seconds, result.bound};
}

/* The first sample that did the same work and brought about as much from afar. */
static int first_alike(const sampling *s, int index)
{
    const sample *own = &s->samples[index], *other = s->samples;
    while (other->role != own->role || other->work != own->work ||
           fabs((double)other->far_sectors - own->far_sectors) > 0.05 * own->far_sectors)
        other++;
    return other - s->samples;
}

static int heaviest_sample(const sampling *s)
{
    int heaviest = 0;
    for (int i = 1; i < s->sample_count; i++)
        heaviest = s->samples[i].work > s->samples[heaviest].work ? i : heaviest;
    return heaviest;
}

/* Each kind of sample is timed among copies of itself, and the heaviest also alone. */
static estimate estimate_waves(estimator *self)
{
    const sampling *s = self->sampling;
    int kinds = 0;
    for (int i = 0; i < s->sample_count; i++)
        kinds += first_alike(s, i) == i;
    self->most_steps = MAX(self->most_steps / kinds, LEAST_WARP_STEPS);

    replay_result results[MAX_SAMPLES];
    const int heaviest = heaviest_sample(s);
    walked_sample walked = walk_sample(self, self->memory, &s->samples[heaviest]);
    self->plan.samples = &walked;
    self->plan.rounds = count_rounds(self, &walked);
    const replay_result *longest = &results[heaviest];
    results[heaviest] = replay_setting_clock(self);
    replay_plan alone = self->plan;
    alone.clusters = alone.depth = alone.rounds = 1;
    const replay_result lone = s->resident > 1 ? replay(self->memory, &alone) : *longest;

    timed_cluster timed[MAX_SAMPLES];
    double by_bound[BOUND_COUNT] = {0};
    estimate made = {0};
    for (int i = 0; i < s->sample_count; i++) {
        if (first_alike(s, i) != i) {
            results[i] = results[first_alike(s, i)];
        } else if (i != heaviest) {
            walked = walk_sample(self, self->memory, &s->samples[i]);
            self->plan.rounds = count_rounds(self, &walked);
            results[i] = replay(self->memory, &self->plan);
        }
        timed[i] = (timed_cluster){s->samples[i].number, results[i].further_seconds};
        by_bound[results[i].bound] +=
            results[i].further_seconds *
            fmax(role_weight(s, s->samples[i].role), i == heaviest ? s->resident : 0);
        made.bound =
            by_bound[results[i].bound] > by_bound[made.bound] ? results[i].bound : made.bound;
    }
    const wave_plan waves = {s, timed, fmin(lone.further_seconds / longest->further_seconds, 1),
                             made.bound == BOUND_L2 || made.bound == BOUND_MEMORY};
    made.seconds =
        waves_seconds(self->memory, &waves) + longest->first_seconds - longest->further_seconds;
    made.seconds = fmax(made.seconds, lone.first_seconds);
    return made;
}

static void hold_to(estimate *made, bound floor, double nanoseconds)
{
    if (nanoseconds * 1e-9 > 0.9 * made->seconds)
        made->bound = floor;
    made->seconds = fmax(made->seconds, nanoseconds * 1e-9);
}

estimate estimate_launch(pool *memory, const sampling *s, const footprint *f, bool starts_early)
{
    const machine *m = settings.machine;
    estimator self = {memory,
                      s,
                      walker_create(memory, s->code),
                      {s, f, .sample_count = 1, .depth = s->depth, .clusters = s->resident,
                       .rounds = 1, .clock_ghz = m->clock_ghz, .starts_early = starts_early},
                      MAX_REPLAYED_STEPS / (s->warps * s->depth)};
    estimate made = s->traces_all   ? estimate_all(&self)
                    : s->grid_gates ? estimate_cooperative(&self)
                                    : estimate_waves(&self);
    made.memory_bytes = f->read_bytes + f->written_bytes;
    made.l2_bytes = f->l2_bytes;
    hold_to(&made, BOUND_DISPATCH, s->clusters * m->dispatch_ns);
    hold_to(&made, BOUND_ATOMICS, f->atomic_turns * m->atomic_ns);
    hold_to(&made, BOUND_L2, made.l2_bytes / m->l2_gb_per_s);
    hold_to(&made, BOUND_MEMORY,
            made.memory_bytes ? m->memory_ns + made.memory_bytes / f->memory_gb_per_s : 0);
    made.share = fmax((double)s->resident / MAX(resident_clusters(s->request), s->resident),
                      made.memory_bytes / m->memory_gb_per_s * 1e-9 / made.seconds);
    return made;
}
