#include "tests/sim/device.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BUFFER_BYTES = 4096, DRIVER_UINT32 = 2 };
enum { ATTRIBUTE_MAJOR = 75, ATTRIBUTE_MINOR = 76, ATTRIBUTE_MOST_SHARED = 97 };

void expect_reason(const char *text)
{
    ck_assert_msg(strstr(hlo2ptx_sim_last_error(), text), "'%s' is not in '%s'", text,
                  hlo2ptx_sim_last_error());
}

CUcontext open_device(void)
{
    static CUcontext context;
    if (!context) {
        OK(cuInit(0));
        OK(cuDevicePrimaryCtxRetain(&context, 0));
        OK(cuCtxSetCurrent(context));
    }
    return context;
}

static int attribute(int which)
{
    int value;
    open_device();
    OK(cuDeviceGetAttribute(&value, which, 0));
    return value;
}

void append(char **text, const char *format, ...)
{
    char *added;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&added, format, arguments);
    va_end(arguments);
    const size_t before = *text ? strlen(*text) : 0;
    if (length < 0 || !(*text = realloc(*text, before + length + 1)))
        abort();
    memcpy(*text + before, added, length + 1);
    free(added);
}

/* The fuzzer of the PTX reader starts from these. */
static void keep_as_seed(const char *text)
{
    static int count;
    const char *folder = getenv("KEEP_KERNELS_IN");
    if (!folder)
        return;
    char *path = NULL;
    append(&path, "%s/%d-%d.ptx", folder, getpid(), count++);
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && !fclose(file));
    free(path);
}

char *kernel_text(const char *body)
{
    const int target = 10 * attribute(ATTRIBUTE_MAJOR) + attribute(ATTRIBUTE_MINOR);
    int driver;
    OK(cuDriverGetVersion(&driver));
    char *text = NULL;
    append(&text, ".version %s\n.target sm_%d%s\n.address_size 64\n%s\n%s\nret;\n}\n",
           target >= 100     ? "9.0"
           : driver >= 12050 ? "8.5"
                             : "8.0",
           target, target >= 90 ? "a" : "",
           ".extern .shared .align 1024 .b8 dynamic[];\n"
           ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);\n"
           ".visible .entry k(.param .u64 out, .param .u64 in, .param .align 64 .b8 map[128]) {\n"
           ".reg .b32 %r<200>, %t, %b, %s, %st; .reg .b64 %d<16>, %out, %in, %map, %outt, %int;\n"
           ".reg .b16 %h<4>; .reg .pred %p<8>, %first;\n"
           "ld.param.u64 %out, [out]; ld.param.u64 %in, [in]; cvta.param.u64 %map, map;\n"
           "mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; setp.eq.u32 %first, %t, 0;\n"
           "mov.u32 %s, dynamic; mad.lo.u32 %st, %t, 4, %s;\n"
           "mad.wide.u32 %outt, %t, 4, %out; mad.wide.u32 %int, %t, 4, %in;",
           body);
    keep_as_seed(text);
    return text;
}

CUfunction load_kernel(const char *body)
{
    char *text = kernel_text(body);
    CUmodule module;
    CUfunction kernel;
    int fixed;
    OK(cuModuleLoadData(&module, text));
    free(text);
    OK(cuModuleGetFunction(&kernel, module, "k"));
    OK(cuFuncGetAttribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel));
    OK(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                          attribute(ATTRIBUTE_MOST_SHARED) - fixed));
    return kernel;
}

CUdeviceptr upload(const void *data, size_t size)
{
    CUdeviceptr address;
    open_device();
    OK(cuMemAlloc_v2(&address, size));
    if (data)
        OK(cuMemcpyHtoD_v2(address, data, size));
    return address;
}

CUdeviceptr upload_zeros(size_t size)
{
    void *zeros = calloc(1, size);
    const CUdeviceptr address = upload(zeros, size);
    free(zeros);
    return address;
}

uint32_t read_word(CUdeviceptr address, size_t index)
{
    uint32_t value;
    OK(cuMemcpyDtoH_v2(&value, address + 4 * index, sizeof value));
    return value;
}

CUresult launch_with(CUfunction kernel, const launch_options *options)
{
    CUlaunchAttribute attributes[] = {
        {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {.flag = options->dependent}},
        {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {.flag = options->cooperative}},
        {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {.cluster = {options->cluster, 1, 1}}},
    };
    const CUlaunchConfig config = {{options->blocks ? options->blocks : 1, 1, 1},
                                   {options->threads ? options->threads : 32, 1, 1},
                                   options->shared_bytes ? options->shared_bytes : BUFFER_BYTES,
                                   options->stream,
                                   attributes,
                                   options->cluster ? 3 : 2};
    void *parameters[] = {(void *)&options->out, (void *)&options->in, (void *)&options->map};
    return cuLaunchKernelEx(&config, kernel, parameters, NULL);
}

static CUresult run_case(const fault_case *given, bool faulty)
{
    char *body = NULL;
    const char *at = given->body;
    for (const char *open; (open = strstr(at, "<<"));) {
        const char *middle = strstr(open, "##"), *close = strstr(middle, ">>");
        const char *start = (faulty ? open : middle) + 2, *end = faulty ? middle : close;
        append(&body, "%.*s%.*s", (int)(open - at), at, (int)(end - start), start);
        at = close + 2;
    }
    append(&body, "%s", at);
    launch_options options = {given->blocks, given->threads, .cluster = given->cluster};
    options.out = upload(NULL, BUFFER_BYTES);
    options.in = upload_zeros(BUFFER_BYTES);
    OK(cuTensorMapEncodeTiled(&options.map, DRIVER_UINT32, 2, (void *)(uintptr_t)options.in,
                              (uint64_t[]){32, 32}, (uint64_t[]){128}, (uint32_t[]){32, 8},
                              (uint32_t[]){1, 1}, 0, 0, 0, 0));
    CUfunction kernel = load_kernel(body);
    free(body);
    return launch_with(kernel, &options);
}

void expect_fault(const fault_case *given)
{
    const CUresult result = run_case(given, true);
    expect_reason(given->reason);
    expect_reason("kernel k, PTX line ");
    ck_assert_int_eq(result, given->code);
    ck_assert_int_eq(cuCtxSynchronize(), given->code);
    OK(cuDevicePrimaryCtxReset_v2(0));
    expect_no_fault(given); /* nothing of the fault outlives a reset */
}

void expect_no_fault(const fault_case *given)
{
    OK(run_case(given, false));
}
