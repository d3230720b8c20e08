#!/usr/bin/env bash
# An installation, and applications outside the source tree that are built with nothing else.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

# The outer make's flags would name a job server that is not ours.
export MAKEFLAGS='' CC CFLAGS
root=$scratch/root
folders=(bindir="$root/bin" libdir="$root/lib" pkgconfigdir="$root/lib/pkgconfig"
    includedir="$root/include" mandir="$root/man" docdir="$root/doc" DESTDIR="$scratch/stage")
"$MAKE" -s -C "$builddir" install "${folders[@]}" >/dev/null 2>&1
[[ ! -e $root ]] || fail "DESTDIR was ignored"
cp -a "$scratch/stage$root" "$root"
"$MAKE" -s -C "$builddir" uninstall "${folders[@]}" >/dev/null
[[ -z $(find stage ! -type d) ]] || fail "uninstall left $(find stage ! -type d)"

export PATH=$root/bin:$PATH PKG_CONFIG_PATH=$root/lib/pkgconfig
cp -R "$root/doc/docs/examples"/* .
expect 0 'output\-dir' cat "$root/man/man1/hlo2ptx-run.1"

runtime=$root/lib/libhlo2ptx-rt.so
abi=$(sed -n 's/^#define HLO2PTX_ABI_VERSION //p' "$root/include/hlo2ptx/runtime.h")
expect 0 "soname: [libhlo2ptx-rt.so.$abi]" readelf -d "$runtime"
expect 1 '' grep -v ' hlo2ptx_' <(nm -D --defined-only "$runtime")
if [[ $CFLAGS != *-fsanitize* ]]; then
    strip -o stripped.so "$runtime"
    (($(stat -c %s stripped.so) < 150000)) || fail "the runtime has passed 150 KB"
fi

for example in classifier custom-call ensemble train; do
    "$MAKE" -s -C $example CFLAGS="$CFLAGS -std=c99 -Wall -Wextra -Wpedantic -Werror"
done
expect 0 '0 of 80 probabilities differ' classifier/app
expect 0 '-1 0.25 25 0.5 -0.75' custom-call/app
expect 0 'callback at export.py:' ensemble/app
expect 0 'step 400: loss 0.0' train/app
expect 1 '' grep -iE 'llvm|cuda|jansson|hlo2ptx-sim' <(ldd classifier/app)

# Ranks as threads, and as processes where there is Open MPI.
if [[ -f /usr/local/cuda/include/nccl.h ]]; then
    ranks=("$MAKE" -s -C tensor-parallel NVIDIA=-lhlo2ptx-sim
        CFLAGS="$CFLAGS -std=c99 -Wall -Wextra -Wpedantic -Werror")
    "${ranks[@]}" threads
    expect 0 'rank 3: 0 of 512' env HLO2PTX_SIM_DEVICES=4 tensor-parallel/threads
    if hash ompi_info mpicc 2>/dev/null && [[ $CFLAGS != *-fsanitize* ]]; then
        "${ranks[@]}" processes
        mpirun=(env HLO2PTX_SIM_DEVICES=4 mpirun --allow-run-as-root --oversubscribe --mca btl '^tcp')
        expect 0 'rank 3: 0 of 512' "${mpirun[@]}" -n 4 tensor-parallel/processes
        expect 1 'for 4 ranks, and the communicator has 2' "${mpirun[@]}" -n 2 tensor-parallel/processes
    fi
fi

# An application never falls back to the simulator by itself.
if ! PATH=$PATH:/sbin ldconfig -p | grep -q libcuda.so.1; then
    expect 1 'install the NVIDIA driver, or set HLO2PTX_DEVICE=sim' \
        env -u HLO2PTX_DEVICE -u LD_LIBRARY_PATH classifier/app
fi

# Several models link into one program, in C++ too.
if command -v c++ >/dev/null; then
    cat >both.cc <<'END'
#include "classifier/model.h"
#include "train/step.h"
#include <hlo2ptx/sim.h>
int main()
{
    hlo2ptx_options options = HLO2PTX_DEFAULT_OPTIONS;
    hlo2ptx_instance *first, *second = nullptr;
    const bool failed = model_load(&first, &options) || step_load(&second, nullptr);
    hlo2ptx_unload(first);
    hlo2ptx_unload(second);
    return failed;
}
END
    # shellcheck disable=SC2046,SC2086 # lists of words
    c++ $CFLAGS -std=c++17 -Wall -Wextra -Wpedantic -Werror both.cc classifier/model.o train/step.o \
        $(pkg-config --cflags --libs hlo2ptx-rt) -o both
    ./both
fi

if [[ -f $root/lib/libhlo2ptx-rt.a ]]; then
    # shellcheck disable=SC2086 # a list of words
    $CC $CFLAGS -I"$root/include" classifier/{app.c,model.o} "$root/lib/libhlo2ptx-rt.a" -ldl -lm \
        -pthread -o static
    expect 0 '0 of 80' env LD_LIBRARY_PATH="$root/lib" ./static
fi

# CMake finds an installation that has been moved, and follows a change to the module.
if command -v cmake >/dev/null; then
    mv "$root" moved
    rm classifier/model.{h,o}
    cmake -S classifier -B out -DCMAKE_PREFIX_PATH="$scratch/moved" >/dev/null
    expect 0 'Compiling model with hlo2ptx' cmake --build out
    expect 0 '0 of 80' out/app
    expect 1 '' grep hlo2ptx <(cmake --build out)
    sed -i 's/exponential(/tanh(/' classifier/model.hlo
    cmake --build out >/dev/null
    expect 1 'of 80 probabilities differ' out/app
fi
