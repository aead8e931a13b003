noinst_HEADERS += tests/site/regions.h

gpu_tests += tests/site/like_scorep
tests_site_like_scorep_SOURCES = tests/site/like_scorep.cu
tests_site_like_scorep_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/site/like_tau
tests_site_like_tau_SOURCES = tests/site/like_tau.cu
tests_site_like_tau_LDADD = $(CUDA_PROGRAM)
tests_site_like_tau_LDFLAGS = -Wl,--export-dynamic

gpu_scripts += tests/site/high_level.sh
test_helpers += tests/site/high_level_regions
tests_site_high_level_regions_SOURCES = tests/site/high_level_regions.cu
tests_site_high_level_regions_LDADD = $(CUDA_PROGRAM)

papi_scripts += tests/site/papi_tests.sh
EXTRA_DIST += tests/site/sample_events.c
