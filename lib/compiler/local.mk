libbackend_a_SOURCES += lib/compiler/compile.c lib/compiler/compile.h
libcompiler_a_SOURCES += \
	lib/compiler/aliases.c lib/compiler/aliases.h \
	lib/compiler/cubin.c lib/compiler/cubin.h \
	lib/compiler/dump.c lib/compiler/dump.h \
	lib/compiler/safetensors.c lib/compiler/safetensors.h \
	lib/compiler/weights.c lib/compiler/weights.h \
	lib/compiler/loop_trials.c \
	lib/compiler/pipeline.c lib/compiler/pipeline.h \
	lib/compiler/runner.c lib/compiler/runner.h
