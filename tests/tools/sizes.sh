#!/usr/bin/env bash
# Sizes chosen at run time: the options, hlo2ptx-run, and an application that uses many.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

cp "$srcdir/tests/tools/exports/sized.mlir" .
ranges=(--shape 'x=1..8,1..100' --shape m=1..50)

expect 0 "y_size1     needs --shape  the export's m" hlo2ptx sized.mlir --list-parameters
expect 1 --shape hlo2ptx sized.mlir --shape x=1..8,1..100 -o sized
expect 1 error hlo2ptx sized.mlir --shape x=0..8,1..100 --shape m=5 -o sized
expect 1 error hlo2ptx sized.mlir --shape x=8..1,1..100 --shape m=5 -o sized

hlo2ptx sized.mlir "${ranges[@]}" -o sized
expect 0 'f32[x_size0,(x_size1 + y_size1 + 1)//2]' cat sized.h
link_application app -I. "$srcdir/tests/tools/applications/many_sizes.c" sized.o \
    -L"$builddir/.libs" -lhlo2ptx-sim
for architecture in sm_80 sm_90a; do
    HLO2PTX_SIM_ARCH=$architecture expect 0 'all were right' ./app
    [[ $said == *'x_size0 is 9, and must be from 1 to 8'* ]]
    [[ $said == *'x_size1 is 0, and must be from 1 to 100'* ]]
    [[ $said == *"symbolic shape constraint"*"n >= m"* ]]
done

npy x.npy 'f32[2,3]' '{{1, 2, 3}, {4, 5, 6}}'
npy y.npy 'f32[2,2]' '{{7, 8}, {9, 10}}'
npy tall.npy 'f32[3,1]' '{{7}, {8}, {9}}'
for device in sim reference; do
    hlo2ptx-run sized.mlir "${ranges[@]}" --input x.npy --input y.npy --device $device \
        --output-dir $device
    [[ $(floats 6 $device/out0.npy) == '1 3 8 4 6 10' ]]
done
expect 1 tall.npy hlo2ptx-run sized.mlir "${ranges[@]}" --input x.npy --input tall.npy \
    --output-dir never

# The mean of three elements must not read a million.
hlo2ptx-run sized.mlir --shape x=2,1..1000000..1000000 --shape m=2 --input x.npy --input y.npy \
    --device sim --output-dir long --profile --report long.json
[[ $(floats 2 long/out1.npy) == '2 5' ]]
(($(grep -o '"accesses": [0-9]*' long.json | awk '{ all += $2 } END { print all }') < 1000000))

# A donated array that cannot be updated in place is copied only as far as the run's size.
cat >turned.mlir <<'END'
module {
  func.func public @main(%x: tensor<?x3xf32> {tf.aliasing_output = 0 : i32}) -> tensor<?x3xf32> {
    %y = stablehlo.reverse %x, dims = [0, 1] : tensor<?x3xf32>
    return %y : tensor<?x3xf32>
  }
}
END
hlo2ptx-run turned.mlir --shape arg0=1..9..9,3 --input x.npy --device sim --output-dir turned
[[ $(floats 6 turned/out0.npy) == '6 5 4 3 2 1' ]]

# Tasks wait by slices whatever the size, and the tiles that a run leaves out hold nothing up.
cat >chain.mlir <<'END'
module {
  func.func public @main(%x: tensor<?x256xbf16>, %w: tensor<256x256xbf16>) -> tensor<?x256xbf16> {
    %p = stablehlo.dot %x, %w : (tensor<?x256xbf16>, tensor<256x256xbf16>) -> tensor<?x256xbf16>
    %s = stablehlo.sign %p : tensor<?x256xbf16>
    %y = stablehlo.dot %s, %w : (tensor<?x256xbf16>, tensor<256x256xbf16>) -> tensor<?x256xbf16>
    return %y : tensor<?x256xbf16>
  }
}
END
signs() {
    echo "ENTRY e { i = f32[$(($2 * 256))] iota(), iota_dimension=0  s = f32[$(($2 * 256))] sine(i)
        t = f32[$(($2 * 256))] sign(s)  r = f32[$2,256] reshape(t)  c = bf16[$2,256] convert(r) }" |
        hlo2ptx-run - --device reference --output-dir .
    mv out0.npy "$1"
}
signs rows.npy 70
signs w.npy 256
chain=(chain.mlir --shape 'arg0=1..300,256')
hlo2ptx-run "${chain[@]}" --input rows.npy --input w.npy --device reference --output-dir wanted
for architecture in sm_80 sm_90a; do
    as_tasks=("${chain[@]}" --arch "$architecture" --loops tasks --tile 64x64)
    expect 0 'with waits by slices' hlo2ptx "${as_tasks[@]}" --explain -o chain
    HLO2PTX_SIM_SEED=3 hlo2ptx-run "${as_tasks[@]}" --input rows.npy --input w.npy --output-dir chain
    cmp chain/out0.npy wanted/out0.npy
done

# Such a product loads nothing before its wait, so it gives up no stages for a head start.
sed s/256/1024/g chain.mlir >deep.mlir
expect 0 'as a table of 3 rows' hlo2ptx deep.mlir --shape arg0=600..700..700,1024 --arch sm_90a \
    --loops tasks --tile 64x64 --explain -o deep
[[ $said != *'during the task before'* ]]

cat >fft.mlir <<'END'
module {
  func.func public @main(%x: tensor<?xcomplex<f32>>) -> tensor<?xcomplex<f32>> {
    %y = stablehlo.fft %x, type = FFT, length = [8] : (tensor<?xcomplex<f32>>) -> tensor<?xcomplex<f32>>
    return %y : tensor<?xcomplex<f32>>
  }
}
END
expect 1 fft.mlir:3: hlo2ptx fft.mlir --shape arg0=1..8 -o fft
