# Bash completion for cudahook. Options, events and groups are taken from the command itself.

_cudahook_events() {
    local chip=() i
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == --chip ]] && chip=(--chip "${COMP_WORDS[i + 1]}")
    done
    "$1" list --names "${chip[@]}" 2>/dev/null || "$1" list --names --chip GH100 2>/dev/null
}

# Completes the last item of a list with commas in it.
_cudahook_offer() {
    local word=$1 before=''
    [[ $word == *,* ]] && before=${word%,*},
    mapfile -t COMPREPLY < <(compgen -P "$before" -W "$2" -- "${word##*,}")
}

_cudahook() {
    local program=$1 word=$2 previous=$3 command=${COMP_WORDS[1]} i
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _cudahook_offer "$word" "run report diff export list plan doctor --help --settings --version"
        return
    fi
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        ((i + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$word")
        return 0
    done
    case $previous in
    -e | --events) _cudahook_offer "$word" "$(_cudahook_events "$program")" ;;
    --group) _cudahook_offer "$word" "$("$program" list --groups | cut -d' ' -f1)" ;;
    --by) _cudahook_offer "$word" "kernel function range line instruction op module" ;;
    --chip) _cudahook_offer "$word" "GA100 GA102 AD102 GH100 GB100" ;;
    --profile-from-start) _cudahook_offer "$word" "on off" ;;
    --method) _cudahook_offer "$word" "auto sample live replay rotate" ;;
    -f | --format) _cudahook_offer "$word" "csv chrome otf2 accelsim" ;;
    -t | --table)
        _cudahook_offer "$word" \
            "kernels copies ranges overhead errors calls stacks memory paging processes lines instructions"
        ;;
    *)
        [[ $word == -* ]] || return 0
        _cudahook_offer "$word" \
            "--help $("$program" "$command" --help 2>/dev/null | grep -oE -- '--[a-z-]+' | sort -u)"
        ;;
    esac
}

complete -o default -F _cudahook cudahook
