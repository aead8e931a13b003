noinst_HEADERS += tests/gpu/trace_work.h

recorded_sources = tests/recorded.c tests/recorded.h

unit_tests += tests/unit/nvtx tests/unit/trace_records
tests_unit_trace_records_SOURCES = tests/unit/trace_records.c $(recorded_sources)
tests_unit_nvtx_SOURCES = tests/unit/nvtx.c $(recorded_sources)
tests_unit_nvtx_LDADD = libcudahook.la libengine.la
EXTRA_tests_unit_nvtx_DEPENDENCIES = tests/unit/libnvtx_module.la examples/cudahook-lanes-example

check_LTLIBRARIES += tests/unit/libnvtx_module.la
tests_unit_libnvtx_module_la_SOURCES = tests/unit/nvtx_module.c
tests_unit_libnvtx_module_la_LDFLAGS = -module -avoid-version -rpath /nowhere

if WITH_PAPI
gpu_tests += tests/gpu/trace_events
tests_gpu_trace_events_SOURCES = tests/gpu/trace_events.cu
tests_gpu_trace_events_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/timeline
tests_gpu_timeline_SOURCES = tests/gpu/timeline.cu $(recorded_sources)
tests_gpu_timeline_LDADD = libengine.la $(CUDA_PROGRAM)

bench_programs += tests/bench/trace
bench_scripts += tests/bench/trace.sh
tests_bench_trace_SOURCES = tests/bench/trace.cu $(recorded_sources)
tests_bench_trace_LDADD = libengine.la $(CUDA_PROGRAM) -L$(CUPTI_LIBDIR) -lcupti
tests_bench_trace_LDFLAGS = -Wl,-rpath,$(CUPTI_LIBDIR)
endif
