papi_tests +=
