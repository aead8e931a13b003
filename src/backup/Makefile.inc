libcore_la_SOURCES += \
	src/backup/arrays.c \
	src/backup/arrays.h \
	src/backup/backup.c \
	src/backup/backup.h \
	src/backup/checkpoint.c \
	src/backup/hush.c \
	src/backup/hush.h \
	src/backup/kind.h \
	src/backup/pages.c \
	src/backup/pages.h \
	src/backup/reach.c \
	src/backup/reach.h \
	src/backup/tracked.c
