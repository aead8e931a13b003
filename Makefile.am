# One Makefile for the whole tree. Each directory adds to these lists in its Makefile.inc.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir)/utils -I$(srcdir)/tests $(PART_CPPFLAGS) \
	-DCH_VERSION='"$(PACKAGE_VERSION)"' -DCH_CUPTI_LIBDIR='"$(CUPTI_LIBDIR)"' \
	-isystem $(srcdir)/src/vendor/compat $(CUDA_CPPFLAGS) $(PAPI_CPPFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden $(WARNING_CFLAGS)
DEFS =

bin_PROGRAMS =
dist_bin_SCRIPTS =
include_HEADERS =
noinst_HEADERS =
dist_doc_DATA = LICENSE
dist_man_MANS =
CLEANFILES =
EXTRA_DIST = quickstart build-aux/quickstart build-aux/count-results build-aux/embed \
	src/libcudahook.map
AM_DISTCHECK_CONFIGURE_FLAGS = --with-cuda=$(CUDA_ROOT) CFLAGS=-O0

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = cudahook.pc

# The whole library. The command and the tests link it statically, and so see its ch_* functions.
noinst_LTLIBRARIES = libcore.la
libcore_la_SOURCES =
nodist_libcore_la_SOURCES =
libcore_la_LIBADD = -ldl -lm
LDADD = libread.la libcore.la

# nodelete: CUPTI keeps our callbacks for the life of the process.
lib_LTLIBRARIES = libcudahook.la
libcudahook_la_SOURCES =
libcudahook_la_LIBADD = libcore.la
libcudahook_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,nodelete -Wl,--as-needed \
	-Wl,--version-script=$(srcdir)/src/libcudahook.map
EXTRA_libcudahook_la_DEPENDENCIES = src/libcudahook.map

# The command. Each of its libraries uses only those that follow it.
bin_PROGRAMS += cudahook
COMMAND_LDADD = libwrite.la libanalyse.la $(LDADD)
cudahook_LDADD = $(COMMAND_LDADD)

# What `make bench` builds, and runs.
bench_programs =
bench_scripts =
.PHONY: bench bench-programs

include build-aux/cuda.inc
include tests/Makefile.inc

# In the order of their layers; see docs/architecture.md.
include src/base/Makefile.inc
include src/format/Makefile.inc
include src/vendor/Makefile.inc
include src/events/Makefile.inc
include src/hook/Makefile.inc
include src/memory/Makefile.inc
include src/context/Makefile.inc
include src/code/Makefile.inc
include src/work/Makefile.inc
include src/backup/Makefile.inc
include src/counters/Makefile.inc
include src/record/Makefile.inc
include src/engine/Makefile.inc
include src/methods/live/Makefile.inc
include src/methods/replay/Makefile.inc
include src/methods/sample/Makefile.inc
include src/methods/rotate/Makefile.inc
include src/services/lines/Makefile.inc
include src/services/nvtx/Makefile.inc
include src/services/sass/Makefile.inc
include src/services/timeline/Makefile.inc
include src/front/Makefile.inc
include src/front/run/Makefile.inc
include src/front/api/Makefile.inc

include tests/fake/Makefile.inc
include tests/install/Makefile.inc
include tests/unit/Makefile.inc
if WITH_PAPI
include examples/Makefile.inc
include tests/bench/Makefile.inc
include tests/gpu/Makefile.inc
include tests/papi/Makefile.inc
include tests/site/Makefile.inc
endif

include docs/Makefile.inc
include utils/Makefile.inc
include utils/read/Makefile.inc
include utils/analyse/Makefile.inc
include utils/write/Makefile.inc
include utils/commands/Makefile.inc
include python/Makefile.inc
