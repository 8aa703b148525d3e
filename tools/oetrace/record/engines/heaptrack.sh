# shellcheck shell=sh disable=SC2154 # supervisor.sh sets the variables.

launch() {
    export DUMP_HEAPTRACK_OUTPUT="$folder/heaptrack.raw"
    become_command
}
