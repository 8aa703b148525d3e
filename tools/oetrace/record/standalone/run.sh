# shellcheck shell=sh disable=SC2154,SC2034 # writing.py sets the variables, and the parts above read these.
# The script's main part. It does for the supervisor what the host does otherwise.

PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
SMALLEST_KB=256 LARGEST_KB=4194304
folder=''

warn() {
    printf 'oetrace: %s\n' "$1" >&2
}

fail() {
    warn "$1"
    [ -z "$folder" ] || rm -rf "$folder"
    exit "${2:-2}"
}

section() {
    printf '%s%s\n' "$token" "$1"
}

has_section() {
    case $answers in *"$token$1"*) ;; *) false ;; esac
}

# said NAME: that section of what `probe` printed.
said() {
    printf '%s\n' "$answers" | sed -n "/$token$1\$/,/$token/{/$token/!p;}"
}

says() {
    case $(said "$1") in *"$2"*) ;; *) false ;; esac
}

main_buffer_is_used() {
    [ "$(said current | head -n 1)" != nop ] || [ "$(said enabled)" != 0 ] || [ "$(said first_event)" ]
}

# put NAME TEXT
put() {
    printf %s "$2" | sed "s|/$token/|$scratch/|g" >"$folder/$1" || fail "cannot write to $scratch"
}

# hand_over NAME VALUE: to fit.sh.
hand_over() {
    printf "%s='%s'\n" "$1" "$(printf %s "$2" | tr -s "'\t\n" '   ')" >>"$folder/engine.sh"
}

find_processes() {
    [ "$processes" ] || return 0
    printf '%s\n' "$processes" | while IFS= read -r wanted; do
        short=$(printf %.15s "${wanted##*/}") is_found=''
        for process in /proc/[0-9]*; do
            { IFS= read -r comm <"$process/comm"; } 2>/dev/null || continue
            [ "$comm" = "$short" ] || [ "${process#/proc/}" = "$wanted" ] || continue
            echo "${process#/proc/}"
            is_found=yes
        done
        [ "$is_found" ] || { warn "no process '$wanted' is running"; exit 1; }
    done
}

kind_of_device() {
    case $(uname -m) in
    aarch64*) machine=aarch64 ;; arm*) machine=arm ;; riscv64) machine=riscv64 ;; x86_64) machine=x86_64 ;;
    *) machine=other ;;
    esac
    release=$(uname -r | sed 's/^\([0-9]*\.[0-9]*\).*/\1/') era=${kernels%% *}
    for first in $kernels; do
        [ $((${release%.*} * 1000 + ${release#*.})) -lt $((${first%.*} * 1000 + ${first#*.})) ] || era=$first
    done
    echo "$machine/$era"
}

choose_sizes() {
    available_kb=$(said memory | sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p')
    # ramfs has no size, and takes memory.
    free_kb=$(said free | sed -n 's/.* [1-9][0-9]*  *[0-9]*  *\([0-9]*\)  *[0-9]*%.*/\1/p')
    free_kb=${free_kb:-$available_kb}
    # Half, since the finished recording may go to the same place.
    size_kb=${wanted_kb:-$((free_kb / 2 > LARGEST_KB ? LARGEST_KB : free_kb / 2))}
    if [ "$size_kb" -lt $SMALLEST_KB ] || [ "$size_kb" -gt "$free_kb" ]; then
        fail "$scratch has only $free_kb KiB free: make room, or name another folder in TMPDIR"
    fi
    memory_kb=${memory_kb:-$((available_kb / 8))}
    [ "$memory_kb" -le $((size_kb / 4)) ] || memory_kb=$((size_kb / 4))
}

install() {
    choose_sizes
    [ -z "$program" ] || command -v "$program" >/dev/null || fail "there is no command '$program'"
    found_pids=$(find_processes) || exit 2
    mkdir -m 700 "$scratch/$name" || exit 2
    folder=$scratch/$name
    put_plan "$(kind_of_device)"
    put_files
    for variable in any_pid engine_output found_pids memory_kb size_kb; do eval "hand_over $variable \"\$$variable\""; done
    hand_over cpus "$(said cpus | wc -w)"
    hand_over events "$(said events)"
    hand_over found_tracefs "$(said tracefs)"
    hand_over needs_mount "$(has_section unmounted && echo yes)"
    hand_over has_kprobes "$(has_section has_kprobes && echo yes)"
    hand_over has_no_markers "$(main_buffer_is_used && echo yes)"
    if [ "$engine_output" = perf.data ]; then
        hand_over perf_usage "$(perf record -h 2>&1)"
        hand_over perf_registers "$(perf record '--user-regs=?' 2>&1)"
    fi
    [ "$preset" != io ] || hand_over opening_function "$(grep -m 1 -oE 'do_fil[pe]_open$' /proc/kallsyms)"
    cat "$folder/fit.sh" >>"$folder/engine.sh"
    printf %s "$answers" >"$folder/device"
    echo "$found_pids" >"$folder/processes"
    echo $((size_kb * 1024)) >"$folder/limit"
    printf %s "$description" >"$folder/script.json"
}

# The supervisor stops when its input closes, and so also when this script is killed.
record() {
    mkfifo "$folder/calls" || fail "cannot make a FIFO in $scratch"
    sh "$folder/supervisor.sh" "$folder" run <"$folder/calls" &
    supervisor=$!
    exec 5>"$folder/calls"
    trap 'exec 5>&-' HUP INT TERM
    warn "recording $preset. Ctrl-C stops it and keeps the recording."
    while kill -0 "$supervisor" 2>/dev/null; do wait "$supervisor"; done
    trap '' HUP INT TERM
    exec 5>&-
    until sh "$folder/supervisor.sh" "$folder" finish; do sleep 1; done
}

has_recorded() {
    [ "$(cat "$folder/reason" 2>/dev/null)" != failure ] && [ -s "$folder/$engine_output" ]
}

pack() (
    cd "$folder" || exit
    # After a restart, the addresses are others.
    if [ "$has_stacks" ] && cmp -s boot /proc/sys/kernel/random/boot_id; then
        since=prepared LC_ALL=C note_files 2>/dev/null
        # It would take minutes on a serial line. The kernel's names then come from the store.
        [ "$prints" ] || cat /proc/kallsyms >kallsyms
    fi
    set --
    for file in script.json device processes limit reason focus pids kernel-notes heads kallsyms $leftovers side; do
        [ ! -e "$file" ] || set -- "$@" "$file"
    done
    if command -v gzip >/dev/null; then
        { tar -cf - "$@" "$engine_output" || : >unpacked; } | gzip && [ ! -e unpacked ]
    else
        tar -cf - "$@" "$engine_output"
    fi
)

save() {
    saved=$output
    [ ! -d "$output" ] || saved=$output/$preset-$(date +%Y%m%d-%H%M%S)-$$$1.oetrace
    if ! { (umask 077 && pack >"$saved.partial") && sync && mv "$saved.partial" "$saved"; }; then
        rm -f "$saved.partial"
        warn "cannot write $saved. The recording stays in $folder, and this script saves it when it next starts."
        exit 2
    fi
    rm -rf "$folder"
    folder=''
    warn "wrote $saved"
}

# What a killed run left is saved first, and under a name of its own.
save_earlier() {
    [ -d "$scratch/$name" ] || return 0
    if [ -h "$scratch/$name" ] || [ "$(stat -c %u "$scratch/$name")" != 0 ]; then
        fail "$scratch/$name is in the way, and is not root's"
    fi
    if [ -e "$scratch/$name/script.json" ] && ! sh "$scratch/$name/supervisor.sh" "$scratch/$name" finish; then
        fail "this script is recording already"
    fi
    folder=$scratch/$name asked=$output
    [ -d "$output" ] || output=$(dirname "$output")
    if has_recorded; then save -earlier; else rm -rf "$folder"; fi
    folder='' output=$asked
}

in_base64() {
    base64
}

# BusyBox as OE-Core builds it has no base64, and an od without these options.
in_hex() {
    if command -v hexdump >/dev/null; then hexdump -v -e '16/1 "%02x" "\n"'; else od -An -v -tx1; fi | tr -d ' '
}

# Each line has its number and a fixed length, so that it can be mended where a kernel message breaks into it.
print_file() {
    sum=$(sha256sum <"$1") || fail "printing needs the file, and the program sha256sum"
    if command -v base64 >/dev/null; then encoding=base64; else encoding=hex; fi
    header="OETRACE 1 $encoding $(($(wc -c <"$1"))) ${sum%% *} ~"
    printf '\n%s\n%s\n' "$header" "$header"
    # The first sed puts each line's number above it. The second joins the two, with the number in seven digits.
    "in_$encoding" <"$1" | sed '=' | sed 'N; s/^/000000/; s/^0*\([0-9]\{7\}\)\n\(.*\)/@\1:\2~/'
    echo "OETRACE END"
}

while [ $# -gt 0 ]; do
    case $1:$# in
    --console:*) prints=yes ;;
    -o:1 | --print:1) fail "$1 needs a file" ;;
    -o:*) output=$2; shift ;;
    --print:*) print_file "$2"; exit ;;
    *) fail "usage: sh $0 [-o FILE|FOLDER] [--console], or sh $0 --print FILE" ;;
    esac
    shift
done
[ "$(id -u)" = 0 ] || fail "run this as root"
[ -z "$prints" ] || command -v sha256sum >/dev/null || fail "printing needs the program sha256sum"
[ -d "$output" ] && place=$output || place=$(dirname "$output")
{ mkdir "$place/.$name" && rmdir "$place/.$name"; } 2>/dev/null || fail "cannot write to $place: name another with -o"
answers=$(probe 2>/dev/null)
scratch=$(said scratch)
case $scratch in
'') fail "there is no folder to record into. Run: mount -t tmpfs tmpfs /tmp" ;;
*[!A-Za-z0-9_./-]*) fail "TMPDIR may have only letters, digits and _ . / -" ;;
esac
save_earlier
install
record
has_recorded || fail "nothing was recorded. $(tail -n 1 "$folder/log")" 1
save ''
trap - HUP INT TERM
[ -z "$prints" ] || print_file "$saved"
