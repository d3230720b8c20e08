#!/usr/bin/env bash
# The default architectures, and the work that several share.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

cat >product.hlo <<'END'
HloModule m
ENTRY e {
  x = bf16[2048,2048] parameter(0)
  ROOT y = bf16[2048,2048] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}
END
hlo2ptx product.hlo -o m --report report.json
expect 0 '.target sm_80' cat m.ptx
expect 0 wgmma cat m.sm_90a.ptx
[[ $(grep -o 'sm_[0-9a]*' report.json | xargs) == 'sm_80 sm_90a' ]]

cat >app.c <<'END'
#include "m.h"
#include <stdio.h>
int main(void)
{
    hlo2ptx_instance *m;
    const int failed = m_load(&m, NULL);
    puts(hlo2ptx_architecture(m));
    hlo2ptx_unload(m);
    return failed;
}
END
link_application app app.c m.o
expect 0 sm_90a ./app
expect 0 sm_80 env HLO2PTX_SIM_ARCH=sm_120 ./app

cat >double.hlo <<'END'
HloModule m
ENTRY e {
  x = f32[4096] parameter(0)
  ROOT y = f32[4096] add(x, x)
}
END

# Every GPU gets its own code, of which there is one copy where that is equal.
hlo2ptx double.hlo -o m --arch all
link_application app app.c m.o
for architecture in sm_{75,80,86,87,89,90a,100a,103a,110a,120a,121a}; do
    expect 0 "$architecture" env HLO2PTX_SIM_ARCH="${architecture%a}" ./app
done
(($(grep -ac '^\.target' m.o) == 11 && $(grep -ac '\.entry' m.o) <= 4))

cat >sine.hlo <<'END'
HloModule m
ENTRY e {
  x = f64[64] parameter(0)
  y = f64[64] sine(x)
  halves = u32[64,2] bitcast-convert(y)
  ROOT high = u32[64,1] slice(halves), slice={[0:64], [1:2]}
}
END

# How this is lowered depends on the device's shared memory.
cat >transform.hlo <<'END'
HloModule m
ENTRY e {
  x = c64[2,16384] parameter(0)
  ROOT y = c64[2,16384] fft(x), fft_type=FFT, fft_length={16384}
}
END

# Each architecture gets the code that it would get alone, but that PTX 7.0 has no _ to move into.
respelled() {
    sed -E '/\.reg \.b[0-9]+ tmp;/ { s/\{ [^;]*; (mov\S*) (.*) \}$/\1 \t\2/; s/tmp/_/; }' "$1"
}
for module in sine.hlo transform.hlo "$srcdir"/docs/examples/{train/step,tensor-parallel/model}.hlo \
    "$srcdir"/tests/runtime/{branching,collatz}.hlo; do
    hlo2ptx "$module" -o all --arch sm_80,sm_90a,sm_75,sm_86 --verify-each
    for architecture in sm_{75,80,86,90a}; do
        hlo2ptx "$module" -o one --arch "$architecture"
        diff <(respelled one.ptx) <(respelled "all.$architecture.ptx")
    done
done

# The module is read and lowered once. That spelling shows that its kernel is compiled once too.
expect 0 ' ms  kernels' hlo2ptx sine.hlo -o m --time-passes
[[ $(grep -c -e ' parsing$' -e '^core ' <<<"$said") == 2 && $(grep -c ' fusion$' <<<"$said") == 2 ]]
expect 0 '.target sm_90a' cat m.sm_90a.ptx
[[ $said == *' tmp;'* ]]
