#!/bin/sh
# Lists of events as people save them, and list, plan and doctor.
# shellcheck source=tests/command/common.sh
. "$TOP_SRCDIR/tests/command/common.sh"
export PAPI_CUDAHOOK_CHIP=GH100

# What `run` hands to the program.
asked() {
    cudahook run -q -o out "$@" -- printenv PAPI_CUDAHOOK_EVENTS
}

# reads NAME FORMAT [ENCODING]: the file that printf makes of FORMAT holds just these two names.
reads() {
    # shellcheck disable=SC2059
    printf "$2" | if [ $# -gt 2 ]; then iconv -f UTF-8 -t "$3"; else cat; fi >list.txt
    tap_equal "$1" "$(asked --events-file list.txt)" ipc,dram__bytes_read.sum
}

bom='\357\273\277'
reads "CRLF, a BOM and no final newline" "${bom}ipc\\r\\ndram__bytes_read.sum"
reads "CR alone, blanks and a DOS ending" '\r  ipc\t\r\rdram__bytes_read.sum \r\032'
reads "UTF-16 with a BOM" "${bom}ipc\\r\\ndram__bytes_read.sum\\r\\n" UTF-16LE
reads "big-endian UTF-16" "${bom}ipc\\ndram__bytes_read.sum\\n" UTF-16BE
reads "UTF-32" "${bom}ipc\\ndram__bytes_read.sum\\n" UTF-32LE
reads "comments and sections" \
    '# d\303\251bit\n[my events]\n;flop_count_dp\nipc ; why\n// no\n[more] # x\ndram__bytes_read.sum#x'
reads "commas, quotes and repeats" 'sep=;\n"ipc",,;\nIPC;dram__bytes_read.sum, ipc,\n'
reads "joined files and typography" \
    "\\342\\200\\234ipc\\342\\200\\235\\302\\240\\n${bom}dram__bytes_read.sum\\342\\200\\213\\n"
# shellcheck disable=SC2016
reads "pasted from notes" '```ini\n- **ipc**\n* dram__bytes_read.sum\n```\n'
reads "pasted from a script" '"ipc,\\\r\n  dram__bytes_read.sum" \\ \n'
reads "PAPI 6's prefixes" 'metric:ipc\ncudahook:::event:dram__bytes_read.sum\n'
tap_contains "a name that is taken as a comment" "$(asked -e 'ipc ; inst_executed' 2>&1)" \
    '"; inst_executed" is taken as a comment'
tap_equal "any letter case, kept as given" "$(asked -e 'IPC, Dram__Bytes_Read' -e ipc)" \
    IPC,Dram__Bytes_Read
tap_equal "a pipe" "$(echo ipc | asked --events-file /dev/stdin)" ipc

tap_equal "a star takes each metric once" "$(asked -e 'ipc,DRAM__bytes_*:scale=2')" \
    ipc,dram__bytes_read.sum:scale=2,dram__bytes_write.sum:scale=2
tap_equal "stars in suffixes and in nvprof's names" \
    "$(asked -e 'dram__bytes.m*.per_second,flop_count_d*p' | tr , '\n' | grep -v peak | sort | xargs)" \
    "dram__bytes.max.per_second dram__bytes.min.per_second flop_count_dp"
tap_equal "regex: as in ncu" "$(asked -e 'regex:^sm__inst_executed_pipe_(alu|xu)\.avg$,ipc')" \
    sm__inst_executed_pipe_alu.avg,sm__inst_executed_pipe_xu.avg,ipc
tap_equal "facts of a launch" "$(asked -e 'regex:launch__grid_s,device__attribute_warp_size')" \
    launch__grid_size,device__attribute_warp_size
tap_equal "--keep-going passes over a pattern with no match" \
    "$(cudahook run -q -o loose --keep-going -e 'qq*,ipc' -- printenv PAPI_CUDAHOOK_EVENTS)" ipc
tap_equal "a group leaves out what the chip lacks" \
    "$(asked --chip GA100 --group flops 2>&1 | grep -o '[^, ]*fp8[^,]*\|leaves out' | xargs)" \
    "leaves out flop_count_tensor_fp8"
tap_equal "filters as ncu spells them" \
    "$(cudahook run -q -o out --kernel 'regex:^a' --kernel regex:b --exclude regex:c -- \
        printenv PAPI_CUDAHOOK_KERNEL PAPI_CUDAHOOK_EXCLUDE | xargs)" "^a|b c"
if cudahook doctor | grep -q 'timelines on'; then
    for pair in step/=step dom@step/=dom@step a/b=a/b 'a\[0\]\/=a[0]/'; do
        tap_equal "--nvtx ${pair%=*}" \
            "$(cudahook run -q -o out --nvtx "${pair%=*}" -- printenv PAPI_CUDAHOOK_NVTX)" "${pair#*=}"
    done
fi

printf 'ipc\n# d\351bit\n' >latin1.txt
printf '\033[01mipc\n' >coloured.txt
printf 'ipc\r\n\r\nflop_count_dq\r\n' >typo.txt
printf '# nothing\n' >empty.txt
printf 'PK\003\004\000\000' >sheet.xlsx
seq 600 >many.txt
run="run -o out"
# shellcheck disable=SC2086
{
    refuses "an unknown name" 'typo.txt:3: unknown event "flop_count_dq": try flop_count_dp' \
        $run --events-file typo.txt touch started
    refuses "a name with no equivalent" "no equivalent" $run -e cf_issued touch started
    refuses "a total of an event set" "no value for one launch" $run -e overhead_ns touch started
    refuses "a list with no end" "over 1 MB" $run --events-file /dev/zero touch started
    refuses "an empty list" "empty.txt names no event" $run --events-file empty.txt touch started
    refuses "a workbook" "is not plain" $run --events-file sheet.xlsx touch started
    refuses "another encoding" "latin1.txt:2 is not plain UTF-8" \
        $run --events-file latin1.txt touch started
    refuses "a terminal's colours" "coloured.txt:1 is not plain" \
        $run --events-file coloured.txt touch started
    refuses "a pattern with no match" '"qq*" matches no event of GH100' $run -e 'qq*' touch started
    refuses "a lone star" "matches too many" $run -e '*' touch started
    refuses "a bad expression" "extended regular" $run -e 'regex:(' touch started
    refuses "an event of a group that is also named" "cannot be counted on this GPU" \
        $run --chip GA100 --group flops -e flop_count_tensor_fp8 touch started
    refuses "a missing list" "cannot read absent" $run --events-file absent touch started
    refuses "a folder as a list" "cannot read ." $run --events-file . touch started
    refuses "too many names" "at most 512" $run --events-file many.txt touch started
    refuses "an unknown group" "give one of overview, flops, memory" $run --group flop touch started
}

attempt run -o kept --keep-going --events-file typo.txt -- sh -c 'exit 7'
tap_equal "--keep-going runs the program" "$status" 7
tap_contains "and records the unknown name" "$(cudahook export --format csv --table errors kept)" \
    flop_count_dq

echo inst_executed >eventNames.ini
printf '[metrics]\r\nipc' >metricNames.ini
tap_equal "the two usual files" "$(asked 2>/dev/null)" inst_executed,ipc
tap_equal "-e takes their place" "$(asked -e flop_count_dp)" flop_count_dp
rm eventNames.ini metricNames.ini

unset PAPI_CUDAHOOK_CHIP
attempt plan --chip gh100 -e ipc,flop_count_dp,flop_count_sp
tap_contains "plan gives the passes" "$output" "2 passes on GH100"
tap_contains "and the event that costs one" "$output" "+1      1  +0.05  flop_count_dp"
tap_contains "and the event that is free" "$output" "+0      1  +0.00  flop_count_sp"
tap_contains "and the dearest" "$output" "The dearest event is ipc."
attempt plan --chip GH100 -e dram__bytes_read.sum
tap_contains "one pass is live" "$output" "1 pass on GH100: counted live, with no replay."
for events in dram__bytes_read.sum,gpu__time_duration.sum flop_count_sp; do
    event=${events#*,}
    attempt plan --chip GH100 -e $events
    tap_contains "but run replays $event" "$output" "1 pass on GH100: counted by replay under"
    tap_equal "which alone is named" "$(echo "$output" | sed '1,/always traces/d')" "  $event"
done
refuses "plan places an unknown name" "typo.txt:3" plan --chip GH100 --events-file typo.txt
refuses "plan with no events" "give the events" plan --chip GH100
refuses "an unknown chip" "GH100" plan --chip GH101 -e ipc
attempt plan --chip GH100 -e dram_read_bytes,pcie_total_data_received,launch__grid_size
tap_contains "a link takes a pass of its own" "$output" "+1      1  +0.11  pcie_total_data_received"
tap_contains "and a fact of the launch none" "$output" "+0      0  +0.00  launch__grid_size"
cudahook list --chip GH100 --names '^sm(sp)?__sass_(thread_)?inst' | head -n 60 >long.txt
attempt plan --chip GH100 --events-file long.txt -e ipc
tap_contains "a long list is added up in runs" "$output" "also covers the blank rows"
tap_equal "which add up to its passes" "$(echo "$output" | awk '$1 ~ /^[+]/ { n += $1 } END { print n }')" \
    "${output%% *}"
for chip in GA100 AD102 GH100; do
    attempt plan --chip $chip --group flops,memory,occupancy,stalls,roofline
    tap_contains "$chip can count every group" "$output" "passes on $chip"
done

tap_equal "list searches names" "$(cudahook list --chip GH100 --names '^FLOP_count_.p$' | xargs)" \
    "flop_count_dp flop_count_hp flop_count_sp"
attempt list --chip GH100 'bytes read from DRAM'
tap_contains "list searches descriptions" "$output" "dram__bytes_read  [byte]"
attempt list --chip GH100 dram__bytes_write.sum.pct_of_peak_sustained_elapsed
tap_contains "list explains a whole name" "$output" "[percent]"
refuses "list with no match" "try achieved_occupancy" list --chip GH100 acheived_occupancy

output=$(CUDA_VISIBLE_DEVICES='' cudahook doctor)
tap_equal "doctor fails with no GPU" $? 1
tap_contains "and blames the driver" "$output" "PROBLEM  driver"
tap_contains "but finds CUPTI" "$output" "ok       CUPTI"
tap_equal "each problem has a fix" "$(echo "$output" | grep -c '^PROBLEM')" \
    "$(echo "$output" | grep -c '^ *fix: ')"
tap_equal "having no PAPI is none" \
    "$(LD_LIBRARY_PATH='' cudahook doctor | grep -c '^PROBLEM.*no libpapi')" 0
if [ -n "$PAPI_ROOT" ]; then
    output=$(LD_LIBRARY_PATH=$PAPI_ROOT/lib:$LD_LIBRARY_PATH cudahook doctor)
    tap_contains "doctor finds the component" "$output" "has the cudahook component"
fi
tap_done
