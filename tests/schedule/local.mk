check_PROGRAMS += tests/schedule/run
TESTS += tests/schedule/run
tests_schedule_run_SOURCES = $(TEST_MAIN) $(TEST_HLO) $(TEST_EXECUTE) \
	tests/schedule/buffers.c \
	tests/schedule/side_by_side.c
tests_schedule_run_LDADD = $(TOOL_LIBS) $(CHECK_LIBS)
