/* Steps the ensemble of export.py through time. Its state stays on the device, and is read back
 * only to see how well the solver keeps the quantity that each system conserves. */
#include "advance.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SYSTEMS = ADVANCE_RATES_BYTES / sizeof(float), INTERVALS = 8 };

typedef struct {
    float prey, predators;
} populations;

static hlo2ptx_instance *solver;
static advance_args args;
static populations start[SYSTEMS], now[SYSTEMS];
static float rates[SYSTEMS];

static void require(hlo2ptx_status status)
{
    if (status != HLO2PTX_OK) {
        fprintf(stderr, "app: %s\n", hlo2ptx_last_error());
        exit(1);
    }
}

static float *allocate(size_t bytes)
{
    void *device;
    require(hlo2ptx_allocate(solver, &device, bytes));
    return device;
}

static double conserved(populations each, double rate)
{
    return each.prey - log(each.prey) + rate * (each.predators - log(each.predators));
}

/* A run does not wait, so a check that it fails is reported by the copy that follows. */
static hlo2ptx_status advance_by(float span, float *on_device)
{
    require(hlo2ptx_copy_to_device(solver, on_device, &span, sizeof span));
    require(advance_run(solver, &args, NULL));
    return hlo2ptx_copy_to_host(solver, now, args.out0, sizeof now);
}

static double worst_drift(void)
{
    double worst = 0;
    for (int i = 0; i < SYSTEMS; i++) {
        const double drift = fabs(conserved(now[i], rates[i]) / conserved(start[i], rates[i]) - 1);
        worst = drift <= worst ? worst : drift;
    }
    return worst;
}

int main(void)
{
    for (int i = 0; i < SYSTEMS; i++) {
        start[i] = (populations){1.5f + (float)(i % 32) / 16, 1};
        rates[i] = 0.5f + 2.0f * (float)i / SYSTEMS;
    }
    require(advance_load(&solver, NULL));
    float *state = allocate(sizeof start), *all_rates = allocate(sizeof rates);
    float *span = allocate(sizeof *span);
    args = (advance_args){.state = state, .rates = all_rates, .span = span, .out0 = state};
    require(hlo2ptx_copy_to_device(solver, all_rates, rates, sizeof rates));

    /* This is too far for one run. The state is then undefined, but the instance is unharmed. */
    require(hlo2ptx_copy_to_device(solver, state, start, sizeof start));
    const hlo2ptx_status too_far = advance_by(1000, span);
    printf("%s\n", hlo2ptx_last_error());

    require(hlo2ptx_copy_to_device(solver, state, start, sizeof start));
    for (int time = 1; time <= INTERVALS; time++) {
        require(advance_by(1, span));
        printf("t = %d: the first has %.3f prey, and the worst drift is %.0e\n", time, now[0].prey,
               worst_drift());
    }
    hlo2ptx_free(solver, state);
    hlo2ptx_free(solver, all_rates);
    hlo2ptx_free(solver, span);
    hlo2ptx_unload(solver);
    return !(too_far == HLO2PTX_CHECK_FAILED && worst_drift() < 1e-3);
}
