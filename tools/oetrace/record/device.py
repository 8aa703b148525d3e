"""Ask a device for the processes, Build IDs and addresses that only it knows."""

import re
from collections.abc import Iterable
from shlex import quote

from oetrace.base.errors import OetraceError
from oetrace.codecs.elf import ElfError, ElfFile, build_id_in_notes
from oetrace.codecs.perf_mmap import DELETED, Mmap
from oetrace.codecs.recording import Facts, file_key
from oetrace.record import shell
from oetrace.record.transports.base import Target

_COMM_BYTES = 15


def _functions(since: str | None = None) -> str:
    return shell.assignments({"since": since}) + shell.script("device.sh")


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
    note_kernel_build_ids(facts, target.sections(f"{_functions()}\nkernel_notes"))


def note_kernel_build_ids(facts: Facts, answers: dict[str, bytes]) -> None:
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
    script = [_functions(since)]
    for number, (_, m) in enumerate(files):
        mapped = f"/proc/{m.pid}/map_files/{m.start:x}-{m.start + m.size:x}"
        script.append(f"head_of_mapped {number} {m.inode} {quote(m.path.removesuffix(DELETED))} {mapped}")
    return _build_ids_in(target, script, [key for key, _ in files])


def read_unchanged_build_ids(target: Target, paths: list[str], since: str) -> dict[str, str]:
    """For files that are known only by path. One that has changed since the file `since` was made is left out."""
    script = [_functions(since)]
    for number, path in enumerate(map(quote, paths)):
        script.append(f"head_of_unchanged {number} {path}")
    return _build_ids_in(target, script, [file_key(0, path) for path in paths])


def read_present_build_ids(target: Target, paths: list[str]) -> dict[str, str]:
    """By path."""
    heads = [f"head_of_unchanged {number} {quote(path)}" for number, path in enumerate(paths)]
    return _build_ids_in(target, [_functions(), *heads], paths)


def _build_ids_in(target: Target, script: list[str], keys: list[str]) -> dict[str, str]:
    """The script prints the head of each file, in a section named by its index in `keys`."""
    heads = target.sections("\n".join(script)) if keys else {}
    return build_ids_of_heads({keys[int(index)]: head for index, head in heads.items()})


def build_ids_of_heads(heads: dict[str, bytes]) -> dict[str, str]:
    build_ids = {}
    for key, head in heads.items():
        try:
            if build_id := ElfFile.from_bytes(head, key).build_id:
                build_ids[key] = build_id
        except ElfError:
            continue  # It has no Build ID where one would be; the report says so.
    return build_ids
