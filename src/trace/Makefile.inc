noinst_HEADERS += src/trace/scope.h src/trace/settings.def
libengine_la_SOURCES += src/engine/no_tracing.c
