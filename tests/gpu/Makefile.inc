noinst_HEADERS += tests/gpu/add_one.h tests/gpu/counters.h tests/gpu/driver.h \
	tests/gpu/hidden_pointer.h tests/gpu/metric_sets.h tests/gpu/scenario.h

gpu_tests += tests/gpu/counts
tests_gpu_counts_SOURCES = tests/gpu/counts.cu
tests_gpu_counts_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/graphs
tests_gpu_graphs_SOURCES = tests/gpu/graphs.cu
tests_gpu_graphs_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/launch_calls
tests_gpu_launch_calls_SOURCES = tests/gpu/launch_calls.cu
tests_gpu_launch_calls_LDADD = $(STATIC_CUDA_PROGRAM)
tests/gpu/launch_calls.o: CUDA_ARCHS = -arch=sm_90

gpu_tests += tests/gpu/legacy
tests_gpu_legacy_SOURCES = tests/gpu/legacy.cu
tests_gpu_legacy_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/links
tests_gpu_links_SOURCES = tests/gpu/links.cu
tests_gpu_links_LDADD = $(CUDA_PROGRAM)

gpu_scripts += tests/gpu/lists.sh
EXTRA_DIST += tests/gpu/lists.py
test_helpers += tests/gpu/facts_app
tests_gpu_facts_app_SOURCES = tests/gpu/facts_app.cu
tests_gpu_facts_app_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/memory
tests_gpu_memory_SOURCES = tests/gpu/memory.cu tests/gpu/memory_heap.cu tests/gpu/memory_managed.cu
tests_gpu_memory_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/old_memory
tests_gpu_old_memory_SOURCES = tests/gpu/old_memory.cu
tests_gpu_old_memory_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/process
tests_gpu_process_SOURCES = tests/gpu/process.cu
tests_gpu_process_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/rotation
tests_gpu_rotation_SOURCES = tests/gpu/rotation.cu
tests_gpu_rotation_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/hidden_inputs
tests_gpu_hidden_inputs_SOURCES = tests/gpu/hidden_inputs.cu
tests_gpu_hidden_inputs_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/safety
tests_gpu_safety_SOURCES = tests/gpu/safety.cu
tests_gpu_safety_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/sampled_totals
tests_gpu_sampled_totals_SOURCES = tests/gpu/sampled_totals.cu
tests_gpu_sampled_totals_LDADD = $(CUDA_PROGRAM)

EXTRA_DIST += tests/gpu/sampled.py
if WITH_TRACE
gpu_scripts += tests/gpu/sampled.sh
test_helpers += tests/gpu/sampled_app
tests_gpu_sampled_app_SOURCES = tests/gpu/sampled_app.cu
tests_gpu_sampled_app_LDADD = $(CUDA_PROGRAM)
endif

gpu_tests += tests/gpu/start_up
tests_gpu_start_up_SOURCES = tests/gpu/start_up.cu
tests_gpu_start_up_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/variables
tests_gpu_variables_SOURCES = tests/gpu/variables.cu tests/gpu/variables_table.cu
tests_gpu_variables_LDADD = $(CUDA_PROGRAM)

gpu_tests += tests/gpu/waiting
tests_gpu_waiting_SOURCES = tests/gpu/waiting.cu
tests_gpu_waiting_LDADD = $(CUDA_PROGRAM)

if WITH_MATH_LIBRARIES
gpu_tests += tests/gpu/libraries
tests_gpu_libraries_SOURCES = tests/gpu/libraries.cu
tests_gpu_libraries_LDADD = $(CUDA_PROGRAM) -lcublas -lcufft
tests/gpu/libraries.o: CUDA_ARCHS = -arch=sm_90

gpu_tests += tests/gpu/tensor
tests_gpu_tensor_SOURCES = tests/gpu/tensor.cu
tests_gpu_tensor_LDADD = $(CUDA_PROGRAM) -lcublasLt
endif

gpu_scripts += tests/gpu/versus_ncu.sh
test_helpers += tests/gpu/three_kernels
tests_gpu_three_kernels_SOURCES = tests/gpu/three_kernels.cu
tests_gpu_three_kernels_LDADD = $(CUDA_PROGRAM)
