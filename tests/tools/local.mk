check_PROGRAMS += tests/tools/run
TOOL_TESTS = \
	tests/tools/architectures.sh \
	tests/tools/commands.sh \
	tests/tools/inputs.sh \
	tests/tools/install.sh \
	tests/tools/layering.sh \
	tests/tools/layouts.sh \
	tests/tools/limits.sh \
	tests/tools/names.sh \
	tests/tools/overwrite.sh \
	tests/tools/ranks.sh \
	tests/tools/reruns.sh \
	tests/tools/signatures.sh \
	tests/tools/sizes.sh \
	tests/tools/weights.sh
TESTS += tests/tools/run $(TOOL_TESTS)
tests_tools_run_SOURCES = $(TEST_MAIN) $(TEST_HLO) tests/tools/internal_errors.c tests/tools/npy.c
tests_tools_run_LDADD = libtools.a $(COMPILER_LIBS) $(CHECK_LIBS)
EXTRA_DIST += $(TOOL_TESTS) tests/tools/exports tests/tools/applications \
	tests/fuzz/files.c tests/fuzz/fuzz-files
