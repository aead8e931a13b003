noinst_HEADERS += src/launcher/settings.def

libengine_la_SOURCES += \
	src/base/pattern.c src/base/pattern.h \
	src/launcher/columns.c src/launcher/columns.h \
	src/launcher/describe.c src/launcher/describe.h \
	src/launcher/devices.c src/launcher/devices.h \
	src/launcher/facts.c src/launcher/facts.h \
	src/launcher/filter.c src/launcher/filter.h \
	src/launcher/idle.c src/launcher/idle.h \
	src/launcher/injection.c src/launcher/injection.h \
	src/launcher/inspection.c src/launcher/inspection.h \
	src/launcher/progress.c src/launcher/progress.h \
	src/launcher/recorder.c src/launcher/recorder.h \
	src/launcher/terms.c src/launcher/terms.h \
	src/launcher/workers.c src/launcher/workers.h \
	src/vendor/queries.c src/vendor/queries.h
