# One test program for each folder of the source.

if HAVE_CHECK
TEST_MAIN = tests/support/main.c tests/support/test.h
TEST_HLO = tests/support/hlo.c tests/support/hlo.h
TEST_WEIGHTS = tests/support/weights.c tests/support/weights.h
TEST_EXECUTE = tests/support/execute.c tests/support/execute.h $(TEST_WEIGHTS)
AM_CPPFLAGS += -DSIMULATOR_PATH='"./.libs/libhlo2ptx-sim.so"'
AM_TESTS_ENVIRONMENT = export srcdir='$(abs_srcdir)' builddir='$(abs_builddir)' \
	CC='$(CC)' CFLAGS='$(CFLAGS)' MAKE='$(MAKE)';
EXTRA_DIST += tests/python tests/support/script.sh
EXPORTS = $(srcdir)/tests/tools/exports

include tests/base/local.mk
include tests/hlo/local.mk
include tests/parse/local.mk
include tests/eval/local.mk
include tests/index/local.mk
include tests/expand/local.mk
include tests/fusion/local.mk
include tests/passes/local.mk
include tests/ranks/local.mk
include tests/schedule/local.mk
include tests/run/local.mk
include tests/runtime/local.mk
include tests/predict/local.mk
include tests/sim/local.mk
include tests/llvm/local.mk
include tests/kernels/local.mk
include tests/loops/local.mk
include tests/weights/local.mk
include tests/random/local.mk
include tests/compiler/local.mk
include tests/tune/local.mk
include tests/tools/local.mk
else
check-local:
	@echo "The tests need the check library: install it and run configure again." >&2; exit 1
endif
