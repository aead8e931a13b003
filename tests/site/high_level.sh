#!/bin/sh
# PAPI's high-level API: a CPU event and a multi-pass set of GPU events, side by side in its JSON.
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"

tap_require_gpu
command -v python3 >/dev/null || tap_skip_all "no python3 to read the JSON"
PAPI_OUTPUT_DIRECTORY=$(mktemp -d)
trap 'rm -rf "$PAPI_OUTPUT_DIRECTORY"' EXIT

# A software event, as virtual machines often have no CPU counters.
cpu=perf::TASK-CLOCK
fadds=cudahook:::smsp__sass_thread_inst_executed_op_fadd_pred_on.sum
PAPI_EVENTS=$cpu,$fadds
for name in flop_count_sp:device=0 dram__bytes_read dram__bytes_write lts__t_sectors_op_read \
    l1tex__t_sectors_pipe_lsu_mem_global_op_ld launches_unmeasured replay_passes; do
    PAPI_EVENTS=$PAPI_EVENTS,cudahook:::$name
done
export PAPI_EVENTS PAPI_OUTPUT_DIRECTORY

tap_equal "the program's result is right" "$("$TOP_BUILDDIR/tests/site/high_level_regions")" "x is 7"
table=$(python3 -c '
import json, sys
for thread in json.load(open(sys.argv[1]))["threads"].values():
    for region in thread["regions"].values():
        for event, value in region.items():
            print(region["name"], event, value)
' "$PAPI_OUTPUT_DIRECTORY"/papi_hl_output/*.json)

# value REGION EVENT
value() {
    echo "$table" | awk -v region="$1" -v event="$2" '$1 == region && $2 == event { print $3 }'
}

for expected in outer:3500 inner:2000 host:0; do
    region=${expected%:*}
    tap_equal "$region: FADDs" "$(value "$region" $fadds)" "${expected#*:}"
    tap_equal "$region: an event with a qualifier" \
        "$(value "$region" cudahook:::flop_count_sp:device=0)" "${expected#*:}"
    tap_equal "$region: nothing is missed" "$(value "$region" cudahook:::launches_unmeasured)" 0
done
tap_ok "the set needs several passes" test "$(value inner cudahook:::replay_passes)" -gt 1

if "$PAPI_ROOT/bin/papi_command_line" $cpu 2>&1 | grep -q "^Successfully added"; then
    tap_ok "the CPU event has the host's 50 ms" test "$(value host $cpu)" -ge 45000000
else
    tap_skip "the CPU event" "perf_event is not usable here"
fi
tap_done
