libengine_la_SOURCES += \
	src/events/event.h \
	src/events/plan.h
