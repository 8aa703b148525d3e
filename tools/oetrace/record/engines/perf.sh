# shellcheck shell=sh disable=SC2034,SC2154 # program.py joins the scripts, and they share their variables.

# The answers hold for every plan, and perf takes long to start.
ask_perf() {
    [ -z "${perf_usage-}" ] || return 0
    perf_usage=$(perf record -h 2>&1)
    perf_options=''
    case $perf_usage in *buildid-mmap*) ! kernel_from 5 12 || perf_options=--buildid-mmap ;; esac
    # It would read all of kallsyms for the BPF programs there are. The kernel still tells of those that come and go.
    case $perf_usage in *bpf-event*) perf_options="$perf_options --no-bpf-event" ;; esac
    case $perf_usage in *--max-size*) perf_has_limit=yes ;; *) perf_has_limit='' ;; esac
}

choose_unwinding() {
    stack_options=''
    [ "$has_stacks" ] || return 0
    # Compilers keep frame pointers by default only on aarch64.
    case $unwind:$machine in
    fp:aarch64* | auto:aarch64*)
        # A leaf function has its caller in the link register alone, which only newer versions of perf keep unasked.
        # Those that have no names for registers can only keep them all.
        case $perf_usage in *--threads*) perf_registers=lr ;; esac # That option came after the names.
        perf_registers=${perf_registers:-$(perf record '--user-regs=?' 2>&1)}
        is_among lr "$perf_registers" && registers=--user-regs=lr || registers=--user-regs
        stack_options="--call-graph fp $registers"
        ;;
    fp:*) stack_options="--call-graph fp" ;;
    *) stack_options="--call-graph dwarf,$stack_bytes" ;;
    esac
}

perf_check() {
    if ! has_program perf; then
        lacks_feature no "there is no perf" tracing-minimal
    else
        ask_perf
        choose_unwinding
        if [ "$perf_needs_formats" ]; then
            perf_build=${perf_build:-$(perf version --build-options 2>&1)}
            case $perf_build in *"libtraceevent: [ OFF"*)
                unmet no "perf was built without libtraceevent" \
                    'add to local.conf: PACKAGECONFIG:append:pn-perf = " libtraceevent"'
                ;;
            esac
        fi
    fi
    if [ ! -e /proc/sys/kernel/perf_event_paranoid ]; then
        lacks_option no "the kernel lacks CONFIG_PERF_EVENTS" perf
    elif [ -z "$is_root" ] && [ "$(sysctl_value perf_event_paranoid)" -gt "$highest_paranoia" ]; then
        # The user may have CAP_PERFMON.
        unmet partly "perf is restricted for this user" \
            "record as root, or run: sysctl -w kernel.perf_event_paranoid=$highest_paranoia"
    fi
    if [ "$has_stacks" ]; then
        case $is_root:$(sysctl_value kptr_restrict) in *:2 | :1)
            unmet partly "the kernel hides its addresses, so its frames will have no names" \
                "record as root, after: sysctl -w kernel.kptr_restrict=1"
            ;;
        esac
    fi
    [ "${perf_has_limit-}" ] && [ -z "$ring" ] || grows=yes
    [ "$command" ] || keeps_time=yes
    remember perf_options perf_has_limit stack_options
}

# Sets $buffer_kb, or leaves it empty for perf's own, which holds only 60 stack dumps. But only root may lock more.
size_perf_buffer() {
    # perf looks at its limit only after writing a whole buffer, and its file is of little use without its end.
    [ "$ring" ] && largest_kb=$limit_kb || largest_kb=$((limit_kb / 4))
    size_event_buffer "$largest_kb"
    [ -z "$wanted_buffer_kb" ] && [ "$buffer_kb" -ge 512 ] || return 0
    case $is_root:$ring$perf_needs_formats$is_busy:$stack_options in yes:?*:* | yes:*dwarf*) ;; *) buffer_kb='' ;; esac
}

# with_perf_command FUNCTION OUTPUT: calls it with perf's command line, up to the command that perf is to start.
with_perf_command() {
    set -f
    then_call=$1
    set -- perf record -o "$2"
    # The first event gets the mappings, forks and names of threads, which later samples still need.
    [ -z "$ring" ] || set -- "$@" -e dummy/no-overwrite/
    while read -r event name spares_perf condition; do
        is_among "${event:-none}" "$tracepoints" || continue
        set -- "$@" -e "$name"
        [ -z "$condition" ] || set -- "$@" --filter "$condition"
        [ "$spares_perf" = no ] || set -- "$@" --exclude-perf
    done <<END
$perf_tracepoints
END
    if [ -e "$folder/probe-events" ]; then
        while read -r event; do set -- "$@" -e "$event"; done <"$folder/probe-events"
    fi
    # perf's own search for Build IDs is slow, writes to ~/.debug and misses callers' files.
    # shellcheck disable=SC2086 # The lists are meant to be split.
    set -- "$@" $perf_counters $stack_options $perf_options --sample-cpu --no-buildid --no-buildid-cache
    size_perf_buffer
    [ -z "$buffer_kb" ] || set -- "$@" -m "${buffer_kb}K"
    if [ "$ring" ]; then
        set -- "$@" --overwrite
    elif [ "$perf_has_limit" ]; then
        set -- "$@" --max-size "${limit_kb}K"
    fi
    if [ "$takes_every_process" ] || [ -z "$pids$command" ]; then
        set -- "$@" -a
    elif [ "$pids" ]; then
        set -- "$@" -p "$(echo "$pids" | tr ' ' ,)"
    fi
    set +f
    "$then_call" "$@"
}

# The command shares perf's standard error, and perf's own advice is of options that oetrace does not have. So perf is
# kept quiet, and nothing is passed on unless it gets as far as writing its file.
pass_errors_on() {
    trap '' HUP INT TERM
    until [ -s "$folder/perf.data" ] || ! alive "$launched"; do nap; done
    if [ -s "$folder/perf.data" ]; then cat >"$folder/errors"; else cat >/dev/null; fi
}

# find_link ID LINE: sets $link to the file that a line of that thread's maps has mapped. Its name has no leading zeros.
find_link() {
    range=${2%% *}
    first=${range%-*} last=${range#*-}
    link=/proc/$1/map_files/${first#"${first%%[!0]*}"}-${last#"${last%%[!0]*}"}
}

# keep_mapping PID TID LINE: a line of that thread's maps, with the head of the file that is really mapped.
keep_mapping() {
    IFS=' ' read -r _ _ _ _ inode path <<END
$3
END
    find_link "$2" "$3"
    case $kept_files in
    *"$NEWLINE$inode:$path$NEWLINE"*) ;;
    *) print_head "$inode:$path" "$link" >>"$folder/heads" && kept_files="$kept_files$inode:$path$NEWLINE" || return 0 ;;
    esac
    printf '%s\n' "$3" >>"$folder/side/maps-$1"
}

# For a running process perf reads each Build ID from whatever has the file's path now, which an update or a mount may
# have changed. And it finds no mappings at all once the main thread has ended.
keep_mappings_that_perf_mistakes() (
    if [ "$takes_every_process" ] || [ -z "$pids$command" ]; then
        set -- /proc/[0-9]*/maps
    else
        for pid in $pids; do set -- "$@" "/proc/$pid/maps"; done
    fi
    kept_files=$NEWLINE
    for pid in $pids; do
        alive "$pid" || ! find_living_thread "$pid" || grep ' ..x. .* /' "/proc/$living/maps" |
            while IFS= read -r line; do keep_mapping "$pid" "$living" "$line"; done
    done
    set -f
    IFS=$NEWLINE
    # shellcheck disable=SC2013 # `read` would take a system call for each byte.
    for line in $(grep -sF 'xp ' "$@" /dev/null); do
        process=${line%%/maps:*} line=${line#*:}
        case $line in *" /"*) ;; *) continue ;; esac
        pid=${process#/proc/} path=/${line#*/}
        find_link "$pid" "$line"
        # shellcheck disable=SC3013 # ash, dash and bash all have -ef.
        { [ "$link" -ef "$path" ] && [ "$link" -ef "$process/root$path" ]; } || keep_mapping "$pid" "$pid" "$line"
    done
)

perf_prepare() {
    [ -z "$names_code" ] || [ -z "$is_root" ] || keep_mappings_that_perf_mistakes 2>/dev/null
    [ "$command" ] || return 0
    mkfifo "$folder/perf-errors" || return
    pass_errors_on <"$folder/perf-errors" >/dev/null 2>&1 &
    # It would wait for ever if perf was never started.
    # shellcheck disable=SC2016 # It is expanded when it is undone.
    undo_later ': <>"$folder/perf-errors"'
}

# perf wakes up when the last process that has its events ends. If SIGCHLD finds it awake, it may exit without saving the
# ring. So a process that is no child of the command keeps the events open, and waits at the gate until all is over.
# shellcheck disable=SC2016 # The command's shell expands it.
KEEP_EVENTS_OPEN='(read -r own _ </proc/self/stat; read -r _ <"$0/gate" & echo $own $! >>"$0/helpers") >/dev/null 2>&1; '

become_perf() {
    set -- "$@" --quiet
    errors=/dev/null
    if [ "$command" ]; then
        errors=$folder/perf-errors
        set -- "$@" --
        # perf dies of the signal that its command died of, and its core would take the place of the command's.
        # shellcheck disable=SC3045 # ash, dash and bash all have these options.
        core_limit=$(ulimit -S -c) && ulimit -S -c 0
        [ "$ring" ] && [ -z "$takes_every_process" ] && keeper=$KEEP_EVENTS_OPEN || keeper=''
        if [ "$takes_every_process$keeper" ] || [ "$core_limit" != 0 ]; then
            set -- "$@" sh -c "${keeper}ulimit -S -c $core_limit; echo \$\$ >\"\$0/focus\" && exec \"\$@\"" "$folder"
        fi
        eval "set -- \"\$@\" $command"
    elif [ "$ends_at_once" ]; then
        set -- "$@" -- sh "$folder/supervisor.sh" "$folder" look
    elif [ "${half_duration-}" ]; then
        set -- "$@" -- sh "$folder/supervisor.sh" "$folder" count
    else
        # perf starts this once it is recording, so its own start-up is not counted.
        set -- "$@" -- sleep "${duration:-$FOREVER_SECONDS}"
    fi
    printf '%s\000' "$@" >"$folder/command"
    exec "$@" 2>"$errors"
}

perf_launch() {
    with_perf_command become_perf "$folder/perf.data"
}

# perf forks early, and lets its child become the command once it records. A script that is called perf may have other
# children before perf makes its file.
perf_has_begun() {
    [ -s "$folder/perf.data" ] || return
    [ -z "${half_duration-}" ] || [ -e "$folder/counted" ] || return
    for child in $(children_of "$launched"); do
        cmp -s "/proc/$child/cmdline" "/proc/$launched/cmdline" || return 0
    done
    return 1
}

explain_perf() {
    said=$("$@" -- true 2>&1) && return
    case $said in
    *"ermission error mapping"* | *"ailed to mmap"*) echo "the kernel has no room for its buffer: lower --buffer" ;;
    *"Access to performance monitoring"* | *"not have permission"*) echo "this user may not use it: record as root" ;;
    *"Too many events"*) echo "it may not open a descriptor for each thread, event and CPU: raise ulimit -n" ;;
    *"event syntax error: "*)
        said=${said#*event syntax error: }
        echo "it does not know the event ${said%%"$NEWLINE"*}: 'perf list' there shows all"
        ;;
    # The first sentence says what is wrong, and the rest is advice.
    *) printf '%s\n' "$said" | sed -n '/^Error:$/d; /./{s/\. .*//; p; q;}' ;;
    esac >"$folder/cause"
}

perf_conclude() {
    read -r reason <"$folder/reason"
    case $reason in status*) [ -s "$folder/perf.data" ] || with_perf_command explain_perf "$folder/trial.data" ;; esac
}
