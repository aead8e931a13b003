# The package is built by pip, from pyproject.toml, and not installed by make.
EXTRA_DIST += pyproject.toml python/build_native.py \
	python/cudahook/__init__.py \
	python/cudahook/__main__.py \
	python/cudahook/_count.py \
	python/cudahook/_diff.py \
	python/cudahook/_errors.py \
	python/cudahook/_native.py \
	python/cudahook/_profile.py \
	python/cudahook/_run.py \
	python/cudahook/_tables.py \
	python/cudahook/_torch.py \
	python/cudahook/_turns.py \
	python/cudahook/_values.py \
	python/cudahook/py.typed \
	examples/training_step.py
dist_doc_DATA += docs/python.md

install_scripts += tests/python/no_gpu.sh
EXTRA_DIST += tests/python/conftest.py tests/python/package.sh tests/python/programs.py \
	tests/python/test_gpu.py tests/python/test_no_gpu.py tests/python/triton_kernel.py \
	tests/bench/gpt2_step.py tests/bench/load.py
bench_scripts += tests/bench/load.sh
if WITH_TRACE
gpu_scripts += tests/gpu/python.sh
bench_scripts += tests/bench/python.sh
endif

.PHONY: bench-load
bench-load: all
	@$(AM_TESTS_ENVIRONMENT) $(srcdir)/tests/bench/load.sh
