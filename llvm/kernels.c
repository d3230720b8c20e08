/* Kernels compile in parallel, in batches that each have an LLVM context to themselves. The batches
 * follow from the plan alone, so the PTX is the same on any number of cores. A batch that comes
 * out as another architecture's did takes that one's PTX. */
#include "llvm/kernels.h"

#include "base/activity.h"
#include "base/integer.h"
#include "base/pages.h"
#include "base/recovery.h"
#include "runtime/abi.h"
#include "llvm/batch.h"
#include "llvm/kernels/frame.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Each batch pays again for setting LLVM up, and for the library functions that it calls. */
enum { MAX_BATCHES = 24 };
enum { WORKER_HEAP_BYTES = 6 << 20 };

typedef struct batch {
    kernel_batch kernels;
    bool prints_llvm;
    struct batch *follower; /* the next that may be the same as the first of this list */
    text ptx, llvm_text;
    diagnostic error;
} batch;

typedef struct {
    const math_library *math;
    VECTOR(batch *) leaders;
    atomic_int next;
} compile_job;

static void emit_blaming(ir_builder *ir, const plan_kernel *kernel)
{
    const activity outer =
        begin_instruction(kernel->name, kernel->fusion ? kernel->fusion->origin.where : NOWHERE);
    emit_kernel(ir, kernel);
    current_activity = outer;
}

static ir_builder *open_module(const compile_job *job, batch *own)
{
    const plan *program = own->kernels.program;
    return nvptx_open(program->target, least_ptx_version(program), job->math, &own->error);
}

/* NULL on error. */
static ir_builder *emit_batch(const compile_job *job, batch *own, bool is_compared)
{
    own->ptx.memory = own->llvm_text.memory = arena_create();
    ir_builder *ir = open_module(job, own);
    if (!ir)
        return NULL;
    ir->part = own->kernels.number;
    for (int i = 0; i < own->kernels.count; i++)
        emit_blaming(ir, batch_kernel(&own->kernels, i));
    if (own->prints_llvm || is_compared) {
        char *printed = LLVMPrintModuleToString(ir->module);
        text_append(&own->llvm_text, printed);
        LLVMDisposeMessage(printed);
    }
    return ir;
}

static void finish(ir_builder *ir, batch *own)
{
    if (ir)
        nvptx_finish(ir, &own->ptx);
    nvptx_close(ir);
}

/* PTX has one header, which ends with this directive. */
static const char *after_header(const char *ptx)
{
    static const char last_directive[] = ".address_size 64\n";
    const char *found = strstr(ptx, last_directive);
    return found ? found + strlen(last_directive) : ptx;
}

static bool has_same_ir(const batch *leader, const batch *own)
{
    REQUIRE(!leader->error.failed && !own->error.failed);
    text renamed = {.memory = own->ptx.memory};
    append_renamed(text_string(&leader->llvm_text), &leader->kernels, &own->kernels, &renamed);
    return strcmp(text_string(&renamed), text_string(&own->llvm_text)) == 0;
}

static void follow(const compile_job *job, const batch *leader, batch *own)
{
    ir_builder *ir = emit_batch(job, own, true);
    if (!has_same_ir(leader, own)) {
        finish(ir, own);
        return;
    }
    nvptx_close(ir);
    if (own->kernels.number == 0) { /* which brings the header */
        finish(open_module(job, own), own);
        own->ptx.length = (size_t)(after_header(text_string(&own->ptx)) - text_string(&own->ptx));
    }
    append_renamed(after_header(text_string(&leader->ptx)), &leader->kernels, &own->kernels,
                   &own->ptx);
}

typedef struct {
    const compile_job *job;
    batch *leader;
} batch_list;

static bool compile_list(void *context)
{
    const batch_list *list = context;
    finish(emit_batch(list->job, list->leader, list->leader->follower), list->leader);
    for (batch *each = list->leader->follower; each; each = each->follower)
        follow(list->job, list->leader, each);
    return true;
}

static void take_batches(compile_job *job)
{
    const activity outer = begin_pass("kernels");
    for (int number; (number = atomic_fetch_add(&job->next, 1)) < job->leaders.count;) {
        batch *leader = job->leaders.items[number];
        bool ran_out;
        catch_out_of_memory(compile_list, &(batch_list){job, leader}, &ran_out, &leader->error);
        for (batch *each = leader; each && ran_out; each = each->follower)
            each->ptx = each->llvm_text = (text){0};
    }
    current_activity = outer;
}

static void *work(void *job)
{
    void *small_pages = pages_reserve_huge(WORKER_HEAP_BYTES);
    take_batches(job);
    free(small_pages);
    return NULL;
}

/* The calling thread works too, so a thread that cannot be made costs only time. */
static void run_on_all_cores(compile_job *job)
{
    cpu_set_t cores;
    const int core_count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    pthread_t threads[MAX_BATCHES];
    int started = 0;
    while (started + 1 < minimum(minimum(core_count, MAX_BATCHES), job->leaders.count) &&
           pthread_create(&threads[started], NULL, work, job) == 0)
        started++;
    take_batches(job);
    while (started)
        pthread_join(threads[--started], NULL);
}

/* Alike kernels come in the same order in each plan, so a leader has one follower from each. */
static void enlist(arena *memory, compile_job *job, batch *added)
{
    FOR_EACH (each, &job->leaders) {
        batch *last = *each;
        while (last->follower)
            last = last->follower;
        if (last->kernels.program != added->kernels.program &&
            may_serve_for(&(*each)->kernels, &added->kernels)) {
            last->follower = added;
            return;
        }
    }
    PUSH(memory, &job->leaders, added);
}

static int count_batches(const plan *program)
{
    return (int)clamp(program->kernels.count, 1, MAX_BATCHES);
}

static batch *divide(arena *memory, compile_job *job, const kernel_request *request)
{
    const plan *program = request->program;
    const int64_t kernels = program->kernels.count, count = count_batches(program);
    batch *batches = NEW_ARRAY(memory, batch, count);
    for (int i = 0; i < count; i++) {
        const int first = (int)(i * kernels / count), end = (int)((i + 1) * kernels / count);
        batches[i] = (batch){{program, i, first, end - first}, request->llvm_text != NULL};
        enlist(memory, job, &batches[i]);
    }
    return batches;
}

/* The array starts with their bounds, and a kernel of one thread sets it for each run. */
static void declare_run_sizes(size_list sizes, text *ptx)
{
    if (sizes.count == 0)
        return;
    text_format(ptx, "\n.global .align 8 .b64 " GPU_RUN_SIZES "[%d] = {", sizes.count);
    FOR_EACH (size, &sizes)
        text_format(ptx, "%s%lld", size == sizes.items ? "" : ", ", (long long)(*size)->range.high);
    text_format(ptx,
                "};\n\n.visible .entry " HLO2PTX_SIZE_SETTER "(.param .align 8 .b8 values[%d])\n"
                "{\n\t.reg .b64 %%value;\n",
                8 * sizes.count);
    for (int i = 0; i < sizes.count; i++)
        text_format(ptx,
                    "\tld.param.b64 %%value, [values+%d];\n\tst.global.b64 [" GPU_RUN_SIZES
                    "+%d], %%value;\n",
                    8 * i, 8 * i);
    text_append(ptx, "\tret;\n}\n");
}

static void join(const batch *batches, const kernel_request *request, diagnostic *error)
{
    for (int i = 0; i < count_batches(request->program); i++) {
        const batch *each = &batches[i];
        if (each->error.failed && !error->failed)
            *error = each->error;
        const char *ptx = text_string(&each->ptx), *code = after_header(ptx);
        if (i == 0) {
            text_append_bytes(request->ptx, ptx, (size_t)(code - ptx));
            declare_run_sizes(request->program->run_sizes, request->ptx);
        }
        text_append(request->ptx, code);
        if (request->llvm_text)
            text_append(request->llvm_text, text_string(&each->llvm_text));
        arena_destroy(each->ptx.memory);
    }
}

bool emit_kernels(const kernel_request *requests, int count, const math_library *math,
                  diagnostic *error)
{
    arena *scratch = arena_create();
    compile_job job = {math};
    batch **batches = NEW_ARRAY(scratch, batch *, count);
    for (int i = 0; i < count; i++)
        batches[i] = divide(scratch, &job, &requests[i]);
    run_on_all_cores(&job);
    for (int i = 0; i < count; i++)
        join(batches[i], &requests[i], error);
    arena_destroy(scratch);
    return !error->failed;
}
