"""Ask a device for the processes, Build IDs and addresses that only it knows."""

import re
from collections.abc import Iterable
from shlex import quote

from oetrace.base.errors import OetraceError
from oetrace.codecs.elf import ElfError, ElfFile, build_id_in_notes
from oetrace.codecs.perf_mmap import DELETED, Mmap
from oetrace.codecs.recording import Facts, file_key
from oetrace.record.transports.base import Target

_COMM_BYTES = 15
# Linkers put the Build ID right after the program headers.
_HEAD_BYTES = 16384

_KERNEL = """
for file in /sys/kernel/notes /sys/module/*/notes/.note.gnu.build-id /sys/module/*/sections/.*text*; do
    [ -r "$file" ] && section "$file" && cat "$file" 2>/dev/null
done
"""

# /proc/PID/map_files still reaches a file that was deleted or replaced. A path is believed only if its inode matches,
# and if it has not been written since the recording began: cp keeps the inode.
_HEAD_OF = f"""
head_of() {{
    key=$1 inode=$2
    shift 2
    ! has_changed "$1" || shift
    for file in "$@"; do
        listing=$(ls -diL "$file" 2>/dev/null) || continue
        listing=${{listing#"${{listing%%[0-9]*}}"}}
        [ "${{listing%% *}}" = "$inode" ] || continue
        section "$key"
        dd if="$file" bs={_HEAD_BYTES} count=1 2>/dev/null && return
    done
}}
"""


def _has_changed(since: str | None) -> str:
    """A shell function that compares a file's time with that of the file `since`."""
    if since is None:
        return "has_changed() { false; }"
    # On a device without a clock, the image's files are from the future.
    return f"""
        started=$(stat -c %Z {quote(since)})
        has_changed() {{ time=$(stat -Lc %Z "$1") && [ "$time" -gt "$started" ] && [ "$time" -le "$(date +%s)" ]; }}
    """


def kernel_at_least(release: str, version: tuple[int, ...]) -> bool:
    match = re.match(r"(\d+)\.(\d+)", release)
    return match is not None and (int(match[1]), int(match[2])) >= version


def find_processes(target: Target, wanted: list[str]) -> list[int]:
    """Each entry is a PID or a name, and a name stands for every process that has it."""
    listing = target.run('for p in /proc/[0-9]*; do IFS= read -r name <"$p/comm" && echo "${p#/proc/} $name"; done; :')
    rows = (line.partition(b" ") for line in listing.split(b"\n"))
    names = {int(pid): name for pid, _, name in rows if pid.isdigit()}
    pids = set()
    for entry in wanted:
        comm = entry.rpartition("/")[2].encode(errors="replace")[:_COMM_BYTES]
        found = {pid for pid, name in names.items() if (str(pid) == entry if entry.isdigit() else name == comm)}
        if not found:
            raise OetraceError(f"no process '{entry}' is running on {target.name}")
        pids |= found
    return sorted(pids)


def read_kallsyms(target: Target) -> bytes:
    return target.run("cat /proc/kallsyms 2>/dev/null; :")


def read_kernel_build_ids(target: Target, facts: Facts) -> None:
    """Of the kernel and its modules, with the addresses of the modules' sections."""
    answers = target.sections(_KERNEL)
    notes = answers.pop("/sys/kernel/notes", b"")
    order = ">" if notes[:2] == b"\0\0" else "<"  # A note starts with the length of its name, which is short.
    facts.kernel_build_id = build_id_in_notes(notes, order)
    for path, content in answers.items():
        module, folder, name = path.split("/")[3:]
        if folder == "notes":
            if build_id := build_id_in_notes(content, order):
                facts.module_build_ids[module] = build_id
        elif re.fullmatch(rb"0x0*[1-9a-f][0-9a-f]*\n", content):
            facts.module_sections.setdefault(module, {})[name] = int(content, 16)


def read_build_ids(target: Target, mappings: Iterable[Mmap], since: str | None = None) -> dict[str, str]:
    """The Build IDs of mapped files, read from the files themselves. `since` is a file as old as the recording."""
    files = list({file_key(mapping.inode, mapping.path): mapping for mapping in mappings}.items())
    script = [_has_changed(since), _HEAD_OF]
    for number, (_, m) in enumerate(files):
        mapped = f"/proc/{m.pid}/map_files/{m.start:x}-{m.start + m.size:x}"
        script.append(f"head_of {number} {m.inode} {quote(m.path.removesuffix(DELETED))} {mapped}")
    return _build_ids_in(target, script, [key for key, _ in files])


def read_unchanged_build_ids(target: Target, paths: list[str], since: str) -> dict[str, str]:
    """For files that are known only by path. One that has changed since the file `since` was made is left out."""
    script = [_has_changed(since)]
    for number, path in enumerate(map(quote, paths)):
        script.append(f"has_changed {path} || {{ section {number}; dd if={path} bs={_HEAD_BYTES} count=1; }}")
    return _build_ids_in(target, script, [file_key(0, path) for path in paths])


def _build_ids_in(target: Target, script: list[str], keys: list[str]) -> dict[str, str]:
    """The script prints the head of each file, in a section named by its index in `keys`."""
    build_ids = {}
    for index, head in (target.sections("\n".join(script)) if keys else {}).items():
        key = keys[int(index)]
        try:
            if build_id := ElfFile.from_bytes(head, key).build_id:
                build_ids[key] = build_id
        except ElfError:
            continue  # It has no Build ID where one would be; the report says so.
    return build_ids
