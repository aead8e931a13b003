noinst_LTLIBRARIES += libread.la
libread_la_SOURCES = \
	utils/read/cursor.c \
	utils/read/disassembly.c utils/read/disassembly.h \
	utils/read/frames.c utils/read/frames.h \
	utils/read/occupancy.c utils/read/occupancy.h \
	utils/read/pairing.c utils/read/pairing.h \
	utils/read/process.c utils/read/process.h \
	utils/read/reader.h \
	utils/read/recipe.c utils/read/recipe.h \
	utils/read/rows.c utils/read/rows.h \
	utils/read/run.c \
	utils/read/sass_folder.c \
	utils/read/sass_operands.c utils/read/sass_operands.h \
	utils/read/sass_reader.c utils/read/sass_reader.h \
	utils/read/shell.c \
	utils/read/shell.h \
	utils/read/sorter.c utils/read/sorter.h \
	utils/read/source_file.c utils/read/source_file.h \
	utils/read/uploads.c utils/read/uploads.h \
	utils/read/words.c utils/read/words.h
