libcompiler_a_SOURCES += \
	lib/expand/algebra/batch.c \
	lib/expand/algebra/block_jacobi.c \
	lib/expand/algebra/blocking.c \
	lib/expand/algebra/blocking.h \
	lib/expand/algebra/cholesky.c \
	lib/expand/algebra/cyclic_reduction.c \
	lib/expand/algebra/eigenvalues.c \
	lib/expand/algebra/householder.c \
	lib/expand/algebra/householder.h \
	lib/expand/algebra/jacobi.c \
	lib/expand/algebra/lu.c \
	lib/expand/algebra/matrix.c \
	lib/expand/algebra/matrix.h \
	lib/expand/algebra/qr.c \
	lib/expand/algebra/quadrants.c \
	lib/expand/algebra/rotations.c \
	lib/expand/algebra/rotations.h \
	lib/expand/algebra/routines.h \
	lib/expand/algebra/schur.c \
	lib/expand/algebra/schur.h \
	lib/expand/algebra/triangular.c \
	lib/expand/algebra/tridiagonal.c \
	lib/expand/batch_norm.c \
	lib/expand/fft.c \
	lib/expand/linear_algebra.c lib/expand/linear_algebra.h \
	lib/expand/operations.c lib/expand/operations.h \
	lib/expand/ragged_dot.c lib/expand/routing.c \
	lib/expand/random.c \
	lib/expand/random.h \
	lib/expand/rules.h \
	lib/expand/scan.c \
	lib/expand/scatter.c \
	lib/expand/select_and_scatter.c \
	lib/expand/sort.c lib/expand/sort_keys.c lib/expand/sort_keys.h \
	lib/expand/sort_shortcut.c lib/expand/sorted_region.c lib/expand/sorted_region.h \
	lib/expand/vocabulary.c lib/expand/vocabulary.h
