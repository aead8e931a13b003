libengine_la_SOURCES += \
	src/counters/totals.h
