/* A thin layer over LLVM-C, in typed values and structured control flow.
 *
 * LLVM's integers have no sign, so a value carries its element type and each operation chooses the
 * instruction. A pred is an i1, an integer has its own width, and a float of under 32 bits is
 * carried in a float. Nothing here contracts or reassociates. */
#pragma once

#include "base/map.h"
#include "hlo/attributes.h"
#include "llvm/nvptx.h"

#include <llvm-c/Core.h>

struct ir_builder {
    arena *memory;
    diagnostic *error;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMValueRef function;    /* the one being built */
    const gpu_target *target; /* NULL in a module for the host */
    const math_library *math;
    int part; /* its number, where the PTX of several modules is joined */
    bool calls_library, has_private_arrays, unpacks_integers;
    map unpacked; /* encoding.c's own */

    struct nvptx_target *nvptx; /* nvptx.c's own */
};

/* A builder on a new module, with a context of its own that reports LLVM's errors to `error`. */
ir_builder *ir_create(const char *module_name, diagnostic *error);
void ir_destroy(ir_builder *ir);

/* Adds a function and starts its body. */
LLVMValueRef ir_begin_function(ir_builder *ir, const char *name, LLVMTypeRef result,
                               LLVMTypeRef *parameters, int parameter_count);

LLVMAttributeRef ir_attribute(ir_builder *ir, const char *name, uint64_t value);
void ir_set_metadata(ir_builder *ir, LLVMValueRef instruction, const char *kind,
                     LLVMMetadataRef node);

typedef struct {
    LLVMValueRef llvm;
    hlo_type type;
} ir_value;

LLVMTypeRef ir_carrier_type(ir_builder *ir, hlo_type type);

ir_value ir_integer(ir_builder *ir, hlo_type type, int64_t value); /* an integer or a pred */
ir_value ir_real(ir_builder *ir, hlo_type type, double value); /* not rounded to a narrow type */
ir_value ir_constant(ir_builder *ir, hlo_type type, uint64_t bits);

/* Operands have one type. Integer division and shifts are LLVM's, undefined where those are. */
ir_value ir_add(ir_builder *ir, ir_value x, ir_value y);
ir_value ir_subtract(ir_builder *ir, ir_value x, ir_value y);
ir_value ir_multiply(ir_builder *ir, ir_value x, ir_value y);
ir_value ir_divide(ir_builder *ir, ir_value x, ir_value y);
ir_value ir_remainder(ir_builder *ir, ir_value x, ir_value y); /* of integers */
ir_value ir_multiply_add(ir_builder *ir, ir_value x, ir_value y,
                         ir_value z);                        /* floats: one rounding */
ir_value ir_minimum(ir_builder *ir, ir_value x, ir_value y); /* passes NaN on; -0 is below +0 */
ir_value ir_maximum(ir_builder *ir, ir_value x, ir_value y);
ir_value ir_negate(ir_builder *ir, ir_value x);
ir_value ir_and(ir_builder *ir, ir_value x, ir_value y);
ir_value ir_or(ir_builder *ir, ir_value x, ir_value y);
ir_value ir_xor(ir_builder *ir, ir_value x, ir_value y);
ir_value ir_not(ir_builder *ir, ir_value x);
ir_value ir_shift_left(ir_builder *ir, ir_value x, ir_value count);
ir_value ir_shift_right(ir_builder *ir, ir_value x, ir_value count); /* by the sign of its type */
ir_value ir_compare(ir_builder *ir, hlo_direction direction, ir_value x, ir_value y);
ir_value ir_select(ir_builder *ir, ir_value condition, ir_value if_true, ir_value if_false);

/* Between integer types and pred, extending by the sign of the value's own type; or between
 * the carriers of float types. */
ir_value ir_resize(ir_builder *ir, ir_value x, hlo_type type);

/* The same bits as another type whose carrier has the same width. */
ir_value ir_reinterpret(ir_builder *ir, ir_value x, hlo_type type);

/* Calls a function by name, declaring it from its arguments. An overloaded intrinsic is named with
 * its types, as "llvm.fma.f32"; an "llvm." name that is no intrinsic is an error. */
LLVMValueRef ir_call(ir_builder *ir, const char *name, LLVMTypeRef result, LLVMValueRef *arguments,
                     int argument_count);

/* The same on typed values. */
ir_value ir_apply(ir_builder *ir, const char *name, hlo_type result, const ir_value *operands,
                  int count);

/* An intrinsic such as "fabs" that is overloaded on its first operand's type, and returns it. */
ir_value ir_intrinsic(ir_builder *ir, const char *name, const ir_value *operands, int count);

#define IR_APPLY(ir, name, result, ...) ir_apply(ir, name, result, IR_LIST(__VA_ARGS__))
#define IR_INTRINSIC(ir, name, ...) ir_intrinsic(ir, name, IR_LIST(__VA_ARGS__))
#define IR_LIST(...) (ir_value[]){__VA_ARGS__}, (int)COUNT_OF(((ir_value[]){__VA_ARGS__}))

/* A variable is a stack slot that LLVM promotes, so that emitters write no phis. */
typedef struct {
    LLVMValueRef slot;
    hlo_type type;
} ir_variable;

ir_variable ir_local(ir_builder *ir, ir_value initial);
ir_value ir_get(ir_builder *ir, ir_variable variable);
void ir_set(ir_builder *ir, ir_variable variable, ir_value value);

/* Paired calls own the basic blocks. The macros pair them, so nothing may jump out of a body. */
typedef struct {
    LLVMBasicBlockRef otherwise, after;
    bool is_open;
} ir_branch;

ir_branch ir_begin_if(ir_builder *ir, ir_value condition);
void ir_else(ir_builder *ir, ir_branch *branch);
void ir_end_if(ir_builder *ir, ir_branch *branch);

#define IR_IF(ir, condition)                                                                  \
    for (ir_branch IR_UNIQUE(branch) = ir_begin_if(ir, condition); IR_UNIQUE(branch).is_open; \
         ir_end_if(ir, &IR_UNIQUE(branch)))

typedef struct {
    ir_value counter; /* in the trip at hand */
    ir_value limit, step;
    int unroll; /* the body may set it: 0 leaves it to LLVM, and 1 forbids it */
    ir_variable variable;
    LLVMBasicBlockRef body, after;
    bool is_open;
} ir_loop;

/* for (counter = start; counter < limit; counter += step), which must not overflow. */
ir_loop ir_begin_loop(ir_builder *ir, ir_value start, ir_value limit, ir_value step);
void ir_end_loop(ir_builder *ir, ir_loop *loop);

#define IR_FOR(ir, loop, start, limit, step)                                   \
    for (ir_loop loop = ir_begin_loop(ir, start, limit, step); (loop).is_open; \
         ir_end_loop(ir, &(loop)))

/* do { ... } while (condition), which is never unrolled. */
LLVMBasicBlockRef ir_do(ir_builder *ir);
void ir_while(ir_builder *ir, LLVMBasicBlockRef body, ir_value condition);

#define IR_UNIQUE(name) IR_JOIN(name, __LINE__)
#define IR_JOIN(a, b) IR_JOIN_EXPANDED(a, b)
#define IR_JOIN_EXPANDED(a, b) a##b
