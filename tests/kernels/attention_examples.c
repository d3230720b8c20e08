#include "tests/kernels/attention_examples.h"

#include "fusion/attention/sweep.h"
#include "tests/support/test.h"

#include <string.h>

static const char softmax_before[] =
    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
    "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }\n"
    "all { a = pred[] parameter(0)  b = pred[] parameter(1)  ROOT c = pred[] and(a, b) }\n"
    "any { a = pred[] parameter(0)  b = pred[] parameter(1)  ROOT c = pred[] or(a, b) }\n"
    "ENTRY main {\n"
    "q = T[B,Q,D] parameter(0)  k = T[K,B,D] parameter(1)  v = T[B,K,D] parameter(2)\n"
    "zero = f32[] constant(0)  least = f32[] constant(-inf)  scale = f32[] constant(0.25)\n"
    "b = s32[B,Q,K] iota(), iota_dimension=0  i = s32[B,Q,K] iota(), iota_dimension=1\n"
    "j = s32[B,Q,K] iota(), iota_dimension=2  scales = f32[B,Q,K] broadcast(scale), dimensions={}\n"
    "kq = f32[B,K,Q] dot(k, q), lhs_batch_dims={1}, rhs_batch_dims={0}, lhs_contracting_dims={2}, "
    "rhs_contracting_dims={2}\n"
    "qk = f32[B,Q,K] transpose(kq), dimensions={0,2,1}  s = f32[B,Q,K] multiply(qk, scales)\n";

static const char softmax_after[] =
    "m = f32[B,Q] reduce(x, least), dimensions={2}, to_apply=most\n"
    "ms = f32[B,Q,K] broadcast(m), dimensions={0,1}  d = f32[B,Q,K] subtract(x, ms)\n"
    "e = f32[B,Q,K] exponential(d)  l = f32[B,Q] reduce(e, zero), dimensions={2}, to_apply=sum\n"
    "ls = f32[B,Q,K] broadcast(l), dimensions={0,1}  p = f32[B,Q,K] divide(e, ls)  w = T[B,Q,K] "
    "convert(p)\n"
    "out = T[B,Q,D] dot(w, v), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, "
    "rhs_contracting_dims={1}\n";

const char *spell(arena *memory, const example *of)
{
    static const char letters[] = "BQKDE";
    const int sizes[] = {of->batch, of->queries, of->keys, of->features, of->keys + of->sinks};
    text out = {.memory = memory};
    for (const char *at =
             arena_format(memory, "%s%s%s%s", softmax_before, of->mask, softmax_after, of->ending);
         *at; at++) {
        if (at[0] == 'T' && at[1] == '[')
            text_append(&out, of->type);
        else if (strchr(letters, *at) && (at[1] == ',' || at[1] == ']'))
            text_format(&out, "%d", sizes[strchr(letters, *at) - letters]);
        else
            text_append_bytes(&out, at, 1);
    }
    return text_string(&out);
}

hlo2ptx_sim_counters run_example(const example *of)
{
    arena *memory = arena_create();
    execution run = EXECUTE(spell(memory, of), .architecture = of->architecture,
                            .tile = {of->tile_rows, of->tile_rows}, .config = of->config,
                            .choices = of->is_unpriced * FORCE_SWEEPS,
                            .low = of->high ? of->low : -1, .high = of->high ? of->high : 1);
    assert_matches_reference(&run, of->tolerance                   ? of->tolerance
                                   : strcmp(of->type, "bf16") == 0 ? 1e-2
                                                                   : 2e-3);
    const hlo2ptx_sim_counters total = run.total;
    ck_assert_int_le(total.launches, of->most_launches);
    execution_release(&run);
    arena_destroy(memory);
    return total;
}
