libcompiler_a_SOURCES += \
	lib/target/device.c lib/target/device.h \
	lib/target/machine.c lib/target/machine.h \
	lib/target/scope.c lib/target/scope.h
