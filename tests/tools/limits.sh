#!/usr/bin/env bash
# A short module that would expand without end is refused, within 1 GB.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

[[ ${CFLAGS-} != *-fsanitize* ]] || skip "a sanitiser maps more memory than the cap"

# Each computation runs the one before it twice, by the instruction $1.
doubling() {
    echo 'small { x = f32[] parameter(0)  n = f32[] constant(9)  c = compare(x, n), direction=LT }'
    echo 'c0 { x = f32[] parameter(0)  y = exponential(x) }'
    for i in $(seq 60); do
        echo "c$i { x = f32[] parameter(0)"
        echo "  y = f32[] ${1/OPERAND/x}c$((i - 1))  z = f32[] ${1/OPERAND/y}c$((i - 1)) }"
    done
}

ulimit -v $((1 << 20))
for instruction in 'call(OPERAND), to_apply=' 'while(OPERAND), condition=small, body='; do
    doubling "$instruction" >m.hlo
    expect 1 'passes the limit of' hlo2ptx m.hlo -o m
done
