libcore_la_SOURCES += \
	src/methods/replay/choice.c src/methods/replay/choice.h \
	src/methods/replay/scratch.c src/methods/replay/scratch.h \
	src/methods/replay/round.h src/methods/replay/tensors.c src/methods/replay/tensors.h \
	src/methods/replay/escort.c src/methods/replay/escort.h \
	src/methods/replay/guard.c \
	src/methods/replay/guard.h \
	src/methods/replay/host_copies.c src/methods/replay/host_copies.h \
	src/methods/replay/passes.c \
	src/methods/replay/passes.h \
	src/methods/replay/replay.c \
	src/methods/replay/replay.h \
	src/methods/replay/state.h \
	src/methods/replay/watch.c \
	src/methods/replay/watch.h \
	src/methods/replay/window.c \
	src/methods/replay/window.h
