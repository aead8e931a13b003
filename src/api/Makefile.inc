libengine_la_SOURCES += \
	src/api/codes.c \
	src/api/codes.h \
	src/api/entry.c
