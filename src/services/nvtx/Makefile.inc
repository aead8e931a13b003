noinst_HEADERS += src/services/nvtx/nvtx.h

if WITH_TRACE
libcore_la_SOURCES += \
	src/services/nvtx/nvtx.c \
	src/services/nvtx/operators.c \
	src/services/nvtx/operators.h \
	src/services/nvtx/payloads.c \
	src/services/nvtx/payloads.h
libcudahook_la_SOURCES += src/services/nvtx/annotate.c
endif
