unit_tests += \
	tests/unit/attribution \
	tests/unit/base \
	tests/unit/chips \
	tests/unit/event_names \
	tests/unit/host_memory \
	tests/unit/plans \
	tests/unit/polling \
	tests/unit/surroundings \
	tests/unit/totals
noinst_HEADERS += tests/stderr_capture.h tests/unit/event_sets.h tests/unit/seeded.h
EXTRA_DIST += \
	tests/data/README.md \
	tests/data/h200-samples.txt \
	tests/data/gh100-one-auto.bin.gz \
	tests/data/gh100-one-user.bin.gz \
	tests/data/gh100-work-user.bin.gz

# -rpath makes libtool build a shared library, though this one is never installed.
check_LTLIBRARIES += tests/unit/libcupti_old.la
tests_unit_libcupti_old_la_SOURCES = tests/unit/old_cupti.c
tests_unit_libcupti_old_la_LDFLAGS = -module -avoid-version -rpath /nowhere
EXTRA_tests_unit_surroundings_DEPENDENCIES = tests/unit/libcupti_old.la

# A cubin is empty where nvcc is older than the architecture.
polling_cubins = tests/unit/polling_sm_75.cubin tests/unit/polling_sm_80.cubin \
	tests/unit/polling_sm_90.cubin tests/unit/polling_sm_100.cubin
$(polling_cubins): tests/unit/polling_%.cubin: tests/unit/polling_kernels.cu
	$(nvcc_verbose)$(MKDIR_P) $(@D) && if $(NVCC) --list-gpu-code | grep -qx $*; then \
		$(NVCC) $(NVCCFLAGS) -std=c++17 -arch=$* -cubin -o $@ $<; else : >$@; fi
EXTRA_tests_unit_polling_DEPENDENCIES = $(polling_cubins)
EXTRA_DIST += tests/unit/polling_kernels.cu
CLEANFILES += $(polling_cubins)
