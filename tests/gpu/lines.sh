#!/bin/sh
# PC samples of kernels with planted stalls.
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"
tap_require_gpu
PATH=$PATH:$CUDA_ROOT/bin
command -v python3 >/dev/null || tap_skip_all "no Python"
command -v nvdisasm >/dev/null || tap_skip_all "no nvdisasm"
exec python3 -B "$TOP_SRCDIR/tests/gpu/lines.py" "$@"
