noinst_HEADERS += src/sass/settings.def
