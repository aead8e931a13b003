cudahook_SOURCES += \
	utils/run/check.c utils/run/check.h \
	utils/run/child.c utils/run/child.h \
	utils/run/claim.c utils/run/claim.h \
	utils/run/doctor.c \
	utils/run/event_list.c utils/run/event_list.h \
	utils/run/fit.c utils/run/fit.h \
	utils/run/folder.c utils/run/folder.h \
	utils/run/library.c utils/run/library.h \
	utils/run/list.c \
	utils/run/options.c utils/run/options.h \
	utils/run/papi_probe.c utils/run/papi_probe.h \
	utils/run/plan.c \
	utils/run/request.c utils/run/request.h \
	utils/run/run.c \
	utils/run/text_file.c utils/run/text_file.h \
	utils/run/trial.c utils/run/trial.h
AM_CPPFLAGS += -DCH_BINDIR='"$(bindir)"' -DCH_LIBDIR='"$(libdir)"'
include tests/command/Makefile.inc

dist_doc_DATA += docs/command.md
dist_man_MANS += docs/cudahook.1

# Bash loads a completion from the file that has the command's name.
completiondir = $(datadir)/bash-completion/completions
completion_DATA = utils/run/cudahook
EXTRA_DIST += utils/run/cudahook.bash
CLEANFILES += $(completion_DATA)
utils/run/cudahook: utils/run/cudahook.bash
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp $(srcdir)/utils/run/cudahook.bash $@
