noinst_HEADERS += src/services/sass/sass.h

# Every build can read and export instruction traces, and read cubins.
libcore_la_SOURCES += \
	src/services/sass/inspection.c \
	src/services/sass/inspection.h \
	src/services/sass/listing.c \
	src/services/sass/listing.h \
	src/services/sass/nvdisasm.c \
	src/services/sass/nvdisasm.h \
	src/services/sass/syntax.c \
	src/services/sass/syntax.h

dist_doc_DATA += docs/instruction-traces.md

unit_tests += tests/unit/sass_syntax

AM_CPPFLAGS += -DCH_CUDA_ROOT='"$(CUDA_ROOT)"'

if WITH_SASS
libcore_la_SOURCES += \
	src/services/sass/arch.h \
	src/services/sass/copy.c \
	src/services/sass/copy.h \
	src/services/sass/modules.c \
	src/services/sass/modules.h \
	src/services/sass/origin.c \
	src/services/sass/origin.h \
	src/services/sass/passes.c \
	src/services/sass/passes.h \
	src/services/sass/records.c \
	src/services/sass/records.h \
	src/services/sass/rewrite.c \
	src/services/sass/rewrite.h \
	src/services/sass/sass.c \
	src/services/sass/sm90.c \
	src/services/sass/sm90_encoding.c \
	src/services/sass/sm90_encoding.h \
	src/services/sass/writer.c \
	src/services/sass/writer.h

unit_tests += tests/unit/sass_traces
tests_unit_sass_traces_LDADD = $(COMMAND_LDADD)

# These rewrite the GPU test's kernels, and need no GPU.
unit_tests += tests/unit/sass_rewrite tests/unit/sass_fuzz tests/unit/sass_passes
noinst_HEADERS += tests/unit/sass_cubin.h
sass_test_cubins = tests/gpu/sass_kernels.cubin tests/unit/sass_odd.cubin \
	tests/unit/sass_odd_debug.cubin tests/unit/sass_odd_sm80.cubin
EXTRA_tests_unit_sass_rewrite_DEPENDENCIES = $(sass_test_cubins)
EXTRA_tests_unit_sass_fuzz_DEPENDENCIES = tests/unit/sass_odd.cubin
EXTRA_tests_unit_sass_passes_DEPENDENCIES = tests/unit/sass_odd.cubin
EXTRA_DIST += tests/unit/sass_odd.cu
CLEANFILES += $(sass_test_cubins)
tests/gpu/sass_kernels.cubin: tests/gpu/sass_kernels.cu
tests/unit/sass_odd.cubin tests/unit/sass_odd_debug.cubin tests/unit/sass_odd_sm80.cubin: \
	tests/unit/sass_odd.cu
SASS_CUBIN_FLAGS = -arch=sm_90a -lineinfo
tests/unit/sass_odd_debug.cubin: SASS_CUBIN_FLAGS = -arch=sm_90a -G
tests/unit/sass_odd_sm80.cubin: SASS_CUBIN_FLAGS = -arch=sm_80
$(sass_test_cubins):
	$(nvcc_verbose)$(MKDIR_P) $(@D) && $(NVCC) -std=c++17 $(SASS_CUBIN_FLAGS) -cubin -o $@ $<

if WITH_PAPI
gpu_scripts += tests/gpu/sass.sh
EXTRA_DIST += tests/gpu/sass_checks.py tests/gpu/sass_triton.py
test_helpers += tests/gpu/sass_kernels
tests_gpu_sass_kernels_SOURCES = tests/gpu/sass_kernels.cu
tests_gpu_sass_kernels_LDADD = $(CUDA_PROGRAM)
tests/gpu/sass_kernels.o: CUDA_ARCHS = -lineinfo -gencode arch=compute_90a,code=[sm_90a,compute_90a]

bench_programs += tests/bench/sass
bench_scripts += tests/bench/sass.sh
tests_bench_sass_SOURCES = tests/bench/sass.cu
tests_bench_sass_LDADD = $(CUDA_PROGRAM)
endif
else
libcore_la_SOURCES += src/services/sass/absent.c
endif
