check_LIBRARIES = tests/random/libgenerator.a
tests_random_libgenerator_a_SOURCES = $(TEST_WEIGHTS) \
	tests/random/accuracy/data.c tests/random/accuracy/data.h \
	tests/random/accuracy/gradient.c \
	tests/random/accuracy/judge.c tests/random/accuracy/judge.h \
	tests/random/accuracy/networks.c \
	tests/random/accuracy/programs.c tests/random/accuracy/programs.h \
	tests/random/accuracy/science.c \
	tests/random/accuracy/yardstick.c tests/random/accuracy/yardstick.h \
	tests/random/generator.c tests/random/generator.h \
	tests/random/sizes.c \
	tests/random/steps.h \
	tests/random/steps_algebra.c \
	tests/random/steps_attention.c \
	tests/random/steps_control.c \
	tests/random/steps_elementwise.c \
	tests/random/steps_lines.c \
	tests/random/steps_movement.c \
	tests/random/steps_product.c \
	tests/random/steps_reduction.c \
	tests/random/trial.c tests/random/trial.h \
	tests/random/values.c

check_PROGRAMS += tests/random/run tests/random/search
TESTS += tests/random/run
EXTRA_DIST += tests/random/fixtures
tests_random_run_SOURCES = $(TEST_MAIN) tests/random/seeded.c
tests_random_run_LDADD = tests/random/libgenerator.a $(TOOL_LIBS) $(CHECK_LIBS)
tests_random_search_SOURCES = tests/random/search.c
tests_random_search_LDADD = tests/random/libgenerator.a $(TOOL_LIBS)
