libengine_la_SOURCES += \
	src/record/file.c src/record/file.h \
	src/record/identity.c src/record/identity.h \
	src/record/intern.c src/record/intern.h \
	src/record/spool.c src/record/spool.h \
	src/record/writer.c src/record/writer.h
