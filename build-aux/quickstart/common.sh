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

# Prints one field (2 for Debian, 3 for RPM) of each tool that is missing and has such a package.
missing_packages() {
    local tool name
    for tool in "${@:2}"; do
        name=${tool%%[: ]*}
        has "$name" || [[ $name == /* && -e $name ]] || cut -d: -f"$1" <<<"$tool" | grep .
    done
}

# install_tools COMMAND-OR-FILE:DEBIAN-PACKAGE:RPM-PACKAGE...
# On failure, sets `remedy`.
install_tools() {
    local manager field=3 packages options=(-y)
    for manager in apt-get dnf yum zypper ""; do
        has "$manager" && break
    done
    [[ $manager != apt-get ]] || field=2
    mapfile -t packages < <(missing_packages "$field" "$@" || true)
    ((${#packages[@]})) || return 0
    remedy="install these with your package manager: ${packages[*]}"
    [[ $manager ]] || return

    say "Installing ${packages[*]}"
    if [[ $manager == apt-get ]]; then
        options+=(--no-install-recommends)
        # One unreachable repository fails the update, and need not stop the install.
        quietly as_root apt-get update || true
    fi
    remedy="could not install them (see $log). Run: sudo $manager install ${packages[*]}"
    quietly as_root env DEBIAN_FRONTEND=noninteractive "$manager" install "${options[@]}" \
        "${packages[@]}"
}

require_tools() {
    install_tools "$@" || die "$remedy"
}

# offer_tool WHAT-IT-IS-FOR TOOL...: for what the build can do without.
offer_tool() {
    install_tools "${@:2}" || say "Going on without $1: $remedy"
}
