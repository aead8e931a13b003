libcore_la_SOURCES += \
	src/services/lines/code.c src/services/lines/code.h \
	src/services/lines/lines.c src/services/lines/lines.h \
	src/services/lines/sampler.c src/services/lines/sampler.h \
	src/services/lines/sums.c src/services/lines/sums.h \
	src/services/lines/turns.c src/services/lines/turns.h

dist_doc_DATA += docs/lines.md

install_scripts += tests/report/source.sh
EXTRA_DIST += tests/report/source.py tests/data/lines

unit_tests += tests/unit/lines_code
EXTRA_tests_unit_lines_code_DEPENDENCIES = tests/unit/lines_kernels.cubin
EXTRA_DIST += tests/unit/lines_kernels.cu
CLEANFILES += tests/unit/lines_kernels.cubin
tests/unit/lines_kernels.cubin: tests/unit/lines_kernels.cu
	$(nvcc_verbose)$(MKDIR_P) $(@D) && $(NVCC) -arch=sm_90 -lineinfo -cubin -o $@ $<

fake_tests += tests/fake/lines
tests_fake_lines_LDADD = tests/fake/libfake.la libanalyse.la $(LDADD)
tests_fake_lines_LDFLAGS = $(FAKE_WRAPS)

if WITH_PAPI
gpu_scripts += tests/gpu/lines.sh
bench_scripts += tests/bench/lines.sh
bench-programs: tests/gpu/lines_app$(EXEEXT)
EXTRA_DIST += tests/gpu/lines.py tests/gpu/lines_triton.py
test_helpers += tests/gpu/lines_app
tests_gpu_lines_app_SOURCES = tests/gpu/lines_app.cu
tests_gpu_lines_app_LDADD = $(CUDA_PROGRAM)
tests/gpu/lines_app.o: CUDA_ARCHS = -lineinfo -arch=sm_90
endif
