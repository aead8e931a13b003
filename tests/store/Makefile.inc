unit_tests += tests/store/fuzz tests/store/numbers tests/store/reader tests/store/writer
tests_store_fuzz_LDADD = $(COMMAND_LDADD)
tests_store_numbers_LDADD = $(COMMAND_LDADD)
noinst_HEADERS += tests/store/folder.h tests/store/sample.h

check_PROGRAMS += tests/store/write_sample
TESTS += tests/store/exports.py
EXTRA_DIST += tests/store/exports.py tests/store/keep-run.sh tests/data/run-v1

unit_tests += tests/unit/ratios
noinst_HEADERS += tests/unit/recorded_image.h tests/unit/summed_ratios.h

if WITH_PAPI
gpu_tests += tests/gpu/ratios
tests_gpu_ratios_SOURCES = tests/gpu/ratios.c tests/gpu/ratios_work.cu
tests_gpu_ratios_LDADD = $(LDADD) $(CUDA_PROGRAM)

bench_programs += tests/bench/export
bench_scripts += tests/bench/export.sh

bench-export: cudahook$(EXEEXT) tests/bench/export$(EXEEXT)
	@$(AM_TESTS_ENVIRONMENT) $(srcdir)/tests/bench/export.sh
endif
