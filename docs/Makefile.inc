dist_doc_DATA += docs/install.md
dist_doc_DATA += docs/events.md
dist_doc_DATA += docs/replay.md
dist_doc_DATA += docs/sampling.md
dist_doc_DATA += docs/troubleshooting.md
dist_doc_DATA += docs/architecture.md
dist_doc_DATA += docs/performance.md
dist_doc_DATA += README.md CHANGELOG.md

dist_doc_DATA += docs/settings.md
EXTRA_DIST += build-aux/settings-table
.PHONY: settings-table
settings-table: cudahook$(EXEEXT)
	$(srcdir)/build-aux/settings-table ./cudahook $(srcdir)/docs/settings.md >settings.md
	mv settings.md $(srcdir)/docs/settings.md
