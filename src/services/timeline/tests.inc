noinst_HEADERS += tests/gpu/trace_work.h

recorded_sources = tests/recorded.c tests/recorded.h

unit_tests += tests/unit/nvtx tests/unit/nvtx_payloads tests/unit/trace_records
tests_unit_nvtx_payloads_SOURCES = tests/unit/nvtx_payloads.c $(recorded_sources)
EXTRA_tests_unit_nvtx_payloads_DEPENDENCIES = libcudahook.la
tests_unit_trace_records_SOURCES = tests/unit/trace_records.c $(recorded_sources)
tests_unit_nvtx_SOURCES = tests/unit/nvtx.c $(recorded_sources)
tests_unit_nvtx_LDADD = libcudahook.la $(LDADD)
EXTRA_tests_unit_nvtx_DEPENDENCIES = tests/unit/libnvtx_module.la examples/cudahook-lanes-example

check_LTLIBRARIES += tests/unit/libnvtx_module.la
tests_unit_libnvtx_module_la_SOURCES = tests/unit/nvtx_module.c
tests_unit_libnvtx_module_la_LDFLAGS = -module -avoid-version -rpath /nowhere

# A kernel that launches others must be linked on the device, so nvcc does it all.
NVCC_LINK_CHILDREN = $(nvcc_verbose)$(MKDIR_P) $(@D) && $(NVCC) -Wno-deprecated-gpu-targets \
	-rdc=true -L$(CUDA_LIBDIR) -lcudadevrt -o $@ $<
tests/gpu/children.cubin: tests/gpu/children.cu
	$(NVCC_LINK_CHILDREN) -arch=sm_90 -dlink -cubin
tests/gpu/children: tests/gpu/children.cu
	$(NVCC_LINK_CHILDREN) $(CUDA_ARCHS)
EXTRA_tests_unit_trace_records_DEPENDENCIES = tests/gpu/children.cubin
EXTRA_DIST += tests/gpu/children.cu
CLEANFILES += tests/gpu/children tests/gpu/children.cubin

if WITH_PAPI
gpu_scripts += tests/gpu/children.sh
EXTRA_tests_gpu_timeline_DEPENDENCIES = tests/gpu/children

gpu_tests += tests/gpu/trace_events
tests_gpu_trace_events_SOURCES = tests/gpu/trace_events.cu
tests_gpu_trace_events_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/timeline
tests_gpu_timeline_SOURCES = tests/gpu/timeline.cu $(recorded_sources)
tests_gpu_timeline_LDADD = $(LDADD) $(CUDA_PROGRAM) -L$(CUPTI_LIBDIR) -lcupti
tests_gpu_timeline_LDFLAGS = -Wl,-rpath,$(CUPTI_LIBDIR)

bench_programs += tests/bench/trace
bench_scripts += tests/bench/trace.sh
tests_bench_trace_SOURCES = tests/bench/trace.cu $(recorded_sources)
tests_bench_trace_LDADD = $(LDADD) $(CUDA_PROGRAM) -L$(CUPTI_LIBDIR) -lcupti
tests_bench_trace_LDFLAGS = -Wl,-rpath,$(CUPTI_LIBDIR)
endif
