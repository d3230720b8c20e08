#!/usr/bin/env bash
# hlo2ptx-run --tune, and building with what it finds.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

# Every release must take this file, whatever has become of its kernel.
hlo2ptx "$srcdir/tests/tune/product.hlo" -o old --tuning "$srcdir/tests/tune/version1.json"

cat >m.hlo <<'END'
HloModule m
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
ENTRY e {
  x = f32[2,64] iota(), iota_dimension=1
  y = f32[] parameter(0)
  z = f32[2,64] multiply(x, f32[2,64] broadcast(y), dimensions={})
  ROOT s = f32[2] reduce(z, f32[] constant(0)), dimensions={1}, to_apply=sum
}
END
npy two.npy 'f32[]' 2

echo '{"format": "hlo2ptx tuning", "version": 1, "machines": [,]}' | tee damaged.json >kept.json
expect 1 'damaged.json:1:57: error' hlo2ptx m.hlo -o m --tuning damaged.json
expect 1 'damaged.json:1:57: error' hlo2ptx-run m.hlo --tune damaged.json
cmp damaged.json kept.json
expect 1 'not valid JSON' hlo2ptx-run m.hlo --tune m.hlo
expect 0 'match no kernel' hlo2ptx m.hlo -o m --tuning "$srcdir/tests/tune/version1.json"

hash ptxas nvdisasm || skip 'it needs ptxas and nvdisasm'
tune=(hlo2ptx-run m.hlo --arch sm_90a --tune)
expect 0 'not measured: predicted for' "${tune[@]}" whole.json
grep -q '"times": "predicted"' whole.json
grep -q '"checked": true' whole.json

# The kernels around a custom call can be tuned, though only an application can run them all.
sed 's/y = f32\[\] parameter(0)/y = f32[] custom-call(), custom_call_target="mine"/' m.hlo >calls.hlo
calls=(hlo2ptx-run calls.hlo --arch sm_90a --custom-call mine=f --tune whole.json)
expect 0 row_reduce "${calls[@]}"
expect 2 'only an application' "${calls[@]}" --output-dir .

# A search that is killed keeps its times, and goes on to the same end.
"${tune[@]}" parts.json &
until grep -qs microseconds parts.json; do kill -0 $! && sleep 0.01; done
kill -KILL $! 2>/dev/null || true
wait $! 2>/dev/null || true
"${tune[@]}" parts.json
cmp whole.json parts.json

# No time is taken twice, so the last configuration wins once the file says that it is the fastest.
sed -Ei 's/^( {12}".*": )[0-9.]+$/\10.001/' parts.json
"${tune[@]}" parts.json --input two.npy --output-dir .
test "$(floats 2 out0.npy)" = '4032 4032'
for name in a b; do
    mkdir $name
    expect 0 '' hlo2ptx m.hlo --arch sm_90a -o $name/m --tuning parts.json
    test -z "$said"
done
cmp a/m.o b/m.o
hlo2ptx m.hlo --arch sm_90a -o m
expect 1 differ cmp a/m.ptx m.ptx
