/* A plan's steps as the rows of runtime/abi.h, which the runtime interprets or makes a graph of. */
#pragma once

#include "program/program.h"
#include "runtime/abi.h"

typedef struct {
    VECTOR(hlo2ptx_command) commands;
    VECTOR(const plan_step *) origins; /* for each command */
    VECTOR(hlo2ptx_buffer) buffers;
    VECTOR(hlo2ptx_step) steps;
    VECTOR(int64_t) read_counts;
    VECTOR(const plan_call *) calls;
    VECTOR(hlo2ptx_transfer) transfers;
    VECTOR(hlo_groups) groups;
} step_tables;

step_tables tabulate_steps(arena *memory, const host_entry *entry, const host_variant *variant);
