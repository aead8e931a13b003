libengine_la_SOURCES +=
# nodist_libengine_la_SOURCES += src/replay/sweep_image.c
# EXTRA_DIST += src/replay/sweep.cu
