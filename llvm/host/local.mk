libbackend_a_SOURCES += \
	llvm/host/globals.c llvm/host/globals.h \
	llvm/host/object.c llvm/host/object.h \
	llvm/host/weights.c llvm/host/weights.h
