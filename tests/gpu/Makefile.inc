gpu_tests +=
