papi_tests += tests/papi/bad_input tests/papi/life_cycle
papi_scripts += tests/papi/utilities.sh
tests_papi_bad_input_LDADD = $(PAPI_PROGRAM)
tests_papi_life_cycle_LDADD = $(PAPI_PROGRAM)
tests_papi_life_cycle_LDFLAGS = -export-dynamic
