# shellcheck shell=sh disable=SC2034,SC2154 # program.py joins the scripts, and they share their variables.
# Names for file descriptors: those that are open already from /proc, and new ones from a probe in the kernel.

open_files_check() {
    if [ ! -e "$tracefs/events/syscalls" ]; then
        lacks_option no "the kernel lacks CONFIG_FTRACE_SYSCALLS" ftrace
    elif [ ! -e "$tracefs/kprobe_events" ]; then
        lacks_option partly "the kernel lacks CONFIG_KPROBE_EVENTS, so files that are opened meanwhile will have no names" probes
    fi
}

# The second argument of either function starts with the file's name. Newer kernels have the second.
probe_opening() {
    name_arguments
    for opening in do_filp_open do_file_open; do
        if add_probe p opening '' $opening "path=+0(+0($second_argument)):string" >/dev/null; then
            record_probe opening/call-graph=no/
            return
        fi
    done
    echo "the kernel's function that opens files cannot be probed, so those opened meanwhile have no names" >>"$folder/warnings"
}

# The first line is the PID of ls, by whose events the report knows when the list was made.
list_open_files() {
    sh -c 'echo $$ && exec ls -l /proc/[0-9]*/fd/' 2>/dev/null
}

open_files_prepare() {
    [ ! -e "$tracefs/kprobe_events" ] || probe_opening
    cat /proc/partitions >"$folder/side/partitions"
    { await_beginning && list_open_files >"$folder/side/files-at-start"; } >/dev/null 2>&1 &
}

open_files_conclude() {
    list_open_files >"$folder/side/files-at-end"
}
