# shellcheck shell=sh disable=SC2034,SC2154 # program.py joins the scripts, and they share their variables.
# The further counters that `why` checks, in the form of device/counters.sh.

# Only local ones, since df would hang on a server that is gone.
print_file_systems() {
    own=$(cd -P "$folder" && pwd)
    while read -r _ place kind options _; do
        case $own/ in "${place%/}"/*) own_kind=$kind ;; esac
        case $kind:$options in ext?:rw* | f2fs:rw* | ubifs:rw* | jffs2:rw* | *fat:rw* | btrfs:rw* | xfs:rw* | tmpfs:rw*)
            set -- "$@" "$place"
            ;;
        esac
    done </proc/mounts
    [ $# = 0 ] || df -Pk "$@" | sed 's/^/df:/'
    used=$(du -sk "$folder")
    echo "recorder:$own_kind ${used%%[!0-9]*}"
}

# For each process, how many descriptors it has. For each of its IP sockets, the port, state, queue and drops.
print_descriptors() {
    { grep -sF '' /proc/net/tcp /proc/net/tcp6 /proc/net/udp /proc/net/udp6; ls -l /proc/[0-9]*/fd/; } | awk '
        /^\/proc\/net\// {
            kind = substr($0, 11, 3)
            sub(/^[^:]*: *[0-9]+: */, "")
            sub(/.*:/, "", $1)
            sub(/.*:/, "", $4)
            sockets["socket:[" $9 "]"] = kind " " $9 " " $1 " " $3 " " $4 " " (kind == "udp" ? $NF : 0)
            next
        }
        /^\/proc\/[0-9]+\/fd/ { split($0, parts, "/"); pid = parts[3]; next }
        /^l/ { counts[pid]++; if ($NF in sockets) print "/proc/" pid "/sockets:" sockets[$NF] }
        END { for (pid in counts) print "/proc/" pid "/fd:" counts[pid] }'
}

# A thread that never runs has no event. The second pattern is futex() as a mutex calls it, without a timeout.
print_stuck_threads() {
    printf '%s\n' /proc/[0-9]*/task/*/stat | xargs grep -asE '\) [DTt] ' /dev/null | while IFS= read -r line; do
        printf '%s\n' "$line"
        grep -asF '' "${line%%/stat:*}/wchan" /dev/null
    done
    printf '%s\n' /proc/[0-9]*/task/*/syscall |
        xargs grep -sE '^[0-9]+ 0x[0-9a-f]+ 0x(8?0 0x(2|(ffffffff)?80000010)|8?[6d] 0x[0-9a-f]+) 0x0 ' /dev/null
}

print_vitals() {
    grep -asF '' /proc/net/snmp /proc/net/netstat /proc/net/dev /proc/locks /sys/class/thermal/cooling_device*/type \
        /sys/class/thermal/cooling_device*/cur_state /sys/devices/system/cpu/cpufreq/policy*/scaling_[cm]*_freq \
        /sys/devices/system/cpu/cpufreq/policy*/cpuinfo_max_freq /sys/devices/system/cpu/cpufreq/policy*/affected_cpus
    print_file_systems
    print_descriptors
    print_stuck_threads
} 2>/dev/null

# Only those that may grow.
print_levels() {
    export LC_ALL=C
    printf '%s\n' /proc/uptime /proc/meminfo /proc/vmstat /proc/diskstats /proc/1/stat /proc/[0-9]*/statm | xargs grep -asF ''
    print_descriptors
} 2>/dev/null

# perf runs this while it records, so that its own start and end are in no figure. The reading in the middle tells
# steady growth from a single step.
count_while_tracing() {
    (print_counters) >"$folder/side/counters-at-start"
    : >"$folder/counted"
    sleep "$half_duration"
    (print_levels) >"$folder/side/counters-halfway"
    sleep "$half_duration"
    (print_counters) >"$folder/side/counters-at-end"
    : >"$folder/counted-again"
}
