# shellcheck shell=sh disable=SC2154 # lttng.py and supervisor.sh set the variables.

SCHEDULING=sched_switch,sched_waking,sched_wakeup_new,sched_process_fork,lttng_statedump_process_state
# LTTng's events do not say whether they fired in an interrupt, so only these tell who woke a thread. On x86 the timer's
# interrupt has no irq_handler events.
INTERRUPTS=irq_handler_entry,irq_handler_exit,irq_softirq_entry,irq_softirq_exit
TIMERS=timer_hrtimer_expire_entry,timer_hrtimer_expire_exit
HEAP='lttng_ust_libc:*,lttng_ust_statedump:*,lttng_ust_dl:*,lttng_ust_lib:*'
MILLISECONDS_TO_REGISTER=60000

session=${folder##*/}

# LTTNG_HOME keeps the choice of a current session out of the user's home, which may be read-only.
control() {
    LTTNG_HOME="$folder" lttng --no-sessiond "$@"
}

in_session() {
    action=$1
    shift
    control "$action" --session="$session" "$@"
}

# A daemon that runs already is someone else's, and serves any number of sessions.
start_daemon() {
    ! control list >/dev/null 2>&1 || return 0
    LTTNG_HOME="$folder" lttng-sessiond ${watches_heap:+--no-kernel} &
    daemon=$!
    undo_later "end_process $daemon"
    until control list >/dev/null 2>&1; do
        alive "$daemon" || return
        nap
    done
}

prepare() {
    start_daemon &&
        undo_later "control destroy $session 2>/dev/null" &&
        control create "$session" --output="$folder/ctf" ${is_ring:+--snapshot} || return
    if [ "$watches_heap" ]; then enable_heap; else enable_kernel; fi && control start "$session"
}

enable_channel() {
    in_session enable-channel --subbuf-size="$subbuffer_bytes" --num-subbuf="$subbuffers" "$@"
}

add_user_contexts() {
    in_session add-context --userspace --channel=user --type=ip --type=vpid --type=vtid --type=procname
}

enable_heap() {
    enable_channel --userspace --blocking-timeout=inf user &&
        add_user_contexts &&
        in_session enable-event --userspace --channel=user "$HEAP"
}

enable_kernel() {
    enable_channel --kernel kernel &&
        in_session enable-event --kernel --channel=kernel "$SCHEDULING,$INTERRUPTS,$TIMERS" &&
        in_session add-context --kernel --channel=kernel --type=pid --type=tid || return
    for event in $further_events; do
        case ",$SCHEDULING,$INTERRUPTS,$TIMERS," in *",$event,"*) continue ;; esac
        if ! control list --kernel | grep -q " $event "; then
            echo "lttng-modules has no probe for $event: use --engine perf"
            return 1
        fi
        in_session enable-event --kernel --channel=kernel "$event" || return
    done
    if [ "$has_system_calls" ]; then
        in_session enable-event --kernel --channel=kernel --syscall --all || return
    fi
    if [ "$counts_page_faults" ]; then
        # Few architectures have a tracepoint for them. A kernel without probes goes without.
        in_session enable-event --kernel --channel=kernel --probe=handle_mm_fault page_fault
    fi
    [ "$has_user_space" ] || return 0
    in_session enable-channel --userspace user &&
        add_user_contexts &&
        in_session enable-event --userspace --channel=user --all
}

launch() {
    if [ "$watches_heap" ]; then
        # Without every allocation the sums are wrong, so the program waits for the tracer.
        export LTTNG_HOME="$folder" LTTNG_UST_ALLOW_BLOCKING=1 LTTNG_UST_REGISTER_TIMEOUT=$MILLISECONDS_TO_REGISTER
    fi
    become_command
}

conclude() {
    control stop "$session"
    [ -z "$is_ring" ] || control snapshot record --session="$session"
    control destroy "$session"
}
