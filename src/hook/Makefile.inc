libcore_la_SOURCES += \
	src/hook/calls.c \
	src/hook/calls.h \
	src/hook/subscriber.c \
	src/hook/subscriber.h
noinst_HEADERS += src/hook/calls.def
