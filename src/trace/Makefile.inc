noinst_HEADERS += src/trace/scope.h src/trace/settings.def
dist_doc_DATA += docs/tracing.md

if WITH_TRACE
libengine_la_SOURCES += \
	src/trace/accounts.c \
	src/trace/accounts.h \
	src/trace/allocations.c \
	src/trace/allocations.h \
	src/trace/buffers.c \
	src/trace/buffers.h \
	src/trace/collector.c \
	src/trace/collector.h \
	src/trace/cupti_clock.c \
	src/trace/cupti_clock.h \
	src/trace/decode.c \
	src/trace/decode.h \
	src/trace/graph_transfers.c \
	src/trace/graph_transfers.h \
	src/trace/listener.c \
	src/trace/listener.h \
	src/trace/modes.c \
	src/trace/modes.h \
	src/trace/nvtx.c \
	src/trace/nvtx.h \
	src/trace/nvtx_payloads.c \
	src/trace/nvtx_payloads.h \
	src/trace/origins.c \
	src/trace/origins.h \
	src/trace/paging.c \
	src/trace/paging.h \
	src/trace/parents.c \
	src/trace/parents.h \
	src/trace/ranges.c \
	src/trace/ranges.h \
	src/trace/settle.c \
	src/trace/settle.h \
	src/trace/stacks.c \
	src/trace/stacks.h \
	src/trace/symbols.c \
	src/trace/symbols.h \
	src/trace/timeline.c \
	src/trace/timeline.h \
	src/trace/tracing.c

libcudahook_la_SOURCES += src/trace/annotate.c
pkginclude_HEADERS = src/cudahook/annotate.h

bin_PROGRAMS += examples/cudahook-lanes-example
examples_cudahook_lanes_example_SOURCES = examples/lanes.cu
examples_cudahook_lanes_example_LDADD = libcudahook.la -L$(CUDA_LIBDIR) -lcudart_static -lstdc++ \
	-ldl -lrt
examples_cudahook_lanes_example_LDFLAGS = -Wl,-rpath,'$$ORIGIN/../lib'

include src/trace/tests.inc
else
libengine_la_SOURCES += src/engine/no_tracing.c
endif
