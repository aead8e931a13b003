libcore_la_SOURCES += \
	src/record/devices.c \
	src/record/devices.h \
	src/record/file.c \
	src/record/file.h \
	src/record/identity.c \
	src/record/identity.h \
	src/record/intern.c \
	src/record/intern.h \
	src/record/scope.h \
	src/record/spool.c \
	src/record/spool.h \
	src/record/writer.c \
	src/record/writer.h

if WITH_TRACE
libcore_la_SOURCES += \
	src/record/collection.c \
	src/record/collection.h \
	src/record/ranges.c \
	src/record/ranges.h
endif
