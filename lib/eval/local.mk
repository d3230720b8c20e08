libcompiler_a_SOURCES += \
	lib/eval/batch_norm.c \
	lib/eval/complex.c \
	lib/eval/contraction.c \
	lib/eval/element.c lib/eval/element.h \
	lib/eval/elementwise.c \
	lib/eval/evaluator.c lib/eval/evaluator.h \
	lib/eval/eliminate.c \
	lib/eval/fft.c \
	lib/eval/function.c lib/eval/function.h \
	lib/eval/indexing.c \
	lib/eval/jacobi.c \
	lib/eval/linear_algebra.c \
	lib/eval/matrix.c lib/eval/matrix.h \
	lib/eval/movement.c \
	lib/eval/operation.h \
	lib/eval/random.c \
	lib/eval/ranks.c lib/eval/ranks.h \
	lib/eval/reduction.c \
	lib/eval/scalar.c \
	lib/eval/schur.c \
	lib/eval/sort.c \
	lib/eval/value.c lib/eval/value.h \
	lib/eval/view.c lib/eval/view.h
