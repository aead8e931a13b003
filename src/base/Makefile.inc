libcore_la_SOURCES += \
	src/base/clock.h \
	src/base/demangle.c \
	src/base/demangle.h \
	src/base/hash.h \
	src/base/host_memory.c \
	src/base/host_memory.h \
	src/base/log.c \
	src/base/log.h \
	src/base/map.c \
	src/base/map.h \
	src/base/pattern.c \
	src/base/pattern.h \
	src/base/prefix.h \
	src/base/proc.c \
	src/base/proc.h \
	src/base/process.c \
	src/base/process.h \
	src/base/settings.c \
	src/base/settings.def \
	src/base/settings.h \
	src/base/signals.c \
	src/base/signals.h \
	src/base/status.c \
	src/base/status.h \
	src/base/thread.h \
	src/base/vector.c \
	src/base/vector.h
