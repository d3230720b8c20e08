libcompiler_a_SOURCES += \
	lib/run/check.c lib/run/check.h \
	lib/run/judge.c lib/run/judge.h \
	lib/run/loaded.c lib/run/loaded.h \
	lib/run/measure.c lib/run/measure.h \
	lib/run/prediction.c lib/run/prediction.h \
	lib/run/rank_threads.c lib/run/rank_threads.h \
	lib/run/reference.c lib/run/reference.h \
	lib/run/rerun.c lib/run/rerun.h \
	lib/run/shards.c lib/run/shards.h \
	lib/run/timeline.c lib/run/timeline.h \
	lib/run/unknown_control.c lib/run/unknown_control.h
