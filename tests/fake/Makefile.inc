# The fake driver and what its tests share. It is never installed.
check_LTLIBRARIES += tests/fake/libfake.la
tests_fake_libfake_la_SOURCES = \
	tests/fake/case.c tests/fake/case.h \
	tests/fake/counting.c tests/fake/counting.h \
	tests/fake/program.c tests/fake/program.h \
	tests/fake/driver/allocate.c \
	tests/fake/driver/call.c tests/fake/driver/call.h \
	tests/fake/driver/checkpoint.c \
	tests/fake/driver/context.c \
	tests/fake/driver/copy.c \
	tests/fake/driver/counter_data.c \
	tests/fake/driver/cubin.c \
	tests/fake/driver/fake.h \
	tests/fake/driver/faults.c \
	tests/fake/driver/gpu.h \
	tests/fake/driver/graph.c \
	tests/fake/driver/install.c \
	tests/fake/driver/launch.c \
	tests/fake/driver/mapping.c \
	tests/fake/driver/memory.c \
	tests/fake/driver/module.c \
	tests/fake/driver/object.c \
	tests/fake/driver/profiler.c \
	tests/fake/driver/queue.c \
	tests/fake/driver/stream.c \
	tests/fake/driver/sweep.c

FAKE_PROGRAM = tests/fake/libfake.la libengine.la
FAKE_LINK = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=free

EXTRA_PROGRAMS += tests/fake/counts
tests_fake_counts_LDADD = $(FAKE_PROGRAM)
tests_fake_counts_LDFLAGS = $(FAKE_LINK)
