libcompiler_a_SOURCES += \
	lib/target/target.c lib/target/target.h \
	lib/target/machine.c lib/target/machine.h \
	lib/target/scope.c lib/target/scope.h
