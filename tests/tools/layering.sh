#!/usr/bin/env bash
# Includes point one way: the folders can be put in an order in which none includes a later one.
# shellcheck source=tests/support/script.sh
. "${srcdir:?}/tests/support/script.sh"

edges() {
    local folder
    for folder in "$srcdir"/lib/*/ "$srcdir/llvm" "$srcdir/tools"; do
        find "$folder" -name '*.[ch]' -exec \
            sed -n "s|^#include \"\([a-z]*\)/.*|\1 $(basename "$folder")|p" {} + | sort -u
    done
}

edges >edges.txt
grep -qx 'hlo parse' edges.txt
tsort edges.txt >order.txt

# The runtime and the simulator stand alone, and only one folder knows LLVM.
test "$(grep -E ' (runtime|sim)$' edges.txt | sort | xargs)" = 'runtime runtime sim sim'
test -z "$(grep -rlE --include='*.[ch]' '#include <llvm-c/' "$srcdir/lib" "$srcdir/tools")"

# The compiler's libraries print nothing and never exit.
nm -u "$builddir/libcompiler.a" "$builddir/libbackend.a" >imports.txt
grep -qw calloc imports.txt
expect 1 '' grep -Ew 'stderr|stdout|(__)?printf(_chk)?|puts|perror|_?exit' imports.txt
