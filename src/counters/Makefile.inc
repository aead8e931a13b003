libcore_la_SOURCES += \
	src/counters/breakdown.c \
	src/counters/breakdown.h \
	src/counters/combiner.c \
	src/counters/combiner.h \
	src/counters/sampler.c \
	src/counters/sampler.h \
	src/counters/session.c \
	src/counters/session.h \
	src/counters/totals.c \
	src/counters/totals.h
