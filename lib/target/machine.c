#include "target/machine.h"

#define MACHINE(id, name, count, threads, shared, clock, memory, cache, cache_rate, lanes, f64, \
                mma, wgmma, dmma, load, launch)                                                 \
    const gpu_machine machine_##id = {                                                          \
        name,           count,          threads,        (shared) << 10,                         \
        1e-9 / (clock), 1e9 * (memory), 1e6 * (cache),  1e9 * (cache_rate),                     \
        1e12 * (lanes), 1e12 * (f64),   1e12 * (mma),   1e12 * (wgmma),                         \
        1e12 * (dmma),  1e-9 * (load),  1e-6 * (launch)};

/* clang-format off */
/*                             multiprocessors         memory  L2           10^12 a second             load launch
 *                             count threads KiB  GHz  GB/s    MB   GB/s    lanes f64   mma  wgmma  dmma     ns   us */
MACHINE(t4,      "T4",           40,  1024,   64,  1.4,   300,    4,   1200,   3.1,  0.11,    0,    0,    0,     500,  1.2)
MACHINE(a100,    "A100",        108,  2048,  164, 1.41,  1800,   30,   5000,     9,   4.8,  150,    0,    9,     550,    1)
MACHINE(rtx3090, "RTX 3090",     82,  1536,  100,  1.7,   870,    6,   2300,    13,  0.28,   35,    0, 0.25,     400,    1)
MACHINE(orin,    "Jetson Orin",  16,  1536,  164,  1.3,   175,  3.5,    600,     2,  0.04,   21,    0,0.035,     750,  1.5)
MACHINE(rtx4090, "RTX 4090",    128,  1536,  100,  2.6,   920,   64,   5000,    32,  0.65,   82,    0,  0.6,     350,    1)
MACHINE(h100,    "H100 SXM",    132,  2048,  228,  1.9,  3160,   38,   9400,    23,    14,  235,  455,   27,     600,    1)
MACHINE(b200,    "B200",        148,  2048,  228,  1.9,  7000,   96,  16000,    28,    18,  500,  830,   18,     550,    1)
MACHINE(thor,    "Jetson Thor",  20,  1536,  228,  1.5,   250,   24,   1000,   3.1,  0.06,   30,  110, 0.05,     750,  1.5)
MACHINE(rtx5090, "RTX 5090",    170,  1536,  100,  2.4,  1650,   84,   7500,    40,   0.8,  105,    0,  0.7,     400,    1)
MACHINE(spark,   "DGX Spark",    48,  1536,  100,  2.4,   250,   20,   2000,    12,  0.23,   30,    0,  0.2,     550,  1.2)
/* clang-format on */
