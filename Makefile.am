# One makefile for the whole tree. Each folder lists its own files in its local.mk.

ACLOCAL_AMFLAGS = -I m4
ARFLAGS = cr
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/lib -I$(srcdir)/lib/include -iquote $(srcdir) \
	$(LLVM_CPPFLAGS) $(JANSSON_CFLAGS) $(ZLIB_CFLAGS) $(CHECK_CFLAGS)
AM_CFLAGS = -std=c11 -ffp-contract=off -pthread $(WARNING_CFLAGS)

bin_PROGRAMS =
check_PROGRAMS =
noinst_PROGRAMS =
noinst_LTLIBRARIES =
lib_LTLIBRARIES =
nobase_dist_doc_DATA = README.md CHANGELOG.md
pkginclude_HEADERS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =
TESTS =

include lib/runtime/local.mk
include lib/sim/local.mk
include docs/local.mk

if BUILD_COMPILER
# libcompiler is all of the compiler that needs no LLVM; libbackend is the rest.
noinst_LIBRARIES = libcompiler.a libbackend.a
libcompiler_a_SOURCES =
libbackend_a_SOURCES =
COMPILER_LIBS = libcompiler.a $(JANSSON_LIBS) -lm
BACKEND_LIBS = libbackend.a $(COMPILER_LIBS) libruntime.la $(LLVM_LIBS)

include lib/base/local.mk
include lib/target/local.mk
include lib/hlo/local.mk
include lib/parse/local.mk
include lib/eval/local.mk
include lib/index/local.mk
include lib/expand/local.mk
include lib/cost/local.mk
include lib/kernel/local.mk
include lib/fusion/local.mk
include lib/passes/local.mk
include lib/sizes/local.mk
include lib/ranks/local.mk
include lib/weights/local.mk
include lib/schedule/local.mk
include lib/compiler/local.mk
include lib/program/local.mk
include lib/run/local.mk
include lib/tune/local.mk
include llvm/local.mk
include llvm/host/local.mk
include tools/local.mk
include docs/man/local.mk
include tests/local.mk
endif

# What a conditional leaves out, it leaves out of the archive too.
dist-hook:
	@test -n '$(TEST_MAIN)' || { echo "An archive needs the compiler and the check library." >&2; exit 1; }
	find $(distdir) -name __pycache__ -prune -exec rm -r {} +

# For linters and editors: one on each line, relative to the build folder.
compiler-flags:
	@printf '%s\n' $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) -std=c11
.PHONY: compiler-flags gpu-kit
