check_PROGRAMS += tests/weights/run
TESTS += tests/weights/run
tests_weights_run_SOURCES = $(TEST_MAIN) $(TEST_HLO) $(TEST_EXECUTE) \
	tests/weights/elements.c \
	tests/weights/split.c
tests_weights_run_LDADD = $(TOOL_LIBS) $(CHECK_LIBS)
