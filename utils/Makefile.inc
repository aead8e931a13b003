dist_bin_SCRIPTS += utils/cudahook-add-to-papi

# quickstart copies the command's optional libraries there, so that its tree can go to any node.
# The old kind of tag also holds for the libraries that those need.
cudahook_LDFLAGS = -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/cudahook'

# The component is installed as source, for cudahook-add-to-papi.
EXTRA_DIST += components/cudahook
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(pkgdatadir)/component'
	$(INSTALL_DATA) $(srcdir)/components/cudahook/* '$(DESTDIR)$(pkgdatadir)/component'
uninstall-local:
	rm -rf '$(DESTDIR)$(pkgdatadir)/component'
