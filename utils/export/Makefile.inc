# A library, so that the tests can link the formats without the command.
noinst_LTLIBRARIES += libexport.la
libexport_la_CPPFLAGS = $(AM_CPPFLAGS) $(OTF2_CPPFLAGS)
libexport_la_LIBADD = $(OTF2_LIBS)
libexport_la_SOURCES = \
	utils/export/cells.h \
	utils/export/chrome.c \
	utils/export/csv.c \
	utils/export/details.c utils/export/details.h \
	utils/export/export.h \
	utils/export/kernels.c \
	utils/export/lanes.c utils/export/lanes.h \
	utils/export/output.c utils/export/output.h \
	utils/export/text.c utils/export/text.h \
	utils/export/timeline.c utils/export/timeline.h
if WITH_OTF2
libexport_la_SOURCES += \
	utils/export/otf2.c \
	utils/export/otf2_definitions.c utils/export/otf2_definitions.h
else
libexport_la_SOURCES += utils/export/no_otf2.c
endif

# The engine comes again, since a static library must follow those that use it.
EXPORT_LDADD = libexport.la libengine.la
cudahook_SOURCES += utils/export/command.c
cudahook_LDADD += $(EXPORT_LDADD)
if WITH_SASS
tests_unit_sass_traces_LDADD = $(EXPORT_LDADD)
endif

include tests/store/Makefile.inc
