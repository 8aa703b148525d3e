#!/bin/sh
# Runs one recording on the device, and puts the device back as it was however that ends.
#
#     sh supervisor.sh FOLDER run        records until the launched process ends or standard input closes
#     sh supervisor.sh FOLDER finish     completes what a killed supervisor left; status 3 if it still runs
#
# FOLDER/engine.sh sets the variables below, and may replace these functions:
#     prepare    starts the tracer. The process that will become `launch` exists already, as $launched.
#     launch     becomes the process whose end is the end of the recording.
#     has_begun  succeeds once the tracer runs, where it is `launch` that starts it.
#     conclude   stops the tracer and saves its output.
# For each NAME in $aides it also has NAME_prepare and NAME_conclude, which run after `prepare` and before `conclude`.
#
# Several processes take part, and any may be killed. So they keep their state in files of FOLDER:
#     boot       the ID of this boot. After another, there is nothing left to put back.
#     pids       those of the supervisor, its guard and the launched process
#     gate       a FIFO at which the launched process waits until the tracer is prepared
#     errors     a FIFO for standard error, which is read on even when the link is gone
#     undo       the commands that put the device back, to be run from the last to the first
#     kept.N     an earlier value of a setting
#     heard      not empty if the host has called since the guard last looked
#     reason     why the recording ends. The first that is written stands.
#     log        what `prepare`, `conclude` and the undoing printed
#     side/      what the aides found
#     prepared, concluded, finished    each exists once that stage is over
folder=$1
pause=1        # Seconds between two looks of the guard.
limit_kb=''    # Stop when the folder has this size.
duration=''    # Stop after so many seconds.
patience=''    # Stop after so many seconds without a call from the host.
command=''     # What to launch, quoted for the shell.
preload=''     # Libraries for it,
run_path=''    # and the folders in which it then no longer finds its own.
tracefs=''
needs_mount=''
aides=''
launched=''

NAPS_BEFORE_KILLING=600              # For a process that was asked to end, and may have a large file to write.
SECONDS_BEFORE_KILLING_CHILDREN=10   # These two count from when the recording was told to stop.
SECONDS_BEFORE_KILLING_LAUNCHED=60
FOREVER_SECONDS=2000000000
STILL_RUNNING=3

# With musl, bash writes a line's end apart from its text, and tracefs refuses that as a second value.
# shellcheck disable=SC3028 # Only bash sets it.
case ${MACHTYPE-} in *musl*)
    echo() {
        cat <<END
$*
END
    }
    ;;
esac

prepare() { :; }
launch() { become_command; }
has_begun() { :; }
conclude() { :; }

# shellcheck source=/dev/null
. "$folder/engine.sh"

# Without a command it waits, until the recording is stopped.
become_command() {
    [ -z "$preload" ] || export LD_PRELOAD="$preload${LD_PRELOAD:+:$LD_PRELOAD}"
    [ -z "$run_path" ] || export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$run_path"
    eval "exec ${command:-sleep $FOREVER_SECONDS}"
}

alive() {
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
    case ${stat##*) } in Z*) return 1 ;; esac
}

# A tenth of a second, where `sleep` takes fractions.
nap() {
    sleep 0.1 2>/dev/null || sleep 1
}

# end_process PID: asks it to end, and kills it if it does not.
end_process() {
    kill -TERM "$1" 2>/dev/null || return 0
    tries=0
    while alive "$1" && [ $((tries += 1)) -lt $NAPS_BEFORE_KILLING ]; do nap; done
    ! alive "$1" || kill -KILL "$1"
}

# undo_later COMMAND: call it before making the change, so that no kill comes between the two.
undo_later() {
    printf '%s\n' "$1" >>"$folder/undo"
}

# value_of FILE: a setting in the form in which tracefs takes it, which is not always the one that it shows.
value_of() {
    case $1 in
    */trace_clock) sed 's/.*\[\(.*\)\].*/\1/' "$1" ;;
    *) sed -e '/^#/d' -e '/^no pid$/d' -e 's/.*(expanded: \(.*\))/\1/' -e 's/ \[.*\]$//' "$1" ;;
    esac
}

restore() {
    # A list of PIDs that have all ended looks empty, and goes on keeping every process out.
    case $1 in
    *_pid) ;;
    *) [ "$(value_of "$1")" != "$(cat "$folder/$2")" ] || return 0 ;;
    esac
    cat "$folder/$2" >"$1"
}

# keep FILE: it gets its present value back at the end. A kernel without the file is no fault.
keep() {
    [ -e "$1" ] || return 0
    kept=$((${kept:-0} + 1))
    value_of "$1" >"$folder/kept.$kept" && undo_later "restore $1 kept.$kept"
}

# change FILE VALUE
change() {
    [ -e "$1" ] || return 0
    # Most options are as wanted already, and keeping a value starts several processes.
    case $1 in */options/*) read -r present <"$1" && [ "$present" = "$2" ] && return ;; esac
    keep "$1" && echo "$2" >"$1"
}

mount_tracefs() {
    [ "$needs_mount" ] || return 0
    needs_mount=''
    undo_later "umount $tracefs" && mount -t tracefs tracefs "$tracefs"
}

# add_functions FILE PATTERNS: to one of tracefs's lists. The patterns are for the kernel, and not for this shell.
add_functions() (
    set -f
    for pattern in $2; do
        if ! echo "$pattern" 2>/dev/null >>"$1"; then
            echo "the kernel has no function '$pattern' that can be traced: available_filter_functions in tracefs lists them"
            return 1
        fi
    done
)

# stop REASON
stop() {
    [ -e "$folder/pids" ] && [ ! -e "$folder/finished" ] || return 0
    [ -e "$folder/reason" ] || echo "$1" >"$folder/reason"
    kill -TERM "$launched" 2>/dev/null
}

finish() {
    if [ -e "$folder/prepared" ] && [ ! -e "$folder/concluded" ]; then
        for aide in $aides; do "${aide}_conclude"; done
        conclude
        : >"$folder/concluded"
    fi
    steps=''
    while read -r step; do steps="$step; $steps"; done <"$folder/undo"
    eval "$steps"
    : >"$folder/finished"
} >>"$folder/log" 2>&1

children_of() {
    grep -l "^PPid:.$1\$" /proc/[0-9]*/status 2>/dev/null | while read -r status; do
        status=${status%/status}
        echo "${status#/proc/}"
    done
}

# perf waits for a command that ignores SIGTERM, and has its file still to finish.
kill_children() {
    for child in $(children_of "$1"); do kill -KILL "$child"; done
}

# A second process, so that the device is put back even if the first is killed.
guard() {
    trap : HUP INT PIPE TERM
    silent=0 stopping=0
    while sleep "$pause" || :; alive $$; do
        if [ -e "$folder/reason" ]; then
            stopping=$((stopping + pause))
            [ "$stopping" -lt $SECONDS_BEFORE_KILLING_CHILDREN ] || kill_children "$launched"
            [ "$stopping" -lt $SECONDS_BEFORE_KILLING_LAUNCHED ] || ! alive "$launched" || kill -KILL "$launched"
        elif [ "$limit_kb" ] && used=$(du -sk "$folder") && [ "${used%%[!0-9]*}" -ge "$limit_kb" ]; then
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
    while read -r _; do echo >"$folder/heard"; done
    stop asked
}

await_beginning() {
    until has_begun; do
        alive "$launched" || return
        nap
    done
}

keep_time() {
    await_beginning && sleep "$duration" && stop duration
}

prepare_all() {
    mkdir "$folder/side" && prepare || return
    for aide in $aides; do "${aide}_prepare" || return; done
}

run() {
    # Dropbear leaves us in its own process group. In one of ours, everything that we started can be found.
    read -r _ _ _ _ group _ </proc/$$/stat
    if [ "$group" != $$ ] && command -v setsid >/dev/null; then exec setsid sh "$0" "$folder" run; fi
    # A handler, not '': the command must get these signals as usual.
    trap : HUP PIPE
    trap 'stop asked' INT TERM
    cat /proc/sys/kernel/random/boot_id >"$folder/boot" && : >"$folder/undo" || exit
    mkfifo "$folder/gate" "$folder/errors" || exit
    # Once the link is gone, a recorder must not die of its last words with its file unfinished.
    (trap '' HUP INT TERM; cat || cat >/dev/null) <"$folder/errors" >&2 &
    exec 2>"$folder/errors" 3<&0

    { read -r _ <"$folder/gate" && launch; } </dev/null 3<&- &
    launched=$!
    guard >/dev/null 2>&1 3<&- &
    guardian=$!
    echo "$$ $guardian $launched" >"$folder/pids"

    if prepare_all </dev/null >>"$folder/log" 2>&1 3<&-; then
        : >"$folder/prepared"
        # Opened for reading too, so that this cannot wait for a process that has been stopped meanwhile.
        exec 4<>"$folder/gate"
        echo >&4
        listen <&3 >/dev/null 2>&1 &
        [ -z "$duration" ] || keep_time >/dev/null 2>&1 &
    else
        stop failure
    fi
    while wait "$launched" 2>/dev/null; status=$?; alive "$launched"; do :; done

    trap '' HUP INT TERM
    [ -e "$folder/reason" ] || echo "status $status" >"$folder/reason"
    finish
    kill -KILL "$guardian"
    # Helpers, and whatever the command left running. This fails harmlessly unless we lead our own process group.
    kill -TERM -$$ 2>/dev/null
    exit 0
}

take_over() {
    [ ! -e "$folder/finished" ] && cmp -s "$folder/boot" /proc/sys/kernel/random/boot_id || exit 0
    read -r first second launched <"$folder/pids" || exit 0
    for pid in "$first" "$second"; do
        case $(tr '\0' ' ' <"/proc/$pid/cmdline") in *"$folder"*) exit $STILL_RUNNING ;; esac
    done
    # Its PID may have gone to another process, but that one would not be in our process group.
    { read -r stat <"/proc/$launched/stat"; } 2>/dev/null || stat=''
    case ${stat##*) } in ?" "*" $first "*) end_process "$launched" ;; esac
    finish
    # No other process gets the number of a group while that has members.
    alive "$first" || kill -TERM -"$first" 2>/dev/null
    exit 0
}

case $2 in
run) run ;;
finish) take_over ;;
esac
