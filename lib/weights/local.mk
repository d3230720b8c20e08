libcompiler_a_SOURCES += \
	lib/weights/graph.c lib/weights/graph.h \
	lib/weights/groups.c lib/weights/layout.c lib/weights/layout.h \
	lib/weights/recipes.c lib/weights/recipes.h \
	lib/weights/regions.c lib/weights/regions.h \
	lib/weights/rewrites.c lib/weights/rewrites.h \
	lib/weights/split.c lib/weights/split.h
