#!/bin/bash
# Bash completion, and that the manuals know every option.
# shellcheck source=tests/command/common.sh
. "$TOP_SRCDIR/tests/command/common.sh"
# shellcheck source=utils/commands/cudahook.bash
. "$TOP_SRCDIR/utils/commands/cudahook.bash"

completes() {
    local want=$1
    COMP_WORDS=(cudahook "${@:2}")
    COMP_CWORD=$(($# - 1))
    _cudahook cudahook "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    tap_equal "${COMP_WORDS[*]}" "${COMPREPLY[*]}" "$want"
}

completes "run report" r
completes "--per-class --per-range --profile-from-start" run --p
completes "flops,roofline" run --group flops,ro
completes "ipc,achieved_occupancy" plan --chip GH100 -e ipc,achie
completes "function" report --by f
completes "--fail-over --full-names" diff --f
completes "" run -- ./app --p

for manual in command.md cudahook.1; do
    missing=$(for command in run list plan; do cudahook $command --help; done |
        grep -oE -- '--[a-z-]+' | while read -r option; do
        tr -d "\\\\" <"$TOP_SRCDIR/docs/$manual" | grep -qE -- "$option([^a-z-]|$)" || echo "$option"
    done)
    tap_equal "$manual has every option" "$missing" ""
done
tap_done
