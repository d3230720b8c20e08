#!/usr/bin/env bash
# Instances and ranks on several threads, under ThreadSanitizer.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

[[ ${CFLAGS-} != *-fsanitize* ]] || skip "the simulator is built with another sanitiser"
echo 'int main(void) { return 0; }' >empty.c
{ $CC -fsanitize=thread empty.c -o empty && ./empty; } || skip "ThreadSanitizer does not work here"

made=$builddir/tests/runtime/made
compile=(-fsanitize=thread -g -D_GNU_SOURCE -I"$srcdir/lib" -I"$srcdir/lib/include" -I"$made")
$CC "${compile[@]}" -c "$srcdir"/lib/runtime/*.c "$srcdir"/lib/runtime/checkpoint/*.c
$CC "${compile[@]}" ./*.o "$srcdir/tests/runtime/applications/threads.c" "$made/embedded.o" \
    -pthread -ldl -o threads
$CC "${compile[@]}" ./*.o "$srcdir/tests/runtime/applications/ranks.c" "$made/sharded.o" \
    -L"$builddir/.libs" -lhlo2ptx-sim -pthread -ldl -o ranks
export LD_LIBRARY_PATH=$builddir/.libs TSAN_OPTIONS=halt_on_error=1
./threads
HLO2PTX_SIM_DEVICES=4 ./ranks
