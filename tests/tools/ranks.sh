#!/usr/bin/env bash
# A sharded module as a user of the commands meets it.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

cat >sum.hlo <<'END'
HloModule sum, num_partitions=2
add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
ENTRY main {
  x = f32[2,1] parameter(0), sharding={devices=[1,2]<=[2]}
  total = f32[2,1] all-reduce(x), channel_id=1, replica_groups={{0,1}}, use_global_device_ids=true, to_apply=add
  share = f32[2,1] divide(x, total)
  ROOT r = tuple(share, total), sharding={{devices=[1,2]<=[2]}, {replicated}}
}
END
npy x.npy 'f32[2,2]' '{{1, 3}, {2, 2}}'
npy part.npy 'f32[2,1]' '{{1}, {2}}'
run=(hlo2ptx-run sum.hlo --output-dir out)

for device in sim reference; do
    "${run[@]}" --input x.npy --device $device
    expect 0 '0.25 0.75 0.5 0.5' floats 4 out/out0.npy
    expect 0 '4 4' floats 2 out/out1.npy
done
expect 1 'f32[2,2]' "${run[@]}" --input part.npy
HLO2PTX_SIM_DEVICES=1 expect 1 'needs 2 GPUs, one for each rank, and there is 1' "${run[@]}" --input x.npy
HLO2PTX_REHEARSAL=1 expect 0 seconds_per_run "${run[@]}" --input x.npy --benchmark 2 --profile

expect 0 'part of f32[2,2]' hlo2ptx sum.hlo --list-parameters
expect 0 'all-reduce f32[2,1]' hlo2ptx sum.hlo -o m --explain --report report.json
expect 0 '"collective_bytes": 8' cat report.json
sed 's/num_partitions=2/&, replica_count=2/; s/{{0,1}}/{{0,1},{2,3}}/' sum.hlo >four.hlo
expect 1 'is for 4 ranks, but an earlier entry is for 2' hlo2ptx sum.hlo four.hlo -o both

# Among one rank, collectives leave no call of NCCL unless they are kept.
hlo2ptx "$srcdir/tests/ranks/one_rank.hlo" -o alone
expect 1 '' grep RANKS alone.h
npy one.npy 'f32[2]' '{3, 4}'
echo 'x = f32[2] parameter(0)  ROOT y = f32[2] collective-permute(x), source_target_pairs={{0,0}}' |
    hlo2ptx-run - --keep-collectives --input one.npy --output-dir out --report report.json
expect 0 '"collectives": 1' cat report.json
expect 0 '3 4' floats 2 out/out0.npy

# A call of the application's may take and give empty arrays.
echo 'x = f32[4] parameter(0)  none = f32[0] parameter(1)
    ROOT c = (u8[0], f32[4]) custom-call(none, x), custom_call_target="mine"' >empty.hlo
hlo2ptx empty.hlo -o empty --custom-call mine=f --verify-each
expect 0 'hlo2ptx_status f(' cat empty.h
