# shellcheck shell=sh disable=SC2154 # perfetto.py and supervisor.sh set the variables.
#
# $box is "tracebox", or empty where Perfetto is separate programs.

NAPS_FOR_A_DATA_SOURCE=300
NAPS_FOR_THE_SAMPLER=100
# traced_probes leaves these as it set them.
TRACEFS_SETTINGS="tracing_on buffer_size_kb trace_clock buffer_percent max_graph_depth current_tracer set_graph_function
    set_ftrace_filter set_event_pid options/event-fork options/overwrite"

export PERFETTO_PRODUCER_SOCK_NAME="$folder/producer" PERFETTO_CONSUMER_SOCK_NAME="$folder/consumer"

# start_daemon NAME [VARIABLE=VALUE]
start_daemon() {
    env ${2:+"$2"} ${box:+"$box"} "$1" &
    daemon=$!
    undo_later "end_process $daemon"
}

# await_source NAME: until the daemon that was started last has announced it.
await_source() {
    naps=0
    until ${box:+"$box"} perfetto --query 2>/dev/null | grep -qF "$1"; do
        if ! alive "$daemon" || [ $((naps += 1)) -ge $NAPS_FOR_A_DATA_SOURCE ]; then
            echo "Perfetto's data source $1 did not start"
            return 1
        fi
        nap
    done
}

# traced_perf says nothing when it is ready, and drops stacks for as long as it reads the kernel's symbols.
await_sampler() {
    naps=0 times_seen_ready=0
    while [ $times_seen_ready -lt 2 ] && alive "$sampler" && [ $((naps += 1)) -lt $NAPS_FOR_THE_SAMPLER ]; do
        case $(ls -l "/proc/$sampler/fd") in
        *kallsyms*) times_seen_ready=0 ;;
        *perf_event*) times_seen_ready=$((times_seen_ready + 1)) ;;
        esac
        nap
    done
}

prepare_tracefs() {
    for setting in $TRACEFS_SETTINGS; do keep "$tracefs/$setting" || return; done
    # Also if traced_probes dies, which would leave the kernel tracing.
    undo_later "echo 0 >$tracefs/events/enable; echo >$tracefs/trace"
    # Perfetto 31 takes this switch, which is on from boot, as a sign that someone else is tracing.
    echo 0 >"$tracefs/tracing_on" || return
    [ "$functions" ] || return 0
    # For a function that the kernel does not take, Perfetto would write an empty trace. So the kernel is asked first.
    add_functions "$tracefs/set_graph_function" "$functions" && echo >"$tracefs/set_graph_function"
}

start_daemons() {
    start_daemon traced && start_daemon traced_probes && await_source linux.process_stats || return
    if [ "$has_sampler" ]; then
        start_daemon traced_perf && sampler=$daemon && await_source linux.perf || return
    fi
    if [ "$heapprofd_socket" ]; then
        # shellcheck disable=SC2016 # It is expanded when it is undone.
        undo_later 'rm -f "$heapprofd_socket"'
        start_daemon heapprofd "PERFETTO_HEAPPROFD_SOCK_NAME=$heapprofd_socket" && await_source android.heapprofd
    fi
}

limit_depth() {
    [ -z "$depth" ] || echo "$depth" >"$tracefs/max_graph_depth"
}

prepare() {
    mount_tracefs || return
    [ -z "$is_root" ] || keep /proc/sys/kernel/kptr_restrict || return
    [ -z "$uses_tracefs" ] || prepare_tracefs || return
    start_daemons && limit_depth || return
    ${box:+"$box"} perfetto --background-wait --txt -c "$folder/perfetto.cfg" -o "$folder/trace.perfetto" \
        >"$folder/client" || return
    limit_depth || return # Some versions reset it when they start.
    [ -z "$has_sampler" ] || await_sampler
}

launch() {
    if [ "$command" ]; then
        [ -z "$heapprofd_socket" ] || export PERFETTO_HEAPPROFD_SOCK_NAME="$heapprofd_socket"
        become_command
    fi
    # A config may end the recording by itself.
    read -r client <"$folder/client"
    while alive "$client"; do sleep 1; done
}

conclude() {
    read -r client <"$folder/client" && end_process "$client"
}
