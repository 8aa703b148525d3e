# shellcheck shell=sh disable=SC2154 # threads.py and supervisor.sh set the variables.

# snapshot.sh notes each process before it stops it, and takes the note away once that runs again.
resume_stopped() {
    [ ! -s "$folder/stopped" ] || { read -r pid <"$folder/stopped" && kill -CONT "$pid"; }
}

threads_prepare() {
    undo_later resume_stopped
}

threads_conclude() {
    # shellcheck disable=SC2086 # The list is meant to be split.
    [ "$stops_threads" ] || sh "$folder/snapshot.sh" "$folder" look $listed_pids
}
