# `make bench` runs each of bench_scripts, which measures us and a peer side by side on one card.
bench_programs += tests/bench/bare_cupti tests/bench/replay tests/bench/solver
bench_scripts += tests/bench/applications.sh tests/bench/replay.sh
EXTRA_DIST += tests/bench/applications.py
CLEANFILES += tests/bench/replay.figures
noinst_HEADERS += tests/bench/bench.h

tests_bench_replay_SOURCES = tests/bench/replay.cu
tests_bench_replay_LDADD = $(CUDA_PROGRAM)
tests_bench_solver_SOURCES = tests/bench/solver.cu
tests_bench_solver_LDADD = $(CUDA_PROGRAM)
tests_bench_bare_cupti_SOURCES = tests/bench/bare_cupti.cu
tests_bench_bare_cupti_LDADD = $(CUDA_PROGRAM) -L$(CUPTI_LIBDIR) -lcupti
tests_bench_bare_cupti_LDFLAGS = -Wl,-rpath,$(CUPTI_LIBDIR)

EXTRA_DIST += tests/bench/sample.py
if WITH_TRACE
bench_scripts += tests/bench/sample.sh
endif

EXTRA_PROGRAMS += $(bench_programs)
EXTRA_DIST += $(bench_scripts) tests/bench/table.awk

bench-programs: all $(bench_programs)
bench: bench-programs
	@$(AM_TESTS_ENVIRONMENT) . $(srcdir)/tests/tap.sh; \
	tap_has_gpu || { echo 'SKIP: no NVIDIA GPU'; exit 0; }; \
	nvidia-smi --query-gpu=name,driver_version --format=csv,noheader; \
	for script in $(bench_scripts); do echo; $(srcdir)/$$script || exit; done

