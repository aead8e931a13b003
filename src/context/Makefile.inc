libcore_la_SOURCES += \
	src/context/context.c \
	src/context/context.h \
	src/context/sweep_body.h \
	src/context/sweep_job.h

nodist_libcore_la_SOURCES += src/context/sweep_image.c
EXTRA_DIST += src/context/sweep.cu
