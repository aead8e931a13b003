cudahook_SOURCES = \
	utils/commands/check.c utils/commands/check.h \
	utils/commands/child.c utils/commands/child.h \
	utils/commands/claim.c utils/commands/claim.h \
	utils/commands/command.h \
	utils/commands/diff.c \
	utils/commands/disassemble.c utils/commands/disassemble.h \
	utils/commands/doctor.c \
	utils/commands/event_list.c utils/commands/event_list.h \
	utils/commands/export.c \
	utils/commands/fit.c utils/commands/fit.h \
	utils/commands/folder.c utils/commands/folder.h \
	utils/commands/library.c utils/commands/library.h \
	utils/commands/list.c \
	utils/commands/main.c \
	utils/commands/options.c utils/commands/options.h \
	utils/commands/papi_probe.c utils/commands/papi_probe.h \
	utils/commands/plan.c \
	utils/commands/report.c \
	utils/commands/request.c utils/commands/request.h \
	utils/commands/run.c \
	utils/commands/summary.c utils/commands/summary.h \
	utils/commands/text_file.c utils/commands/text_file.h \
	utils/commands/trial.c utils/commands/trial.h \
	utils/commands/view.c utils/commands/view.h
cudahook_SOURCES += utils/commands/name_frames.h
if WITH_LIBDW
cudahook_SOURCES += utils/commands/name_frames.c
cudahook_LDADD += $(LIBDW_LIBS)
else
cudahook_SOURCES += utils/commands/no_libdw.c
endif
AM_CPPFLAGS += -DCH_BINDIR='"$(bindir)"' -DCH_LIBDIR='"$(libdir)"'
include tests/command/Makefile.inc

dist_doc_DATA += docs/command.md
dist_man_MANS += docs/cudahook.1

# Bash loads a completion from the file that has the command's name.
completiondir = $(datadir)/bash-completion/completions
completion_DATA = utils/commands/cudahook
EXTRA_DIST += utils/commands/cudahook.bash
CLEANFILES += $(completion_DATA)
utils/commands/cudahook: utils/commands/cudahook.bash
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp $(srcdir)/utils/commands/cudahook.bash $@
