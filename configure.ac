AC_PREREQ([2.69])
AC_INIT([hlo2ptx], [0.1.0])
AC_CONFIG_SRCDIR([lib/base/arena.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

AC_CHECK_FUNC([dlopen], [DL_LIBS=], [DL_LIBS=-ldl])
AC_SUBST([DL_LIBS])

AC_ARG_ENABLE([compiler],
    [AS_HELP_STRING([--disable-compiler],
        [build only the runtime and the simulator, which need no LLVM and can be cross-compiled])])
AM_CONDITIONAL([BUILD_COMPILER], [test "$enable_compiler" != no])
AS_IF([test "$enable_compiler" != no], [
    HLO2PTX_LLVM([22])
    HLO2PTX_STATIC_LLVM
    HLO2PTX_LIBCLC
    PKG_CHECK_MODULES([JANSSON], [jansson >= 2.8], [],
        [AC_MSG_ERROR([Jansson is needed, to read weights: install libjansson-dev])])
    PKG_CHECK_MODULES([ZLIB], [zlib >= 1.2.9], [],
        [AC_MSG_ERROR([zlib is needed, to read .npz files: install zlib1g-dev])])
])

AC_CHECK_HEADER([xxhash.h], [],
    [AC_MSG_ERROR([xxhash.h is needed, to compare weights: install libxxhash-dev])])

PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes"
WARNING_CFLAGS="$WARNING_CFLAGS -Wno-missing-field-initializers"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
