# The commands and the tests link libruntime, and so may call what the installed library hides.
noinst_LTLIBRARIES += libruntime.la
libruntime_la_SOURCES = \
	lib/runtime/abi.h \
	lib/runtime/arguments.c \
	lib/runtime/checkpoint/checkpoint.c lib/runtime/checkpoint/checkpoint.h \
	lib/runtime/checkpoint/elements.c lib/runtime/checkpoint/elements.h \
	lib/runtime/checkpoint/files.c lib/runtime/checkpoint/files.h \
	lib/runtime/checkpoint/json.c lib/runtime/checkpoint/json.h \
	lib/runtime/checkpoint/paths.c \
	lib/runtime/checkpoint/safetensors.c \
	lib/runtime/checkpoint/tensor.c \
	lib/runtime/collectives.c \
	lib/runtime/communicators.c lib/runtime/communicators.h \
	lib/runtime/driver_api.h \
	lib/runtime/error.c lib/runtime/error.h \
	lib/runtime/gpu.c lib/runtime/gpu.h \
	lib/runtime/graph.c lib/runtime/graph.h lib/runtime/graph_api.h \
	lib/runtime/graph_deciders.c lib/runtime/graph_nodes.c lib/runtime/graph_nodes.h \
	lib/runtime/handshake.c lib/runtime/handshake.h \
	lib/runtime/instance.h \
	lib/runtime/load.c \
	lib/runtime/memory.c \
	lib/runtime/nccl.c lib/runtime/nccl.h lib/runtime/nccl_api.h \
	lib/runtime/order.c lib/runtime/order.h \
	lib/runtime/parameters.c \
	lib/runtime/prepare.c lib/runtime/prepare.h \
	lib/runtime/run.c \
	lib/runtime/runner.c \
	lib/runtime/shards.c \
	lib/runtime/sizes.c \
	lib/runtime/traps.c \
	lib/runtime/upload.c lib/runtime/upload.h \
	lib/runtime/weights.c lib/runtime/weights.h
libruntime_la_LIBADD = $(DL_LIBS)

lib_LTLIBRARIES += libhlo2ptx-rt.la
libhlo2ptx_rt_la_SOURCES =
libhlo2ptx_rt_la_LIBADD = libruntime.la
# The soname has the ABI's version, so an installed application keeps the runtime that it needs.
ABI_VERSION = $$(sed -n 's/^.define HLO2PTX_ABI_VERSION //p' $(srcdir)/lib/include/hlo2ptx/runtime.h)
libhlo2ptx_rt_la_LDFLAGS = -version-info $(ABI_VERSION) -no-undefined
pkginclude_HEADERS += lib/include/hlo2ptx/runtime.h

# These are written as they are installed, so that they follow `make install prefix=...`.
cmakedir = $(libdir)/cmake/hlo2ptx
EXTRA_DIST += lib/runtime/hlo2ptx-rt.pc.in lib/runtime/cmake/hlo2ptx-config.cmake.in \
	lib/runtime/cmake/hlo2ptx-config-version.cmake.in
PKG_CONFIG_FILE = '$(DESTDIR)$(pkgconfigdir)/hlo2ptx-rt.pc'
CMAKE_FILE = '$(DESTDIR)$(cmakedir)/hlo2ptx-config.cmake'
CMAKE_VERSION_FILE = '$(DESTDIR)$(cmakedir)/hlo2ptx-config-version.cmake'
FILL_IN = sed -e 's|[@]bindir@|$(bindir)|' -e 's|[@]libdir@|$(libdir)|' \
	-e 's|[@]includedir@|$(includedir)|' -e 's|[@]cmakedir@|$(cmakedir)|' \
	-e 's|[@]VERSION@|$(VERSION)|' -e 's|[@]DL_LIBS@|$(DL_LIBS)|'

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(pkgconfigdir)' '$(DESTDIR)$(cmakedir)'
	$(FILL_IN) $(srcdir)/lib/runtime/hlo2ptx-rt.pc.in >$(PKG_CONFIG_FILE)
	$(FILL_IN) $(srcdir)/lib/runtime/cmake/hlo2ptx-config.cmake.in >$(CMAKE_FILE)
	$(FILL_IN) $(srcdir)/lib/runtime/cmake/hlo2ptx-config-version.cmake.in >$(CMAKE_VERSION_FILE)
	chmod 644 $(PKG_CONFIG_FILE) $(CMAKE_FILE) $(CMAKE_VERSION_FILE)

uninstall-local:
	rm -f $(PKG_CONFIG_FILE) $(CMAKE_FILE) $(CMAKE_VERSION_FILE)
