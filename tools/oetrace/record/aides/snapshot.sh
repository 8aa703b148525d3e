#!/bin/sh
# Copies what /proc tells of each thread into FOLDER/side.
#
#     sh snapshot.sh FOLDER look|stop PID...
#
# /proc has only two of a thread's registers. With `stop`, each process is then stopped for a moment, so that its
# threads switch out, and perf gets all of them.
folder=$1 action=$2
shift 2

STACK_PAGES=16
NAPS_UNTIL_STOPPED=10

# look_at PID TID
look_at() {
    task=/proc/$1/task/$2 kept=$folder/side
    cat "$task/stat" "$task/syscall" "$task/stack" >"$kept/thread-$1-$2"
    read -r call <"$task/syscall" || return 0
    case $call in *" 0x"*" 0x"*) ;; *) return 0 ;; esac
    without_pc=${call% *} arguments=${call#* }
    dd if="/proc/$1/mem" of="$kept/stack-$2" bs=4096 skip=$((${without_pc##* } / 4096)) count=$STACK_PAGES
    # A mutex has its owner near its start.
    if grep -q futex "$kept/thread-$1-$2"; then
        dd if="/proc/$1/mem" of="$kept/futex-$2" bs=4 skip=$((${arguments%% *} / 4)) count=3
    fi
}

# A shell would take the terminal away from a job that stops, and one that is stopped already must stay so.
may_stop() {
    read -r stat <"/proc/$1/stat" || return
    # shellcheck disable=SC2086 # The fields are meant to be split.
    set -- ${stat##*) }
    state=$1 group=$3 session=$4 foreground_group=$6
    [ "$state" != T ] && [ "$state" != t ] && { [ "$group" != "$foreground_group" ] || [ "$group" = "$session" ]; }
}

stop_for_a_moment() {
    echo "$1" >"$folder/stopped" && kill -STOP "$1" || return
    naps=0
    while grep -q '^State:.[RS]' "/proc/$1"/task/*/status && [ $((naps += 1)) -le $NAPS_UNTIL_STOPPED ]; do
        sleep 0.05 || break
    done
    kill -CONT "$1" && : >"$folder/stopped"
}

for pid; do
    for thread in "/proc/$pid/task/"*; do look_at "$pid" "${thread##*/}"; done
    ls -l "/proc/$pid/fd/" >"$folder/side/files-$pid"
    if [ "$action" = stop ] && may_stop "$pid"; then stop_for_a_moment "$pid"; fi
done 2>/dev/null
exit 0
