# shellcheck shell=sh disable=SC2154 # run.sh sets the variables.
# Follows device.sh. Writes what the host would have asked for: the Build IDs of the kernel and of mapped files.

MAP_BYTES=33554432

kernel_notes >kernel-notes
# For the files whose Build IDs the kernel has not put into the recording, as before Linux 5.12.
tr '\0' '\n' <perf.data | grep '^/[^/]' | sort -u | while IFS= read -r path; do
    case $path in /dev/* | /proc/* | /sys/*) continue ;; esac
    if [ -f "$path" ] && [ "$(dd if="$path" bs=4 count=1 | tr -d '\0\177')" = ELF ] && ! has_changed "$path"; then
        section "$(stat -Lc %i "$path"):$path"
        dd if="$path" bs=4096 count=1
    fi
done >heads
# A program that generates code lists its functions in /tmp. Anyone may put a link there, so none is followed.
for map in /tmp/perf-*.map; do
    [ ! -f "$map" ] || [ -h "$map" ] || tail -c $MAP_BYTES "$map" >"side/${map##*/}"
done
