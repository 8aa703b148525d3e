# shellcheck shell=sh disable=SC2034,SC2154 # program.py joins the scripts, and they share their variables.
# Finds out what a device can do, and fits a plan to it. Nothing here leaves a trace on the device.
#
# A plan is a function that sets the variables of one request for one engine. For the engine and for each data source
# NAME in it, NAME_check says what the device lacks, through `unmet`.

SMALLEST_LIMIT_KB=256 LARGEST_DEFAULT_LIMIT_KB=4194304 SMALLEST_ALLOWANCE_KB=1024
TEXT_BYTES_PER_BUFFER_BYTE=4 # When the kernel prints one of its buffers.
MARKER="[0-9]: (tracing_mark_write:|# )" # As text, or raw.
found='' has_mounted='' has_surveyed_tracefs=''

# remember NAME...: the recording itself, and the host, get these variables.
remember() {
    for variable; do is_among "$variable" "$found" || found="$found $variable"; done
}

print_found() {
    for variable in $found; do
        eval "value=\$$variable"
        printf "%s='" "$variable"
        while case $value in *\'*) ;; *) false ;; esac do
            printf "%s'\\\\''" "${value%%\'*}"
            value=${value#*\'}
        done
        printf "%s'\n" "$value"
    done
}

# unmet no|partly PROBLEM FIX: with `partly`, a recording may be poorer, or may work after all.
unmet() {
    requirements="$requirements$1	$2	$3$NEWLINE"
    if [ "$1" = no ]; then obstacle=${obstacle:-"$2: $3"}; else warnings="$warnings$2: $3$NEWLINE"; fi
}

# lacks_feature no|partly PROBLEM IMAGE_FEATURE
lacks_feature() {
    unmet "$1" "$2" "add to local.conf: IMAGE_FEATURES:append = \" $3\""
}

# lacks_option no|partly PROBLEM KERNEL_GROUP
lacks_option() {
    unmet "$1" "$2" "add to local.conf: INHERIT += \"tracing\", with $3 in TRACING_KERNEL_FEATURES if you set that"
}

# leave_out SOURCE
leave_out() {
    others=''
    for other in $sources; do [ "$other" = "$1" ] || others="$others $other"; done
    sources=$others
}

refuse() {
    refusal=$1
    return 1
}

# sysctl_value NAME: `read` takes one byte at a time, and these files give only the first.
sysctl_value() {
    cat "/proc/sys/kernel/$1" 2>/dev/null
}

# find_library PATTERN: sets $library.
find_library() {
    # shellcheck disable=SC2231 # The pattern is meant to be expanded.
    for library in /usr/lib*/$1 /usr/lib*/*/$1; do [ ! -f "$library" ] || return 0; done
    library=''
    return 1
}

# kernel_from MAJOR MINOR [PATCH]
kernel_from() {
    [ "$kernel" -ge $((($1 * 1000 + $2) * 1000 + ${3:-0})) ]
}

survey() {
    # shellcheck disable=SC2046 # The words are meant to be split.
    set -- $(uname -rm)
    release=$1 machine=$2
    IFS=. read -r major minor patch _ <<END
${release%%[!0-9.]*}
END
    kernel=$(((major * 1000 + minor) * 1000 + ${patch:-0} % 1000))
    [ "$(id -u)" = 0 ] && is_root=yes || is_root=''
    set -- /sys/devices/system/cpu/cpu[0-9]*
    cpus=$#
    while read -r key memory_kb _; do [ "$key" != MemAvailable: ] || break; done </proc/meminfo
    # A tracer's buffers leave the device most of its memory, unless the user says otherwise.
    allowance_kb=$((memory_kb / 8 > SMALLEST_ALLOWANCE_KB ? memory_kb / 8 : SMALLEST_ALLOWANCE_KB))
    tracefs=/sys/kernel/tracing
    [ -e "$tracefs/trace" ] || [ ! -e /sys/kernel/debug/tracing/trace ] || tracefs=/sys/kernel/debug/tracing
    find_scratch
    remember release machine kernel is_root cpus allowance_kb tracefs scratch free_kb
}

find_scratch() {
    free_kb=0
    for scratch in "${TMPDIR-}" /tmp /var/volatile/tmp /run /dev/shm ''; do
        [ ! -d "$scratch" ] || ! can_make "$scratch/oetrace.$$" || break
    done
    case $scratch in '') return ;; /*) ;; *) scratch=$PWD/$scratch ;; esac
    { read -r _; read -r kind size_kb _ free_kb _; } <<END
$(df -Pk "$scratch" 2>/dev/null)
END
    # ramfs has no size, and takes memory.
    case $size_kb:$free_kb in 0:* | *: | *[!0-9:]*) free_kb=$memory_kb ;; esac
    # A tmpfs may have more room than the device has memory left.
    case $kind in tmpfs | rootfs | shm) [ "$free_kb" -le "$memory_kb" ] || free_kb=$memory_kb ;; esac
}

# Succeeds if this user can read it. It stays mounted until `end_survey`.
reach_tracefs() {
    [ -e "$tracefs/trace" ] || { mount -t tracefs tracefs "$tracefs" 2>/dev/null && has_mounted=yes; }
    [ -r "$tracefs/trace" ]
}

end_survey() {
    [ -z "$has_mounted" ] || umount "$tracefs"
}

# needs_tracefs KERNEL_GROUP
needs_tracefs() {
    uses_tracefs=yes
    ! reach_tracefs || return 0
    if grep -q tracefs /proc/filesystems; then
        unmet no "this user may not use tracefs" "record as root"
    else
        lacks_option no "the kernel has no tracefs (CONFIG_FTRACE)" "$1"
    fi
    return 1
}

# Any program may write to trace_marker at any time, which makes no trace of the buffer. It may also never stop.
holds_a_trace() {
    entries=0
    counts=$(sed -n 's/^entries: //p' "$tracefs"/per_cpu/cpu*/stats)
    for count in $counts; do entries=$((entries + count)); done
    [ $entries != 0 ] && grep -E '^[^#].*[0-9]: ' "$tracefs/trace" | head -n $entries | grep -qvE "$MARKER"
}

# Sets $main_buffer_use to what someone else is doing with the kernel's main trace buffer.
main_buffer_is_used() {
    if [ -z "$has_surveyed_tracefs" ]; then
        has_surveyed_tracefs=yes main_buffer_use=''
        read -r tracer <"$tracefs/current_tracer"
        case $tracer:$(cat "$tracefs/events/enable") in
        nop:[1X]) main_buffer_use="events are enabled" ;;
        nop:*) ! holds_a_trace || main_buffer_use="it holds a trace" ;;
        *) main_buffer_use="the $tracer tracer is on" ;;
        esac
    fi
    [ "$main_buffer_use" ]
}

tracer_in_use() {
    unmet no "someone else is using the kernel's tracer ($1), and it is left alone" \
        "after them, run: cd $tracefs; echo nop > current_tracer; echo 0 > events/enable; echo > trace"
}

# For an engine that erases it.
needs_main_buffer() {
    if main_buffer_is_used; then
        tracer_in_use "$main_buffer_use"
    elif markers_are_recorded; then
        unmet no "another recording has its markers in the kernel's main buffer" "end it, or fetch it with --recover"
    fi
}

# Sets $tracepoints to those of the preset that this kernel has, and those of -e.
check_tracepoints() {
    tracepoints=''
    [ "$preset_tracepoints$further_tracepoints" ] || return 0
    needs_tracefs perf || return
    for event in $preset_tracepoints; do [ ! -e "$tracefs/events/$event" ] || tracepoints="$tracepoints $event"; done
    [ -e "$tracefs/events/sched/sched_switch" ] ||
        lacks_option no "the kernel has no tracepoints (CONFIG_EVENT_TRACING)" perf
    for event in $further_tracepoints; do
        is_among "$event" "$tracepoints" || tracepoints="$tracepoints $event"
        [ -e "$tracefs/events/$event" ] ||
            unmet no "the kernel has no tracepoint ${event%%/*}:${event#*/}" "'perf list' there shows all"
    done
}

# check PLAN: succeeds if the device can run it.
check() {
    requirements='' obstacle='' warnings='' uses_tracefs=''
    grows=''      # The engine's output has no bound of its own.
    keeps_time='' # The engine ends by itself after the duration.
    "$1"
    "${engine}_check"
    if check_tracepoints; then
        for part in $sources; do "${part}_check"; done
    fi
    remember engine sources tracepoints uses_tracefs grows keeps_time warnings
    [ -z "$obstacle" ]
}

# Each line of $processes is a PID or a name, and a name stands for every process that has it.
find_processes() {
    pids='' living_threads=''
    while IFS= read -r wanted; do
        [ "$wanted" ] || continue
        short=$(printf %.15s "${wanted##*/}") is_found=''
        for process in /proc/[0-9]*; do
            pid=${process#/proc/}
            case $wanted in
            *[!0-9]*) { IFS= read -r comm <"$process/comm"; } 2>/dev/null && [ "$comm" = "$short" ] && [ "$pid" != $$ ] ;;
            *) [ "$pid" = "$wanted" ] ;;
            esac || continue
            find_living_thread "$pid" || continue
            is_found=yes
            is_among "$pid" "$pids" || pids="${pids:+$pids }$pid" living_threads="$living_threads $living"
        done
        [ "$is_found" ] || refuse "no process '$wanted' is running on $device" || return
    done <<END
$processes
END
}

find_program() {
    program_path=''
    [ "$program" ] || return 0
    program_path=$(command -v "$program") || refuse "there is no command '$program' on $device" || return
    case $program in */*) [ -x "$program" ] || refuse "'$program' on $device is not there, or not executable" ;; esac
}

choose_limit() {
    [ "$scratch" ] || refuse "$device has no directory to record into. Run there: mount -t tmpfs tmpfs /tmp" || return
    # Half, since the device has its own work to do, and the finished recording may go to the same place.
    limit_kb=${wanted_limit_kb:-$((free_kb / 2 > LARGEST_DEFAULT_LIMIT_KB ? LARGEST_DEFAULT_LIMIT_KB : free_kb / 2))}
    if [ "$limit_kb" -lt $SMALLEST_LIMIT_KB ] || [ "$limit_kb" -gt "$free_kb" ]; then
        refuse "$scratch on $device has only $free_kb KiB free: make room, lower --max-size, or set its TMPDIR"
    fi
}

# choose_plan PLAN...: the first that the device can run. If there is none, $refusal says why.
choose_plan() {
    refusal='' first_obstacle=''
    remember refusal chosen pids living_threads program_path limit_kb
    "$1"
    find_processes && choose_limit || return
    for chosen; do
        if check "$chosen"; then
            find_program
            return
        fi
        first_obstacle=${first_obstacle:-$obstacle}
    done
    refuse "on $device, $first_obstacle"
}

# size_buffer DEFAULT_KB LARGEST_KB: sets $buffer_kb, for each CPU. The arguments are for all CPUs together.
size_buffer() {
    buffer_kb=${wanted_buffer_kb:-$(($1 < allowance_kb ? $1 : allowance_kb))}
    buffer_kb=$(((buffer_kb < $2 ? buffer_kb : $2) / cpus))
    [ $buffer_kb -ge 16 ] || buffer_kb=16
}

# size_event_buffer LARGEST_KB: for an engine that drains its buffers, whose size is a power of two.
size_event_buffer() {
    if [ "$ring$is_busy" ]; then size_buffer $((8192 * cpus)) "$1"; else size_buffer $((2048 * cpus)) "$1"; fi
    while [ $((buffer_kb & (buffer_kb - 1))) != 0 ]; do buffer_kb=$((buffer_kb & (buffer_kb - 1))); done
}

# Oldest first. Only this user's, since we run the script that is in them.
left_behind() {
    # shellcheck disable=SC2045 # Only ls sorts by time, and the names have no spaces.
    for left in $(cd "$scratch" && ls -dtr oetrace-???????? 2>/dev/null); do
        ! is_our_own "$scratch/$left" || [ ! -f "$scratch/$left/script.json" ] || echo "$left"
    done
}

is_our_own() {
    # shellcheck disable=SC3067 # ash, dash and bash all have -O.
    [ ! -h "$1" ] && [ -O "$1" ]
}
