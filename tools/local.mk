# libtools is what the three commands share, and the end-to-end tests with them.
noinst_LIBRARIES += libtools.a
libtools_a_SOURCES = \
	tools/archive.c tools/archive.h \
	tools/command.c tools/command.h \
	tools/conversion.c tools/conversion.h \
	tools/device.c tools/device.h \
	tools/files.c tools/files.h \
	tools/inputs.c tools/inputs.h \
	tools/memory.c tools/memory.h \
	tools/npy.c tools/npy.h \
	tools/options.c tools/options.h \
	tools/overwrite.c tools/overwrite.h \
	tools/progress.c tools/progress.h \
	tools/settings.c tools/settings.h \
	tools/tuning.c tools/tuning.h \
	tools/zip.c tools/zip.h
TOOL_LIBS = libtools.a $(ZLIB_LIBS) $(BACKEND_LIBS)

EXTRA_DIST += tools/bench tools/fit-special-functions tools/quickstart
EXTRA_DIST += pyproject.toml tools/python

bin_PROGRAMS += hlo2ptx hlo2ptx-opt hlo2ptx-run
hlo2ptx_SOURCES = tools/hlo2ptx.c
hlo2ptx_LDADD = libtools.a libbackend.a $(COMPILER_LIBS) libruntime.la $(STATIC_LLVM_LIBS)
hlo2ptx_opt_SOURCES = tools/hlo2ptx-opt.c
hlo2ptx_opt_LDADD = libtools.a $(COMPILER_LIBS)
hlo2ptx_run_SOURCES = tools/hlo2ptx-run.c
hlo2ptx_run_LDADD = $(TOOL_LIBS)

# LLVM is most of the GPU kit and of the wheel, so in both the three commands are one program, which
# needs no library but the C library.
EXTRA_DIST += tools/combined.c
COMBINED_MAINS = tools/hlo2ptx.main.o tools/hlo2ptx-opt.main.o tools/hlo2ptx-run.main.o
CLEANFILES += hlo2ptx-combined $(COMBINED_MAINS)
$(COMBINED_MAINS): tools/%.main.o: tools/%.o
	$(AM_V_GEN)objcopy --redefine-sym main=$(subst -,_,$*)_main $< $@
hlo2ptx-combined: tools/combined.c $(COMBINED_MAINS) $(noinst_LIBRARIES) libruntime.la
	$(AM_V_CCLD)$(CC) $(CFLAGS) $(LDFLAGS) -s -pthread -Wl,--gc-sections -static-libgcc -o $@ \
		$< $(COMBINED_MAINS) libtools.a libbackend.a libcompiler.a .libs/libruntime.a \
		$$($(LLVM_CONFIG) --link-static --ldflags --libs nvptx x86 aarch64 passes linker \
			bitreader bitwriter irreader) \
		-Wl,-Bstatic -ljansson -lstdc++ -lz -lzstd -Wl,-Bdynamic -ldl -lm

EXTRA_DIST += tools/gpu-kit/calibrate tools/gpu-kit/compare-fixtures tools/gpu-kit/features \
	tools/gpu-kit/kernel-times tools/gpu-kit/modules.py tools/gpu-kit/pack \
	tools/gpu-kit/ratios tools/gpu-kit/run tools/gpu-kit/timed
CLEANFILES += hlo2ptx-gpu-kit.tar.xz
gpu-kit: hlo2ptx-combined $(bin_PROGRAMS) $(lib_LTLIBRARIES)
	$(AM_V_GEN)CC='$(CC)' CFLAGS='$(CFLAGS)' LDFLAGS='$(LDFLAGS)' \
		$(srcdir)/tools/gpu-kit/pack $(srcdir)
