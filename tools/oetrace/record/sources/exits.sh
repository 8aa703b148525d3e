# shellcheck shell=sh disable=SC2034,SC2154 # program.py joins the scripts, and they share their variables.
# Each process's exit status. A tracepoint on exit_group would slow every other system call too.

exits_check() {
    [ -e "$tracefs/kprobe_events" ] ||
        lacks_option partly "the kernel lacks CONFIG_KPROBE_EVENTS, so exit statuses may be unknown" probes
}

exits_prepare() {
    [ -e "$tracefs/kprobe_events" ] || return 0
    name_arguments
    ! add_probe p exiting '' do_exit "status=$first_argument:u32" >/dev/null || record_probe exiting/call-graph=no/
}
