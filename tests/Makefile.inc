# Every test prints TAP. `make check` runs them all, and `make check-unit` (or -fake, -papi, -gpu)
# builds and runs one group. A program with no _SOURCES is built from NAME.c, and one with no
# _LDADD is linked with the engine.
unit_tests =
fake_tests =
papi_tests =
gpu_tests =
# Tests that are scripts (*.sh), and the programs that scripts run.
papi_scripts =
gpu_scripts =
install_scripts =
test_helpers =

check_LTLIBRARIES =
check_PROGRAMS = $(unit_tests) $(fake_tests) $(papi_tests) $(gpu_tests) $(test_helpers)
EXTRA_PROGRAMS =
CLEANFILES += $(EXTRA_PROGRAMS)
TESTS = $(unit_tests) $(fake_tests) $(papi_tests) $(papi_scripts) $(gpu_tests) $(gpu_scripts) \
	$(install_scripts)
EXTRA_DIST += $(papi_scripts) $(gpu_scripts) $(install_scripts) tests/tap.sh
noinst_HEADERS += tests/sanitizers.h tests/tap.h

LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(srcdir)/build-aux/tap-driver.sh
AM_TESTS_ENVIRONMENT = export TOP_SRCDIR='$(abs_srcdir)' TOP_BUILDDIR='$(abs_builddir)' \
	PAPI_ROOT='$(PAPI_ROOT)' CUDA_ROOT='$(CUDA_ROOT)' \
	LD_LIBRARY_PATH="$(abs_builddir)/.libs$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}";

check-unit check-fake: check-%:
	$(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS='$($*_tests)' TESTS='$($*_tests)'
check-papi check-gpu: check-%: all
	$(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS='$($*_tests) $(test_helpers)' \
		TESTS='$($*_tests) $($*_scripts)'
# Builds every test and runs none.
tests: all $(check_PROGRAMS)
.PHONY: check-unit check-fake check-papi check-gpu tests
