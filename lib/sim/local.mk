lib_LTLIBRARIES += libhlo2ptx-sim.la
pkginclude_HEADERS += lib/include/hlo2ptx/sim.h

# The first three flags let loops over lanes become vector code; none changes a result. The tables
# of forms leave out the fields that they do not need.
libhlo2ptx_sim_la_CFLAGS = $(AM_CFLAGS) -fopenmp-simd -fno-math-errno -fno-trapping-math \
	-fvisibility=hidden -Wno-missing-field-initializers
libhlo2ptx_sim_la_LDFLAGS = -shared -avoid-version -no-undefined -Wl,-Bsymbolic
libhlo2ptx_sim_la_LIBADD = -lm
libhlo2ptx_sim_la_SOURCES = \
	lib/sim/access.c lib/sim/access.h \
	lib/sim/allocation.c lib/sim/allocation.h \
	lib/sim/api.h \
	lib/sim/api_graph.h \
	lib/sim/api_nccl.h \
	lib/sim/approximate.c \
	lib/sim/arrival.c lib/sim/arrival.h \
	lib/sim/atomic.c lib/sim/atomic.h \
	lib/sim/barrier.c \
	lib/sim/bits.c \
	lib/sim/body.c \
	lib/sim/built_in.c \
	lib/sim/bulk.c \
	lib/sim/cluster.c \
	lib/sim/collective.c \
	lib/sim/compare.c \
	lib/sim/control.c \
	lib/sim/convert.c \
	lib/sim/copy.c \
	lib/sim/counters.c lib/sim/counters.h \
	lib/sim/driver.c lib/sim/driver.h \
	lib/sim/driver_event.c \
	lib/sim/driver_launch.c \
	lib/sim/driver_memory.c \
	lib/sim/driver_module.c \
	lib/sim/driver_stream.c \
	lib/sim/executable.c \
	lib/sim/float.c \
	lib/sim/forms.c lib/sim/forms.h \
	lib/sim/global.c \
	lib/sim/graph.c lib/sim/graph.h \
	lib/sim/handle.c lib/sim/handle.h \
	lib/sim/injection.c \
	lib/sim/integer.c \
	lib/sim/lanes.h \
	lib/sim/launch.c \
	lib/sim/lexer.c \
	lib/sim/load_store.c \
	lib/sim/machine.h \
	lib/sim/matrix.c \
	lib/sim/mbarrier.c lib/sim/mbarrier.h \
	lib/sim/module.c \
	lib/sim/move.c \
	lib/sim/narrow.c lib/sim/narrow.h \
	lib/sim/nccl.h lib/sim/nccl_board.c lib/sim/nccl_communicator.c lib/sim/nccl_group.c \
	lib/sim/nccl_reduce.c \
	lib/sim/operands.c \
	lib/sim/order.c lib/sim/order.h \
	lib/sim/pool.c lib/sim/pool.h \
	lib/sim/predict/bound.h \
	lib/sim/predict/clock.c lib/sim/predict/clock.h \
	lib/sim/predict/estimate.c lib/sim/predict/estimate.h \
	lib/sim/predict/footprint.c lib/sim/predict/footprint.h \
	lib/sim/predict/machines.c lib/sim/predict/machines.h \
	lib/sim/predict/made_up.c lib/sim/predict/made_up.h \
	lib/sim/predict/predict.c lib/sim/predict/predict.h \
	lib/sim/predict/probes.c lib/sim/predict/probes.h \
	lib/sim/predict/replay.c lib/sim/predict/replay.h lib/sim/predict/replayer.h \
	lib/sim/predict/sample.h \
	lib/sim/predict/sampling.c lib/sim/predict/sampling.h \
	lib/sim/predict/sass.c lib/sim/predict/sass.h \
	lib/sim/predict/signals.c lib/sim/predict/signals.h \
	lib/sim/predict/toolkit.c lib/sim/predict/toolkit.h \
	lib/sim/predict/trace.c lib/sim/predict/trace.h \
	lib/sim/predict/units.c \
	lib/sim/predict/walk.c lib/sim/predict/walk.h \
	lib/sim/predict/waves.c lib/sim/predict/waves.h \
	lib/sim/program.h \
	lib/sim/rank.c \
	lib/sim/reader.h \
	lib/sim/registers.c \
	lib/sim/schedule.c \
	lib/sim/settings.c lib/sim/settings.h \
	lib/sim/shared.c lib/sim/shared.h \
	lib/sim/shared_matrix.c lib/sim/shared_matrix.h \
	lib/sim/stream.h \
	lib/sim/task.h \
	lib/sim/tensor_core.c \
	lib/sim/tensor_map.c lib/sim/tensor_map.h \
	lib/sim/tensor_memory.c lib/sim/tensor_memory.h \
	lib/sim/tile.c lib/sim/tile.h \
	lib/sim/traffic.c lib/sim/traffic.h \
	lib/sim/transfer.c lib/sim/transfer.h \
	lib/sim/warp.c \
	lib/sim/warpgroup.c \
	lib/sim/wmma.c
