libengine_la_SOURCES += \
	src/events/builtin.c \
	src/events/builtin.def \
	src/events/builtin.h \
	src/events/catalogue.c \
	src/events/catalogue.h \
	src/events/denominator.c \
	src/events/denominator.h \
	src/events/event.c \
	src/events/event.h \
	src/events/formula.c \
	src/events/formula.h \
	src/events/listing.c \
	src/events/listing.h \
	src/events/metric.c \
	src/events/metric.h \
	src/events/name.c \
	src/events/name.h \
	src/events/nvprof.def \
	src/events/plan.c \
	src/events/plan.h \
	src/events/suggest.c \
	src/events/suggest.h
