libcompiler_a_SOURCES += \
	lib/kernel/problem.c lib/kernel/problem.h \
	lib/kernel/attention/configs.c lib/kernel/attention/configs.h \
	lib/kernel/attention/form.c \
	lib/kernel/attention/layout.c lib/kernel/attention/layout.h \
	lib/kernel/attention/mask.c lib/kernel/attention/mask.h \
	lib/kernel/attention/match.c lib/kernel/attention/match.h \
	lib/kernel/attention/memory.c \
	lib/kernel/attention/openings.c lib/kernel/attention/openings.h \
	lib/kernel/attention/scale.c lib/kernel/attention/scale.h \
	lib/kernel/attention/schedule.c \
	lib/kernel/attention/staged.c lib/kernel/attention/staged.h \
	lib/kernel/choose.c lib/kernel/choose.h \
	lib/kernel/config.c lib/kernel/config.h \
	lib/kernel/direct/configs.c \
	lib/kernel/direct/layout.c lib/kernel/direct/layout.h \
	lib/kernel/direct/match.c lib/kernel/direct/match.h \
	lib/kernel/fft/layout.c lib/kernel/fft/layout.h \
	lib/kernel/fft/match.c \
	lib/kernel/gemm/configs.c lib/kernel/gemm/configs.h \
	lib/kernel/gemm/draft.c lib/kernel/gemm/draft.h \
	lib/kernel/gemm/tiles.c lib/kernel/gemm/tiles.h \
	lib/kernel/gemm/layout.c lib/kernel/gemm/layout.h \
	lib/kernel/gemm/phases.c lib/kernel/gemm/phases.h \
	lib/kernel/gemm/resident.c lib/kernel/gemm/resident.h \
	lib/kernel/gemm/splits.c lib/kernel/gemm/splits.h \
	lib/kernel/gemm/taps.c lib/kernel/gemm/taps.h \
	lib/kernel/gemm/turns.c \
	lib/kernel/gemm/match.c lib/kernel/gemm/match.h \
	lib/kernel/kernel.h \
	lib/kernel/kind.c lib/kernel/kind.h \
	lib/kernel/layout.c lib/kernel/layout.h \
	lib/kernel/lines/layout.c lib/kernel/lines/layout.h \
	lib/kernel/lines/match.c lib/kernel/lines/match.h \
	lib/kernel/live.c lib/kernel/live.h \
	lib/kernel/loop/layout.c lib/kernel/loop/layout.h \
	lib/kernel/loop/match.c \
	lib/kernel/lu/layout.c lib/kernel/lu/layout.h \
	lib/kernel/lu/match.c \
	lib/kernel/matrix/bands.c lib/kernel/matrix/bands.h \
	lib/kernel/matrix/engine.c lib/kernel/matrix/engine.h \
	lib/kernel/matrix/gathered.c lib/kernel/matrix/gathered.h \
	lib/kernel/matrix/im2col.c lib/kernel/matrix/im2col.h \
	lib/kernel/matrix/copy_warps.c lib/kernel/matrix/copy_warps.h \
	lib/kernel/matrix/scaled.c lib/kernel/matrix/scaled.h \
	lib/kernel/matrix/tma.c lib/kernel/matrix/tma.h \
	lib/kernel/matrix/line_reduces.c lib/kernel/matrix/line_reduces.h \
	lib/kernel/matrix/operand.c lib/kernel/matrix/operand.h \
	lib/kernel/matrix/order.h \
	lib/kernel/matrix/outputs.c lib/kernel/matrix/outputs.h \
	lib/kernel/matrix/pipeline.c lib/kernel/matrix/pipeline.h \
	lib/kernel/matrix/raw.c lib/kernel/matrix/raw.h \
	lib/kernel/matrix/runs.c lib/kernel/matrix/runs.h \
	lib/kernel/matrix/work.c lib/kernel/matrix/work.h \
	lib/kernel/pairs/formula.c lib/kernel/pairs/formula.h \
	lib/kernel/pairs/layout.c lib/kernel/pairs/layout.h \
	lib/kernel/pairs/match.c lib/kernel/pairs/match.h \
	lib/kernel/prologue.c lib/kernel/prologue.h \
	lib/kernel/radix/layout.c lib/kernel/radix/layout.h \
	lib/kernel/radix/match.c \
	lib/kernel/row/configs.c \
	lib/kernel/row/layout.c lib/kernel/row/layout.h \
	lib/kernel/row/local.c \
	lib/kernel/row/match.c lib/kernel/row/match.h \
	lib/kernel/row/partners.c lib/kernel/row/partners.h \
	lib/kernel/row/streamed.c \
	lib/kernel/scan/layout.c lib/kernel/scan/layout.h \
	lib/kernel/scan/match.c \
	lib/kernel/slices/box.c \
	lib/kernel/slices/region.c \
	lib/kernel/slices/slices.h \
	lib/kernel/slices/trace.c \
	lib/kernel/sort/layout.c lib/kernel/sort/layout.h \
	lib/kernel/sort/match.c \
	lib/kernel/registers.c lib/kernel/registers.h \
	lib/kernel/stencil/layout.c lib/kernel/stencil/layout.h \
	lib/kernel/stencil/work.c lib/kernel/stencil/work.h \
	lib/kernel/stencil/match.c lib/kernel/stencil/match.h \
	lib/kernel/team.c lib/kernel/team.h \
	lib/kernel/trace.c lib/kernel/trace.h \
	lib/kernel/transpose/layout.c lib/kernel/transpose/layout.h \
	lib/kernel/transpose/match.c lib/kernel/transpose/match.h \
	lib/kernel/update/layout.c lib/kernel/update/layout.h \
	lib/kernel/update/match.c lib/kernel/update/match.h
