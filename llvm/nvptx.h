/* LLVM's NVPTX target: from an empty module to PTX. */
#pragma once

#include "base/diagnostic.h"
#include "target/target.h"

typedef struct ir_builder ir_builder;

/* Where the functions that we do not write ourselves come from. Zeroed, it means the embedded
 * subset of libclc. */
typedef struct {
    const void *libdevice; /* bitcode, which then serves for all functions */
    size_t libdevice_size;
} math_library;

/* A builder on a new module for the device, with a context of its own. NULL on error.
 * `least_version` is of PTX, as 81 for 8.1; or 0 for the oldest that knows the device. */
ir_builder *nvptx_open(const gpu_target *target, int least_version, const math_library *math,
                       diagnostic *error);

/* Verifies the module, links in the math that it uses, optimises it and appends its PTX. */
bool nvptx_finish(ir_builder *ir, text *ptx);

void nvptx_close(ir_builder *ir);
