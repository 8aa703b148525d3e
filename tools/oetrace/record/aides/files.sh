# shellcheck shell=sh disable=SC2154 # supervisor.sh sets the variables.

# The first line is the PID of ls, by whose events the report knows when the list was made.
list_open_files() {
    sh -c 'echo $$ && exec ls -l /proc/[0-9]*/fd/' 2>/dev/null
}

files_prepare() {
    cat /proc/partitions >"$folder/side/partitions"
    { await_beginning && list_open_files >"$folder/side/files-at-start"; } >/dev/null 2>&1 &
}

files_conclude() {
    list_open_files >"$folder/side/files-at-end"
}
