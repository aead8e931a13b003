libcore_la_SOURCES += \
	src/work/decode.c \
	src/work/decode.h \
	src/work/drain.c \
	src/work/drain.h \
	src/work/graph.c \
	src/work/graph.h \
	src/work/graph_calls.c \
	src/work/graph_calls.h \
	src/work/graph_walk.c \
	src/work/graph_walk.h \
	src/work/op.c \
	src/work/op.h \
	src/work/waiters.c \
	src/work/waiters.h
