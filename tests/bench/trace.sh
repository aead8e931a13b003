#!/bin/sh
# Measures tracing beside bare CUPTI activity tracing that discards its records.
set -eu

for way in bare timeline events; do
    "$TOP_BUILDDIR/tests/bench/trace" $way || echo "trace $way failed" >&2
done | awk "$(cat "$TOP_SRCDIR/tests/bench/table.awk")"'
END {
    if ("timeline_mb" in v && "bare_mb" in v)
        more = sprintf("%+.0f MB", v["timeline_mb"] - v["bare_mb"])
    row("tracing 1,000,000 empty launches", "cudahook", "peer", "ratio", "target")
    slower("a launch, into a timeline (us)", "timeline_us", "bare_us", "1.15 x bare CUPTI")
    row("most resident memory (MB)", show("timeline_mb"), show("bare_mb"), more, "+64 MB")
    row("records lost", show("lost"), "", "", "0")
    slower("a launch, into trace events (us)", "events_us", "bare_us", "")
    slower("a launch after their stop, and before (us)", "after_stop_us", "before_start_us", "")
    row("a launch and a read (us)", show("read_us"), "", "", "")
    row("a read with no new launch (us)", show("idle_read_us"), "", "", "1")
}'
