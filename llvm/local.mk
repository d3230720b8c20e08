libbackend_a_SOURCES += llvm/ir.c llvm/ir.h llvm/formula.h llvm/gpu.c llvm/gpu.h \
	llvm/nvptx.c llvm/nvptx.h llvm/scalar.c llvm/scalar.h llvm/convert.c \
	llvm/encoding.c llvm/encoding.h llvm/narrow.c llvm/narrow.h \
	llvm/elementary.c llvm/elementary.h llvm/polynomials.h \
	llvm/math_library.c llvm/math_library.h llvm/batch.c llvm/batch.h
EXTRA_DIST += tools/fit-polynomials
nobase_dist_doc_DATA += llvm/LICENSE.libclc

# The functions that scalar.c names, in f32 and f64, are cut out of libclc and embedded.
LIBCLC_UNARY = acos acosh asin asinh atanh cbrt cos cosh erf exp exp2 expm1 log log1p log2 rsqrt \
	sin sinh tan tanh
LIBCLC_BINARY = atan2 fmod pow
CLEANFILES += llvm/libclc.bc llvm/libclc.inc

llvm/libclc.bc: $(LIBCLC) $(srcdir)/llvm/local.mk
	$(AM_V_GEN)$(MKDIR_P) llvm && kept= && \
	for name in $(LIBCLC_UNARY); do kept="$$kept,_Z$${#name}$$name[fd]"; done && \
	for name in $(LIBCLC_BINARY); do kept="$$kept,_Z$${#name}$$name[fd][fd]"; done && \
	$(LLVM_BINDIR)/opt -passes=internalize,globaldce -internalize-public-api-list="$${kept#,}" \
		$(LIBCLC) -o $@

llvm/libclc.inc: llvm/libclc.bc
	$(AM_V_GEN)od -An -v -tu1 llvm/libclc.bc | sed 's/[0-9][0-9]*/&,/g' >$@.new && mv $@.new $@

llvm/math_library.$(OBJEXT): llvm/libclc.inc

libbackend_a_SOURCES += llvm/kernels.c llvm/kernels.h \
	llvm/assembly.c llvm/assembly.h \
	llvm/tcgen05.c llvm/tcgen05.h \
	llvm/pair.c llvm/pair.h llvm/sync.c llvm/sync.h llvm/tensor.c llvm/tensor.h \
	llvm/element/ahead.c llvm/element/ahead.h \
	llvm/element/element.c llvm/element/element.h llvm/element/index.c \
	llvm/element/live_axis.c llvm/element/live_axis.h \
	llvm/element/needed.c llvm/element/needed.h \
	llvm/element/reduction.c llvm/element/reduction.h llvm/element/scope.c

include llvm/kernels/local.mk
