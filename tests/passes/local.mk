check_PROGRAMS += tests/passes/run
TESTS += tests/passes/run
tests_passes_run_SOURCES = $(TEST_MAIN) $(TEST_HLO) $(TEST_EXECUTE) \
	tests/passes/arithmetic.c \
	tests/passes/control.c \
	tests/passes/domain.c \
	tests/passes/erfc.c \
	tests/passes/exact.c \
	tests/passes/features.c \
	tests/passes/lowering.c \
	tests/passes/operations.c \
	tests/passes/rewrite.c tests/passes/rewrite.h \
	tests/passes/simplify.c \
	tests/passes/tuple.c
tests_passes_run_LDADD = $(TOOL_LIBS) $(CHECK_LIBS)
