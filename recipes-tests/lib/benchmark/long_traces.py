"""Traces of a million events and more. They are recorded in a guest once, and made longer by repeating them."""

import shutil
import struct
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmark import ctf, inputs
from oetrace.codecs.perf_file import RECORD_SAMPLE, PerfFile
from oetrace.readers.bulk import Buffer
from oetrace.readers.perf.samples import Records
from testbed import debian_guest, qemu, workload
from testbed.machines import DEBIAN_MACHINES

_MACHINE = DEBIAN_MACHINES["arm64-recorders"]
_SCHEDULING = "-e sched:sched_switch -e sched:sched_waking -e sched:sched_wakeup_new -e sched:sched_process_fork"
_PERF = "perf record -q -m 16M --no-buildid"
_RECORDINGS = {
    "sched.data": f"{_PERF} -a {_SCHEDULING} -o /tmp/out -- /opt/busy 50000",
    "system.data": f"{_PERF} -a {_SCHEDULING} -e 'raw_syscalls:*' --exclude-perf -o /tmp/out -- /opt/busy 17000",
    "sched.dat": f"trace-cmd start -b 65536 {_SCHEDULING} && /opt/busy 520000 && trace-cmd extract -o /tmp/out",
    "stacks.data": f"{_PERF} -e cpu-clock:u -F 2000 -g --buildid-mmap -o /tmp/out -- timeout 10 /opt/wide; :",
}
_FIELDS_BEFORE_THE_TIME = (1 << 16) | (1 << 0) | (1 << 1)  # The identifier, the address and the thread.


class Recordings(NamedTuple):
    sched: Path
    system: Path  # With system calls.
    sched_dat: Path
    stacks: Path  # Of frame pointers, in a program whose stacks are nearly all distinct.
    store: Path


def recordings(folder: Path, scratch: Path) -> Recordings:
    if not all((folder / name).exists() for name in _RECORDINGS):
        (programs := scratch / "programs").mkdir()
        (scratch / "wide.c").write_text(inputs.wide_program())
        compiler = [f"{_MACHINE.triplet}-gcc", "-O1", "-g", "-fno-omit-frame-pointer", "-Wl,--build-id"]
        for source in (scratch / "wide.c", Path(__file__).with_name("busy.c")):
            subprocess.run([*compiler, "-o", programs / source.stem, source], check=True)
        image = debian_guest.assemble(_MACHINE, scratch)
        with qemu.boot(_MACHINE, image.kernel, image.root, scratch / "console.log", cpus=2) as guest:
            workload.install(_MACHINE, programs, image.store, guest, "/opt")
            shutil.rmtree(folder / "store", ignore_errors=True)  # Of a run that was interrupted.
            shutil.copytree(image.store, folder / "store", symlinks=True)
            for name, script in _RECORDINGS.items():
                guest.run(f"rm -f /tmp/out; {script}; trace-cmd reset")
                shutil.move(guest.get("/tmp/out", scratch / name), folder / name)
    return Recordings(*(folder / name for name in [*_RECORDINGS, "store"]))


def repeated(source: Path, samples: int, path: Path) -> int:
    """Writes a perf.data with at least so many samples, and returns how many. Each round follows the last in time."""
    with source.open("rb") as file:
        perf, pieces = PerfFile(file, source.name), []
        for content, starts in perf.batches():
            buffer = Buffer(content, perf.order)
            records = Records.in_batch(buffer, starts)
            records = records[records.kind == RECORD_SAMPLE]
            pieces += buffer.pieces(records.start, records.end)
    words = np.frombuffer(bytearray(b"".join(pieces)), "<u8")
    before_time = 1 + (perf.attributes[0].sample_type & _FIELDS_BEFORE_THE_TIME).bit_count()
    time_words = np.cumsum([0, *map(len, pieces[:-1])]) // 8 + before_time
    length, rounds = np.ptp(words[time_words]) + np.uint64(1000), -(-samples // len(pieces))
    end_of_round = struct.pack("<IHH", 68, 0, 8)  # perf sorts, and lets go of, what lies between two of these.

    data = bytearray(source.read_bytes())
    end = inputs.make_room(data, (rounds - 1) * (words.nbytes + len(end_of_round)))
    with path.open("wb") as output:
        output.write(data[:end])
        for _ in range(rounds - 1):
            words[time_words] += length
            output.writelines([words.tobytes(), end_of_round])
        output.write(data[end:])
    return rounds * len(pieces)


class SameEvents(NamedTuple):
    text: Path
    perfetto: Path
    ctf: Path


def same_events(dat: Path, scratch: Path) -> SameEvents:
    """Those of a trace.dat, in three more formats. Perfetto's has each event whole, which is its slower form."""
    text, bundle = scratch / "events.txt", scratch / "events.tar"
    with text.open("wb") as output:
        subprocess.run(["trace-cmd", "report", "-N", "-l", "-i", dat], stdout=output, check=True)
    subprocess.run([sys.executable, "-m", "oetrace", "report", dat, "-o", bundle], capture_output=True, check=True)
    shutil.unpack_archive(bundle, scratch)
    ctf.write(dat, scratch / "ctf")
    return SameEvents(text, scratch / "trace.perfetto", scratch / "ctf")
