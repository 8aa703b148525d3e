# shellcheck shell=sh disable=SC2154 # markers.py and supervisor.sh set the variables.

MARKER_OPTIONS_ON="markers context-info"
MARKER_OPTIONS_OFF="raw hex bin printk-msg-only latency-format"

markers_prepare() {
    mount_tracefs || return
    if [ "$(value_of "$tracefs/trace_clock")" = perf ]; then
        # Another recording has set the buffer up, and will put it back. The markers so far are its own.
        grep '^now ts' "$tracefs/per_cpu/cpu0/stats" >"$folder/side/markers-since"
        return
    fi
    for option in $MARKER_OPTIONS_ON; do change "$tracefs/options/$option" 1 || return; done
    for option in $MARKER_OPTIONS_OFF; do change "$tracefs/options/$option" 0 || return; done
    change "$tracefs/options/overwrite" "$markers_overwrite" &&
        change "$tracefs/buffer_size_kb" "$markers_kb" &&
        change "$tracefs/trace_clock" perf &&
        change "$tracefs/tracing_on" 1
}

markers_conclude() {
    cat "$tracefs"/per_cpu/cpu*/stats >"$folder/side/marker-losses"
    # A program that goes on writing must not keep us reading.
    count=0
    while read -r key value; do
        [ "$key" != entries: ] || count=$((count + value))
    done <"$folder/side/marker-losses"
    [ $count = 0 ] || grep -F tracing_mark_write "$tracefs/trace" | head -n $count >"$folder/side/markers"
}
