test_helpers += tests/report/make_run tests/report/with_instructions
tests_report_with_instructions_SOURCES = tests/report/with_instructions.c \
	utils/commands/report.c utils/commands/summary.c utils/commands/view.c utils/commands/library.c \
	utils/commands/options.c utils/commands/event_list.c utils/commands/text_file.c
tests_report_with_instructions_LDADD = $(COMMAND_LDADD)

install_scripts += tests/report/answers.sh tests/report/diff.sh tests/report/figures.sh \
	tests/report/names.sh tests/report/page.sh tests/report/rules.sh tests/command/used_folders.sh
EXTRA_DIST += tests/report/answers.py tests/report/bench.py tests/report/browser.py \
	tests/report/diff.py tests/report/faults.cu tests/report/figures.py tests/report/names.py \
	tests/report/page.py tests/report/record.sh tests/report/rules.py tests/report/screenshot.py \
	tests/report/support.py tests/report/written_run.py tests/data/findings

bench-report: cudahook$(EXEEXT) tests/report/make_run$(EXEEXT)
	@$(AM_TESTS_ENVIRONMENT) python3 -B $(srcdir)/tests/report/bench.py

screenshot: cudahook$(EXEEXT)
	@$(AM_TESTS_ENVIRONMENT) python3 -B $(srcdir)/tests/report/screenshot.py

install_scripts += tests/report/tracks.sh
EXTRA_DIST += tests/report/tracks.py
