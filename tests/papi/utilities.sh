#!/bin/sh
# PAPI's own programs, with no GPU visible.
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"

PATH=$PAPI_ROOT/bin:$PATH
export CUDA_VISIBLE_DEVICES=
unset PAPI_CUDAHOOK_CHIP

reason=$(papi_component_avail 2>/dev/null | grep -A1 -m1 '^Name: *cudahook')
tap_contains "with no GPU the component is disabled, with the cause" "$reason" "Disabled: no "
tap_equal "papi_native_avail says why in one line" \
    "$(papi_native_avail 2>&1 >/dev/null | grep -c '^cudahook: no ')" 1
tap_contains "papi_command_line names a mistake" \
    "$(papi_command_line cudahook:::flop_cuont_sp 2>&1)" "try flop_count_sp"

export PAPI_CUDAHOOK_CHIP=GH100
names=$(papi_native_avail | sed -n 's/^| cudahook:::\([^ |]*\).*/\1/p')
count=$(papi_component_avail | grep -A2 '^Name: *cudahook' | sed -n 's/.*Native: \([0-9]*\).*/\1/p')
tap_ok "over 3,000 base metrics are listed" test "$(echo "$names" | grep -c __)" -gt 3000
tap_equal "each event once, and as many as papi_component_avail says" \
    "$(echo "$names" | sort -u | wc -l)" "$count"
for name in dram__bytes_read flop_count_dp launches_unmeasured; do
    tap_equal "$name is listed" "$(echo "$names" | grep -cx "$name")" 1
done

entry=$(papi_native_avail -e cudahook:::dram__bytes_read)
for part in "bytes read from DRAM" .per_second :device=0 :stat=sum :scale=1000 :type=double; do
    tap_contains "an entry shows $part" "$entry" "$part"
done
tap_done
