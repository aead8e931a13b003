libcore_la_SOURCES += \
	src/methods/rotate/classes.c src/methods/rotate/classes.h \
	src/methods/rotate/rotate.c src/methods/rotate/rotate.h \
	src/methods/rotate/stopwatch.c src/methods/rotate/stopwatch.h
