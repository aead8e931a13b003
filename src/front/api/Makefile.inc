apidir = $(pkgincludedir)
api_HEADERS = src/cudahook/cudahook.h

libcore_la_SOURCES += \
	src/front/api/api.c \
	src/front/api/api.h \
	src/front/api/counter.c \
	src/front/api/linger.c \
	src/front/api/linger.h

if WITH_TRACE
libcore_la_SOURCES += src/front/api/profile.c
else
libcore_la_SOURCES += src/front/api/no_profile.c
endif

if WITH_TRACE
fake_tests += tests/fake/api
tests_fake_api_LDADD = $(FAKE_PROGRAM)
tests_fake_api_LDFLAGS = $(FAKE_WRAPS)
endif
