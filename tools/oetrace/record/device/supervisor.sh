# shellcheck shell=sh disable=SC2034,SC2154 # program.py joins the scripts, and they share their variables.
# Runs one recording on the device, and puts the device back as it was however that ends.
#
#     sh supervisor.sh FOLDER run        records until the launched process ends, or standard input says "stop" or closes
#     sh supervisor.sh FOLDER finish     completes what a killed supervisor left; status 3 if it still runs
#     sh supervisor.sh FOLDER pack       prints what is of use to the host, as a tar file
#
# The engine and each data source NAME may have these functions:
#     NAME_prepare      starts the tracer. The process that will be launched exists already, as $launched.
#     NAME_conclude     stops the tracer and saves its output. The sources come before the engine.
# An engine may also have:
#     NAME_launch       becomes the process whose end is the end of the recording
#     NAME_has_begun    succeeds once the tracer runs, where it is the launched process that starts it
#
# Several processes take part, and any may be killed. So they keep their state in files of FOLDER:
#     boot       the ID of this boot. After another, there is nothing left to put back.
#     pids       those of the supervisor, its guard and the launched process
#     helpers    those of the recorder's processes that do not descend from the supervisor
#     gate       a FIFO at which the launched process waits until the tracer is prepared
#     errors     a FIFO for standard error, which is read on even when the link is gone
#     undo       the commands that put the device back, to be run from the last to the first
#     kept.N     an earlier value of a setting
#     heard      not empty if the host has called since the guard last looked
#     reason     why the recording ends. The first that is written stands.
#     reserve    takes up room until then, so that the rest can be written even if the disk has filled
#     log        what the stages and the undoing printed
#     cause      why nothing was recorded, where that is known
#     side/      what the sources found
#     prepared, concluded, finished    each exists once that stage is over
# codecs/device_folder.py reads the rest.

SECONDS_BEFORE_KILLING_CHILDREN=10 # These two count from when the recording was told to stop.
SECONDS_BEFORE_KILLING_LAUNCHED=60
FOREVER_SECONDS=2000000000
STILL_RUNNING=3
MAP_BYTES=33554432 RESERVE_BYTES=65536
launched=''
preload=''  # Libraries for the command,
run_path='' # and the directories in which it then no longer finds its own.

# Without a command it waits, until the recording is stopped.
become_command() {
    [ -z "$preload" ] || export LD_PRELOAD="$preload${LD_PRELOAD:+:$LD_PRELOAD}"
    [ -z "$run_path" ] || export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$run_path"
    eval "exec ${command:-sleep $FOREVER_SECONDS}"
}

# end_for REASON
end_for() {
    true >"$folder/reserve"
    [ -s "$folder/reason" ] || echo "$1" >"$folder/reason"
}

# stop REASON
stop() {
    [ -e "$folder/pids" ] && [ ! -e "$folder/finished" ] || return 0
    end_for "$1"
    kill -TERM "$launched" 2>/dev/null
}

note_identity() {
    section machine && echo "$machine"
    section kernel_release && echo "$release"
    section hostname && uname -n
    section kernel_version && uname -v
    section os_release && [ -r /etc/os-release ] && cat /etc/os-release
    section image_version && [ -r /etc/version ] && cat /etc/version
} >"$folder/device"

# keep_map PID FILE: a program that generates code lists its functions there. Anyone may put a link in its place.
keep_map() {
    [ -f "$2" ] && [ ! -h "$2" ] && [ ! -e "$folder/side/perf-$1.map" ] || return 0
    tail -c $MAP_BYTES "$2" >"$folder/side/perf-$1.map"
}

# shellcheck disable=SC3013 # ash, dash and bash all have -ef and -ot.
keep_maps() {
    for process in /proc/[0-9]*; do
        pid=${process#/proc/} own_pid=${process#/proc/}
        if [ -e "$process/ns/pid" ] && [ ! "$process/ns/pid" -ef /proc/self/ns/pid ]; then
            while read -r key own_pid; do [ "$key" != NSpid: ] || break; done <"$process/status"
        fi
        # A service may have a /tmp of its own, and in a container a PID of its own too.
        keep_map "$pid" "$process/root/tmp/perf-${own_pid##*[!0-9]}.map"
    done
    for map in /tmp/perf-*.map; do
        pid=${map#/tmp/perf-}
        [ "$map" -ot "$folder/boot" ] || keep_map "${pid%.map}" "$map"
    done
} 2>/dev/null

# Perfetto marks a fault in a config over several lines, of which one has the message.
note_cause() {
    [ -e "$folder/cause" ] || [ ! -s "$folder/log" ] ||
        { grep -i -m 1 error "$folder/log" || tail -n 1 "$folder/log"; } >"$folder/cause"
}

finish() {
    end_for killed # Whatever else ends a recording has said so by now.
    if [ -e "$folder/prepared" ] && [ ! -e "$folder/concluded" ]; then
        for part in $sources $engine; do "${part}_conclude"; done
        [ -e "$folder/counted-again" ] || (print_counters) >"$folder/side/counters-at-end"
        if [ "$names_code" ]; then
            kernel_notes >"$folder/kernel-notes"
            keep_maps
        fi
        : >"$folder/concluded"
    fi
    [ -s "$folder/$engine_output" ] || note_cause
    undo_all
    : >"$folder/finished"
} >>"$folder/log" 2>&1

# perf waits for a command that ignores SIGTERM, and has its file still to finish.
kill_children() {
    for child in $(children_of "$1"); do kill -KILL "$child"; done
}

# A second process, so that the device is put back even if the first is killed.
guard() {
    trap : HUP INT PIPE TERM
    silent=0 stopping=0
    # Each look starts processes, which show in the trace. A ring grows slowly, if at all.
    [ "$grows" ] && [ -z "$ring" ] && pause=1 || pause=3
    while sleep "$pause" || :; alive $$; do
        if [ -e "$folder/reason" ]; then
            stopping=$((stopping + pause))
            [ "$stopping" -lt $SECONDS_BEFORE_KILLING_CHILDREN ] || kill_children "$launched"
            [ "$stopping" -lt $SECONDS_BEFORE_KILLING_LAUNCHED ] || ! alive "$launched" || kill -KILL "$launched"
        elif [ "$grows" ] && used=$(du -sk "$folder") && [ "${used%%[!0-9]*}" -ge "$limit_kb" ]; then
            stop size
        elif [ -s "$folder/heard" ]; then
            silent=0
            true >"$folder/heard"
        elif [ "$patience" ] && [ $((silent += pause)) -ge "$patience" ]; then
            stop silence
        fi
    done
    [ -e "$folder/finished" ] || { end_process "$launched"; finish; }
    kill -TERM -$$
}

listen() {
    while read -r call; do
        [ "$call" != stop ] || { stop asked; return; }
        echo >"$folder/heard"
    done
    stop link
}

await_beginning() {
    until "${engine}_has_begun"; do
        alive "$launched" || return
        nap
    done
}

# Whoever waits for this to provoke a fault must not miss it.
announce() {
    [ "$command" ] || await_beginning 2>/dev/null || return
    echo "Recording with $engine on $device. Ctrl-C stops it and keeps the recording." >&2
}

keep_time() {
    await_beginning && sleep "$duration" && stop duration
}

prepare_all() {
    mkdir "$folder/side" || return
    note_identity
    [ -z "$uses_tracefs" ] || share_tracefs || return
    for part in $engine $sources; do "${part}_prepare" || return; done
    [ "${half_duration-}" ] || (print_counters) >"$folder/side/counters-at-start"
    : >"$folder/prepared"
}

run() {
    # Dropbear leaves us in its own process group. In one of ours, everything that we started can be found.
    read -r _ _ _ parent group _ </proc/$$/stat
    if [ "$group" != $$ ] && has_program setsid; then exec setsid sh "$0" "$folder" run; fi
    # A handler, not '': the command must get these signals as usual.
    trap : HUP PIPE
    trap 'stop asked' INT TERM
    cat /proc/sys/kernel/random/boot_id >"$folder/boot" && : >"$folder/undo" || exit
    printf "%${RESERVE_BYTES}s" '' >"$folder/reserve"
    echo "$pids" >"$folder/processes"
    echo $((limit_kb * 1024)) >"$folder/limit"
    printf %s "$warnings" >"$folder/warnings"
    [ -z "$owns_parent" ] || echo "$parent" >"$folder/helpers"
    mkfifo "$folder/gate" "$folder/errors" || exit
    # Once the link is gone, a recorder must not die of its last words with its file unfinished.
    (trap '' HUP INT TERM; cat || cat >/dev/null) <"$folder/errors" >&2 &
    exec 2>"$folder/errors" 3<&0

    { read -r _ <"$folder/gate" && "${engine}_launch"; } </dev/null 3<&- &
    launched=$!
    guard >/dev/null 2>&1 3<&- &
    guardian=$!
    echo "$$ $guardian $launched" >"$folder/pids"

    if prepare_all </dev/null >>"$folder/log" 2>&1 3<&-; then
        # Opened for reading too, so that this cannot wait for a process that has been stopped meanwhile.
        exec 4<>"$folder/gate"
        echo >&4
        [ "$ends_at_once" ] || announce >/dev/null 3<&- &
        listen <&3 >/dev/null 2>&1 &
        [ -z "$duration" ] || [ "$keeps_time" ] || keep_time >/dev/null 2>&1 &
    else
        stop failure
    fi
    while wait "$launched" 2>/dev/null; status=$?; alive "$launched"; do :; done

    trap '' HUP INT TERM
    end_for "status $status"
    finish
    kill -KILL "$guardian"
    # Helpers, and whatever the command left running. This fails harmlessly unless we lead our own process group.
    kill -TERM -$$ 2>/dev/null
    exit 0
}

take_over() {
    [ ! -e "$folder/finished" ] && is_same_boot "$folder" || exit 0
    read -r first second launched <"$folder/pids" || exit 0
    for pid in "$first" "$second"; do
        case $(tr '\0' ' ' <"/proc/$pid/cmdline") in *"$folder"*) exit $STILL_RUNNING ;; esac
    done 2>/dev/null
    # Its PID may have gone to another process, but that one would not be in our process group.
    read_stat "$launched" && case $stat in ?" $parent $first "*) end_process "$launched" ;; esac
    finish
    # No other process gets the number of a group while that has members.
    alive "$first" || kill -TERM -"$first" 2>/dev/null
    exit 0
}

pack() (
    cd "$folder" || exit
    for file in $RESULTS "$engine_output"; do [ ! -e "$file" ] || set -- "$@" "$file"; done
    chmod -R go= "$@"
    tar -cf - "$@"
)

# supervise FOLDER ACTION ARGUMENT...
supervise() {
    folder=$1 action=$2
    shift 2
    case $action in
    run) run ;;
    finish) take_over ;;
    pack) pack ;;
    look) look_at_threads ;;
    count) count_while_tracing ;;
    esac
}
