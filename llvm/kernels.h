/* The device side of the back end: a plan's kernels as PTX. */
#pragma once

#include "schedule/plan.h"
#include "llvm/nvptx.h"

typedef struct {
    const plan *program;
    text *ptx;       /* receives one PTX module that holds every kernel of the plan */
    text *llvm_text; /* if not NULL, receives the IR as it was before LLVM's optimisations */
} kernel_request;

/* Takes the plans of one program for several architectures together, so that kernels which they
 * have in common are compiled once. */
bool emit_kernels(const kernel_request *requests, int count, const math_library *math,
                  diagnostic *error);
