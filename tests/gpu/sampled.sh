#!/bin/sh
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"
tap_require_gpu
command -v python3 >/dev/null || tap_skip_all "no Python"
exec python3 -B "$TOP_SRCDIR/tests/gpu/sampled.py" "$@"
