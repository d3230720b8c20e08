check_PROGRAMS += tests/expand/run
TESTS += tests/expand/run
tests_expand_run_SOURCES = $(TEST_MAIN) $(TEST_HLO) \
	tests/expand/blocked.c \
	tests/expand/by_value.c tests/expand/by_value.h \
	tests/expand/eigenvalues.c \
	tests/expand/factorisations.c \
	tests/expand/fft.c \
	tests/expand/formulas.c \
	tests/expand/random.c \
	tests/expand/scan.c \
	tests/expand/scatter.c \
	tests/expand/solves.c \
	tests/expand/sort.c \
	tests/expand/sparse.c
tests_expand_run_LDADD = $(COMPILER_LIBS) $(CHECK_LIBS)
