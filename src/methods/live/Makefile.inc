libcore_la_SOURCES += \
	src/methods/live/live.c \
	src/methods/live/live.h
