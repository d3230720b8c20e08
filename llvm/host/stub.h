/* The host stub: a plan's steps as a function that drives the runtime.
 *
 * Only control flow becomes code. Launches and copies become rows of constant tables, and each
 * unbroken run of them is one call, so a program of thousands compiles as fast as one of ten. */
#pragma once

#include "runtime/abi.h"
#include "llvm/host/object.h"
#include "llvm/ir.h"

typedef struct {
    LLVMValueRef function;
    VECTOR(hlo2ptx_command) commands;
    VECTOR(hlo2ptx_buffer) buffers;
    VECTOR(hlo2ptx_step) steps;
    VECTOR(int64_t) read_counts;
    VECTOR(const plan_call *) calls;
    VECTOR(hlo2ptx_transfer) transfers;
    VECTOR(hlo_groups) groups;
} host_stub;

host_stub emit_stub(ir_builder *ir, const host_entry *entry, const plan *program);
