#include "tests/predict/paper.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SKIPPED = 77, CHAINS = 8 };

static bool is_installed(const char *tool)
{
    const char *path = getenv("PATH"), *toolkit = getenv("CUDA_HOME");
    char *folders = NULL;
    append(&folders, "%s:%s/bin", path ? path : "", toolkit ? toolkit : "/usr/local/cuda");
    bool is_found = false;
    for (char *rest = folders; rest && !is_found;) {
        char *file = NULL;
        append(&file, "%s/%s", strsep(&rest, ":"), tool);
        is_found = access(file, X_OK) == 0;
        free(file);
    }
    free(folders);
    return is_found;
}

__attribute__((constructor)) static void choose_machine(void)
{
    if (!is_installed("ptxas") || !is_installed("nvdisasm")) {
        puts("skipped: a prediction needs ptxas and nvdisasm");
        exit(SKIPPED);
    }
    char *description = NULL;
    append(&description,
           "h100,clock_ghz=1,tensor_clock_ghz=1,stream_gap_ns=%d,graph_gap_ns=%d,"
           "dependent_gap_ns=%d,l2_gb_per_s=%d,memory_gb_per_s=%d,mixed_gb_per_s=%d,memory_ns=%d,"
           "far_l2_ns=300,atomic_ns=2,dispatch_ns=1",
           GAP_NS, EDGE_NS, DEPENDENT_GAP_NS, L2_GB_PER_S, MEMORY_GB_PER_S, MEMORY_GB_PER_S,
           MEMORY_NS);
    setenv("HLO2PTX_SIM_PREDICT", description, true);
    free(description);
}

void change_machine(const char *constants)
{
    char *description = NULL;
    append(&description, "%s,%s", getenv("HLO2PTX_SIM_PREDICT"), constants);
    setenv("HLO2PTX_SIM_PREDICT", description, true);
    free(description);
}

static void repeat(char **text, const char *step, int repeats)
{
    for (int i = 0; i < repeats; i++) {
        const size_t start = strlen(*text);
        append(text, "%s\n", step);
        for (char *mark = *text + start; (mark = strchr(mark, '#'));)
            *mark = '1' + i % CHAINS;
    }
}

CUfunction load_loop(const loop *given)
{
    char *text = NULL;
    append(&text, "mov.u32 %%r0, 0; mov.u32 %%r9, 0;\n");
    repeat(&text, "add.u32 %r#, %t, #; cvt.rn.f64.u32 %d#, %r#;", CHAINS);
    append(&text, "%s\nAGAIN: %s\n%s\n", given->before ? given->before : "",
           given->may_unroll ? "" : ".pragma \"nounroll\";", given->body ? given->body : "");
    repeat(&text, given->step, given->repeats);
    append(&text, "add.u32 %%r0, %%r0, 1; setp.lt.u32 %%p0, %%r0, %d; @%%p0 bra AGAIN;\n",
           given->trips);
    append(&text, "%s\n", given->after ? given->after : "");
    repeat(&text, "cvt.rn.f32.f64 %r10, %d#; add.u32 %r9, %r9, %r#; xor.b32 %r9, %r9, %r10;",
           CHAINS);
    append(&text, "setp.eq.u32 %%p0, %%r9, 0x12345678; @%%p0 st.global.u32 [%%out], %%r9;");
    CUfunction kernel = load_kernel(text);
    free(text);
    return kernel;
}

hlo2ptx_sim_prediction predict_with(CUfunction kernel, const launch_options *options)
{
    hlo2ptx_sim_reset_counters();
    OK(launch_with(kernel, options));
    hlo2ptx_sim_prediction predicted = *hlo2ptx_sim_predicted_launch(0);
    predicted.seconds -= GAP_NS * 1e-9;
    return predicted;
}
