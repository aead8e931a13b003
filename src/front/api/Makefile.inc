apidir = $(pkgincludedir)
api_HEADERS = src/cudahook/cudahook.h

libcore_la_SOURCES += \
	src/front/api/api.c \
	src/front/api/api.h \
	src/front/api/counter.c

if WITH_TRACE
libcore_la_SOURCES += src/front/api/profile.c
else
libcore_la_SOURCES += src/front/api/no_profile.c
endif
