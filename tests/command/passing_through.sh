#!/bin/sh
# `cudahook run` between a program and whoever started it: streams, signals, status and folders.
# shellcheck disable=SC2016 source=tests/command/common.sh
. "$TOP_SRCDIR/tests/command/common.sh"

wait_until() {
    for _ in $(seq 500); do
        "$@" && return
        sleep 0.02
    done
    return 1
}

has_state() {
    state=$(sed -n 's/^State:.\(.\).*/\1/p' "/proc/$1/status" 2>/dev/null)
    tap_has_part "$2" "${state:-Z}"
}

tap_equal "input, output and arguments" \
    "$(echo in | cudahook run sh -c 'cat; printf "[%s]" "$@"' sh -e '' 'a b' 2>/dev/null)" \
    "in
[-e][][a b]"
tap_equal "--quiet adds nothing to errors" "$(cudahook run -q sh -c 'echo own >&2' 2>&1)" own
tap_equal "no descriptor is added" "$(cudahook run -q ls /proc/self/fd)" "$(ls /proc/self/fd)"
attempt run -- sh -c 'exit 42'
tap_equal "the exit status" "$status" 42
attempt run -- ./absent
tap_equal "a missing program" "$status $output" \
    "127 cudahook: cannot run ./absent: No such file or directory"
attempt run -- /dev/null
tap_equal "a file that is no program" "$status" 126
tap_equal "an empty folder of our naming is removed" "$(ls)" ""

# xargs tells death by a signal from an exit status that looks like it.
output=$(echo | xargs cudahook run -q sh -c 'ulimit -c 0; kill -SEGV $$' 2>&1)
tap_contains "death by a signal" "$output" "signal 11"
signals() { "$@" grep -E '^Sig(Blk|Ign)' /proc/self/status; }
tap_equal "ignored signals stay ignored" \
    "$(trap '' HUP USR2; signals cudahook run -q)" \
    "$(trap '' HUP USR2; signals)"

start_waiter() {
    rm -f pid
    cudahook run -q sh -c 'trap "exit 51" TERM; trap "exit 52" USR1; trap "exit 53" HUP
        echo $$ >pid; while :; do sleep 0.02; done' &
    wait_until test -s pid
}

for pair in TERM:51 USR1:52 HUP:53; do
    start_waiter
    kill -s "${pair%:*}" $!
    wait $!
    tap_equal "SIG${pair%:*} reaches the program's handler" $? "${pair#*:}"
done
start_waiter
kill -s KILL $!
tap_ok "SIGKILL leaves no program behind" wait_until has_state "$(cat pid)" Z
rm -rf pid cudahook-sh-*

if command -v python3 >/dev/null; then
    python3 "$TOP_SRCDIR/tests/command/interrupt.py"
    tap_equal "Ctrl-C reaches the program once" $? 41
else
    tap_skip "Ctrl-C reaches the program once" "no Python"
fi

folder_of() {
    cudahook run -q "$@" printenv PAPI_CUDAHOOK_TRACE
}

here=$(pwd -P)
tap_equal "-o makes its parents, and is absolute" "$(folder_of -o 'a b/c/')" "$here/a b/c"
mkdir cudahook-printenv-1
tap_equal "an earlier run keeps its folder" "$(folder_of)" "$here/cudahook-printenv-2"
# same_folder NAME RANK-VARIABLE JOB-VARIABLE [VARIABLE=VALUE]...
same_folder() {
    name=$1 rank=$2 job=$3
    shift 3
    for pair in 0:1 1:1 0:2; do
        env "$@" "$rank=${pair%:*}" "$job=${pair#*:}" sh -c \
            'cudahook run -q printenv PAPI_CUDAHOOK_TRACE; :'
    done | uniq -c | awk '{ print $1 }' | xargs >counts
    tap_equal "$name: one folder for each job" "$(cat counts)" "2 1"
}
same_folder mpirun OMPI_COMM_WORLD_RANK PMIX_NAMESPACE
same_folder srun SLURM_PROCID SLURM_STEP_ID SLURM_NTASKS=2 SLURM_JOB_ID=9
same_folder torchrun RANK TORCHELASTIC_RUN_ID LOCAL_RANK=0

tap_equal "flags set their variables" \
    "$(cudahook run -q --kernel a --kernel b --skip 2 --count 3 --per-class 4 printenv \
        PAPI_CUDAHOOK_KERNEL PAPI_CUDAHOOK_SKIP PAPI_CUDAHOOK_LAUNCHES PAPI_CUDAHOOK_PER_CLASS |
        xargs)" "a|b 2 3 4"
refuses "a bad pattern" '--kernel "a(": ' run --kernel 'a(' touch started
refuses "a bad number" "--skip: " run --skip 1x touch started
refuses "a count of none" "from 1 up" run --count 0 touch started
refuses "a bad choice" "on|off" run --profile-from-start maybe touch started
refuses "an unknown option" "option --nope" run --nope touch started
refuses "a missing value" "-e needs a value" run -e
refuses "no program" "name a program" run -o out
refuses "a limit with no --sass" "need --sass" run --sass-limit 5 touch started
refuses "a file as the folder" "cannot write to the folder counts" run -o counts touch started
CUDA_INJECTION64_PATH=/opt/tool.so
export CUDA_INJECTION64_PATH
refuses "another injected tool" "/opt/tool.so" run touch started
unset CUDA_INJECTION64_PATH

mkdir -p moved/bin moved/lib
cp "$TOP_BUILDDIR/cudahook" moved/bin
cp "$TOP_BUILDDIR/.libs/libcudahook.so.0" moved/lib
ln -s moved/bin/cudahook link
tap_equal "a moved tree injects its own library" "$(./link run -q printenv CUDA_INJECTION64_PATH)" \
    "$here/moved/lib/libcudahook.so.0"
tap_done
