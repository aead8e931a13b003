#!/bin/sh
# Measures counting beside Nsight Compute and bare CUPTI, and prints each ratio with its target.
set -eu
bench=$TOP_BUILDDIR/tests/bench
PATH=$PATH:$CUDA_ROOT/bin

# peer NAME SET LAUNCHES REPLAY-MODE [ballast]: prints nothing if ncu is missing or refuses.
peer() {
    name=$1 metrics=$("$bench/replay" "$2") launches=$3 mode=$4
    shift 4
    if output=$(ncu --clock-control none --cache-control none --replay-mode "$mode" \
        --metrics "$metrics" "$bench/replay" plain "$launches" "$@" 2>&1) &&
        ! echo "$output" | grep -q ==ERROR==; then
        echo "$output" | sed -n "s/^per_launch/$name/p"
    fi
}

measure() {
    for mode in tracked checkpoint live backup memory long_window after_stop start_up; do
        "$bench/replay" $mode || echo "replay $mode failed" >&2
    done
    "$bench/bare_cupti"
    "$bench/bare_cupti" after_stop
    for set in work nine; do
        peer "ncu_$set" $set 20 kernel
        peer "ncu_${set}_ballast" $set 20 kernel ballast
        peer "range_$set" $set 1000 range
    done
}

measure | tee "$bench/replay.figures" | awk "$(cat "$TOP_SRCDIR/tests/bench/table.awk")"'
END {
    row("ms a launch, and times faster than ncu", "cudahook", "peer", "ratio", "target")
    split("tracked checkpoint", engines)
    for (i = 1; i <= 2; i++) {
        e = engines[i]
        faster("WORK, " e, e "_work", "ncu_work", e == "tracked" ? "1000 x" : "")
        faster("NINE, " e, e "_nine", "ncu_nine", e == "tracked" ? "18 x" : "")
        faster("WORK, 16 GiB untouched, " e, e "_work_ballast", "ncu_work_ballast", "")
        faster("NINE, 16 GiB untouched, " e, e "_nine_ballast", "ncu_nine_ballast", "")
    }
    faster("WORK, 100,000 allocations, tracked", "many_allocations_work", "ncu_work", "")
    faster("WORK beside range replay (totals only)", "tracked_work", "range_work", "")
    faster("NINE beside range replay (totals only)", "tracked_nine", "range_nine", "")
    row("\nours over the peer", "", "", "", "")
    slower("one pass, 1,000 launches and a read (ms)", "live_thousand", "bare_thousand", "1.1 x bare CUPTI")
    slower("one pass, a launch and a read (ms)", "live_single", "bare_single", "1.1 x bare CUPTI")
    slower("a launch after stop and cleanup (us)", "launch_after_stop_us", "launch_plain_us", "1.02 x no profiler")
    slower("the same after bare CUPTI (us)", "bare_after_stop_us", "bare_plain_us", "")
    if ("sweep" in v) {
        v["sweeps"] = 4 * v["sweep"]
    }
    slower("a window beside 16 GiB: the added ms", "backup", "sweeps", "1.5 x four sweeps")
    slower("NINE, one launch, after a long window (ms)", "short_after", "short_before", "as before it")
    faster("NINE, a window of one launch", "short_before", "ncu_nine", "")
    slower("resident MB after 1,000,000 and 100,000", "memory_1m", "memory_100k", "flat")
    row("a read with no new launch (us)", show("idle_read_us"), "", "", "1")
    row("PAPI_library_init to the last of NINE (ms)", show("add_nine"), "", "", "300")
    row("the first PAPI_start of a process (ms)", show("tracked_first_start"), "", "", "")
}'
