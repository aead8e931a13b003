noinst_HEADERS += src/sass/analysis.h src/sass/export.h src/sass/sass.h src/sass/settings.def
libengine_la_SOURCES += src/sass/absent.c
cudahook_SOURCES += utils/sass/absent.c
