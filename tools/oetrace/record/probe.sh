# shellcheck shell=sh
# Says what a device can do. `section NAME` starts each answer, and probe.py reads them.

MARKER="[0-9]: (tracing_mark_write:|# )" # As text, or raw.

section hostname; uname -n
section machine; uname -m
section kernel_release; uname -r
section kernel_version; uname -v
section os_release; cat /etc/os-release
section image_version; cat /etc/version
section user; id -u
section memory; cat /proc/meminfo
section cpus; echo /sys/devices/system/cpu/cpu[0-9]*
section programs
for name in perf lttng lttng-sessiond tracebox perfetto traced traced_probes traced_perf; do
    command -v $name >/dev/null && echo $name
done
section libraries
for file in /usr/lib*/heaptrack/libheaptrack_preload.so /usr/lib*/*/heaptrack/libheaptrack_preload.so \
        /usr/lib*/libheapprofd_glibc_preload.so /usr/lib*/*/libheapprofd_glibc_preload.so \
        /usr/lib*/liblttng-ust-libc-wrapper.so.? /usr/lib*/*/liblttng-ust-libc-wrapper.so.?; do
    [ -f "$file" ] && echo "$file"
done
for name in perf_event_paranoid kptr_restrict ftrace_enabled; do
    [ -e /proc/sys/kernel/$name ] && section "sysctl $name" && cat /proc/sys/kernel/$name
done
for folder in "$TMPDIR" /tmp /var/volatile/tmp /run /dev/shm; do
    { [ -d "$folder" ] && mkdir "$folder/oetrace.$$" && rmdir "$folder/oetrace.$$"; } || continue
    section scratch; (cd "$folder" && pwd)
    section free; df -Pk "$folder"
    break
done

# Any program may write to trace_marker at any time, which makes no trace of the buffer. It may also never stop.
first_event() {
    entries=0
    counts=$(sed -n 's/^entries: //p' "$tracefs"/per_cpu/cpu*/stats)
    for count in $counts; do entries=$((entries + count)); done
    [ $entries = 0 ] || grep -E '^[^#].*[0-9]: ' "$tracefs/trace" | head -n $entries | grep -m 1 -vE "$MARKER"
}
tracefs=/sys/kernel/tracing
[ -e "$tracefs/trace" ] || [ ! -e /sys/kernel/debug/tracing/trace ] || tracefs=/sys/kernel/debug/tracing
grep -q tracefs /proc/filesystems && section has_tracefs
mounted=
[ -e "$tracefs/trace" ] || { mount -t tracefs tracefs "$tracefs" && mounted=yes && section unmounted; }
if [ -r "$tracefs/trace" ]; then
    section tracefs; echo "$tracefs"
    section tracers; cat "$tracefs/available_tracers"
    section events
    # shellcheck disable=SC2086,SC2154 # probe.py sets the list, which is meant to be split.
    (cd "$tracefs/events" && echo sched/* irq/* raw_syscalls/* exceptions/* && ls -d . $further_events)
    [ -e "$tracefs/uprobe_events" ] && section has_uprobes
    [ -e "$tracefs/synthetic_events" ] && [ -e "$tracefs/events/ftrace/print/hist" ] && section has_triggers
    section set_event; cat "$tracefs/set_event"
    [ -e "$tracefs/kprobe_events" ] && section has_kprobes
    section enabled; cat "$tracefs/events/enable"
    section current; cat "$tracefs/current_tracer" "$tracefs"/instances/*/current_tracer
    section first_event; first_event
fi
[ -z "$mounted" ] || umount "$tracefs"
