#!/bin/sh
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"

command -v python3 >/dev/null || tap_skip_all "no python3"
exec python3 -B "$TOP_SRCDIR/tests/report/source.py"
