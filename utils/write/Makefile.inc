noinst_LTLIBRARIES += libwrite.la
libwrite_la_CPPFLAGS = $(AM_CPPFLAGS) $(OTF2_CPPFLAGS)
libwrite_la_LIBADD = $(OTF2_LIBS)
libwrite_la_SOURCES = \
	utils/write/accelsim.c \
	utils/write/cells.h \
	utils/write/chrome.c \
	utils/write/csv.c \
	utils/write/csv_kernels.c \
	utils/write/details.c utils/write/details.h \
	utils/write/diff.h \
	utils/write/diff_json.c \
	utils/write/diff_text.c \
	utils/write/export.h \
	utils/write/instructions_json.c \
	utils/write/json_writer.c utils/write/json_writer.h \
	utils/write/lanes.c utils/write/lanes.h \
	utils/write/output.c utils/write/output.h \
	utils/write/page.c \
	utils/write/page_timeline.c utils/write/page_timeline.h \
	utils/write/report.h \
	utils/write/report_answers.c utils/write/report_answers.h \
	utils/write/report_counters.c utils/write/report_counters.h \
	utils/write/report_instructions.c \
	utils/write/report_json.c \
	utils/write/report_text.c \
	utils/write/sass_csv.c \
	utils/write/sass_export.h \
	utils/write/sass_line.h \
	utils/write/source.h \
	utils/write/source_csv.c \
	utils/write/source_json.c \
	utils/write/source_text.c \
	utils/write/terminal.c utils/write/terminal.h \
	utils/write/text.c utils/write/text.h \
	utils/write/timeline.c utils/write/timeline.h
if WITH_OTF2
libwrite_la_SOURCES += \
	utils/write/otf2.c \
	utils/write/otf2_definitions.c utils/write/otf2_definitions.h
else
libwrite_la_SOURCES += utils/write/no_otf2.c
endif

# The page's style and scripts are compiled in, as text that ends in a NUL.
page_style = utils/write/page/style.css
page_scripts = \
	utils/write/page/text.js \
	utils/write/page/table.js \
	utils/write/page/plots.js \
	utils/write/page/spans.js \
	utils/write/page/gauges.js \
	utils/write/page/timeline_paint.js \
	utils/write/page/timeline.js \
	utils/write/page/sections.js \
	utils/write/page/instructions.js \
	utils/write/page/answers.js \
	utils/write/page/kernel.js \
	utils/write/page/diff.js \
	utils/write/page/source.js \
	utils/write/page/main.js
EXTRA_DIST += $(page_style) $(page_scripts)
nodist_libwrite_la_SOURCES = utils/write/page_files.c
CLEANFILES += utils/write/page_files.c

page_embed = { (cd $(srcdir) && cat $2) && printf '\0'; } >$@.text && \
	$(srcdir)/build-aux/embed $1 $@.text
utils/write/page_files.c: $(page_style) $(page_scripts) build-aux/embed
	$(AM_V_GEN)$(MKDIR_P) $(@D) && { $(call page_embed,ch_page_style,$(page_style)) && \
		$(call page_embed,ch_page_script,$(page_scripts)); } >$@.new && rm $@.text && mv $@.new $@

dist_doc_DATA += docs/diff.md docs/findings.md docs/report.md docs/report.png docs/tutorial.md

# A run from a real card, to try the report on where there is none.
recordeddir = $(pkgdatadir)/recorded
dist_recorded_DATA = examples/recorded/run.cudahook examples/recorded/run.cudahook.frames
EXTRA_DIST += examples/transpose.cu

include tests/report/Makefile.inc
include tests/store/Makefile.inc
