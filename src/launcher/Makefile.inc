noinst_HEADERS += src/launcher/settings.def
