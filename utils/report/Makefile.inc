report_sources = \
	utils/report/command.c \
	utils/report/formats.h \
	utils/report/json.c \
	utils/report/json_writer.c utils/report/json_writer.h \
	utils/report/keyed.c utils/report/keyed.h \
	utils/report/open_ranges.c utils/report/open_ranges.h \
	utils/report/own_time.c utils/report/own_time.h \
	utils/report/page.c \
	utils/report/peaks.c utils/report/peaks.h \
	utils/report/report.c utils/report/report.h \
	utils/report/roofline.c utils/report/roofline.h \
	utils/report/roofline_events.c utils/report/roofline_events.h \
	utils/report/summary.c utils/report/summary.h \
	utils/report/tally.c utils/report/tally.h \
	utils/report/terminal.c utils/report/terminal.h \
	utils/report/text.c utils/report/text_instructions.c \
	utils/report/timeline.c utils/report/timeline.h \
	utils/report/wording.c utils/report/wording.h
cudahook_SOURCES += $(report_sources)

# The page's style and scripts are compiled in, as text that ends in a NUL.
page_style = utils/report/page/style.css
page_scripts = \
	utils/report/page/text.js \
	utils/report/page/table.js \
	utils/report/page/plots.js \
	utils/report/page/spans.js \
	utils/report/page/timeline_paint.js \
	utils/report/page/timeline.js \
	utils/report/page/sections.js \
	utils/report/page/main.js
EXTRA_DIST += $(page_style) $(page_scripts)
nodist_cudahook_SOURCES += utils/report/page_files.c
CLEANFILES += utils/report/page_files.c

page_embed = { (cd $(srcdir) && cat $2) && printf '\0'; } >$@.text && \
	$(srcdir)/build-aux/embed $1 $@.text
utils/report/page_files.c: $(page_style) $(page_scripts) build-aux/embed
	$(AM_V_GEN)$(MKDIR_P) $(@D) && { $(call page_embed,ch_page_style,$(page_style)) && \
		$(call page_embed,ch_page_script,$(page_scripts)); } >$@.new && rm $@.text && mv $@.new $@

dist_doc_DATA += docs/report.md docs/report.png

# A run from a real card, to try the report on where there is none.
recordeddir = $(pkgdatadir)/recorded
dist_recorded_DATA = examples/recorded/run.cudahook

include tests/report/Makefile.inc
