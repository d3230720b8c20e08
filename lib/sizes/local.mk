libcompiler_a_SOURCES += \
	lib/sizes/formula.c lib/sizes/formula.h lib/sizes/range.c \
	lib/sizes/indexing.c \
	lib/sizes/movement.c \
	lib/sizes/padder.c lib/sizes/padder.h \
	lib/sizes/reductions.c \
	lib/sizes/reshape.c \
	lib/sizes/table.c lib/sizes/table.h \
	lib/sizes/windows.c
