libcore_la_SOURCES += \
	src/methods/sample/bursts.c \
	src/methods/sample/bursts.h \
	src/methods/sample/gaps.c \
	src/methods/sample/gaps.h \
	src/methods/sample/ledger.c \
	src/methods/sample/ledger.h \
	src/methods/sample/meter.c \
	src/methods/sample/meter.h \
	src/methods/sample/pieces.c \
	src/methods/sample/pieces.h \
	src/methods/sample/reader.c \
	src/methods/sample/reader.h \
	src/methods/sample/sample.c \
	src/methods/sample/sample.h \
	src/methods/sample/station.c \
	src/methods/sample/station.h \
	src/methods/sample/gauges.c \
	src/methods/sample/gauges.h
