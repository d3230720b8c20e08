check_PROGRAMS += tests/compiler/run
TESTS += tests/compiler/run
tests_compiler_run_SOURCES = $(TEST_MAIN) tests/compiler/library.c
tests_compiler_run_LDADD = $(BACKEND_LIBS) $(CHECK_LIBS)
tests_compiler_run_LDFLAGS = -Wl,--wrap=calloc,--wrap=malloc,--wrap=free
