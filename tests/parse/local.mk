check_PROGRAMS += tests/parse/run
TESTS += tests/parse/run
tests_parse_run_SOURCES = $(TEST_MAIN) $(TEST_HLO) $(TEST_EXECUTE) \
	tests/parse/evaluated.h \
	tests/parse/exports.c \
	tests/parse/files.c \
	tests/parse/hlo_text.c \
	tests/parse/printer.c \
	tests/parse/producers.c \
	tests/parse/shorthands.c \
	tests/parse/stablehlo.c \
	tests/parse/stored.c
tests_parse_run_LDADD = $(TOOL_LIBS) $(CHECK_LIBS)
EXTRA_DIST += tests/parse/exports
EXTRA_DIST += tests/fuzz/fuzz-modules tests/fuzz/modules.c
