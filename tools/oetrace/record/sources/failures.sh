# shellcheck shell=sh disable=SC2034,SC2154 # program.py joins the scripts, and they share their variables.
# The path or the address that a system call was for. Its own events have only pointers.

# probe_each NAME FETCHES FUNCTION...: those that this kernel has.
probe_each() {
    probe=$1 fetches=$2
    shift 2
    for function; do add_probe p "$probe" '' "$function" "$fetches" >/dev/null; done
    [ ! -e "$tracefs/events/$event_group/$probe" ] || record_probe "$probe/call-graph=no/"
}

failures_prepare() {
    [ -e "$tracefs/kprobe_events" ] || return 0
    name_arguments
    # Each has the path in the kernel's memory. The program's own copy may not have been paged in.
    probe_each naming "path=+0(+0($second_argument)):string" filename_lookup do_mkdirat do_unlinkat do_rmdir do_renameat2
    # These are called through pointers, and so are never inlined.
    at=$second_argument
    probe_each addressing "family=+0($at):u16 port=+2($at):u16 v4=+4($at):u32 high=+8($at):u64 low=+16($at):u64" \
        inet_stream_connect inet_dgram_connect inet_bind inet6_bind
    probe_each addressing_unix "path=+2($at):string length=$third_argument:s32" \
        unix_stream_connect unix_dgram_connect unix_bind
}
