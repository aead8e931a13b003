libengine_la_SOURCES += \
	src/engine/engine.h
