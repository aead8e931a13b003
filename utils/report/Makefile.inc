cudahook_SOURCES += utils/report/summary.c utils/report/summary.h
