/* Four simulated devices with a thread each, and a program for them. */
#pragma once

#include "runtime/abi.h"
#include "runtime/nccl.h"
#include "tests/runtime/fixture.h"

enum { RANKS = 4 };

typedef struct {
    int number;
    hlo2ptx_options options; /* with its device and its communicator */
    bool has_given_up;       /* the log has heard that memory was not freed */
} test_rank;

/* What the simulator holds, once every device's context is retained, so that none hides a leak. */
uint64_t held_on_devices(void);

/* Runs the function on each rank. A rank then aborts its communicator, if it has not yet. */
typedef void rank_function(test_rank *self, int argument);
void on_ranks(int count, rank_function *function, int argument);
void on_non_blocking_ranks(rank_function *function, int argument);

void abort_communicator(test_rank *self);

/* Runs a program that was compiled from sharded.hlo, and checks the rank's results. */
extern const hlo2ptx_program sharded_program;
void assert_runs_sharded(const hlo2ptx_program *program, const hlo2ptx_options *options);

/* A program that is written out as tables, to have every kind of transfer and of command, and
 * groups in odd orders. Rank r's x is 10 * r + {0, 1, 2, 3}. */
extern const hlo2ptx_program mixing_program;

typedef struct {
    _Alignas(16) int32_t x[4];
    _Alignas(16) int32_t sum[4];
    _Alignas(16) int32_t gathered[8];
    _Alignas(16) int32_t scattered[2];
    _Alignas(16) int32_t exchanged[4];
    _Alignas(16) int32_t broadcast[4];
    _Alignas(16) int32_t permuted[4];
    _Alignas(16) int32_t greatest[4];
    _Alignas(16) int32_t rank[1];
} mixing_arrays;
enum { MIXING_ARRAYS = 9 };

mixing_arrays mixing_input(int rank);
bool is_mixed(const mixing_arrays *got, int rank);
void point_at(void *pointers[MIXING_ARRAYS], void *all);

/* On the host, with the rank's input. A run that succeeds must give the right values. */
hlo2ptx_status run_mixing(hlo2ptx_instance *instance);
