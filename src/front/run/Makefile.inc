libcore_la_SOURCES += \
	src/front/run/columns.c src/front/run/columns.h \
	src/front/run/describe.c src/front/run/describe.h \
	src/front/run/facts.c src/front/run/facts.h \
	src/front/run/filter.c src/front/run/filter.h \
	src/front/run/idle.c src/front/run/idle.h \
	src/front/run/injection.c src/front/run/injection.h \
	src/front/run/progress.c src/front/run/progress.h \
	src/front/run/recorder.c src/front/run/recorder.h \
	src/front/run/stretches.c src/front/run/stretches.h \
	src/front/run/terms.c src/front/run/terms.h \
	src/front/run/workers.c src/front/run/workers.h
