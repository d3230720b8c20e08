/* What each GPU does: it takes its part of the weights, runs the layer of export.py with the
 * others, and checks the result against plain C. */
#include "rank.h"

#include <math.h>
#include <stdio.h>

enum { BATCH = 8, FEATURES = 64, HIDDEN = 256 };
enum { X, UP, DOWN }; /* the parameters, in the order of model_args */

typedef struct {
    float x[BATCH][FEATURES], up[FEATURES][HIDDEN], down[HIDDEN][FEATURES];
} whole_arrays;

static void make_up(whole_arrays *whole)
{
    for (int f = 0; f < FEATURES; f++) {
        for (int b = 0; b < BATCH; b++)
            whole->x[b][f] = sinf((float)(b * f + b));
        for (int h = 0; h < HIDDEN; h++) {
            whole->up[f][h] = cosf((float)(f * h)) / 8;
            whole->down[h][f] = sinf((float)(h * h + f)) / 8;
        }
    }
}

static int count_wrong(const whole_arrays *whole, const float *y)
{
    int wrong = 0;
    for (int b = 0; b < BATCH; b++) {
        double expected[FEATURES] = {0};
        for (int h = 0; h < HIDDEN; h++) {
            double hidden = 0;
            for (int f = 0; f < FEATURES; f++)
                hidden += whole->x[b][f] * whole->up[f][h];
            for (int f = 0; f < FEATURES; f++)
                expected[f] += fmax(hidden, 0) * whole->down[h][f];
        }
        for (int f = 0; f < FEATURES; f++)
            wrong += !(fabs(y[b * FEATURES + f] - expected[f]) < 1e-4);
    }
    return wrong;
}

static int report_failure(int device)
{
    fprintf(stderr, "device %d: %s\n", device, hlo2ptx_last_error());
    return -1;
}

int run_rank(ncclComm_t communicator, int device)
{
    hlo2ptx_options options = HLO2PTX_DEFAULT_OPTIONS;
    options.communicator = communicator;
    options.device = device;
    hlo2ptx_instance *model;
    if (model_load(&model, &options) != HLO2PTX_OK)
        return report_failure(device);

    whole_arrays whole;
    float up[MODEL_UP_BYTES / sizeof(float)], down[MODEL_DOWN_BYTES / sizeof(float)];
    float y[MODEL_OUT0_BYTES / sizeof(float)];
    const hlo2ptx_array *const *arrays = model_program.entries[0]->arrays;
    const int rank = (int)hlo2ptx_rank(model);
    make_up(&whole);
    hlo2ptx_split(arrays[UP], rank, up, whole.up);
    hlo2ptx_split(arrays[DOWN], rank, down, whole.down);

    const model_args args = {.x = &whole.x[0][0], .up = up, .down = down, .out0 = y};
    if (model_run_host(model, &args) != HLO2PTX_OK)
        return report_failure(device);
    hlo2ptx_unload(model);

    const int wrong = count_wrong(&whole, y);
    printf("rank %d: %d of %d results differ\n", rank, wrong, BATCH * FEATURES);
    return wrong;
}
