# shellcheck shell=sh disable=SC2034,SC2154 # program.py joins the scripts, and they share their variables.
# Each service's state and main process, when systemd started that, and when it took the service for ready.

services_conclude() {
    [ -d /run/systemd/system ] || return 0
    systemctl show --all '*.service' --property=Id,Type,ActiveState,ExecMainPID \
        --property=InactiveExitTimestampMonotonic,ExecMainStartTimestampMonotonic,ActiveEnterTimestampMonotonic >"$folder/side/services"
}
