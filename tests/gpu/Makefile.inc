gpu_tests += tests/gpu/legacy
tests_gpu_legacy_SOURCES = tests/gpu/legacy.cu
tests_gpu_legacy_LDADD = $(CUDA_PROGRAM)
