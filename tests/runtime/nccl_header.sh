#!/usr/bin/env bash
# The runtime's and the simulator's declarations of NCCL, against an installed one.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

nvcc=$(command -v nvcc || true)
for folder in "${CUDA_HOME-}" "${nvcc%/bin/nvcc}" /usr/local/cuda /usr ''; do
    grep -qs ncclFloat8e4m3 "$folder/include/nccl.h" && break
done
[[ $folder ]] || skip "there is no nccl.h of 2.24 or later"

# The simulator has NCCL's own names, so one program prints its numbers and is built on both.
check=(-D_GNU_SOURCE -I"$srcdir/lib" -I"$srcdir/lib/include" -isystem "$folder/include"
    "$srcdir/tests/runtime/applications/nccl_header.c")
$CC "${check[@]}" -DSIMULATED -o simulated
$CC "${check[@]}" "$srcdir"/lib/runtime/{nccl,gpu,error}.c -ldl -o real
diff <(./simulated) <(./real)

for library in "$folder"/lib{,64,/*-linux-gnu}/libnccl.so.2; do
    [[ ! -e $library ]] ||
        expect 0 'cannot ask: NCCL error 4, invalid argument' \
            env LD_LIBRARY_PATH="${library%/*}" ./real open
done
