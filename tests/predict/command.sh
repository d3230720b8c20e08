#!/usr/bin/env bash
# hlo2ptx-run --predict.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

kit=$srcdir/tools/gpu-kit
cat >copy.hlo <<'END'
HloModule m
ENTRY e {
  x = f32[2000000000] parameter(0)
  ROOT y = f32[2000000000] negate(x), metadata={op_name="jit(f)/neg"}
}
END

expect 2 'computes no results' hlo2ptx-run copy.hlo --predict --output-dir out
expect 2 'no other --device' hlo2ptx-run copy.hlo --predict --device gpu
expect 2 'no --keep-collectives' hlo2ptx-run copy.hlo --predict --keep-collectives
expect 2 'needs --profile or --predict' hlo2ptx-run copy.hlo --output-dir out --timeline t.json
expect 1 'can be predicted for h100' hlo2ptx-run copy.hlo --predict --arch sm_75
expect 1 'pip install nvidia-cuda-nvcc' env PATH=/nonexistent CUDA_HOME=/nonexistent \
    "$builddir/hlo2ptx-run" copy.hlo --predict

# The variable alone must not make results up.
npy x.npy 'f32[2]' '{1, 2}'
sed s/2000000000/2/ copy.hlo | HLO2PTX_SIM_PREDICT=h100 PATH=$builddir CUDA_HOME=/nonexistent \
    hlo2ptx-run - --input x.npy --output-dir out
[[ $(floats 2 out/out0.npy) == '-1 -2' ]]

for tool in ptxas nvdisasm; do
    PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v $tool >/dev/null || skip "no $tool"
done

# 16 GB at 2,000 GB/s, and far less memory than that to find it out.
export HLO2PTX_SIM_PREDICT=auto,memory_gb_per_s=2000,mixed_gb_per_s=2000
expect 0 'predicted_seconds 8.' hlo2ptx-run copy.hlo --predict --profile --benchmark 3 --flush-l2 \
    --report report.json --timeline timeline.json
for words in 'memory bandwidth' 'jit(f)/neg' 'H100 SXM; not measured' 'predicted_median_seconds 8.'; do
    [[ $said == *"$words"* ]] || fail "no '$words' in: $said"
done
for key in '"predicted_seconds": 0.008' '"bound": "memory bandwidth"' '"predicted_seconds_per_run"' \
    '"launches": 1,'; do
    expect 0 "$key" cat report.json
done
expect 1 '' grep '"seconds_per_run"' report.json
expect 0 '"ph": "X", "pid": 1, "tid": 1, "name": "loop_negate_0", "ts": 0.0, "dur": 8' cat timeline.json
unset HLO2PTX_SIM_PREDICT
expect 0 '(A100 80GB; not measured)' hlo2ptx-run copy.hlo --predict --arch sm_80 --timeline timeline.json

# An index that is not given is zero, and the user is told.
echo 'HloModule m ENTRY e { x = f32[8] parameter(0)  i = s32[] parameter(1)
    ROOT y = f32[2] dynamic-slice(x, i), dynamic_slice_sizes={2} }' >slice.hlo
expect 0 'takes i as zero' hlo2ptx-run slice.hlo --predict
npy i.npy 's32[]' 3
expect 0 predicted_seconds hlo2ptx-run slice.hlo --predict --input i=i.npy
[[ $said != *warning* ]]

# This loop would never end.
sed 's/constant(70)/constant(-inf)/' "$kit/features/conditional_node.hlo" >endless.hlo
expect 0 'at most one trip' hlo2ptx-run endless.hlo --predict --loops launches

# Nor would this one, whose condition reads only a count of floats.
cat >counted.hlo <<'END'
HloModule m
add { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT s = s32[] add(a, b) }
body {
  state = (f32[64], s32[]) parameter(0)
  x = f32[64] get-tuple-element(state), index=0
  same = pred[64] compare(x, x), direction=EQ
  ones = s32[64] convert(same)
  zero = s32[] constant(0)
  count = s32[] reduce(ones, zero), dimensions={0}, to_apply=add
  next = f32[64] negate(x)
  ROOT result = (f32[64], s32[]) tuple(next, count)
}
condition {
  state = (f32[64], s32[]) parameter(0)
  count = s32[] get-tuple-element(state), index=1
  zero = s32[] constant(0)
  ROOT goes_on = pred[] compare(count, zero), direction=GT
}
ENTRY e {
  x = f32[64] parameter(0)
  one = s32[] constant(1)
  start = (f32[64], s32[]) tuple(x, one)
  ROOT end = (f32[64], s32[]) while(start), condition=condition, body=body
}
END
expect 0 'at most one trip' hlo2ptx-run counted.hlo --predict

# A loop over integers that are given takes all its trips, even if it ends by a flag.
cat >flagged.hlo <<'END'
HloModule m
body {
  state = (f32[5000], s32[], pred[]) parameter(0)
  x = f32[5000] get-tuple-element(state), index=0
  i = s32[] get-tuple-element(state), index=1
  one = s32[] constant(1)
  left = s32[] subtract(i, one)
  goes_on = pred[] compare(left, one), direction=GE
  next = f32[5000] sine(x)
  ROOT result = (f32[5000], s32[], pred[]) tuple(next, left, goes_on)
}
condition {
  state = (f32[5000], s32[], pred[]) parameter(0)
  ROOT goes_on = pred[] get-tuple-element(state), index=2
}
ENTRY e {
  x = f32[5000] parameter(0)
  i = s32[] parameter(1)
  yes = pred[] constant(true)
  start = (f32[5000], s32[], pred[]) tuple(x, i, yes)
  ROOT end = (f32[5000], s32[], pred[]) while(start), condition=condition, body=body
}
END
expect 0 predicted_seconds hlo2ptx-run flagged.hlo --predict --loops launches --input i=i.npy
[[ $said != *warning* && $said =~ decide_by_flag\ +4\  ]] || fail "not three trips: $said"
expect 0 'at most one trip' hlo2ptx-run flagged.hlo --predict

echo 'HloModule m  f { x = f32[] parameter(0)  ROOT y = f32[] sine(x) }
    ENTRY e { x = f32[] parameter(0)  p = pred[] compare(x, x), direction=EQ
    ROOT y = f32[] conditional(p, x, x), true_computation=f, false_computation=f }' >branch.hlo
expect 0 'any branch' hlo2ptx-run branch.hlo --predict
