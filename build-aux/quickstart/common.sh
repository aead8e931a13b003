# shellcheck shell=bash
# Messages, steps and missing tools, for quickstart and the CI scripts. The caller sets `log`.

say() {
    echo "==> $*"
}

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

in_folder() {
    (cd "$1" && "${@:2}")
}

# quietly COMMAND...: sends the command's output to the log.
quietly() {
    "$@" >>"${log:?}" 2>&1
}

# step TITLE COMMAND...: if the command fails, shows the end of the log and exits.
step() {
    say "$1"
    quietly "${@:2}" && return
    tail -n 40 "$log" >&2
    die "$1 failed; all output is in $log"
}

# is_current STAMP TEXT: whether the step that wrote this stamp had the same inputs.
is_current() {
    [[ -f $1 && $(<"$1") == "$2" ]]
}

mark_current() {
    echo "$2" >"$1"
}

# Never asks for a password.
as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        has sudo && sudo -n "$@"
    fi
}

# Prints one field (2 for Debian, 3 for RPM) of each tool that is missing.
missing_packages() {
    local tool name
    for tool in "${@:2}"; do
        name=${tool%%[: ]*}
        has "$name" || [[ $name == /* && -e $name ]] || cut -d: -f"$1" <<<"$tool"
    done
}

# require_tools COMMAND-OR-FILE:DEBIAN-PACKAGE:RPM-PACKAGE...
require_tools() {
    local manager field=3 packages
    for manager in apt-get dnf yum zypper ""; do
        has "$manager" && break
    done
    [[ $manager != apt-get ]] || field=2
    mapfile -t packages < <(missing_packages "$field" "$@")
    ((${#packages[@]})) || return 0
    [[ $manager ]] || die "install these with your package manager, and try again: ${packages[*]}"

    say "Installing ${packages[*]}"
    if [[ $manager == apt-get ]]; then
        # One unreachable repository fails the update, and need not stop the install.
        quietly as_root apt-get update || true
    fi
    quietly as_root env DEBIAN_FRONTEND=noninteractive "$manager" install -y "${packages[@]}" ||
        die "could not install them (see $log). Run: sudo $manager install ${packages[*]}"
}
