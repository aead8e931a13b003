libcore_la_SOURCES += \
	src/front/books.c \
	src/front/books.h \
	src/front/codes.c \
	src/front/codes.h \
	src/front/control.c \
	src/front/control.h \
	src/front/metering.c \
	src/front/metering.h \
	src/front/observer.c \
	src/front/observer.h \
	src/front/papi_entry.c \
	src/front/parts.c \
	src/front/parts.h \
	src/front/set.c \
	src/front/set.h

if !WITH_TRACE
libcore_la_SOURCES += src/front/no_timeline.c
endif
