libbackend_a_SOURCES += \
	lib/tune/operands.c lib/tune/operands.h \
	lib/tune/trial.c lib/tune/trial.h \
	lib/tune/tune.c lib/tune/tune.h
