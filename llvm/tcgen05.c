#include "llvm/tcgen05.h"

#include "base/text.h"
#include "llvm/assembly.h"
#include "llvm/formula.h"

void tcgen05_allocate(ir_builder *ir, int blocks, LLVMValueRef result, int columns)
{
    ISSUE(ir,
          arena_format(ir->memory,
                       "tcgen05.alloc.cta_group::%d.sync.aligned.shared::cta.b32 [$0], %d;\n\t"
                       "tcgen05.relinquish_alloc_permit.cta_group::%d.sync.aligned;",
                       blocks, columns, blocks),
          in_shared(ir, result));
}

void tcgen05_free(ir_builder *ir, int blocks, ir_value address, int columns)
{
    ISSUE(ir,
          arena_format(ir->memory, "tcgen05.dealloc.cta_group::%d.sync.aligned.b32 $0, %d;", blocks,
                       columns),
          address);
}

void tcgen05_fence_before_barrier(ir_builder *ir)
{
    issue_alone(ir, "tcgen05.fence::before_thread_sync;");
}

void tcgen05_fence_after_barrier(ir_builder *ir)
{
    issue_alone(ir, "tcgen05.fence::after_thread_sync;");
}

/* Loads and stores */

static const char *shape_name(arena *memory, tcgen05_shape shape, int count)
{
    return shape == AS_OPERAND ? arena_format(memory, "16x128b.x%d", count / 2)
                               : arena_format(memory, "16x256b.x%d", count / 4);
}

void tcgen05_load(ir_builder *ir, tcgen05_shape shape, ir_value address, ir_value *values,
                  int count)
{
    assemble(ir,
             arena_format(ir->memory, "tcgen05.ld.sync.aligned.%s.b32 %s, [$%d];",
                          shape_name(ir->memory, shape, count),
                          operand_vector(ir->memory, 0, count), count),
             (assembly_results){values, count, false}, &address, 1);
}

void tcgen05_await_loads(ir_builder *ir, ir_value *values, int count)
{
    assemble(ir, "tcgen05.wait::ld.sync.aligned;", (assembly_results){values, count, true}, NULL,
             0);
}

void tcgen05_store(ir_builder *ir, tcgen05_shape shape, ir_value address, const ir_value *values,
                   int count)
{
    ir_value *inputs = NEW_ARRAY(ir->memory, ir_value, 1 + count);
    for (int i = 0; i <= count; i++)
        inputs[i] = i ? values[i - 1] : address;
    assemble(ir,
             arena_format(ir->memory, "tcgen05.st.sync.aligned.%s.b32 [$0], %s;",
                          shape_name(ir->memory, shape, count),
                          operand_vector(ir->memory, 1, count)),
             (assembly_results){0}, inputs, 1 + count);
}

void tcgen05_await_stores(ir_builder *ir)
{
    issue_alone(ir, "tcgen05.wait::st.sync.aligned;");
}

/* Products */

/* "Shared Memory Descriptor": the address and both strides are in units of 16 bytes. The second
 * stride is that of the rows after which the swizzle repeats. */
ir_value tcgen05_descriptor(ir_builder *ir, LLVMValueRef start, int span_bytes, int strip_bytes,
                            bool swizzles_pairs)
{
    const uint64_t swizzle = swizzles_pairs      ? 1
                             : span_bytes == 128 ? 2
                             : span_bytes == 64  ? 4
                             : span_bytes == 32  ? 6
                                                 : 0;
    const uint64_t version = 1, stride = (uint64_t)(swizzles_pairs ? 4 : 8) * (uint64_t)span_bytes;
    const uint64_t fields =
        swizzle << 61 | version << 46 | stride >> 4 << 32 | (uint64_t)strip_bytes >> 4 << 16;
    const ir_value address = shifted(ir, masked(ir, in_shared(ir, start), ones(18)), -4);
    return ir_or(ir, ir_resize(ir, address, HLO_U64), ir_constant(ir, HLO_U64, fields));
}

/* Only sm_100a may count a slice's scales, as mma.sync does. Later GPUs name the size of a block,
 * which sm_100a could too, but not before PTX 8.8. */
static const char *scaling_name(const gpu_target *target, const matrix_engine *engine)
{
    if (target->capability == 100)
        return tensor_scaling_name(engine);
    const int count = scales_in_slice(engine);
    return count == 1   ? "mxf8f6f4.block_scale.block32"
           : count == 2 ? "mxf4.block_scale.block32"
                        : "mxf4nvf4.block_scale.block16";
}

static const char *kind_name_of(const gpu_target *target, const matrix_engine *engine)
{
    const int bytes = hlo_type_bytes(engine->types[0]);
    return engine->scale_block              ? scaling_name(target, engine)
           : engine->accumulator == HLO_S32 ? "i8"
           : bytes == 4                     ? "tf32"
           : bytes == 2                     ? "f16"
                                            : "f8f6f4";
}

static uint32_t format_of(hlo_type type)
{
    return type == HLO_F32
               ? 2
               : type == HLO_BF16 || type == HLO_F8E5M2 || type == HLO_S8 || type == HLO_F4E2M1FN;
}

/* "Instruction Descriptor". */
static uint32_t describe_product(const tcgen05_product *product, const tcgen05_slice *slice)
{
    const matrix_engine *engine = product->engine;
    const uint32_t sums = engine->accumulator == HLO_S32 ? 2 : 1,
                   byte = (uint32_t)slice->scale_byte;
    const uint32_t scales =
        byte << 4 | (uint32_t)(engine->scale_type == HLO_F8E8M0FNU) << 23 | byte << 29;
    return (engine->scale_block ? scales : sums << 4) | format_of(engine->types[0]) << 7 |
           format_of(engine->types[1]) << 10 | (uint32_t)product->is_transposed[0] << 15 |
           (uint32_t)product->is_transposed[1] << 16 | (uint32_t)product->columns / 8 << 17 |
           (uint32_t)product->blocks * TENSOR_MEMORY_LANES / 16 << 24;
}

#define ELECT "{\n\t.reg .pred elected;\n\telect.sync _|elected, 0xffffffff;\n\t"

/* 32 rows of 16 bytes, to each quarter of the lanes. */
void tcgen05_copy_scales(ir_builder *ir, int blocks, ir_value address, LLVMValueRef chunk)
{
    ISSUE(ir,
          arena_format(ir->memory,
                       ELECT "@elected tcgen05.cp.cta_group::%d.32x128b.warpx4 [$0], $1;\n\t}",
                       blocks),
          address, tcgen05_descriptor(ir, chunk, WIDEST_ACCESS_BYTES, 0, false));
}

/* Only the lower half of a descriptor moves. */
static void append_operand(text *code, const char *name, int input, ir_value first, int offset)
{
    if (first.type == HLO_U32)
        text_format(code, "add.u32 %s, $%d, %d;\n\t", name, input, offset);
    else
        text_format(
            code,
            "mov.b64 {low, high}, $%d;\n\tadd.u32 low, low, %d;\n\tmov.b64 %s, {low, high};\n\t",
            input, offset >> 4, name);
}

/* All slices are one statement, so that LLVM keeps no descriptor of theirs in a register. */
void tcgen05_multiply(ir_builder *ir, const tcgen05_product *product)
{
    const bool is_held = product->left.type == HLO_U32;
    text code = {.memory = ir->memory};
    const bool has_scales = product->engine->scale_block;
    text_format(
        &code,
        ELECT
        ".reg .b32 low, high, kind, of_left, of_right;\n\t.reg .b%d left;\n\t.reg .b64 right;\n\t",
        is_held ? 32 : 64);
    FOR_EACH (slice, &product->slices) {
        append_operand(&code, "left", 1, product->left, slice->offsets[0]);
        append_operand(&code, "right", 2, product->right, slice->offsets[1]);
        for (int i = 0; has_scales && i < 2; i++)
            append_operand(&code, i ? "of_right" : "of_left", 4, product->scales,
                           slice->scale_columns[i]);
        text_format(&code,
                    "mov.b32 kind, %#x;\n\t"
                    "@elected tcgen05.mma.cta_group::%d.kind::%s [$0], %s, right, kind, %s%s;\n\t",
                    describe_product(product, slice), product->blocks,
                    kind_name_of(ir->target, product->engine), is_held ? "[left]" : "left",
                    has_scales ? "[of_left], [of_right], " : "",
                    slice == product->slices.items ? "$3" : "1");
    }
    text_append(&code, "}");
    ISSUE(ir, text_string(&code), product->sums, product->left, product->right, product->adds,
          has_scales ? product->scales : product->sums);
}

void tcgen05_commit(ir_builder *ir, int blocks, LLVMValueRef barrier)
{
    ISSUE(ir,
          arena_format(
              ir->memory,
              ELECT
              "@elected tcgen05.commit.cta_group::%d.mbarrier::arrive::one.shared::cluster%s;\n\t}",
              blocks, blocks == 1 ? ".b64 [$0]" : ".multicast::cluster.b64 [$0], $1"),
          in_shared(ir, barrier), ir_integer(ir, HLO_U16, 3));
}
