libengine_la_SOURCES += \
	src/hook/calls.c \
	src/hook/calls.def \
	src/hook/calls.h \
	src/hook/graphs.c \
	src/hook/graphs.h \
	src/hook/memory.c \
	src/hook/memory.h \
	src/hook/sharing.c \
	src/hook/sharing.h \
	src/hook/subscriber.c \
	src/hook/subscriber.h \
	src/hook/work.c \
	src/hook/work.h
