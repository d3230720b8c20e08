libcompiler_a_SOURCES += \
	lib/base/activity.c lib/base/activity.h \
	lib/base/arena.c lib/base/arena.h \
	lib/base/diagnostic.c lib/base/diagnostic.h \
	lib/base/heap.c lib/base/heap.h \
	lib/base/integer.h \
	lib/base/json.c lib/base/json.h \
	lib/base/map.c lib/base/map.h \
	lib/base/observer.c lib/base/observer.h \
	lib/base/pages.c lib/base/pages.h \
	lib/base/recovery.h \
	lib/base/source.c lib/base/source.h \
	lib/base/span.h \
	lib/base/text.c lib/base/text.h \
	lib/base/vector.c lib/base/vector.h
