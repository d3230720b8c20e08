check_PROGRAMS += tests/ranks/run
TESTS += tests/ranks/run
tests_ranks_run_SOURCES = $(TEST_MAIN) $(TEST_HLO) $(TEST_EXECUTE) \
	tests/ranks/collectives.c \
	tests/ranks/drawn.c \
	tests/ranks/examples.h \
	tests/ranks/overlap.c \
	tests/ranks/regions.c \
	tests/ranks/spellings.c
EXTRA_DIST += tests/ranks/one_rank.hlo
tests_ranks_run_LDADD = $(TOOL_LIBS) $(CHECK_LIBS)
