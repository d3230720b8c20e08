/* What the transpose kind finds out. It sees a transpose's result as [batch, height, width], where
 * the operand is contiguous along the height and the result along the width. */
#pragma once

#include <stdint.h>

typedef struct transpose_findings {
    int64_t batch, height, width;
} transpose_findings;
