libbackend_a_SOURCES += \
	lib/compiler/compile.c lib/compiler/compile.h \
	lib/compiler/one_fusion.c lib/compiler/one_fusion.h \
	lib/compiler/weight_names.c lib/compiler/weight_names.h \
	lib/compiler/weights.c lib/compiler/weights.h
libcompiler_a_SOURCES += \
	lib/compiler/tiers.c lib/compiler/tiers.h \
	lib/compiler/tuned.c lib/compiler/tuned.h \
	lib/compiler/tuning_file.c lib/compiler/tuning_file.h \
	lib/compiler/aliases.c lib/compiler/aliases.h \
	lib/compiler/convolution_trials.c \
	lib/compiler/cubin.c lib/compiler/cubin.h \
	lib/compiler/dump.c lib/compiler/dump.h \
	lib/compiler/loop_trials.c \
	lib/compiler/pipeline.c lib/compiler/pipeline.h \
	lib/compiler/runner.c lib/compiler/runner.h
