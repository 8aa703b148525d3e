# shellcheck shell=sh disable=SC2154 # perf.py and supervisor.sh set the variables.

prepare() {
    mount_tracefs
}

# perf forks early, and lets its child become the command once it records. A script that is called perf may have other
# children before perf makes its file.
has_begun() {
    [ -e "$folder/perf.data" ] || return
    [ "$has_child" ] || return 0
    for child in $(children_of "$launched"); do
        cmp -s "/proc/$child/cmdline" "/proc/$launched/cmdline" || return 0
    done
    return 1
}
