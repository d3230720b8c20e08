/* A kernel's body is emitted in a frame: it is given its block number, its thread number, its
 * arrays, its shared memory and its barrier, and asks the GPU for none of them. A caller may
 * therefore fuse bodies horizontally in one launch, or put them in a persistent kernel. */
#pragma once

#include "kernel/layout.h"
#include "llvm/element/live_axis.h"

typedef struct kernel_frame kernel_frame;

/* How a body that has started early waits for what it reads. */
typedef struct {
    void (*emit)(const kernel_frame *at, const void *context);
    const void *context;
    bool is_for_each_warp; /* a warp may come to it without the others */
    bool is_passed_on;     /* to a warp that has since waited for that one at a barrier */
    bool is_emitted;
} frame_wait;

/* How a task's weights come through shared memory while its one sweep goes on. `begin_trip` moves
 * the emitter's operands on, and all of a warp must come to it for each trip in order. */
typedef struct {
    void (*begin_trip)(const kernel_frame *at, const void *context, const index_expression *trip);
    const void *context;
} frame_stream;

struct kernel_frame {
    element_emitter *emitter; /* which has the kernel's plan, and its operands */
    const LLVMValueRef *outputs;
    const index_expression *block, *thread;
    LLVMValueRef shared;            /* aligned to 16; a barrier must come before its next use */
    LLVMValueRef scratch, counters; /* each NULL unless the plan asks for it, as `shared` is */
    const LLVMValueRef *tensor_maps;
    block_barrier barrier; /* at which all its threads meet */

    /* In a persistent kernel: shared memory that outlives the body, and a pred that says whether
     * this block has yet to fill it. Private memory is one thread's share, in its registers. */
    LLVMValueRef kept;
    bool kept_is_private;
    ir_value must_fill_kept;

    frame_wait *wait; /* or NULL, if all that it reads is there when it starts */

    /* A task's block goes on to other work. So its warps keep their registers, and it leaves no
     * mbarrier behind. */
    bool is_task;
    ir_value had_head_start;    /* a pred, if `emit_gemm_head_start` may have run for this block */
    const frame_stream *stream; /* or NULL */
};

#define X(id, name, ...) void emit_##name##_body(const kernel_frame *at);
KERNEL_KINDS(X)
#undef X

/* In place of a row or column kernel's body: only fills its private `kept` memory. */
void emit_row_weights(const kernel_frame *at);

/* For one warp, before a GEMM with a producer has its turn as a task: initialises its mbarriers,
 * and asks for the weights of its first stages. The frame's threads are that warp's lanes. */
void emit_gemm_head_start(const kernel_frame *at);

/* A whole kernel, as an entry of the builder's module (entry.c). */
void emit_kernel(ir_builder *ir, const plan_kernel *kernel);

/* A kernel's body on its pointers, as one of its blocks and threads; and the code of that. */
kernel_frame frame_for(arena *memory, ir_builder *ir, const plan_kernel *kernel,
                       const LLVMValueRef *pointers, ir_value block, ir_value thread,
                       LLVMValueRef shared);
void emit_body(const kernel_frame *at);

/* How a body starts (early.c). All of a block's threads come to `frame_await` together, and until
 * then touch no device memory that the program writes. It emits the frame's wait, and then any
 * prologue. A second call emits nothing. */
void frame_await(const kernel_frame *at);

/* For a body that awaits only where it has work. The next kernel waits for this one alone, and so
 * this one must not end before the last. */
void frame_await_again(const kernel_frame *at);
void emit_prologue(const kernel_frame *at);

/* A body may instead leave the reduces of a prologue to some of its warps. It says so before it
 * awaits, and sees to it that whoever reads one waits for those. `thread` counts among them. */
void defer_prologue(const kernel_frame *at);
void emit_deferred_prologue(const kernel_frame *at, const hlo_instruction *reduce,
                            const index_expression *thread, int warps);

/* The wait of a dependent launch, for the kernels before it. It also lets the next be launched. */
void await_earlier_kernels(ir_builder *ir);

/* Is that wait yet to come? If so, these can ask L2 for the start of all the weights, and start the
 * loads of those that a tile of an array is made from, which says whether there are any. */
bool frame_is_early(const kernel_frame *at);
void frame_prefetch_weights(const kernel_frame *at);
bool frame_fetch_weights(const kernel_frame *at, const hlo_instruction *array, tile_layout layout);

/* A condition, and that the body has had no head start. */
const index_expression *frame_unless_started(const kernel_frame *at,
                                             const index_expression *condition);

/* Can any element of an array be made before the wait, since it depends on weights alone? */
bool frame_has_at_start(const kernel_frame *at, const hlo_instruction *array);

/* Makes now those operands of an output's last elementwise steps that wait for no reduction, and
 * that read nothing which the body writes. */
void frame_make_early(const kernel_frame *at, const hlo_instruction *output, tile_layout layout);

/* For the bodies themselves (body.c) */

typedef VECTOR(const index_expression *) expressions;

/* Waits for all the threads of the body's block, and orders their accesses to memory. */
static inline void frame_barrier(const kernel_frame *at)
{
    gpu_wait_at(at->emitter->ir, at->barrier);
}

/* The same, and returns whether a pred holds in any of them. */
ir_value frame_any_thread(const kernel_frame *at, ir_value condition);

/* The blocks that share the turns of a persistent grid: u32. */
ir_value frame_block_count(const kernel_frame *at);

/* Divides the elements of a flat tiling among the threads, and calls `emit` with a thread's
 * offsets: once for whole vectors, and once for the elements after the last. */
void for_flat_tiles(const kernel_frame *at,
                    void (*emit)(const kernel_frame *at, expressions offsets));

/* Fails only if no output is needed at an offset, for any values of some spans in it. See
 * element/needed.h. The second is for a thread's own offsets. */
const index_expression *frame_may_need(const kernel_frame *at, const index_expression *offset,
                                       index_spans spans);
const index_expression *frame_may_need_any(const kernel_frame *at, expressions offsets);

/* Turns (turns.c) */

/* A kernel's work as units, of which each block takes some in a row. */
typedef struct {
    int64_t units, units_each;
    void (*list)(const kernel_frame *at, const index_expression *unit, made_elements *made);
    void (*emit)(const kernel_frame *at); /* the work of one block */
} block_work;

/* Emits a body. If its grid was shortened, each block stands in turn for some that the run needs.
 */
void frame_take_turns(const kernel_frame *at, block_work work);

/* For `list`: the outputs at an offset, and those of a flat tiling's vector. */
void frame_add_outputs(const kernel_frame *at, const index_expression *offset, made_elements *made);
void frame_list_vectors(const kernel_frame *at, const index_expression *number,
                        made_elements *made);

tile_layout layout_at_offsets(element_emitter *emitter, expressions offsets, hlo_list sizes);

/* Stores a tile of an output, with a condition for each element. If the output is the update of a
 * scatter or dynamic-update-slice, it goes where that puts it. */
void frame_store(const kernel_frame *at, int output, tile_layout layout,
                 const index_expression **conditions, const ir_value *values);

/* Makes and stores every output at some offsets. See `element_store` for the conditions. */
void emit_outputs_at(const kernel_frame *at, expressions offsets,
                     const index_expression *const *conditions);

/* The address some bytes into shared or scratch memory. */
LLVMValueRef bytes_on(element_emitter *emitter, LLVMValueRef memory, int64_t bytes);

/* Any number of adjacent elements of shared memory, from an offset that is aligned as they are. */
void load_run(element_emitter *emitter, LLVMValueRef array, hlo_type type,
              const index_expression *offset, int count, ir_value *values);
void store_run(element_emitter *emitter, LLVMValueRef array, const index_expression *offset,
               int count, const ir_value *values);
