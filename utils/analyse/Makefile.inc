noinst_LTLIBRARIES += libanalyse.la
libanalyse_la_SOURCES = \
	utils/analyse/build.c utils/analyse/build.h \
	utils/analyse/conclude.c utils/analyse/conclude.h \
	utils/analyse/diff.c utils/analyse/diff.h \
	utils/analyse/estimates.c utils/analyse/estimates.h \
	utils/analyse/findings.c utils/analyse/findings.h \
	utils/analyse/instructions.c utils/analyse/instructions.h \
	utils/analyse/keyed.c utils/analyse/keyed.h \
	utils/analyse/names.c utils/analyse/names.h \
	utils/analyse/open_ranges.c utils/analyse/open_ranges.h \
	utils/analyse/own_time.c utils/analyse/own_time.h \
	utils/analyse/peaks.c utils/analyse/peaks.h \
	utils/analyse/range_totals.c utils/analyse/range_totals.h \
	utils/analyse/report.c utils/analyse/report.h \
	utils/analyse/roofline.c utils/analyse/roofline.h \
	utils/analyse/roofline_events.c utils/analyse/roofline_events.h \
	utils/analyse/rules.def \
	utils/analyse/selection.c utils/analyse/selection.h \
	utils/analyse/signals.c utils/analyse/signals.def utils/analyse/signals.h \
	utils/analyse/sites.c utils/analyse/sites.h \
	utils/analyse/source.c utils/analyse/source.h utils/analyse/stalls.def \
	utils/analyse/tally.c utils/analyse/tally.h \
	utils/analyse/wall.c utils/analyse/wall.h \
	utils/analyse/wording.c utils/analyse/wording.h
