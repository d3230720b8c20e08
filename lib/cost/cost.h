/* The cost model: a roofline, with a fixed cost for a launch and a penalty for too few threads.
 * Its figures are estimates from data sheets. They rank choices, and are not timings. */
#pragma once

#include "hlo/module.h"
#include "target/scope.h"

typedef struct {
    int64_t bytes;             /* distinct bytes read, plus those written */
    double scattered_accesses; /* that each cost a sector of their own */
    double operations;         /* lane instructions */
    double threads;            /* the most that the work can be divided among */
    double serial_steps;       /* that one thread takes in turn, each waiting on memory */
    int64_t copied_bytes;      /* by a copy that has to come first */
    double product_seconds;    /* in the main loop of a matrix product */
} kernel_work;

enum { SECTOR_BYTES = 32 };

double estimate_seconds(const kernel_work *work, const kernel_scope *scope);

/* What it takes to start a kernel in a scope, and what the scope can then do in a second. */
double start_seconds(scope_level level);
double byte_rate(const kernel_scope *scope);
double operation_rate(const kernel_scope *scope);

/* Lane instructions for one element of an instruction, or for one step of a reduction. */
int estimate_operations(const hlo_instruction *instruction);

/* With fewer threads than this, a kernel cannot keep the device's memory busy. */
int64_t threads_to_fill(const kernel_scope *scope);
