check_PROGRAMS += tests/kernels/run
TESTS += tests/kernels/run
tests_kernels_run_SOURCES = $(TEST_MAIN) $(TEST_HLO) $(TEST_EXECUTE) \
	tests/kernels/lines.h tests/kernels/fft.c tests/kernels/scan.c tests/kernels/sort.c \
	tests/kernels/sampling.c \
	tests/kernels/bands.c \
	tests/kernels/blackwell.c \
	tests/kernels/convolution.c \
	tests/kernels/convolution_gradients.c \
	tests/kernels/convolution_sketch.c tests/kernels/convolution_sketch.h \
	tests/kernels/direct.c \
	tests/kernels/few_rows.c tests/kernels/heads.c tests/kernels/mixtures.c \
	tests/kernels/norms.c \
	tests/kernels/copy_warps.c \
	tests/kernels/loop.c \
	tests/kernels/attention.c tests/kernels/attention_cudnn.c \
	tests/kernels/attention_examples.c tests/kernels/attention_examples.h \
	tests/kernels/attention_gradients.c tests/kernels/attention_masks.c \
	tests/kernels/matrix.c tests/kernels/matrix_packed.c tests/kernels/matrix_sweep.c \
	tests/kernels/matrix_precision.c tests/kernels/matrix_raw.c tests/kernels/matrix_runs.c \
	tests/kernels/drawing.h tests/kernels/matrix_fields.c tests/kernels/matrix_scales.c \
	tests/kernels/lu.c \
	tests/kernels/pairs.c \
	tests/kernels/pairwise.c \
	tests/kernels/row.c \
	tests/kernels/stencil.c \
	tests/kernels/sweep.c \
	tests/kernels/transpose.c \
	tests/kernels/update.c
tests_kernels_run_LDADD = $(TOOL_LIBS) $(CHECK_LIBS)
