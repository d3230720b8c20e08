/* An image as the constants of an LLVM module. */
#pragma once

#include "program/image.h"
#include "llvm/ir.h"

/* Returns the address of each block. */
LLVMValueRef *emit_image(ir_builder *ir, const image *tables);
