libcompiler_a_SOURCES += \
	lib/program/header.c lib/program/header.h \
	lib/program/image.c lib/program/image.h \
	lib/program/program.c lib/program/program.h \
	lib/program/sizing.c lib/program/sizing.h \
	lib/program/steps.c lib/program/steps.h \
	lib/program/symbols.c lib/program/symbols.h \
	lib/program/tables.c lib/program/tables.h
