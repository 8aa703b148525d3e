"""`oetrace doctor`: what keeps each preset from working on a device, and whether a store is of what runs there."""

import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from oetrace.codecs.perf_mmap import Mmap
from oetrace.codecs.recording import file_key
from oetrace.record import device as devices
from oetrace.record import session
from oetrace.record.engines import ENGINES
from oetrace.record.engines.base import Fault
from oetrace.record.presets import Preset
from oetrace.record.probe import Device, probe
from oetrace.record.request import Request
from oetrace.record.transports.base import Target

_ENOUGH_FREE_BYTES = 16 << 20
_CODE_MAPPING = re.compile(rb"^/proc/(\d+)/maps:(\w+)-(\w+) ..x. \w+ \S+ ([1-9]\d*) +(/.*)$", re.MULTILINE)


class Check(NamedTuple):
    subject: str  # A preset, or what else was looked at.
    detail: str  # The engine, or what was found.
    faults: list[Fault]

    @property
    def has_passed(self) -> bool:
        return not any(fault.is_fatal for fault in self.faults)


def examine(target: Target, presets: list[Preset]) -> tuple[Device, list[Check]]:
    pairs = [(Request(preset), ENGINES[name]) for preset in presets for name in preset.engines]
    questions = {key: line for request, engine in pairs for key, line in engine.questions(request).items()}
    device = probe(target, questions, [], {event for preset in presets for event in preset.tracepoints})
    checks = [
        Check(request.preset.name, engine.name, list(engine.faults(request, device))) for request, engine in pairs
    ]
    room = f"{device.free_bytes >> 20} MiB in {device.scratch}" if device.scratch else "none"
    return device, [*checks, Check("room", room, list(_room_faults(target, device)))]


def _room_faults(target: Target, device: Device) -> Iterator[Fault]:
    if device.scratch is None:
        yield Fault("there is no folder to record into", "run: mount -t tmpfs tmpfs /tmp")
        return
    if device.free_bytes < _ENOUGH_FREE_BYTES:
        yield Fault("only short recordings will fit", "make room, or name another folder in TMPDIR", is_fatal=False)
    for folder in session.left_behind(target, device.scratch):
        yield Fault(f"{folder} holds a recording", "once it has ended, run: oetrace record --recover", is_fatal=False)


def examine_store(target: Target, device: Device, has_symbols: Callable[[str], bool]) -> Check:
    """For the kernel, its loaded modules, and every file that a process has mapped as code."""
    mappings = [
        Mmap(
            int(pid), int(start, 16), int(end, 16) - int(start, 16), 0, os.fsdecode(path), None, int(inode), False, True
        )
        for pid, start, end, inode, path in _CODE_MAPPING.findall(target.run("grep / /proc/[0-9]*/maps /dev/null; :"))
    ]
    found = devices.read_build_ids(target, mappings)
    running = {m.path: build_id for m in mappings if (build_id := found.get(file_key(m.inode, m.path)))}
    devices.read_kernel_build_ids(target, device.facts)
    running.update((f"[{name}]", build_id) for name, build_id in device.facts.module_build_ids.items())
    if device.facts.kernel_build_id:
        running["[kernel]"] = device.facts.kernel_build_id
    lacking = sorted(name for name, build_id in running.items() if not has_symbols(build_id))
    fix = "give the store of the build that runs, such as SYMBOL_STORE_DIR, or run: oetrace store add STORE FILE"
    listed = ", ".join(lacking[:8]) + (f" and {len(lacking) - 8} more" if lacking[8:] else "")
    faults = [Fault(f"it has no symbols for {listed}", fix)] if lacking else []
    return Check("store", f"{len(running) - len(lacking)} of {len(running)} running files", faults)
