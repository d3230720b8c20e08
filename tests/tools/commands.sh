#!/usr/bin/env bash
# The three commands as a user meets them.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

cp "$srcdir"/tests/tools/exports/{calls,step}.hlo .
npy k.npy 'f32[4]' '{1, 2, 3, 4}'
npy short.npy 'f32[3]' '{1, 2, 3}'
npy whole.npy 's32[4]' '{1, 2, 3, 4}'
npy complex.npy 'c64[4]' '{(1, 0), (2, 0), (3, 0), (4, 0)}'
run=(hlo2ptx-run step.hlo --output-dir out --input k.npy --input k.npy)

# Usage
for command in hlo2ptx hlo2ptx-opt hlo2ptx-run; do
    expect 0 "Usage: $command" $command --help
    expect 0 "$command 0." $command --version
    expect 2 'no module' $command
    expect 2 'unknown option --fast' $command step.hlo --fast
done
expect 2 '-o PREFIX' hlo2ptx step.hlo
expect 2 'the known ones are sm_75' hlo2ptx step.hlo -o m --arch sm_70
expect 2 'C identifier' hlo2ptx step.hlo -o m --name 'a b'
expect 2 'x86_64 or aarch64' hlo2ptx step.hlo -o m --host riscv64
expect 2 'your own C function' hlo2ptx calls.hlo -o m --custom-call 'mine=f()'
expect 2 'your own C function' hlo2ptx calls.hlo -o m --custom-call mine=m_load
expect 2 'both be the entry step' hlo2ptx step.hlo ./step.hlo -o m
expect 2 'two modules' hlo2ptx-run step.hlo calls.hlo --output-dir out

# Outputs are the same byte for byte, wherever the module comes from.
mkdir first 'the sécond'
hlo2ptx step.hlo -o first/m --report first/report.json
hlo2ptx - -o 'the sécond/m' --report 'the sécond/report.json' <step.hlo
diff -r first 'the sécond'
expect 0 '"bytes_moved": ' cat first/report.json
hlo2ptx step.hlo -o 2-way
expect 0 model_2_way_load cat 2-way.h
hlo2ptx step.hlo calls.hlo -o two --arch sm_80,sm_90a --custom-call mine=f --report two.json
ls two.{step,calls}.{sm_80,sm_90a}.ptx >/dev/null
expect 0 two_calls_run_host nm two.o
expect 0 '"entry": "two_calls"' cat two.json
hlo2ptx step.hlo -o arm --host aarch64-linux-gnu
expect 0 AArch64 readelf -h arm.o
hlo2ptx step.hlo -o m --dump dumps
ls dumps/sm_80.*.kernels.ptx >/dev/null
hlo2ptx-opt step.hlo --passes all | hlo2ptx-opt - >/dev/null

# What a parser warns of is said once, and before any error.
cat >closed.mlir <<'END'
func.func public @main(%a: tensor<4xf32> {jax.const = true}) -> tensor<4xf32> {
  return %a : tensor<4xf32>
}
END
expect 0 ': warning: the first parameter' hlo2ptx closed.mlir -o m
[[ $said == closed.mlir:1:* && $(grep -c warning <<<"$said") == 1 ]]
expect 0 jax.export hlo2ptx-opt closed.mlir
for device in sim reference; do
    expect 1 $'instead\nhlo2ptx-run: error: 0 --input' \
        hlo2ptx-run closed.mlir --output-dir out --device $device
done

# The application's function serves its target, even one that the compiler could.
cat >top.mlir <<'END'
func.func public @main(%x: tensor<8xf32>) -> (tensor<2xf32>, tensor<2xi32>) {
  %y:2 = stablehlo.custom_call @TopK(%x) : (tensor<8xf32>) -> (tensor<2xf32>, tensor<2xi32>)
  return %y#0, %y#1 : tensor<2xf32>, tensor<2xi32>
}
END
hlo2ptx top.mlir -o m
hlo2ptx top.mlir -o m --custom-call TopK=my_top
expect 0 my_top cat m.h

# A failure leaves earlier outputs as they were, and nothing else.
sed 's/ multiply(/ multiplied(/' step.hlo >broken.hlo
expect 1 'broken.hlo:32:21: error:' hlo2ptx broken.hlo -o first/m
expect 1 'cannot read absent.hlo' hlo2ptx absent.hlo -o first/m
expect 1 '--custom-call TARGET=SYMBOL' hlo2ptx calls.hlo -o first/m
other=(hlo2ptx "$srcdir/docs/examples/classifier/model.hlo" -o first/m)
expect 1 'cannot write nowhere/report.json' "${other[@]}" --report nowhere/report.json
expect 1 'No space left' "${other[@]}" --report /dev/full
expect 1 'File too large' bash -c 'ulimit -f 4; "$@"' - "${other[@]}"
expect 1 'needs the CUDA toolkit' env PATH="$builddir" CUDA_HOME=/nowhere "${other[@]}" --cubin
diff -r first 'the sécond'

# So does a kill. The command has written its four files, and waits for someone to read the pipe.
mkfifo pipe
for signal in TERM KILL; do
    "${other[@]}" --report pipe &
    until [[ $(find /proc/$!/fd first -lname '*/first/#*' -o -name '.hlo2ptx-*' | wc -l) == 4 ]]; do
        kill -0 $!
        sleep 0.05
    done
    has_names=$(find first -name '.hlo2ptx-*') # on a file system with no O_TMPFILE
    kill -$signal $!
    wait $! 2>/dev/null || true
    [[ $signal == TERM || -z $has_names ]] || rm first/.hlo2ptx-*
    diff -r first 'the sécond'
done

if command -v ptxas >/dev/null; then
    hlo2ptx step.hlo -o first/m --cubin
    hlo2ptx step.hlo -o 'the sécond/m' --cubin
    cmp first/m.o 'the sécond/m.o'
    expect 0 .nv.info grep -aom1 '\.nv\.info' first/m.o
fi

# Running
expect 0 'running sm_90a code on the simulator' "${run[@]}" --input k.npy --report run.json
[[ $(floats 4 out/out2.npy) == '1 4 9 16' ]]
expect 0 '"counted": true' cat run.json
cp -R out before
expect 1 '2 --input files were given, and the module takes 3' "${run[@]}"
expect 1 'short.npy holds f32[3], but parameter 2 (x) is f32[4]' "${run[@]}" --input short.npy
expect 1 'complex.npy holds c64[4]' "${run[@]}" --input complex.npy
expect 1 'step.hlo is not a .npy file' "${run[@]}" --input step.hlo
expect 1 'cannot make the folder k.npy/out' "${run[@]}" --input k.npy --output-dir k.npy/out
expect 1 '--benchmark needs a GPU' "${run[@]}" --input k.npy --benchmark 3
diff -r out before
"${run[@]}" --input whole.npy --device reference
diff -r out before
expect 0 'jit(step)/mul' "${run[@]}" --input k.npy --profile
[[ $said == *B/access* ]]

# A fallback from graphs is a warning, unless it was asked for.
unfused=("${run[@]}" --input k.npy --no-fusion --arch sm_80)
expect 0 'hlo2ptx-run: warning: graphs need a driver for CUDA 12.0' \
    env HLO2PTX_SIM_DRIVER=11.8 "${unfused[@]}"
expect 0 '' env HLO2PTX_SIM_DRIVER=11.8 HLO2PTX_GRAPHS=off "${unfused[@]}"
[[ $said != *warning* ]]
expect 0 'warning: the sm_90a code of model needs' \
    env HLO2PTX_SIM_DRIVER=11.8 "${run[@]}" --input k.npy --arch sm_80,sm_90a
diff -r out before

for architecture in sm_{75,87,121}; do
    HLO2PTX_SIM_ARCH=$architecture "${run[@]}" --input k.npy --device sim --arch "$architecture"
    diff -r out before
done

# The code that times a GPU, with the simulator in its place. The results are those of one run.
expect 0 'total us' env HLO2PTX_REHEARSAL=1 "${run[@]}" --input k.npy --benchmark 3 --profile \
    --report run.json
expect 0 '"seconds_per_run": ' cat run.json
diff -r out before

# --check needs no folder for the results, and its findings are errors.
echo 'HloModule m ENTRY e { x = f16[2] parameter(0)  ROOT y = multiply(x, x) }' >square.hlo
npy small.npy 'f16[2]' '{1, 3}'
npy large.npy 'f16[2]' '{1, 300}'
expect 0 '1 launch agrees' hlo2ptx-run square.hlo --input small.npy --check
expect 1 'multiply makes an infinity in f16' hlo2ptx-run square.hlo --input large.npy --check
expect 2 'needs results' hlo2ptx-run square.hlo --check --device reference

# It judges launches that would otherwise be the stages of one kernel.
echo 'HloModule m ENTRY e { x = f16[2] parameter(0)  y = multiply(x, x)
    ROOT z = maximum(y, x) }' >stages.hlo
stages=(hlo2ptx-run stages.hlo --check --no-fusion --loops tasks --input)
expect 0 '2 launches agree' "${stages[@]}" small.npy
expect 1 'multiply makes an infinity' "${stages[@]}" large.npy
