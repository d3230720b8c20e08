libcompiler_a_SOURCES += \
	lib/schedule/call.c lib/schedule/call.h \
	lib/schedule/dependences.c lib/schedule/dependences.h \
	lib/schedule/dependent_launch.c lib/schedule/dependent_launch.h \
	lib/schedule/estimate.c lib/schedule/estimate.h \
	lib/schedule/launch_times.c lib/schedule/launch_times.h \
	lib/schedule/explain.c lib/schedule/explain.h \
	lib/schedule/horizontal.c lib/schedule/horizontal.h \
	lib/schedule/kernels.c lib/schedule/kernels.h \
	lib/schedule/order.c lib/schedule/order.h \
	lib/schedule/origins.c lib/schedule/origins.h \
	lib/schedule/overlap.c lib/schedule/overlap.h \
	lib/schedule/persistent/barriers.c \
	lib/schedule/persistent/evict.c lib/schedule/persistent/evict.h \
	lib/schedule/persistent/explain.c lib/schedule/persistent/explain.h \
	lib/schedule/persistent/form.c \
	lib/schedule/persistent/former.h \
	lib/schedule/persistent/keep.c \
	lib/schedule/persistent/kernel.c lib/schedule/persistent/kernel.h \
	lib/schedule/persistent/launch.c \
	lib/schedule/persistent/prefetch.c \
	lib/schedule/persistent/spaces.c \
	lib/schedule/persistent/verifier.c lib/schedule/persistent/verifier.h \
	lib/schedule/placement.h \
	lib/schedule/plan.c lib/schedule/plan.h \
	lib/schedule/report.c lib/schedule/report.h \
	lib/schedule/signature.c lib/schedule/signature.h \
	lib/schedule/tasks/bodies.c \
	lib/schedule/tasks/form.c \
	lib/schedule/tasks/head_starts.c \
	lib/schedule/tasks/kernel.h \
	lib/schedule/tasks/launch.c \
	lib/schedule/tasks/pieces.c \
	lib/schedule/tasks/price.c \
	lib/schedule/tasks/starts.c \
	lib/schedule/tasks/table.c lib/schedule/tasks/table.h \
	lib/schedule/tasks/waits.c \
	lib/schedule/verifier.c lib/schedule/verifier.h \
	lib/schedule/workspace.c lib/schedule/workspace.h
