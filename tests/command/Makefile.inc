# The tests of `cudahook run`, `list`, `plan` and `doctor`.
unit_tests += tests/unit/barriers tests/unit/occupancy
EXTRA_tests_unit_barriers_DEPENDENCIES = tests/unit/barrier_kernels.cubin
EXTRA_DIST += tests/unit/barrier_kernels.cu
CLEANFILES += tests/unit/barrier_kernels.cubin
tests/unit/barrier_kernels.cubin: tests/unit/barrier_kernels.cu
	$(nvcc_verbose)$(MKDIR_P) $(@D) && $(NVCC) $(NVCCFLAGS) -arch=sm_90 -cubin -o $@ $<

fake_tests += tests/fake/launcher
tests_fake_launcher_LDADD = $(FAKE_PROGRAM)
tests_fake_launcher_LDFLAGS = $(FAKE_WRAPS) -Wl,--wrap=ch_buffers_collect

install_scripts += tests/command/completion.sh tests/command/lists.sh \
	tests/command/old_driver.sh tests/command/passing_through.sh tests/command/settings.sh
check_LTLIBRARIES += tests/command/libold_driver.la
tests_command_libold_driver_la_SOURCES = tests/command/old_driver.c
tests_command_libold_driver_la_LDFLAGS = -module -avoid-version -rpath /nowhere
EXTRA_DIST += tests/command/common.sh tests/command/interrupt.py

if WITH_PAPI
test_helpers += examples/tour tests/gpu/command_app tests/gpu/command_app_static
examples_tour_SOURCES = examples/tour.cu
examples_tour_LDADD = -L$(CUDA_LIBDIR) -lcudart -lstdc++ -ldl $(CUDA_RUNPATH)
tests_gpu_command_app_SOURCES = tests/gpu/command_app.cu
tests_gpu_command_app_LDADD = $(CUDA_PROGRAM)
tests_gpu_command_app_static_SOURCES = tests/gpu/command_app.cu
tests_gpu_command_app_static_LDADD = $(STATIC_CUDA_PROGRAM)
gpu_scripts += tests/gpu/command.sh
EXTRA_DIST += tests/gpu/command.py tests/gpu/profiled.py tests/gpu/pytorch.py \
	tests/gpu/torch_work.py tests/bench/training.py
# These choose their launches with cudaProfilerStart.
if WITH_TRACE
gpu_scripts += tests/gpu/pytorch.sh
bench_scripts += tests/bench/training.sh
bench_programs += tests/gpu/three_kernels
endif
endif
