#!/bin/sh
# Instruction traces of unlike kernels, beside Nsight Compute's counts and the known addresses.
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"
tap_require_gpu
PATH=$TOP_BUILDDIR:$PATH:$CUDA_ROOT/bin
command -v python3 >/dev/null || tap_skip_all "no Python"
command -v nvdisasm >/dev/null || tap_skip_all "no nvdisasm"
nvidia-smi --query-gpu=compute_cap --format=csv,noheader | grep -q '^9\.0' ||
    tap_skip_all "no sm_90 GPU"
exec python3 "$TOP_SRCDIR/tests/gpu/sass_checks.py" "$@"
