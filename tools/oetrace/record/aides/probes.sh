# shellcheck shell=sh disable=SC2154 # probes.py and supervisor.sh set the variables.

# add_probe p|r GROUP/NAME PATH PLACE FETCH...: PATH is empty for the kernel.
add_probe() {
    kind=$1 event=$2 path=$3 place=$4 list=kprobe_events
    shift 4
    if [ "$path" ]; then
        # Through a link, since tracefs takes no path with a space in it.
        ln -s "$path" "$folder/${event#*/}" || return
        list=uprobe_events place="./${event#*/}:$place"
    fi
    undo_later "remove_probe $list $event" || return
    (cd "$folder" && echo "$kind:$event $place $*" >>"$tracefs/$list") && return
    echo "the kernel cannot place a probe on ${path:-$place}: it may be one of those that probes themselves need"
    return 1
}

# remove_probe LIST GROUP/NAME: the kernel may take a moment to let go of those of a perf that was killed.
remove_probe() {
    tries=0
    while [ -e "$tracefs/events/$2" ] && ! echo "-:$2" >>"$tracefs/$1" && [ $((tries += 1)) -lt 100 ]; do nap; done
}

probes_prepare() {
    mount_tracefs && eval "$probe_commands"
}

probes_conclude() { :; }
