/* What an epilogue reads beside the sums, such as a residual or a bias, is asked of L2 before the
 * tile's first step. It then comes from device memory while the tensor cores work, and takes
 * neither registers nor a stage meanwhile. */
#pragma once

#include "llvm/kernels/matrix/epilogue.h"

/* For the warps that multiply. The epilogue need not have its tiles yet. */
void prefetch_epilogue(const pipeline *self, const epilogue *work);
