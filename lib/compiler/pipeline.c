/* The passes, in order. pipeline.h defines the core HLO that the lowering ends in. */
#include "compiler/runner.h"
#include "expand/linear_algebra.h"
#include "expand/operations.h"
#include "fusion/fusion.h"
#include "passes/passes.h"
#include "passes/sizes/sizes.h"
#include "ranks/ranks.h"

/* clang-format off */
static const pass_entry clean_up[] = {
    {"empty",    "removes arrays with no elements",             remove_empty_arrays},
    {"tuples",   "lets each element of a tuple be followed",    simplify_tuples},
    {"simplify", "applies algebraic rules and folds constants", simplify},
    {"cse",      "merges instructions that compute one value",  merge_common_subexpressions},
    {"dce",      "removes what no result needs",                remove_dead_code},
    {"control",  "simplifies loops and conditionals",           simplify_control},
    {0},
};

#define CLEAN_UP {"clean-up", "repeats these until none changes anything:", .group = clean_up}
#define ISOLATE  {"isolate",  "puts borders around exact regions", isolate_exact_regions}
#define DISSOLVE \
    {"verify-domains", "checks that each domain's borders match",         verify_domains}, \
    {"remove-domains", "applies each domain's metadata, and drops borders", remove_domains}

const pass_entry pipeline_passes[] = {
    {"unmark",    "drops the compiler's own marks from the input",        remove_marks},
    {"ranks",     "leaves the program that each of several ranks runs",   localise_ranks},
    {"calls",     "binds custom calls to the application's functions",    bind_application_calls},
    {"refuse",    "refuses what cannot run ahead of time",                refuse_unsupported},
    {"traps",     "makes a trap of each callback, which lies in a branch", replace_callbacks},
    {"signature", "gives the entry flat arrays, as they lie in memory",   flatten_signature},
    {"layouts",   "turns bitcasts into transposes, and drops layouts",    remove_layouts},
    DISSOLVE,
    {"exact",     "carries the mark precision=\"exact\" into callees",     spread_exactness},
    {"decompose", "removes annotations, and rewrites small operations",   decompose_operations},
    {"inline",    "inlines calls, fusions and maps",                      inline_calls},
    {"barriers",  "keeps the barriers that save memory, one for each array", split_barriers},
    ISOLATE,
    CLEAN_UP,
    DISSOLVE,
    {"status",    "carries the first trap that is reached to the run's end", thread_trap_status},

    /* Expansions. They may emit complex numbers, nested tuples and loops, but no calls. */
    {"collectives", "leaves only the collectives that NCCL has",          lower_collectives},
    {"linear-algebra", "expands factorisations and solves into loops",    expand_linear_algebra},
    {"expand",    "expands sorts, scans, FFTs and other rare operations", expand_operations},

    {"decompose", NULL,                                                   decompose_operations},
    {"flatten",   "gives loops and conditionals flat tuples of arrays",   flatten_control},
    {"tuples",    NULL,                                                   simplify_tuples},
    {"complex",   "splits complex arrays into their real parts",          split_complex},
    {"counters",  "finds the 64-bit counts of loops that fit in 32 bits", bound_counters},
    {"log-products", "takes a fixed matrix's exponentials before its loop", hoist_log_products},
    {"fills",     "makes one more group of what a gather of scales fills in", fold_gather_fills},
    ISOLATE,
    CLEAN_UP,
    {"packed",    "passes 4-bit arrays into loops as they are stored",    pass_packed_arrays},
    {"core",      "checks that the module is core HLO",                   check_core},
    {"dense",     "reads and writes arrays at the sizes of each run",     make_arrays_dense},

    /* From core HLO to kernels. */
    {"features",  "puts the features of convolutions last",               choose_layouts, .begins_fusion = true},
    {"erfc",      "shortens the formula of the exact GELU",               shorten_erfc},
    {"mirrors",   "sums a symmetric array along only one of its sides",   share_mirrored_sums},
    {"trips",     "records the trips of counted loops",                   count_trips},
    {"stack",     "drops the zeros that stacked outputs start from",      unfill_stacked_outputs},
    {"persistent", "makes each loop one kernel where that is cheaper",    .drive = place_loops, .follows_weights = true},
    {"products",  "settles the types that products multiply in",          settle_products},
    {"attention", "fuses attention, so that its scores are never stored", find_attention},
    {"scales",    "orders block scales as the tensor cores take them",    fuse_block_scales},
    {"convolutions", "gives each convolution its cheapest form",          .drive = choose_convolution_forms},
    {"shape",     "recasts what would make a poor kernel as it stands",   shape_for_kernels, .follows_weights = true},
    {"rounding",  "settles which roundings are skipped",                  settle_rounding},
    {"needed",    "marks the elements that the sizes of a run leave live", mark_needed_elements},
    {"pairwise",  "lets sums over pairs compute their terms again",       fuse_pairwise_sums},
    {"seed",      "puts every instruction in a fusion",                   seed_fusions},
    {"fuse",      "fuses producers into their consumers",                 fuse_instructions},
    {"merge",     "merges fusions into their users where fewer bytes move", merge_fusions},
    {"fuse-outputs", "joins fusions into ones with several outputs",      fuse_outputs},
    {"remove-barriers", "drops those that were kept",                     remove_barriers},
    DISSOLVE,
    {"double-buffer", "pairs trips whose state would otherwise be copied", double_buffer_state},
    {"dce",       NULL,                                                   remove_dead_code},
    {"check-dense", "checks that no kernel can pass the end of such an array", check_dense_arrays},
    {0},
};
/* clang-format on */
