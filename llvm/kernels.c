/* Kernels compile in parallel, in batches that each have an LLVM context to themselves. The batches
 * follow from the plan alone, so the PTX is the same on any number of cores. */
#include "llvm/kernels.h"

#include "base/activity.h"
#include "base/integer.h"
#include "base/pages.h"
#include "llvm/kernels/stage.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Each batch pays again for setting LLVM up, and for the library functions that it calls. */
enum { MAX_BATCHES = 24 };
enum { WORKER_HEAP_BYTES = 6 << 20 };

typedef struct {
    text ptx, llvm_text;
    diagnostic error;
} batch;

typedef struct {
    const plan *program;
    const math_library *math;
    bool prints_llvm;
    batch *batches;
    int count;
    atomic_int next;
} compile_job;

/* Parameters of more than 4096 bytes came with PTX 8.1. Older drivers load all other programs. */
static int least_ptx_version(const plan *program)
{
    FOR_EACH (kernel, &program->kernels)
        if (kernel_pointer_count(*kernel) > MAX_KERNEL_POINTERS)
            return 81;
    return 0;
}

static void emit_blaming(ir_builder *ir, const plan_kernel *kernel)
{
    const activity outer =
        begin_instruction(kernel->name, kernel->fusion ? kernel->fusion->origin.where : NOWHERE);
    emit_kernel(ir, kernel);
    current_activity = outer;
}

static void compile_batch(const compile_job *job, int number)
{
    const plan *program = job->program;
    batch *own = &job->batches[number];
    own->ptx.memory = own->llvm_text.memory = arena_create();
    ir_builder *ir =
        nvptx_open(program->device, least_ptx_version(program), job->math, &own->error);
    if (!ir)
        return;
    ir->part = number;
    const int64_t count = program->kernels.count;
    for (int64_t i = number * count / job->count; i < (number + 1) * count / job->count; i++)
        emit_blaming(ir, program->kernels.items[i]);
    if (job->prints_llvm) {
        char *printed = LLVMPrintModuleToString(ir->module);
        text_append(&own->llvm_text, printed);
        LLVMDisposeMessage(printed);
    }
    nvptx_finish(ir, &own->ptx);
    nvptx_close(ir);
}

static void take_batches(compile_job *job)
{
    const activity outer = begin_pass("kernels");
    for (int number; (number = atomic_fetch_add(&job->next, 1)) < job->count;)
        compile_batch(job, number);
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
    while (started + 1 < minimum(core_count, job->count) &&
           pthread_create(&threads[started], NULL, work, job) == 0)
        started++;
    take_batches(job);
    while (started)
        pthread_join(threads[--started], NULL);
}

/* PTX has one header, which ends with this directive. */
static const char *after_header(const char *ptx)
{
    static const char last_directive[] = ".address_size 64\n";
    const char *found = strstr(ptx, last_directive);
    return found ? found + strlen(last_directive) : ptx;
}

bool emit_kernels(const plan *program, const math_library *math, text *ptx, text *llvm_text,
                  diagnostic *error)
{
    arena *scratch = arena_create();
    const int count = (int)clamp(program->kernels.count, 1, MAX_BATCHES);
    compile_job job = {program, math, llvm_text != NULL, NEW_ARRAY(scratch, batch, count), count};
    run_on_all_cores(&job);
    for (int i = 0; i < count; i++) {
        const batch *each = &job.batches[i];
        if (each->error.failed && !error->failed)
            *error = each->error;
        text_append(ptx, i ? after_header(text_string(&each->ptx)) : text_string(&each->ptx));
        if (llvm_text)
            text_append(llvm_text, text_string(&each->llvm_text));
        arena_destroy(each->ptx.memory);
    }
    arena_destroy(scratch);
    return !error->failed;
}
