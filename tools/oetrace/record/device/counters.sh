# shellcheck shell=sh
# The kernel's own counters, each line after the name of its file. No command line or environment is among them.

print_counters() {
    export LC_ALL=C
    grep -asF '' /proc/uptime /proc/stat /proc/meminfo /proc/vmstat /proc/diskstats /proc/pressure/* \
        /sys/devices/system/cpu/online /sys/power/suspend_stats/success /proc/sys/vm/dirty_expire_centisecs
    [ -z "${has_vitals-}" ] || print_vitals
    # xargs, since a device may have more processes than a command can have arguments.
    printf '%s\n' /proc/[0-9]*/stat /proc/[0-9]*/statm /proc/[0-9]*/cgroup /proc/[0-9]*/io | xargs grep -asF '' /dev/null
    set -- /sys/fs/cgroup/*
    [ -e "$1" ] || return 0
    find /sys/fs/cgroup \( -name cpu.stat -o -name cpu.max -o -name '*.pressure' -o -name io.stat \
        -o -name memory.current -o -name memory.max -o -name memory.high -o -name memory.stat -o -name memory.events \
        -o -name cpuacct.usage -o -name 'cpu.cfs_*_us' -o -name memory.usage_in_bytes -o -name memory.limit_in_bytes \
        \) -exec grep -asF '' /dev/null {} +
}
