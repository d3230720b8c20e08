#!/usr/bin/env bash
# Which file hlo2ptx-run gives to which parameter.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

for i in 1 2 3 4; do
    npy $i.npy 'f32[1]' "{$i}"
done
cat >m.hlo <<'END'
HloModule m
ENTRY e {
  a = f32[1] parameter(0), metadata={op_name="p['a=b']"}
  pair = (f32[1], token[], f32[1]) parameter(1)
  arg0 = f32[1] parameter(2)
  b = f32[1] get-tuple-element(pair), index=0
  c = f32[1] get-tuple-element(pair), index=2
  ROOT all = f32[4] concatenate(a, b, c, arg0), dimensions={0}
}
END
run() {
    hlo2ptx-run m.hlo --device reference --output-dir out "${@/#/--input=}"
}
gives() {
    run "${@:2}"
    [[ $(floats 4 out/out0.npy) == "$1" ]] || fail "wanted $1, got $(floats 4 out/out0.npy)"
}
gives '1 2 3 4' 1.npy 2.npy 3.npy 4.npy
gives '4 3 2 1' arg2=1.npy pair_2=2.npy arg1_0=3.npy "p['a=b']=4.npy"
gives '3 1 4 2' 1.npy p.a.b=3.npy 4.npy arg0=2.npy # a field comes before a number
cp 1.npy arg2=4.npy
gives '1 2 3 4' arg2=4.npy 2.npy 3.npy 4.npy # and a file before either

expect 1 'no such file, and no parameter y' run y=1.npy
expect 1 'arg2 has a file already' run arg0=1.npy arg2=2.npy
expect 1 'pair_1 is a token' run pair_1=1.npy
expect 1 'arg0 needs a file' run arg0=
expect 1 'cannot read 5.npy' run arg0=5.npy 1.npy 2.npy 3.npy
expect 1 '1 --input file was given, and the module takes 2: f32[1] p_a_b, f32[1] pair_2' \
    run pair_0=1.npy arg0=2.npy 3.npy

# Numbers count the weights too.
npy x.npy 'f32[4]' '{1, 1, 1, 1}'
exports=$srcdir/tests/tools/exports
layers=(hlo2ptx-run "$exports/layers.hlo" --weights "$exports/layers.safetensors" --output-dir out)
"${layers[@]}" --input arg2=x.npy 2>/dev/null
[[ $(floats 4 out/out0.npy) == '20 60 120 200' ]]
expect 1 'arg0 is bound to a weight' "${layers[@]}" --input arg0=x.npy

# An archive gives arrays by name, and numpy.savez's arr_0 in order. NumPy wrote this one, deflated.
gives '1 2 3 4' "$exports/inputs.npz" arg0=4.npy 2>said
grep -q 'warning: no parameter has the name of spare in .*inputs.npz' said
expect 1 'pair_0 in '"$exports"'/inputs.npz has a file already' run pair_0=1.npy "$exports/inputs.npz"
expect 1 'an archive has its own names' run arg0="$exports/inputs.npz"
head -c 500 "$exports/inputs.npz" >short.npz
expect 1 'short.npz is cut short' run short.npz

# Results go out by name, and come back in by it.
cat >twice.hlo <<'END'
HloModule twice
ENTRY e {
  a = bf16[2] parameter(0), metadata={op_name="first"}
  b = s32[0] parameter(1), metadata={op_name="second"}
  ROOT r = tuple(add(a, a), b)
}
END
cat >back.hlo <<'END'
HloModule back
ENTRY e {
  b = s64[0] parameter(0), metadata={op_name="out1"}
  ROOT a = f32[2] parameter(1), metadata={op_name="out0"}
}
END
npy first.npy 'f32[2]' '{1, -3}'
npy second.npy 's32[0]' '{}'
twice=(hlo2ptx-run twice.hlo --device sim --arch sm_80 --input first.npy --input second.npy --output)
for archive in results.npz results.safetensors results.npz; do
    "${twice[@]}" $archive
    hlo2ptx-run back.hlo --device reference --input $archive --output-dir back
    [[ $(floats 2 back/out0.npy) == '2 -6' ]]
done
sed 's/\x00\x40\xc0\xc0/\x00\x40\xc0\xc1/' results.npz >flipped.npz
expect 1 'out0 in flipped.npz is damaged' hlo2ptx-run back.hlo --input flipped.npz --output-dir back
cp "$exports/layers.safetensors" weights.safetensors
expect 1 'is not a file of results that hlo2ptx wrote' "${twice[@]}" weights.safetensors
expect 2 'ends in .npz or .safetensors' "${twice[@]}" results
echo 'HloModule m ENTRY e { ROOT c = s4[1] constant({1}) }' >narrow.hlo
expect 1 'cannot hold the s4 of out0' hlo2ptx-run narrow.hlo --output narrow.safetensors
