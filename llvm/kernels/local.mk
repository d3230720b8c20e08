libbackend_a_SOURCES += \
	llvm/kernels/attention/batch_sum.c llvm/kernels/attention/batch_sum.h \
	llvm/kernels/attention/body.c \
	llvm/kernels/attention/column_product.c llvm/kernels/attention/column_product.h \
	llvm/kernels/attention/fragments.h \
	llvm/kernels/attention/issuer.c \
	llvm/kernels/attention/main_loop.c \
	llvm/kernels/attention/mask.c llvm/kernels/attention/mask.h \
	llvm/kernels/attention/outputs.c \
	llvm/kernels/attention/paired.c llvm/kernels/attention/paired.h \
	llvm/kernels/attention/quantised.c llvm/kernels/attention/quantised.h \
	llvm/kernels/attention/scores.c \
	llvm/kernels/attention/scores.h \
	llvm/kernels/attention/softmax.c llvm/kernels/attention/softmax.h \
	llvm/kernels/attention/split_kv.c \
	llvm/kernels/attention/staged.c llvm/kernels/attention/staged.h \
	llvm/kernels/attention/tile.h \
	llvm/kernels/attention/tiles.c llvm/kernels/attention/tiles.h \
	llvm/kernels/attention/turns.c llvm/kernels/attention/turns.h \
	llvm/kernels/direct/body.c llvm/kernels/direct/direct.h \
	llvm/kernels/direct/gradient.c llvm/kernels/direct/panels.c \
	llvm/kernels/early.c \
	llvm/kernels/entry.c \
	llvm/kernels/fft/body.c \
	llvm/kernels/fft/butterfly.c llvm/kernels/fft/butterfly.h \
	llvm/kernels/frame.c llvm/kernels/frame.h \
	llvm/kernels/gemm/body.c \
	llvm/kernels/gemm/early.c llvm/kernels/gemm/early.h \
	llvm/kernels/gemm/issuer.c llvm/kernels/gemm/issuer.h \
	llvm/kernels/gemm/live_turns.c llvm/kernels/gemm/live_turns.h \
	llvm/kernels/gemm/prefetch.c llvm/kernels/gemm/prefetch.h \
	llvm/kernels/gemm/resident.c llvm/kernels/gemm/resident.h \
	llvm/kernels/gemm/split_k.c llvm/kernels/gemm/split_k.h \
	llvm/kernels/gemm/steps.c llvm/kernels/gemm/steps.h \
	llvm/kernels/gemm/taps.c llvm/kernels/gemm/taps.h \
	llvm/kernels/lines.c llvm/kernels/lines.h \
	llvm/kernels/look_back.c llvm/kernels/look_back.h \
	llvm/kernels/loop/body.c \
	llvm/kernels/lu/body.c \
	llvm/kernels/matrix/bands.c \
	llvm/kernels/matrix/codes.c \
	llvm/kernels/matrix/epilogue.c llvm/kernels/matrix/epilogue.h \
	llvm/kernels/matrix/fragments.c \
	llvm/kernels/matrix/gathered.c \
	llvm/kernels/matrix/line_reduces.c llvm/kernels/matrix/line_reduces.h \
	llvm/kernels/matrix/live_tiles.c llvm/kernels/matrix/live_tiles.h \
	llvm/kernels/matrix/copy_warps.c \
	llvm/kernels/matrix/multiply.c llvm/kernels/matrix/multiply.h \
	llvm/kernels/matrix/warp_tile.c llvm/kernels/matrix/warp_tile.h \
	llvm/kernels/matrix/warpgroup.c llvm/kernels/matrix/warpgroup.h \
	llvm/kernels/matrix/panel.c llvm/kernels/matrix/panel.h \
	llvm/kernels/matrix/skewed.c llvm/kernels/matrix/writer.h \
	llvm/kernels/matrix/steps.c llvm/kernels/matrix/steps.h \
	llvm/kernels/matrix/pipeline.c llvm/kernels/matrix/pipeline.h \
	llvm/kernels/matrix/raw.c llvm/kernels/matrix/raw.h llvm/kernels/matrix/raw_parts.h \
	llvm/kernels/matrix/roles.c llvm/kernels/matrix/stages.h \
	llvm/kernels/matrix/runs.c llvm/kernels/matrix/runs.h \
	llvm/kernels/matrix/tensor_memory.c llvm/kernels/matrix/tensor_memory.h \
	llvm/kernels/pairs/body.c \
	llvm/kernels/persistent/body.c llvm/kernels/persistent/body.h \
	llvm/kernels/persistent/primitives.c llvm/kernels/persistent/primitives.h \
	llvm/kernels/prologue.c \
	llvm/kernels/radix/body.c \
	llvm/kernels/row/body.c \
	llvm/kernels/scan/body.c \
	llvm/kernels/sort/body.c \
	llvm/kernels/sort/network.c llvm/kernels/sort/network.h \
	llvm/kernels/sort/select.c llvm/kernels/sort/select.h \
	llvm/kernels/tasks/body.c llvm/kernels/tasks/body.h \
	llvm/kernels/tasks/counters.c \
	llvm/kernels/tasks/interpreter.h \
	llvm/kernels/tasks/loader.c \
	llvm/kernels/tasks/task.c \
	llvm/kernels/team.c llvm/kernels/team.h \
	llvm/kernels/stencil/body.c llvm/kernels/stencil/kept_lines.c \
	llvm/kernels/stencil/planes.c \
	llvm/kernels/stencil/stencil.h \
	llvm/kernels/transpose/body.c \
	llvm/kernels/turns.c \
	llvm/kernels/update/body.c
