noinst_HEADERS += src/services/timeline/service.h
dist_doc_DATA += docs/tracing.md

if WITH_TRACE
libcore_la_SOURCES += \
	src/services/timeline/accounts.c \
	src/services/timeline/accounts.h \
	src/services/timeline/buffers.c \
	src/services/timeline/buffers.h \
	src/services/timeline/collector.c \
	src/services/timeline/collector.h \
	src/services/timeline/cupti_clock.c \
	src/services/timeline/cupti_clock.h \
	src/services/timeline/decode.c \
	src/services/timeline/decode.h \
	src/services/timeline/graph_transfers.c \
	src/services/timeline/graph_transfers.h \
	src/services/timeline/listener.c \
	src/services/timeline/listener.h \
	src/services/timeline/modes.c \
	src/services/timeline/modes.h \
	src/services/timeline/origins.c \
	src/services/timeline/origins.h \
	src/services/timeline/paging.c \
	src/services/timeline/paging.h \
	src/services/timeline/settle.c \
	src/services/timeline/settle.h \
	src/services/timeline/stacks.c \
	src/services/timeline/stacks.h \
	src/services/timeline/symbols.c \
	src/services/timeline/symbols.h \
	src/services/timeline/service.c

pkginclude_HEADERS = src/cudahook/annotate.h

bin_PROGRAMS += examples/cudahook-lanes-example
examples_cudahook_lanes_example_SOURCES = examples/lanes.cu
examples_cudahook_lanes_example_LDADD = libcudahook.la -L$(CUDA_LIBDIR) -lcudart_static -lstdc++ \
	-ldl -lrt
examples_cudahook_lanes_example_LDFLAGS = -Wl,-rpath,'$$ORIGIN/../lib'

include src/services/timeline/tests.inc
endif
