#!/usr/bin/env bash
# --weights, --alias and --list-parameters, on what JAX exports.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

cp "$srcdir"/tests/tools/exports/* .
npy x.npy 'f32[4]' '{1, 1, 1, 1}'
npy values.npy 'f32[8]' '{1, 2, 3, 4, 10, 20, 30, 40}'

# Writes w.safetensors, whose tensors take their bytes from those values in turn:
# tensors 'NAME DTYPE SHAPE'...
tensors() {
    local header='' tensor name dtype shape start=0
    for tensor; do
        read -r name dtype shape <<<"$tensor"
        header+=",\"$name\":{\"dtype\":\"$dtype\",\"shape\":[$shape],"
        header+="\"data_offsets\":[$start,$((start + 16))]}"
        start=$((16 - start))
    done
    printf '\0\2\0\0\0\0\0\0%-512s' "{${header#,}}" >w.safetensors
    tail -c 32 values.npy >>w.safetensors
}

for format in hlo mlir; do
    for device in sim reference; do
        expect 0 'tensors that match no parameter: a_spare' hlo2ptx-run layers.$format \
            --weights layers.safetensors --input x.npy --output-dir . --device $device
        [[ $said == *'left to the caller: x'* && $(floats 4 out0.npy) == '20 60 120 200' ]]
    done
    expect 0 "f32[4]  params['layers'][1]['w']  tensor layers/1/w" \
        hlo2ptx layers.$format --weights layers.safetensors --list-parameters
done

# Names decide, and the argument's own is optional. What is left over is passed as before.
tensors 'params/layers/1/w F32 4' 'params.layers.0.w F32 4'
hlo2ptx-run layers.hlo --weights w.safetensors --input x.npy --output-dir . 2>/dev/null
[[ $(floats 4 out0.npy) == '11 42 93 164' ]]
tensors 'layers.1.w F32 4'
hlo2ptx-run layers.hlo --weights w.safetensors --input x.npy --input x.npy --output-dir . 2>/dev/null
[[ $(floats 4 out0.npy) == '2 4 6 8' ]]

compile=(hlo2ptx -o m --weights w.safetensors)
tensors 'layers.0.w F32 4' 'params.layers.0.w F32 4'
expect 1 "params['layers'][0]['w'] matches two tensors, params.layers.0.w of w.safetensors and \
layers.0.w of" "${compile[@]}" layers.hlo
tensors 'layers.0.w F32 2,2'
expect 1 "layers.0.w of w.safetensors is f32[2,2], but params['layers'][0]['w'] needs \
f32[4]" "${compile[@]}" layers.hlo
tensors 'layers.0.w I32 4'
expect 1 'is s32[4], but' "${compile[@]}" layers.hlo
tensors 'layers.0.w Q7 4'
expect 1 'is Q7[4], but' "${compile[@]}" layers.hlo
tensors 'other F32 4'
expect 1 'no tensor of w.safetensors matches' "${compile[@]}" layers.hlo
tensors 'k F32 4'
sed "s/cache\[..v..\]/old.k/" step.hlo >twice.hlo
expect 1 "matches both cache['k'] and old.k" "${compile[@]}" twice.hlo
sed 's/, metadata={[^}]*}//' step.hlo >nameless.hlo
expect 1 'debug_info=True' "${compile[@]}" nameless.hlo
expect 2 'needs --weights' hlo2ptx layers.hlo -o m --external-weights

# Names that differ are renamed by pattern, and until then the nearest is suggested.
run=(hlo2ptx-run layers.hlo --input x.npy --output-dir . --weights w.safetensors)
tensors 'model.layers.0.weight F32 4' 'model.layers.1.weight F32 4'
expect 1 "params['layers'][1]['w'] (nearest: model.layers.1.weight)" "${run[@]}"
"${run[@]}" --rename '*.w=*.weight' --rename 'layers.*=model.layers.*' 2>/dev/null
[[ $(floats 4 out0.npy) == '20 60 120 200' ]]
expect 1 '--rename *.kernel=*.weight matches no parameter' "${run[@]}" --rename '*.kernel=*.weight'
expect 1 'more stars' "${run[@]}" --rename '*.w=*.*'

# One tensor serves two parameters, and is stored once.
tensors 'layers.0.w F32 4'
"${run[@]}" --rename layers.1.w=layers.0.w 2>/dev/null
[[ $(floats 4 out0.npy) == '2 6 12 20' ]]
expect 0 'Weights for sm_80: 16 bytes' "${compile[@]}" layers.hlo --rename 'layers.*.w=layers.0.w' \
    --explain

# Several files make one checkpoint.
mv w.safetensors first.safetensors
tensors 'spare F32 4' 'layers.1.w F32 4'
for device in sim reference; do
    "${run[@]}" --weights first.safetensors --device $device 2>/dev/null
    [[ $(floats 4 out0.npy) == '20 60 120 200' ]]
done

# Patterns choose the weights with no file. Given one, it must have them all.
expect 0 "params['layers'][1]['w']  tensor layers.1.w" \
    hlo2ptx layers.mlir --weight-parameters "params['layers']*" --list-parameters
[[ $(grep -c ^weight <<<"$said") == 2 ]]
expect 0 '' hlo2ptx layers.hlo -o m --weight-parameters 'params.*.1.w'
expect 0 'The options must give the weights' cat m.h
expect 1 'state* matches no parameter' hlo2ptx layers.hlo -o m --weight-parameters 'state*'
expect 1 'has no tensor layers.0.w' "${run[@]}" --weight-parameters 'params*'
expect 2 'add --weights, or --predict' hlo2ptx-run layers.hlo --weight-parameters 'params*' \
    --input x.npy --output-dir .

# A weight is never written, so it leaves its pair; the other pair is renumbered.
tensors 'k F32 4'
hlo2ptx-run step.hlo --weights w.safetensors --input x.npy --input x.npy --output-dir . 2>/dev/null
[[ $(floats 4 out0.npy) == '2 2 2 2' && $(floats 4 out1.npy) == '2 3 4 5' ]]
"${compile[@]}" step.hlo 2>/dev/null
expect 0 '*   cache_v, out1' cat m.h
[[ $said != *cache_k* ]]

# The object has the weights, once, unless they are external.
printf 'sixteen bytes!!!0123456789abcdef' >values.npy
tensors 'layers.0.w F32 4' 'layers.1.w F32 4'
"${compile[@]}" layers.hlo bias.hlo --arch sm_80,sm_90a 2>/dev/null
[[ $(grep -ao 'sixteen bytes' m.o) == 'sixteen bytes' ]]
"${compile[@]}" layers.hlo --external-weights 2>/dev/null
expect 1 '' grep -a 'sixteen bytes' m.o

# JAX gave the keys to the logits, and the values to the keys.
expect 0 "cache['k']  alias out0" hlo2ptx step.hlo --list-parameters
expect 0 "cache['k']  alias out1" hlo2ptx step.hlo --list-parameters --alias "cache['k']=out1"
[[ $(grep -c alias <<<"$said") == 2 ]]
hlo2ptx step.mlir bias.mlir -o m --alias 'step:cache=result[1]'
expect 0 $'cache_k, out1_k\n *   cache_v, out1_v' cat m.h
mv out1.npy v.npy
hlo2ptx-run step.hlo --alias x=out2 --input x.npy --input v.npy --input v.npy \
    --output-dir . 2>/dev/null
[[ $(floats 4 out0.npy) == '4 6 8 10' && $(floats 4 out2.npy) == '4 9 16 25' ]]
expect 1 'no such parameter' hlo2ptx step.hlo -o m --alias y=out0
expect 1 'no such parameter' hlo2ptx step.hlo -o m --alias other:x=out0
expect 1 'no result out7' hlo2ptx step.hlo -o m --alias x=out7
expect 1 'x is f32[2,3], but out0 is f32[2,3]{0,1}' hlo2ptx calls.hlo -o m --alias x=out0 \
    --keep-layouts
expect 2 'PARAMETER=RESULT' hlo2ptx step.hlo -o m --alias x

# --check names an overflow that is the load's.
echo 'HloModule m ENTRY e { w = f32[4] parameter(0), metadata={op_name="w"}
    x = f32[4] parameter(1), metadata={op_name="x"}  h = f16[4] convert(w)
    g = f32[4] convert(h)  ROOT y = multiply(g, x) }' >narrows.hlo
npy values.npy 'f32[8]' '{1, 2, 3, 70000, 1, 2, 3, 4}'
tensors 'w F32 4'
narrows=(hlo2ptx-run narrows.hlo --weights w.safetensors --input x.npy --check)
expect 1 'convert makes an infinity in f16' "${narrows[@]}"
npy values.npy 'f32[8]' '{1, 2, 3, inf, 1, 2, 3, 4}'
tensors 'w F32 4'
expect 0 '1 launch agrees' "${narrows[@]}"
