check_PROGRAMS += tests/run/run
TESTS += tests/run/run
tests_run_run_SOURCES = $(TEST_MAIN) $(TEST_HLO) $(TEST_EXECUTE) tests/run/check.c
tests_run_run_LDADD = $(TOOL_LIBS) $(CHECK_LIBS)
