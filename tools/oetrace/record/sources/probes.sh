# shellcheck shell=sh disable=SC2034,SC2154 # program.py joins the scripts, and they share their variables.
# Defines probes in tracefs, and lists their events for perf.

# add_probe KIND NAME PATH PLACE FETCH...: PATH is empty for the kernel. Several probes may have one name.
add_probe() {
    kind=$1 event=$event_group/$2 path=$3 place=$4 list=kprobe_events
    shift 4
    if [ "$path" ]; then
        # Through a link, since tracefs takes no path with a space in it.
        if [ "$path" != "${linked_path-}" ]; then
            links=$((${links:-0} + 1)) linked_path=$path
            ln -s "$path" "$folder/probed-$links" || return
        fi
        list=uprobe_events place="./probed-$links:$place"
    fi
    [ -e "$tracefs/events/$event" ] || undo_later "remove_probe $list $event" || return
    # A constant starts with a backslash, which dash's echo would take for an escape.
    (cd "$folder" && printf %s "$kind:$event $place $*" >>"$tracefs/$list") 2>/dev/null && return
    echo "the kernel cannot place a probe on ${path:-$place}: it may be one of those that probes themselves need"
    return 1
}

# Sets the registers in which a function of the kernel gets its arguments.
name_arguments() {
    case $machine in
    aarch64*) set -- %x0 %x1 %x2 ;;
    arm*) set -- %r0 %r1 %r2 ;;
    riscv64) set -- %a0 %a1 %a2 ;;
    x86_64) set -- %di %si %dx ;;
    *) set -- '' '' '' ;;
    esac
    first_argument=$1 second_argument=$2 third_argument=$3
}

# record_probe NAME[/TERMS/]
record_probe() {
    echo "$event_group:$1" >>"$folder/probe-events"
}

# remove_probe LIST GROUP/NAME: the kernel may take a moment to let go of those of a perf that was killed.
remove_probe() {
    tries=0
    while [ -e "$tracefs/events/$2" ] && ! echo "-:$2" >>"$tracefs/$1" && [ $((tries += 1)) -lt 100 ]; do nap; done
}

# On x86-64 a return probe makes the process call the kernel, and for a time seccomp filters killed it for that.
return_probes_kill_sandboxes() {
    [ "$machine" = x86_64 ] && kernel_from 6 11 || return
    if kernel_from 6 13; then ! kernel_from 6 13 3; else ! kernel_from 6 12 14; fi
}

probes_check() {
    needs_tracefs probes || return
    case $machine in
    aarch64* | arm* | riscv64 | x86_64) ;;
    *) unmet no "oetrace does not know the registers of $machine" "use another preset" ;;
    esac
    [ -e "$tracefs/kprobe_events" ] && has_kprobes=yes || has_kprobes=''
    [ -e "$tracefs/uprobe_events" ] && has_uprobes=yes || has_uprobes=''
    if [ -z "$has_uprobes" ]; then
        [ "$has_kprobes" ] && [ -z "$probes_allocator" ] && verdict=partly || verdict=no
        lacks_option "$verdict" "the kernel lacks CONFIG_UPROBE_EVENTS" probes
    fi
    if [ "$probes_allocator" ] && return_probes_kill_sandboxes; then
        for pid in ${pids-}; do
            ! grep -q '^Seccomp:.[12]' "/proc/$pid/status" ||
                unmet no "this kernel would kill process $pid, which has a seccomp filter, for a probe on a return" \
                    "use Linux 6.12.14 or later, or TRACING_HEAP_SERVICES"
        done
    fi
    remember has_kprobes has_uprobes
}

probes_prepare() {
    eval "$probe_commands"
}
