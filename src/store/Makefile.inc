libengine_la_SOURCES += \
	src/store/cursor.c \
	src/store/file.c \
	src/store/file.h \
	src/store/identity.c \
	src/store/identity.h \
	src/store/intern.c \
	src/store/intern.h \
	src/store/pairing.c \
	src/store/pairing.h \
	src/store/process.c \
	src/store/process.h \
	src/store/reader.h \
	src/store/recipe.c \
	src/store/recipe.h \
	src/store/records.h \
	src/store/rows.c \
	src/store/rows.h \
	src/store/run.c \
	src/store/sorter.c \
	src/store/sorter.h \
	src/store/spool.c \
	src/store/spool.h \
	src/store/words.c \
	src/store/words.h \
	src/store/writer.c \
	src/store/writer.h
dist_doc_DATA += docs/formats.md
