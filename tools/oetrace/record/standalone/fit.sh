# shellcheck shell=sh disable=SC2154,SC2034 # run.sh, the engine and supervisor.sh set and read the variables.
# Ends engine.sh, and fits its plan to this device.

# fitting_kb SIZE: a buffer for each processor, halved until all fit into the memory that they may take.
fitting_kb() {
    size=$1
    while [ "$size" -gt 16 ] && [ $((size * cpus)) -gt "$memory_kb" ]; do size=$((size / 2)); done
    echo "$size"
}

# take WORD...: adds them to the command.
take() {
    for taken; do
        command="$command '"
        while case $taken in *\'*) ;; *) false ;; esac do
            command="$command${taken%%\'*}'\\''" taken=${taken#*\'}
        done
        command="$command$taken'"
    done
}

take_if_known() {
    case $perf_usage in *"${1#--}"*) take "$@" ;; esac
}

has_event() {
    case $1 in
    sched:* | irq:* | raw_syscalls:* | syscalls:* | block:*) ;;
    "$probe_group":*) [ "$has_kprobes" ]; return ;;
    *) return 0 ;;
    esac
    event=${1%%/*}
    case " $events " in *" ${event%%:*}/${event#*:} "*) ;; *) false ;; esac
}

fit_perf() {
    command=''
    while [ $# -gt 0 ] && [ "$1" != -- ]; do
        case $1 in
        -e) if has_event "$2"; then take "$1" "$2"; elif [ "$3" = --exclude-perf ]; then shift; fi; shift ;;
        -p) take -p "$(echo "$found_pids" | tr ' ' ,)"; shift ;;
        -m) take -m "$(fitting_kb "${2%K}")K"; shift ;;
        --max-size) take_if_known "$1" "${size_kb}K"; shift ;;
        --buildid-mmap | --sample-cpu) take_if_known "$1" ;;
        --user-regs=lr) case " $perf_registers " in *" lr "*) take "$1" ;; *) take_if_known --user-regs ;; esac ;;
        *) take "$1" ;;
        esac
        shift
    done
    for word; do
        # shellcheck disable=SC2086 # The list is meant to be split.
        if [ "$word" = "$any_pid" ]; then take $found_pids; else take "$word"; fi
    done
}

without_aide() {
    aides=$(echo "$aides" | sed "s/$1//")
}

probe_group=$(echo "${folder##*/}" | tr - _)
pids=$found_pids listed_pids=$found_pids watched_pids=$found_pids
limit_blocks=$((2 * size_kb))
buffer_kb=$(fitting_kb "${buffer_kb:-0}") markers_kb=$(fitting_kb "${markers_kb:-0}")
case ${buffer-} in /sys/kernel/tracing*) buffer=$found_tracefs${buffer#/sys/kernel/tracing} ;; esac
tracefs=$found_tracefs
[ -z "$has_no_markers" ] || without_aide markers
[ "$has_kprobes" ] || without_aide probes
[ -z "$opening_function" ] || probe_commands=$(echo "${probe_commands-}" | sed "s/do_filp_open/$opening_function/")
if [ "$engine_output" = perf.data ]; then
    eval "fit_perf $command"
    case $command in *--max-size*) ;; *) limit_kb=$size_kb ;; esac
fi
