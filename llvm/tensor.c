/* All of these are inline assembly. LLVM has no intrinsic for wgmma, and would gain nothing from
 * knowing the others: ptxas does the scheduling. */
#include "llvm/tensor.h"

#include "base/text.h"
#include "llvm/assembly.h"
#include "llvm/formula.h"

#include <string.h>

/* Kernels and threads */

void tensor_set_cluster(ir_builder *ir, int blocks)
{
    LLVMAddTargetDependentFunctionAttr(ir->function, "nvvm.cluster_dim",
                                       arena_format(ir->memory, "%d,1,1", blocks));
}

void tensor_set_registers(ir_builder *ir, int count, bool is_more)
{
    issue_alone(ir, arena_format(ir->memory, "setmaxnreg.%s.sync.aligned.u32 %d;",
                                 is_more ? "inc" : "dec", count));
}

ir_value tensor_elect_lane(ir_builder *ir)
{
    ir_value is_elected = {.type = HLO_PRED};
    assemble(ir, "elect.sync _|$0, 0xffffffff;", (assembly_results){&is_elected, 1, false}, NULL,
             0);
    return is_elected;
}

void tensor_warp_barrier(ir_builder *ir)
{
    issue_alone(ir, "bar.warp.sync 0xffffffff;");
}

void tensor_partial_barrier(ir_builder *ir, int threads)
{
    issue_alone(ir, arena_format(ir->memory, "bar.sync 1, %d;", threads));
}

void tensor_await_turn(ir_builder *ir, ir_value barrier)
{
    ISSUE(ir, "bar.sync $0, 256;", barrier);
}

void tensor_give_turn(ir_builder *ir, ir_value barrier)
{
    ISSUE(ir, "bar.arrive $0, 256;", barrier);
}

void tensor_arrive_at(ir_builder *ir, block_barrier barrier)
{
    ISSUE(ir, arena_format(ir->memory, "bar.arrive $0, %d;", barrier.threads), barrier.number);
}

ir_value tensor_any_thread(ir_builder *ir, ir_value condition, block_barrier barrier)
{
    ir_value any = {.type = HLO_PRED};
    assemble(ir, arena_format(ir->memory, "barrier.red.or.pred $0, $1, %d, $2;", barrier.threads),
             (assembly_results){&any, 1, false}, (ir_value[]){barrier.number, condition}, 2);
    return any;
}

void tensor_cluster_barrier(ir_builder *ir)
{
    issue_alone(ir, "barrier.cluster.arrive;\n\tbarrier.cluster.wait;");
}

void tensor_arrive_in_cluster(ir_builder *ir)
{
    issue_alone(ir, "barrier.cluster.arrive.relaxed;");
}

void tensor_await_cluster(ir_builder *ir)
{
    issue_alone(ir, "barrier.cluster.wait;");
}

/* Copies */

void tensor_copy(ir_builder *ir, LLVMValueRef shared, LLVMValueRef global, int bytes,
                 ir_value present)
{
    const bool is_whole = present.llvm == ir_integer(ir, HLO_U32, bytes).llvm;
    const ir_value target = in_shared(ir, shared), source = as_number(ir, global, HLO_U64);
    const char *code =
        arena_format(ir->memory, "cp.async.%s.shared.global [$0], [$1], %d%s;",
                     bytes == WIDEST_ACCESS_BYTES ? "cg" : "ca", bytes, is_whole ? "" : ", $2");
    assemble(ir, code, (assembly_results){0}, (ir_value[]){target, source, present}, 3 - is_whole);
}

void tensor_copy_if(ir_builder *ir, LLVMValueRef shared, LLVMValueRef global, ir_value condition)
{
    const ir_value target = in_shared(ir, shared), source = as_number(ir, global, HLO_U64);
    ISSUE(ir, "@$2 cp.async.cg.shared.global [$0], [$1], 16;", target, source, condition);
}

static bool always_holds(ir_builder *ir, ir_value condition)
{
    return condition.llvm == ir_integer(ir, HLO_PRED, true).llvm;
}

void tensor_copy_or_zero(ir_builder *ir, LLVMValueRef shared, ir_value global, int bytes,
                         ir_value exists)
{
    const bool is_certain = always_holds(ir, exists);
    const ir_value target = in_shared(ir, shared), is_ignored = ir_not(ir, exists);
    const char *code =
        arena_format(ir->memory, "cp.async.%s.shared.global [$0], [$1], %d%s;",
                     bytes == WIDEST_ACCESS_BYTES ? "cg" : "ca", bytes, is_certain ? "" : ", $2");
    assemble(ir, code, (assembly_results){0}, (ir_value[]){target, global, is_ignored},
             3 - is_certain);
}

void tensor_load_or_zero(ir_builder *ir, ir_value global, int bytes, ir_value exists,
                         ir_value *words)
{
    const bool is_certain = always_holds(ir, exists);
    const int count = (bytes + 3) / 4;
    for (int i = 0; i < count; i++)
        words[i] = ir_integer(ir, HLO_U32, 0);
    text code = {.memory = ir->memory};
    if (!is_certain)
        text_format(&code, "@$%d ", count + 1);
    if (count > 1)
        text_format(&code, "ld.global.v%d.u32 %s", count, operand_vector(ir->memory, 0, count));
    else
        text_format(&code, "ld.global.u%d $0", 8 * bytes);
    text_format(&code, ", [$%d];", count);
    assemble(ir, text_string(&code), (assembly_results){words, count, .are_read = !is_certain},
             (ir_value[]){global, exists}, 2 - is_certain);
}

void tensor_commit_copies(ir_builder *ir)
{
    issue_alone(ir, "cp.async.commit_group;");
}

void tensor_await_copies(ir_builder *ir, int pending_groups)
{
    issue_alone(ir, arena_format(ir->memory, "cp.async.wait_group %d;", pending_groups));
}

void tensor_publish_shared(ir_builder *ir)
{
    issue_alone(ir, "fence.proxy.async.shared::cta;");
}

void tensor_publish_global(ir_builder *ir)
{
    issue_alone(ir, "fence.proxy.async.global;");
}

static ir_value in_first_block(ir_builder *ir, ir_value address)
{
    ir_value remote = {.type = HLO_U32};
    assemble(ir, "mapa.shared::cluster.u32 $0, $1, 0;", (assembly_results){&remote, 1, false},
             &address, 1);
    return remote;
}

void tensor_load_box(ir_builder *ir, LLVMValueRef shared, LLVMValueRef tensor_map,
                     const tensor_box *box, LLVMValueRef barrier, int sharers)
{
    enum { ADDRESSES = 3 };
    const int offsets = box->is_im2col ? box->rank - 2 : 0;
    ir_value inputs[ADDRESSES + COUNT_OF(box->coordinates) + COUNT_OF(box->offsets)];
    inputs[0] = in_shared(ir, shared);
    inputs[1] = as_number(ir, tensor_map, HLO_U64);
    inputs[2] = in_shared(ir, barrier);
    memcpy(inputs + ADDRESSES, box->coordinates, (size_t)box->rank * sizeof *inputs);
    for (int i = 0; i < offsets; i++)
        inputs[ADDRESSES + box->rank + i] = ir_resize(ir, box->offsets[i], HLO_U16);

    text code = {.memory = ir->memory};
    /* Without multicast, sm_120 makes a call of the form that may reach another block. */
    const bool stays =
        sharers == 1 && !box->is_paired && target_has(ir->target, FEATURE_TMA_TO_BLOCK);
    if (box->is_paired)
        inputs[2] = in_first_block(ir, inputs[2]);
    text_format(&code,
                "cp.async.bulk.tensor.%dd.shared::%s.global%s.mbarrier::complete_tx::bytes%s"
                " [$0], [$1, %s], [$2]",
                box->rank, stays ? "cta" : "cluster", offsets ? ".im2col" : "",
                sharers > 1      ? ".multicast::cluster"
                : box->is_paired ? ".cta_group::2"
                                 : "",
                operand_vector(ir->memory, ADDRESSES, box->rank));
    if (offsets)
        text_format(&code, ", %s", operand_vector(ir->memory, ADDRESSES + box->rank, offsets));
    if (sharers > 1)
        text_format(&code, ", %d", (1 << sharers) - 1);
    text_append(&code, ";");
    assemble(ir, text_string(&code), (assembly_results){0}, inputs,
             ADDRESSES + box->rank + offsets);
}

void tensor_prefetch_map(ir_builder *ir, LLVMValueRef tensor_map)
{
    ISSUE(ir, "prefetch.tensormap [$0];", as_number(ir, tensor_map, HLO_U64));
}

void tensor_prefetch_line(ir_builder *ir, LLVMValueRef address)
{
    ISSUE(ir, "prefetch.global.L2 [$0];", as_number(ir, address, HLO_U64));
}

void tensor_prefetch_bytes(ir_builder *ir, LLVMValueRef address, ir_value bytes)
{
    ISSUE(ir, "cp.async.bulk.prefetch.L2.global [$0], $1;", as_number(ir, address, HLO_U64), bytes);
}

/* Barriers in memory */

void mbarrier_initialise(ir_builder *ir, LLVMValueRef barrier, int arrivals)
{
    ISSUE(ir, arena_format(ir->memory, "mbarrier.init.shared.b64 [$0], %d;", arrivals),
          in_shared(ir, barrier));
}

void mbarrier_invalidate(ir_builder *ir, LLVMValueRef barrier)
{
    ISSUE(ir, "mbarrier.inval.shared.b64 [$0];", in_shared(ir, barrier));
}

void mbarrier_publish(ir_builder *ir)
{
    issue_alone(ir, "fence.mbarrier_init.release.cluster;");
    tensor_publish_shared(ir);
}

void mbarrier_arrive(ir_builder *ir, LLVMValueRef barrier)
{
    ISSUE(ir, "mbarrier.arrive.shared::cta.b64 _, [$0];", in_shared(ir, barrier));
}

void mbarrier_arrive_after_copies(ir_builder *ir, LLVMValueRef barrier)
{
    ISSUE(ir, "cp.async.mbarrier.arrive.noinc.shared.b64 [$0];", in_shared(ir, barrier));
}

void mbarrier_arrive_if(ir_builder *ir, LLVMValueRef barrier, ir_value condition)
{
    ISSUE(ir, "@$1 mbarrier.arrive.shared.b64 _, [$0];", in_shared(ir, barrier), condition);
}

void mbarrier_arrive_expecting(ir_builder *ir, LLVMValueRef barrier, int bytes)
{
    ISSUE(ir,
          arena_format(ir->memory, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], %d;", bytes),
          in_shared(ir, barrier));
}

static void arrive_in_block(ir_builder *ir, const char *ordering, LLVMValueRef barrier,
                            ir_value rank)
{
    ISSUE(ir,
          arena_format(ir->memory,
                       "{\n\t.reg .b32 remote;\n\tmapa.shared::cluster.u32 remote, $0, $1;\n\t"
                       "mbarrier.arrive%s.shared::cluster.b64 _, [remote];\n\t}",
                       ordering),
          in_shared(ir, barrier), rank);
}

static void await_phase(ir_builder *ir, const char *ordering, LLVMValueRef barrier, ir_value parity)
{
    ISSUE(ir,
          arena_format(ir->memory,
                       "{\n\t.reg .pred ready;\nawait_${:uid}:\n\t"
                       "mbarrier.%s_wait.parity%s.shared.b64 ready, [$0], $1;\n\t"
                       "@!ready bra await_${:uid};\n\t}",
                       target_has(ir->target, FEATURE_TRY_WAIT) ? "try" : "test", ordering),
          in_shared(ir, barrier), parity);
}

void mbarrier_arrive_in_block(ir_builder *ir, LLVMValueRef barrier, ir_value rank)
{
    arrive_in_block(ir, "", barrier, rank);
}

void mbarrier_await(ir_builder *ir, LLVMValueRef barrier, ir_value parity)
{
    await_phase(ir, "", barrier, parity);
}

void mbarrier_release_to_block(ir_builder *ir, LLVMValueRef barrier, ir_value rank)
{
    arrive_in_block(ir, ".release.cluster", barrier, rank);
}

void mbarrier_acquire_from_cluster(ir_builder *ir, LLVMValueRef barrier)
{
    await_phase(ir, ".acquire.cluster", barrier, ir_integer(ir, HLO_U32, 0));
}

/* Products */

void tensor_load_some_matrices(ir_builder *ir, LLVMValueRef row, bool transposes, int count,
                               ir_value *words)
{
    for (int i = 0; i < count; i++)
        words[i].type = HLO_U32;
    const ir_value address = in_shared(ir, row);
    assemble(ir,
             arena_format(ir->memory, "ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 %s, [$%d];",
                          count, transposes ? ".trans" : "", operand_vector(ir->memory, 0, count),
                          count),
             (assembly_results){words, count, false}, &address, 1);
}

void tensor_load_matrices(ir_builder *ir, LLVMValueRef row, bool transposes, ir_value words[4])
{
    tensor_load_some_matrices(ir, row, transposes, 4, words);
}

void tensor_store_matrices(ir_builder *ir, LLVMValueRef row, const ir_value words[4])
{
    ISSUE(ir, "stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4};",
          in_shared(ir, row), words[0], words[1], words[2], words[3]);
}

ir_value tensor_round_to_tf32(ir_builder *ir, ir_value word)
{
    return IR_APPLY(ir,
                    target_has(ir->target, FEATURE_TF32_TO_EVEN) ? "llvm.nvvm.f2tf32.rn"
                                                                 : "llvm.nvvm.f2tf32.rna",
                    HLO_U32, ir_reinterpret(ir, word, HLO_F32));
}

ir_value tensor_mask_and_flip(ir_builder *ir, ir_value word, uint32_t mask, uint32_t flips)
{
    ir_value result = {.type = HLO_U32};
    assemble(ir, arena_format(ir->memory, "lop3.b32 $0, $1, %#x, %#x, 0x6a;", mask, flips),
             (assembly_results){&result, 1, false}, &word, 1);
    return result;
}

ir_value tensor_pick_bytes(ir_builder *ir, ir_value low, ir_value high, ir_value picks)
{
    return IR_APPLY(ir, "llvm.nvvm.prmt", HLO_U32, low, high, picks);
}

ir_value tensor_pair_multiply_add(ir_builder *ir, hlo_type type, ir_value x, ir_value y, ir_value z)
{
    ir_value result = {.type = HLO_U32};
    assemble(ir, arena_format(ir->memory, "fma.rn.%sx2 $0, $1, $2, $3;", hlo_type_name(type)),
             (assembly_results){&result, 1, false}, IR_LIST(x, y, z));
    return result;
}

void tensor_multiply_doubles(ir_builder *ir, const ir_value left[4], const ir_value right[2],
                             ir_value sums[4])
{
    if (target_has(ir->target, FEATURE_MMA_F64_TALL)) {
        assemble(ir,
                 "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {$0, $1, $2, $3}, "
                 "{$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};",
                 (assembly_results){sums, 4, true},
                 IR_LIST(left[0], left[1], left[2], left[3], right[0], right[1]));
        return;
    }
    for (size_t i = 0; i < 4; i++)
        assemble(ir,
                 "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {$0, $1}, {$2}, {$3}, {$0, $1};",
                 (assembly_results){&sums[i % 2 * 2], 2, true}, IR_LIST(left[i], right[i / 2]));
}

static const char *multiplied_name(hlo_type type)
{
    return type == HLO_F32        ? "tf32"
           : type == HLO_F8E4M3FN ? "e4m3"
           : type == HLO_F8E5M2   ? "e5m2"
           : type == HLO_F4E2M1FN ? "e2m1"
                                  : hlo_type_name(type);
}

static int slice_depth(const matrix_engine *engine)
{
    return 8 * SLICE_BYTES / hlo_type_bits(engine->types[0]);
}

void tensor_multiply_warp(ir_builder *ir, const matrix_engine *engine, const ir_value left[4],
                          const ir_value right[2], ir_value sums[4])
{
    const char *sum = hlo_type_name(engine->accumulator);
    const char *code =
        arena_format(ir->memory,
                     "mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s {$0, $1, $2, $3}, "
                     "{$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};",
                     slice_depth(engine), sum, multiplied_name(engine->types[0]),
                     multiplied_name(engine->types[1]), sum);
    assemble(ir, code, (assembly_results){sums, 4, true},
             IR_LIST(left[0], left[1], left[2], left[3], right[0], right[1]));
}

void tensor_multiply_half_slice(ir_builder *ir, const matrix_engine *engine, const ir_value left[2],
                                ir_value right, ir_value sums[4])
{
    const char *type = multiplied_name(engine->types[0]);
    const char *code = arena_format(ir->memory,
                                    "mma.sync.aligned.m16n8k%d.row.col.f32.%s.%s.f32 "
                                    "{$0, $1, $2, $3}, {$4, $5}, {$6}, {$0, $1, $2, $3};",
                                    slice_depth(engine) / 2, type, type);
    assemble(ir, code, (assembly_results){sums, 4, true}, IR_LIST(left[0], left[1], right));
}

const char *tensor_scaling_name(const matrix_engine *engine)
{
    const int count = scales_in_slice(engine);
    return count == 1   ? "mxf8f6f4.block_scale.scale_vec::1X"
           : count == 2 ? "mxf4.block_scale.scale_vec::2X"
                        : "mxf4nvf4.block_scale.scale_vec::4X";
}

void tensor_multiply_scaled(ir_builder *ir, const matrix_engine *engine, const ir_value left[4],
                            const ir_value right[2], const ir_value scales[2], int byte,
                            ir_value sums[4])
{
    const char *code = arena_format(
        ir->memory,
        "mma.sync.aligned.m16n8k%d.row.col.kind::%s.f32.%s.%s.f32.%s {$0, $1, $2, $3}, "
        "{$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3}, $10, {%d, 0}, $11, {%d, 0};",
        slice_depth(engine), tensor_scaling_name(engine), multiplied_name(engine->types[0]),
        multiplied_name(engine->types[1]), engine->scale_type == HLO_F8E4M3FN ? "ue4m3" : "ue8m0",
        byte, byte);
    assemble(ir, code, (assembly_results){sums, 4, true},
             IR_LIST(left[0], left[1], left[2], left[3], right[0], right[1], scales[0], scales[1]));
}

/* "Matrix Descriptor Format": the address and both strides are in units of 16 bytes. The second
 * stride is that of eight rows. The first counts only for a transposed matrix. */
ir_value tensor_descriptor(ir_builder *ir, LLVMValueRef start, int span_bytes, int strip_bytes)
{
    const uint64_t swizzle = span_bytes == 128 ? 1 : span_bytes == 64 ? 2 : 3;
    const uint64_t fields =
        swizzle << 62 | (uint64_t)(8 * span_bytes >> 4) << 32 | (uint64_t)(strip_bytes >> 4) << 16;
    const ir_value address = shifted(ir, masked(ir, in_shared(ir, start), ones(18)), -4);
    return ir_or(ir, ir_resize(ir, address, HLO_U64), ir_constant(ir, HLO_U64, fields));
}

ir_value tensor_advance_descriptor(ir_builder *ir, ir_value descriptor, int bytes)
{
    return plus(ir, descriptor, bytes >> 4);
}

static void append_registers(text *code, int first, int count)
{
    for (int i = 0; i < count; i++)
        text_format(code, "%s$%d", i ? ", " : "{", first + i);
    text_append(code, "}");
}

/* The assembly of a group of products. Its inputs are numbered after its sums. */
typedef struct {
    ir_builder *ir;
    int sum_count;
    bool is_loop;
    VECTOR(ir_value) inputs;
    text before, body, advances;
} group_code;

static int add_input(group_code *code, ir_value input)
{
    PUSH(code->ir->memory, &code->inputs, input);
    return code->sum_count + code->inputs.count - 1;
}

static void append_operand(group_code *code, const group_operand *operand)
{
    const int number = add_input(code, operand->words ? operand->words[0] : operand->descriptor);
    text_append(&code->body, ", ");
    if (operand->words) {
        for (int i = 1; i < 4; i++)
            add_input(code, operand->words[i]);
        append_registers(&code->body, number, 4);
    } else if (code->is_loop) {
        text_format(&code->before, ".reg .b64 at%d;\n\tmov.b64 at%d, $%d;\n\t", number, number,
                    number);
        text_format(&code->body, "at%d", number);
        text_format(&code->advances, "add.s64 at%d, at%d, %d;\n\t", number, number,
                    operand->trip_bytes >> 4);
    } else {
        text_format(&code->body, "$%d", number);
    }
}

static void append_product(group_code *code, const matrix_engine *engine, int columns,
                           const group_product *product)
{
    text *body = &code->body;
    text_format(body, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s ", columns,
                slice_depth(engine), hlo_type_name(engine->accumulator),
                multiplied_name(engine->types[0]), multiplied_name(engine->types[1]));
    append_registers(body, product->first_sum, columns / 2);
    append_operand(code, &product->left);
    append_operand(code, &product->right);
    text_format(body, ", $%d", add_input(code, ir_integer(code->ir, HLO_PRED, product->adds)));
    if (engine->accumulator == HLO_F32)
        text_append(body, ", 1, 1");
    if (hlo_type_bytes(engine->types[0]) == 2) {
        if (!product->left.words)
            text_format(body, ", %d", product->left.is_transposed);
        text_format(body, ", %d", product->right.is_transposed);
    }
    text_append(body, ";\n\t");
}

/* All are one statement, since LLVM's time for each grows with the square of its operands. With the
 * fence in it too, whatever writes their registers comes before that. A loop has the fence and the
 * commit in its body, or ptxas would add its own. */
void tensor_multiply_group(ir_builder *ir, const matrix_engine *engine, int columns,
                           group_products products, int trips, ir_value *sums, int sum_count)
{
    const text empty = {.memory = ir->memory};
    group_code code = {ir, sum_count, trips > 1, .before = empty, .body = empty, .advances = empty};
    text_append(&code.body, "wgmma.fence.sync.aligned;\n\t");
    FOR_EACH (product, &products)
        append_product(&code, engine, columns, product);
    text_append(&code.body, "wgmma.commit_group.sync.aligned;");
    const char *whole = text_string(&code.body);
    if (code.is_loop)
        whole = arena_format(ir->memory,
                             "{\n\t%s.reg .b32 trip;\n\t.reg .pred more;\n\tmov.b32 trip, 0;\n"
                             "multiply_${:uid}:\n\t.pragma \"nounroll\";\n\t%s\n\t%s"
                             "add.s32 trip, trip, 1;\n\tsetp.lt.u32 more, trip, %d;\n\t"
                             "@more bra.uni multiply_${:uid};\n\t}",
                             text_string(&code.before), whole, text_string(&code.advances), trips);
    assemble(ir, whole,
             (assembly_results){sums, sum_count, products.items->adds, .come_early = true},
             code.inputs.items, code.inputs.count);
}

void tensor_await_products(ir_builder *ir, int pending_groups)
{
    issue_alone(ir, arena_format(ir->memory, "wgmma.wait_group.sync.aligned %d;", pending_groups));
}

void tensor_pin(ir_builder *ir, ir_value *values, int count)
{
    assemble(ir, "", (assembly_results){values, count, true}, NULL, 0);
}
