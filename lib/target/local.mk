libcompiler_a_SOURCES += \
	lib/target/device.c lib/target/device.h
