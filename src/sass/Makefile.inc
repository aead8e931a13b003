noinst_HEADERS += src/sass/sass.h src/sass/settings.def

# Every build can read and export instruction traces, and read cubins.
libengine_la_SOURCES += \
	src/sass/elf.c \
	src/sass/elf.h \
	src/sass/listing.c \
	src/sass/listing.h \
	src/sass/syntax.c \
	src/sass/syntax.h \
	src/vendor/zstd.c \
	src/vendor/zstd.h

dist_doc_DATA += docs/instruction-traces.md

unit_tests += tests/unit/sass_syntax

AM_CPPFLAGS += -DCH_CUDA_ROOT='"$(CUDA_ROOT)"'

if WITH_SASS
libengine_la_SOURCES += \
	src/sass/arch.h \
	src/sass/copy.c \
	src/sass/copy.h \
	src/sass/driver.c \
	src/sass/driver.h \
	src/sass/modules.c \
	src/sass/modules.h \
	src/sass/nvdisasm.c \
	src/sass/nvdisasm.h \
	src/sass/origin.c \
	src/sass/origin.h \
	src/sass/passes.c \
	src/sass/passes.h \
	src/sass/records.c \
	src/sass/records.h \
	src/sass/rewrite.c \
	src/sass/rewrite.h \
	src/sass/sass.c \
	src/sass/sm90.c \
	src/sass/sm90_encoding.c \
	src/sass/sm90_encoding.h \
	src/sass/writer.c \
	src/sass/writer.h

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
libengine_la_SOURCES += src/sass/absent.c
endif
