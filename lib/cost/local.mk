libcompiler_a_SOURCES += \
	lib/cost/cost.c lib/cost/cost.h
