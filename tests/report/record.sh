#!/bin/bash
# record.sh build DIR: builds the programs whose runs are kept. Needs nvcc.
# record.sh run DIR:   records them into DIR/runs. Needs a GPU, and cudahook on PATH.
# record.sh keep DIR:  puts those runs in place of the kept ones.
set -euo pipefail
top=$(readlink -f "$(dirname "$0")/../..")
mkdir -p "$2"
cd "$2"

compile() {
    nvcc -std=c++17 -O2 -g -lineinfo -arch="${ARCH:-native}" -Xcompiler "-ffile-prefix-map=$top/=" "$@"
}

record() {
    cudahook run --quiet --replace -o "runs/$1" "${@:2}"
}

diagnose() {
    record "$1" --call-stacks --group diagnose --per-class 1 -- "$2"
}

case $1 in
build)
    compile -DMENDED=0 -o planted "$top/tests/report/faults.cu"
    compile -DMENDED=1 -o mended "$top/tests/report/faults.cu"
    compile -o tour "$top/examples/tour.cu"
    for step in 1 2 3; do
        compile -DSTEP=$step -o transpose$step "$top/examples/transpose.cu"
    done
    ;;
run)
    for twin in planted mended; do
        diagnose $twin/kernels ./$twin
        for fault in launch_overhead small_copies pageable_copies page_faults allocations host_work; do
            record $twin/$fault -- ./$twin $fault
        done
    done
    record tour --call-stacks --group diagnose -- ./tour
    record rotated --method rotate --group roofline -- ./transpose3
    record per_range --per-range -e flop_count_sp,inst_executed,achieved_occupancy -- ./tour
    record tutorial/timeline --call-stacks -- ./transpose1
    record tutorial/overview --group overview -- ./transpose1
    record tutorial/lines --lines -- ./transpose1
    for step in 1 2 3; do
        diagnose tutorial/step$step ./transpose$step
    done
    ;;
keep)
    shopt -s nullglob
    for file in runs/*/*.cudahook* runs/*/*/*.cudahook*; do
        kept=$top/tests/data/findings/$(dirname "${file#runs/}")
        [[ $file != runs/tour/* ]] || kept=$top/examples/recorded
        install -D -m 644 "$file" "$kept/run.cudahook${file##*.cudahook}"
    done
    ;;
esac
