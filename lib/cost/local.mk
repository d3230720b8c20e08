libcompiler_a_SOURCES += \
	lib/cost/cache.c lib/cost/cache.h \
	lib/cost/cost.c lib/cost/cost.h \
	lib/cost/operations.c \
	lib/cost/persistent.c lib/cost/persistent.h \
	lib/cost/steps.c lib/cost/steps.h \
	lib/cost/tasks.c lib/cost/tasks.h
