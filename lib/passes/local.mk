libcompiler_a_SOURCES += \
	lib/passes/application_calls.c \
	lib/passes/bits.c lib/passes/bits.h \
	lib/passes/complex.c \
	lib/passes/complex_formulas.c lib/passes/complex_formulas.h \
	lib/passes/control.c \
	lib/passes/convolution/arrangement.c lib/passes/convolution/arrangement.h \
	lib/passes/convolution/features.c lib/passes/convolution/layout.c \
	lib/passes/convolution/forms.c lib/passes/convolution/forms.h \
	lib/passes/convolution/gradients.c \
	lib/passes/convolution/groups.c lib/passes/convolution/phases.c \
	lib/passes/convolution/unfolded.c \
	lib/passes/convolution/parts.c lib/passes/convolution/parts.h \
	lib/passes/copy.c lib/passes/copy.h \
	lib/passes/core.c \
	lib/passes/count_trips.c \
	lib/passes/cse.c \
	lib/passes/dce.c \
	lib/passes/decompose.c \
	lib/passes/domains.c \
	lib/passes/empty.c \
	lib/passes/erfc.c \
	lib/passes/mirrors.c \
	lib/passes/packed.c \
	lib/passes/fills.c \
	lib/passes/flatten.c \
	lib/passes/fold.c \
	lib/passes/hoist.c \
	lib/passes/inline.c \
	lib/passes/layouts.c \
	lib/passes/passes.h \
	lib/passes/refuse.c \
	lib/passes/rounding.c lib/passes/rounding.h \
	lib/passes/rules.h \
	lib/passes/rules_arithmetic.c \
	lib/passes/rules_reduce.c \
	lib/passes/rules_shape.c \
	lib/passes/rules_slice.c \
	lib/passes/signature.c lib/passes/signature.h \
	lib/passes/simplify.c \
	lib/passes/sizes/boundary.c lib/passes/sizes/needed.c lib/passes/sizes/sizes.h \
	lib/passes/sizes/terms.c lib/passes/sizes/terms.h \
	lib/passes/sizes/regions.c lib/passes/sizes/regions.h \
	lib/passes/barriers.c \
	lib/passes/batch_products.c lib/passes/scanned.c lib/passes/scanned.h lib/passes/stack.c \
	lib/passes/state.c lib/passes/state.h \
	lib/passes/support.c lib/passes/support.h \
	lib/passes/loops/axis.c lib/passes/loops/axis.h \
	lib/passes/loops/counters.c \
	lib/passes/loops/cut.c lib/passes/loops/cut.h \
	lib/passes/loops/ensembles.c lib/passes/loops/stacked_update.c lib/passes/loops/rewrites.h \
	lib/passes/loops/freezing.c lib/passes/loops/freezing.h \
	lib/passes/loops/neighbours.c lib/passes/loops/neighbours.h \
	lib/passes/loops/region.c lib/passes/loops/region.h \
	lib/passes/loops/ties.c lib/passes/loops/ties.h \
	lib/passes/loops/log_products.c \
	lib/passes/loops/map.c lib/passes/loops/map.h \
	lib/passes/unmark.c \
	lib/passes/tuples.c \
	lib/passes/traps.c \
	lib/passes/trip_count.c lib/passes/trip_count.h
