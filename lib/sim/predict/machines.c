#include "sim/predict/machines.h"

#include "sim/pool.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define HOPPER                                                                                    \
    .f32_cycles = 1, .f64_cycles = 2, .mma_cycles = 6, .f64_mma_cycles = 16, .shared_cycles = 29, \
    .l1_cycles = 34, .l1_kilobytes = 256, .l2_megabytes = 38, .l2_ns = 151, .memory_ns = 375,     \
    .queueing_ns = 150, .atomic_ns = 1.4, .far_l2_ns = 230, .host_gb_per_s = 50,                  \
    .block_cycles = 300, .dispatch_ns = 0.6, .stream_gap_ns = 2100, .graph_gap_ns = 1000,         \
    .dependent_gap_ns = 500

#define ADA                                                                                       \
    .f32_cycles = 1, .f64_cycles = 64, .f64_mma_cycles = 1024, .shared_cycles = 29,               \
    .l1_cycles = 36, .l1_kilobytes = 128, .queueing_ns = 150, .atomic_ns = 1.4, .far_l2_ns = 150, \
    .host_gb_per_s = 25, .block_cycles = 300, .dispatch_ns = 0.6, .stream_gap_ns = 2100,          \
    .graph_gap_ns = 900, .dependent_gap_ns = 900

/* clang-format off */
static const machine machines[] = {
    {"h100", {90, "H100 SXM", 132, 2048, 32, 228, 80, 50}, HOPPER,
     .clock_ghz = 1.98, .tensor_clock_ghz = 1.6, .l2_gb_per_s = 10000,
     .memory_gb_per_s = 3240, .mixed_gb_per_s = 3010},
    {"h100-pcie", {90, "H100 PCIe", 114, 2048, 32, 228, 80, 50}, HOPPER,
     .clock_ghz = 1.755, .tensor_clock_ghz = 1.3, .l2_gb_per_s = 7000,
     .memory_gb_per_s = 1980, .mixed_gb_per_s = 1750},
    {"b200", {100, "B200", 148, 2048, 32, 228, 180, 126},
     .clock_ghz = 1.965, .tensor_clock_ghz = 1.4,
     .f32_cycles = 1, .f64_cycles = 2, .mma_cycles = 8, .f64_mma_cycles = 32,
     .shared_cycles = 29, .l1_cycles = 39, .l2_ns = 150, .memory_ns = 420, .queueing_ns = 150,
     .atomic_ns = 1.4, .far_l2_ns = 270, .l1_kilobytes = 256, .l2_megabytes = 96, .l2_gb_per_s = 16000,
     .memory_gb_per_s = 7200, .mixed_gb_per_s = 6600, .host_gb_per_s = 50, .block_cycles = 300,
     .dispatch_ns = 0.6, .stream_gap_ns = 2100, .graph_gap_ns = 1000, .dependent_gap_ns = 500},
    {"a100", {80, "A100 80GB", 108, 2048, 32, 164, 80, 40},
     .clock_ghz = 1.41, .tensor_clock_ghz = 1.3,
     .f32_cycles = 2, .f64_cycles = 4, .mma_cycles = 8, .f64_mma_cycles = 32,
     .shared_cycles = 29, .l1_cycles = 36, .l2_ns = 150, .memory_ns = 410, .queueing_ns = 150,
     .atomic_ns = 2.5, .far_l2_ns = 230, .l1_kilobytes = 192, .l2_megabytes = 30, .l2_gb_per_s = 5300,
     .memory_gb_per_s = 1830, .mixed_gb_per_s = 1740, .host_gb_per_s = 25, .block_cycles = 300,
     .dispatch_ns = 0.8, .stream_gap_ns = 2200, .graph_gap_ns = 1000, .dependent_gap_ns = 1000},
    {"rtx4090", {89, "RTX 4090", 128, 1536, 24, 100, 24, 72}, ADA,
     .clock_ghz = 2.7, .tensor_clock_ghz = 2.52, .mma_cycles = 32, .l2_ns = 105, .memory_ns = 215,
     .l2_megabytes = 64, .l2_gb_per_s = 5000,
     .memory_gb_per_s = 950, .mixed_gb_per_s = 880},
    {"l4", {89, "L4", 58, 1536, 24, 100, 24, 48}, ADA,
     .clock_ghz = 2.04, .tensor_clock_ghz = 1.2, .mma_cycles = 16, .l2_ns = 135, .memory_ns = 260,
     .l2_megabytes = 42, .l2_gb_per_s = 2000,
     .memory_gb_per_s = 265, .mixed_gb_per_s = 240},
    {"orin", {87, "Jetson AGX Orin", 16, 1536, 16, 164, 64, 4},
     .clock_ghz = 1.3, .tensor_clock_ghz = 1.3,
     .f32_cycles = 1, .f64_cycles = 64, .mma_cycles = 8, .f64_mma_cycles = 1024,
     .shared_cycles = 29, .l1_cycles = 36, .l2_ns = 170, .memory_ns = 600, .queueing_ns = 150,
     .atomic_ns = 2.5, .far_l2_ns = 200, .l1_kilobytes = 192, .l2_megabytes = 3.5, .l2_gb_per_s = 600,
     .memory_gb_per_s = 180, .mixed_gb_per_s = 165, .host_gb_per_s = 35, .block_cycles = 300,
     .dispatch_ns = 1.5, .stream_gap_ns = 5000, .graph_gap_ns = 1500, .dependent_gap_ns = 1500},
};
/* clang-format on */

double machine_gb_per_s(const machine *m, double read_bytes, double written_bytes)
{
    const double writes = written_bytes ? written_bytes / (read_bytes + written_bytes) : 0;
    return m->memory_gb_per_s -
           4 * writes * (1 - writes) * (m->memory_gb_per_s - m->mixed_gb_per_s);
}

static bool spells(const char *text, size_t length, const char *name)
{
    return strlen(name) == length && !memcmp(text, name, length);
}

static double *constant_named(machine *m, const char *text, size_t length)
{
#define X(constant)                      \
    if (spells(text, length, #constant)) \
        return &m->constant;
    MACHINE_CONSTANTS(X)
#undef X
    return NULL;
}

static const machine *machine_named(const char *text, size_t length, int architecture)
{
    for (const machine *m = machines; m < machines + COUNT_OF(machines); m++)
        if (spells(text, length, m->name) ||
            (spells(text, length, "auto") && m->device.architecture == architecture))
            return m;
    return NULL;
}

const char *machine_read(machine *described, const char *description, int architecture)
{
    const char *at = description + strcspn(description, ",");
    const machine *named = machine_named(description, at - description, architecture);
    if (!named)
        return "time can be predicted for h100 and h100-pcie (sm_90), a100 (sm_80), rtx4090 and l4 "
               "(sm_89), orin (sm_87) and b200 (sm_100): name one in HLO2PTX_SIM_PREDICT";
    *described = *named;
    while (*at == ',') {
        const size_t length = strcspn(++at, "=,");
        double *constant = constant_named(described, at, length);
        char *end = NULL;
        if (constant && at[length] == '=')
            *constant = strtod(at + length + 1, &end);
        if (!end || (*end && *end != ',') || !isnormal(*constant) || *constant < 0)
            return "after its machine, HLO2PTX_SIM_PREDICT takes constants with positive values, "
                   "as in h100,clock_ghz=1.5,tensor_clock_ghz=1.5";
        at = end;
    }
    return NULL;
}
