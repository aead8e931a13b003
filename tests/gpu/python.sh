#!/bin/sh
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"
tap_require_gpu
unset CUDAHOOK_PYTHON # it has no PyTorch
# shellcheck source=tests/python/package.sh
. "$TOP_SRCDIR/tests/python/package.sh"
python_test test_gpu.py "$@"
