libengine_la_SOURCES += \
	src/replay/arrays.c \
	src/replay/arrays.h \
	src/replay/backup.c \
	src/replay/backup.h \
	src/replay/barriers.c \
	src/replay/barriers.h \
	src/replay/checkpoint.c \
	src/replay/context.c \
	src/replay/context.h \
	src/replay/cubins.c \
	src/replay/cubins.h \
	src/replay/drain.c \
	src/replay/drain.h \
	src/replay/graph.c \
	src/replay/graph.h \
	src/replay/graph_walk.c \
	src/replay/graph_walk.h \
	src/replay/hush.c \
	src/replay/hush.h \
	src/replay/kernel.c \
	src/replay/kernel.h \
	src/replay/mappings.c \
	src/replay/mappings.h \
	src/replay/named.c \
	src/replay/named.h \
	src/replay/neighbours.c \
	src/replay/neighbours.h \
	src/replay/op.c \
	src/replay/op.h \
	src/replay/pageable.c \
	src/replay/pageable.h \
	src/replay/pages.c \
	src/replay/pages.h \
	src/replay/polling.c \
	src/replay/polling.h \
	src/replay/reach.c \
	src/replay/reach.h \
	src/replay/registry.c \
	src/replay/registry.h \
	src/replay/solitude.c \
	src/replay/solitude.h \
	src/replay/storage.c \
	src/replay/storage.h \
	src/replay/sweep_body.h \
	src/replay/sweep_job.h \
	src/replay/tracked.c \
	src/replay/waiters.c \
	src/replay/waiters.h \
	src/replay/watchdog.c \
	src/replay/watchdog.h

nodist_libengine_la_SOURCES += src/replay/sweep_image.c
EXTRA_DIST += src/replay/sweep.cu
