libcore_la_SOURCES += \
	src/memory/array_format.h \
	src/memory/calls.c \
	src/memory/calls.h \
	src/memory/mappings.c \
	src/memory/mappings.h \
	src/memory/neighbours.c \
	src/memory/neighbours.h \
	src/memory/pageable.c \
	src/memory/pageable.h \
	src/memory/registry.c \
	src/memory/registry.h \
	src/memory/sharing.c \
	src/memory/sharing.h \
	src/memory/snapshot.c \
	src/memory/snapshot.h \
	src/memory/solitude.c \
	src/memory/solitude.h \
	src/memory/storage.c \
	src/memory/storage.h
