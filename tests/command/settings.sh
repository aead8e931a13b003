#!/bin/sh
# The manual's table of settings is the command's.
# shellcheck source=tests/command/common.sh
. "$TOP_SRCDIR/tests/command/common.sh"

manual=$TOP_SRCDIR/docs/settings.md
"$TOP_SRCDIR/build-aux/settings-table" cudahook "$manual" >generated
tap_equal "docs/settings.md is current (else run make settings-table)" \
    "$(diff "$manual" generated)" ""
tap_contains "a row has the values and the default" "$(grep _CACHE generated)" \
    "| keep, flush | keep |"
tap_done
