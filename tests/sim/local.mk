check_PROGRAMS += tests/sim/run
TESTS += tests/sim/run
tests_sim_run_CFLAGS = $(AM_CFLAGS) -Wno-missing-field-initializers
tests_sim_run_SOURCES = $(TEST_MAIN) \
	tests/sim/asynchronous_faults.c \
	tests/sim/copies.c \
	tests/sim/counters.c \
	tests/sim/device.c tests/sim/device.h \
	tests/sim/devices.c \
	tests/sim/driver.c \
	tests/sim/graphs.c \
	tests/sim/instructions.c \
	tests/sim/matrices.c \
	tests/sim/memory_faults.c \
	tests/sim/nccl.c \
	tests/sim/reader.c \
	tests/sim/streams.c \
	tests/sim/tensor_memory.c
tests_sim_run_LDADD = libhlo2ptx-sim.la $(CHECK_LIBS) -lm
tests_sim_run_LDFLAGS = -no-install
EXTRA_DIST += tests/fuzz/fuzz-ptx tests/fuzz/ptx.c \
	tests/sim/vectors/cutlass_kernels.cu tests/sim/vectors/make_vectors.py \
	tests/sim/vectors/sm_100a.tar.xz tests/sim/vectors/sm_120a.tar.xz \
	tests/sim/vectors/triton_kernels.py
