libcore_la_SOURCES += \
	src/code/cubin.c \
	src/code/cubin.h \
	src/code/cubins.c \
	src/code/cubins.h \
	src/code/elf.c \
	src/code/elf.h \
	src/code/kernel.c \
	src/code/kernel.h \
	src/code/named.c \
	src/code/named.h \
	src/code/polling.c \
	src/code/polling.h \
	src/code/traits.c \
	src/code/traits.h
