#!/bin/sh
# Set NINE over three unlike kernels, beside Nsight Compute. Both flush the caches before each.
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"
tap_require_gpu
PATH=$PATH:$CUDA_ROOT/bin
command -v ncu >/dev/null || tap_skip_all "no Nsight Compute"

program=$TOP_BUILDDIR/tests/gpu/three_kernels
ours=$(PAPI_CUDAHOOK_CACHE=flush "$program" count)
theirs=$(ncu --clock-control none --csv --print-units base \
    --metrics "$("$program" names | paste -sd,)" "$program" plain |
    awk -F'","' '/^"[0-9]/ { gsub(/[",]/, "", $1); gsub(/[",]/, "", $NF); print $1, $(NF - 2), $NF }')

value_of() {
    echo "$1" | awk -v kernel="$2" -v name="$3" \
        '$2 == name && ($1 == kernel || (kernel == "sum" && $1 != "all")) { sum += $3; found = 1 }
        END { if (found) printf "%.3f", sum }'
}

# agree OURS THEIRS FRACTION MARGIN: the difference is within that fraction of theirs, plus a margin.
agree() {
    awk -v ours="$1" -v theirs="$2" -v fraction="$3" -v margin="$4" 'BEGIN {
        limit = fraction * theirs + margin
        exit !(ours != "" && theirs != "" && ours - theirs <= limit && theirs - ours <= limit) }'
}

for name in $("$program" names); do
    case $name in
    smsp__inst_executed.sum | l1tex__t_sectors*) fraction=0 margin=0 ;;
    dram__bytes_read*) fraction=0.02 margin=0 ;;
    dram__bytes_write*) fraction=0.1 margin=4000000 ;; # what is left in L2 at the end varies
    gpu__time*) fraction=0.05 margin=0 ;;
    *) fraction=0 margin=3 ;; # percentage points
    esac
    for kernel in 0 1 2; do
        set -- "$(value_of "$ours" $kernel "$name")" "$(value_of "$theirs" $kernel "$name")"
        tap_ok "kernel $kernel, $name: $1 beside $2" agree "$1" "$2" $fraction $margin
    done
    case $name in *.sum)
        set -- "$(value_of "$ours" all "$name")" "$(value_of "$theirs" sum "$name")"
        tap_ok "one window, $name: $1 beside $2" agree "$1" "$2" $fraction $((3 * margin))
        ;;
    esac
done
tap_done
