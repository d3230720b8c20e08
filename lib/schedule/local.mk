libcompiler_a_SOURCES += \
	lib/schedule/call.c lib/schedule/call.h \
	lib/schedule/early.c lib/schedule/early.h \
	lib/schedule/explain.c lib/schedule/explain.h \
	lib/schedule/kernels.c lib/schedule/kernels.h \
	lib/schedule/order.c lib/schedule/order.h \
	lib/schedule/origins.c lib/schedule/origins.h \
	lib/schedule/overlap.c lib/schedule/overlap.h \
	lib/schedule/plan.c lib/schedule/plan.h \
	lib/schedule/report.c lib/schedule/report.h \
	lib/schedule/resident.c lib/schedule/resident.h \
	lib/schedule/resident_kind.c \
	lib/schedule/resident_layout.c \
	lib/schedule/side_by_side.c lib/schedule/side_by_side.h \
	lib/schedule/signature.c lib/schedule/signature.h \
	lib/schedule/verifier.c lib/schedule/verifier.h \
	lib/schedule/workspace.c lib/schedule/workspace.h
