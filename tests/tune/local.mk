check_PROGRAMS += tests/tune/run
TESTS += tests/tune/run tests/tune/command.sh
tests_tune_run_SOURCES = $(TEST_MAIN) $(TEST_HLO) tests/tune/file.c tests/tune/results.c
tests_tune_run_LDADD = $(TOOL_LIBS) $(CHECK_LIBS)
EXTRA_DIST += tests/tune/command.sh tests/tune/product.hlo tests/tune/version1.json
