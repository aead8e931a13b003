libcore_la_SOURCES += \
	src/services/lines/code.c src/services/lines/code.h \
	src/services/lines/lines.c src/services/lines/lines.h \
	src/services/lines/sampler.c src/services/lines/sampler.h \
	src/services/lines/sums.c src/services/lines/sums.h
