#!/bin/sh
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"
# shellcheck source=tests/python/package.sh
. "$TOP_SRCDIR/tests/python/package.sh"
python_test test_no_gpu.py "$@"
