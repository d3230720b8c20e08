/* A product of a few vectors is as long as the stream of its weights. As a dependent launch, its
 * producer starts that stream before it waits for the vectors:
 *
 *     producer      weights of the first stages | wait | their vectors | the other steps
 *     multipliers   scales and zero points      | steps, as they arrive       | wait | epilogue
 *
 * In a task any product does so. With no producer, all the warps copy the first stages' weights,
 * and then wait together. */
#pragma once

#include "llvm/kernels/frame.h"

/* A bit for each panel of the GEMM's pipeline that is to be loaded so. */
unsigned find_early_panels(const kernel_frame *at);
