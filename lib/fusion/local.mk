libcompiler_a_SOURCES += \
	lib/fusion/attention/ceiling.c lib/fusion/attention/ceiling.h \
	lib/fusion/attention/columns.c lib/fusion/attention/columns.h \
	lib/fusion/attention/commit.c lib/fusion/attention/commit.h \
	lib/fusion/attention/find.c \
	lib/fusion/attention/interval.c lib/fusion/attention/interval.h \
	lib/fusion/attention/rebuild.c lib/fusion/attention/rebuild.h \
	lib/fusion/attention/region.c lib/fusion/attention/region.h \
	lib/fusion/attention/sweep.c lib/fusion/attention/sweep.h \
	lib/fusion/attention/view.c lib/fusion/attention/view.h \
	lib/fusion/attention/weights.c lib/fusion/attention/weights.h \
	lib/fusion/double_buffer.c \
	lib/fusion/fusible.c lib/fusion/fusible.h \
	lib/fusion/fusion.h \
	lib/fusion/instruction_fusion.c \
	lib/fusion/matrix/block_scales.c \
	lib/fusion/matrix/dequantise.c lib/fusion/matrix/dequantise.h \
	lib/fusion/matrix/fields.c lib/fusion/matrix/fields.h \
	lib/fusion/matrix/mixtures.c lib/fusion/matrix/norm.c lib/fusion/matrix/vectors.c \
	lib/fusion/matrix/packed.c \
	lib/fusion/matrix/powers.c \
	lib/fusion/matrix/precision.c \
	lib/fusion/matrix/reduces.c \
	lib/fusion/matrix/shaping.c \
	lib/fusion/matrix/statistics.c lib/fusion/matrix/statistics.h \
	lib/fusion/matrix/thin.c lib/fusion/matrix/thin.h \
	lib/fusion/merge.c lib/fusion/merge.h \
	lib/fusion/merger.c \
	lib/fusion/multi_output.c \
	lib/fusion/queue.h \
	lib/fusion/pairwise.c \
	lib/fusion/queue_post_order.c \
	lib/fusion/queue_priority.c \
	lib/fusion/rules.c \
	lib/fusion/seed.c \
	lib/fusion/shaping.c \
	lib/fusion/shaping/counters.c \
	lib/fusion/shaping/kept.c \
	lib/fusion/shaping/moments.c \
	lib/fusion/shaping/pieces.c \
	lib/fusion/shaping/prologue.c \
	lib/fusion/shaping/quotients.c \
	lib/fusion/shaping/rules.h \
	lib/fusion/shaping/runs.c \
	lib/fusion/shaping/transposes.c \
	lib/fusion/shaping/scatter.c \
	lib/fusion/strips.c lib/fusion/strips.h \
	lib/fusion/structure.c lib/fusion/structure.h
