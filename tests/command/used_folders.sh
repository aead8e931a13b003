#!/bin/sh
# One run to a folder, whether it is a lone program's or a job's.
# shellcheck disable=SC2016 source=tests/command/common.sh
. "$TOP_SRCDIR/tests/command/common.sh"

# Stands for a program of 9 launches.
record='exec "$TOP_BUILDDIR/tests/report/make_run" known "$PAPI_CUDAHOOK_TRACE"'

launches() {
    cudahook report "$1" | sed -n 's/ launches of .* kernels.*//p'
}

cudahook run -q -o lone sh -c "$record"
refuses "a second run is refused" "lone holds a run already" run -o lone touch started
tap_contains "with the remedy" "$output" "--replace"
tap_equal "and the first is as it was" "$(launches lone)" 9
mkdir lone/instructions
touch lone/notes.txt lone/instructions/old-1-1.sass lone/instructions/old-1-2.sass.part
refuses "a mistake comes before --replace" "--skip" run --replace --skip x -o lone touch started
tap_equal "and removes nothing" "$(launches lone)" 9
cudahook run -q --replace -o lone sh -c "$record"
tap_equal "--replace does not add to it" "$(launches lone)" 9
tap_equal "and removes only the run" "$(find lone -mindepth 1 ! -name '*.cudahook')" lone/notes.txt

cudahook run -q -o unused true
tap_ok "a run that recorded nothing is not in the way" cudahook run -q -o unused true
attempt run -q -o busy cudahook run --replace -o busy touch started
tap_contains "a run that has not ended is never replaced" "$output" "still writing to busy"

# job SIZE [OPTION]...: runs the ranks at once, or with $in_turn from the last, and prints how many
# of them started. Nothing but their number tells these jobs apart.
job() {
    size=$1
    shift
    for rank in $(seq $((size - 1)) -1 0); do
        PMI_RANK=$rank PMI_SIZE=$size cudahook run -q -o job "$@" sh -c "echo; $record" 2>/dev/null &
        [ -z "$in_turn" ] || wait
    done | wc -l
}

for in_turn in "" ", in turn"; do
    rm -rf job
    tap_equal "the ranks of a job share a folder$in_turn" "$(job 4) $(launches job)" "4 36"
    tap_equal "all ranks of a second job are refused" "$(job 4) $(launches job)" "0 36"
    tap_equal "also those that the first had not" "$(job 6) $(launches job)" "0 36"
    tap_equal "a job replaces one like it" "$(job 4 --replace) $(launches job)" "4 36"
    tap_equal "and a larger one" "$(job 2 --replace) $(launches job)" "2 18"
done
refuses "a lone run does not join a job" "holds a run already" run -o job touch started
cudahook run -q --replace -o job sh -c "$record"
tap_equal "nor a job a lone run" "$(job 2) $(launches job)" "0 9"

# task STEP RANK ARGUMENT...: one of two tasks, with the variables that srun sets.
task() {
    step=$1 rank=$2
    shift 2
    SLURM_JOB_ID=7 SLURM_STEP_ID=$step SLURM_PROCID=$rank SLURM_LOCALID=$rank SLURM_NTASKS=2 \
        SLURM_STEP_NUM_TASKS=2 cudahook run -o step "$@" 2>&1
}

task 0 0 sh -c "touch ended; $record" >summary &
until [ -e ended ]; do sleep 0.1; done
task 0 1 sh -c "$record"
wait
tap_contains "rank 0 sums up a rank that starts after it has ended" "$(cat summary)" "18 launches"
tap_contains "the next step is another run" "$(task 1 1 true)" "holds a run already"
tap_done
