# HLO2PTX_LLVM(MAJOR)
# Finds that release of LLVM. Only one will do: the releases mark kernels and name intrinsics
# differently, and each ignores the other's forms without a word.
AC_DEFUN([HLO2PTX_LLVM], [
AC_ARG_WITH([llvm-config],
    [AS_HELP_STRING([--with-llvm-config=PROGRAM], [the llvm-config of LLVM $1])],
    [LLVM_CONFIG=$withval],
    [AC_PATH_PROGS([LLVM_CONFIG], [llvm-config-$1 llvm-config], [llvm-config-$1])])

AC_MSG_CHECKING([for LLVM $1])
llvm_version=$("$LLVM_CONFIG" --version 2>/dev/null)
AC_MSG_RESULT([${llvm_version:-no}])
AS_CASE([$llvm_version], [$1.*], [],
    [AC_MSG_ERROR([LLVM $1 is needed: install llvm-$1-dev, or pass --with-llvm-config;
or build only the runtime, with --disable-compiler])])
AS_CASE([$("$LLVM_CONFIG" --targets-built)], [*NVPTX*], [],
    [AC_MSG_ERROR([this LLVM was built without the NVPTX target])])

AC_SUBST([LLVM_CONFIG])
AC_SUBST([LLVM_BINDIR], [$("$LLVM_CONFIG" --bindir)])
AC_SUBST([LLVM_CPPFLAGS], ["-isystem $("$LLVM_CONFIG" --includedir)"])
AC_SUBST([LLVM_LIBS], [$("$LLVM_CONFIG" --ldflags --libs --system-libs | tr '\n' ' ')])
])

# HLO2PTX_STATIC_LLVM
# Sets STATIC_LLVM_LIBS to link LLVM's archives, or the shared library if they will not link.
# Loading that library takes longer than compiling a small program does.
AC_DEFUN([HLO2PTX_STATIC_LLVM], [
AC_ARG_ENABLE([static-llvm],
    [AS_HELP_STRING([--disable-static-llvm], [link hlo2ptx with the shared LLVM library])])
STATIC_LLVM_LIBS=$LLVM_LIBS

AC_MSG_CHECKING([whether to link hlo2ptx with LLVM's archives])
llvm_is_static=no
AS_IF([test "$enable_static_llvm" != no], [
    llvm_parts="nvptx native passes linker bitreader"
    for llvm_target in $("$LLVM_CONFIG" --targets-built); do
        AS_CASE([$llvm_target], [AArch64 | X86], [llvm_parts="$llvm_parts $llvm_target"])
    done
    llvm_archives=$("$LLVM_CONFIG" --link-static --ldflags --libs $llvm_parts 2>/dev/null | tr '\n' ' ')
    llvm_saved_libs=$LIBS
    # lld links them several times as fast. Its options spare the program page faults as it starts:
    # they keep the constructors together, and the file in large, aligned pieces of the page cache.
    llvm_lld="-B$("$LLVM_CONFIG" --bindir) -fuse-ld=lld"
    llvm_lld="$llvm_lld -Wl,-z,keep-text-section-prefix,--no-mmap-output-file"
    llvm_lld="$llvm_lld -Wl,-z,max-page-size=0x200000,-z,separate-loadable-segments"
    # At a fixed address, LLVM's 70,000 pointers need no relocating.
    for llvm_linker in "$llvm_lld" ""; do
        LIBS="$llvm_linker -no-pie -Wl,--gc-sections $llvm_archives"
        LIBS="$LIBS -l:libstdc++.a -l:libz.a -l:libzstd.a -lm"
        AC_LINK_IFELSE([AC_LANG_CALL([], [LLVMContextCreate])],
            [STATIC_LLVM_LIBS=$LIBS llvm_is_static=yes; break])
    done
    LIBS=$llvm_saved_libs
])
AC_MSG_RESULT([$llvm_is_static])
AS_IF([test "$enable_static_llvm,$llvm_is_static" = yes,no],
    [AC_MSG_ERROR([LLVM's archives do not link: install g++, zlib1g-dev and libzstd-dev])])
AC_SUBST([STATIC_LLVM_LIBS])
])
