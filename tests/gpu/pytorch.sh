#!/bin/sh
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"
tap_require_gpu
python3 -c 'import importlib.util; exit(not importlib.util.find_spec("torch"))' 2>/dev/null ||
    tap_skip_all "no PyTorch"
exec python3 -B "$TOP_SRCDIR/tests/gpu/pytorch.py" "$@"
