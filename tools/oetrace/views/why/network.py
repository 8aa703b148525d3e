"""Checks of the network: packets that were dropped, and segments that were sent again."""

import re
from collections import Counter
from functools import partial
from typing import NamedTuple

from oetrace.model.kernel_counters import KernelCounters, Reading
from oetrace.results.cells import duration
from oetrace.views.why.evidence import Check, Evidence, Measured, percent
from oetrace.views.why.result import Finding

NETWORK = "Network"
_LEAST, _RETRANSMITTED, _DAMAGED = 10, 0.02, 0.01
_LISTENING = "0A"
# Columns of /proc/net/dev. What a device drops on receipt is mostly of protocols that nobody asked for.
_PACKETS, _FAULTS = (1, 9), (2, 4, 10, 11)


class _Socket(NamedTuple):
    pid: int
    protocol: str
    port: int
    state: str
    queue: int
    drops: int


def _sockets(reading: Reading) -> dict[str, _Socket]:
    """By inode."""
    found = {}
    for path in reading.paths(r"/proc/(\d{1,9})/sockets"):
        for line in reading.files[path[0]]:
            if row := re.fullmatch(r"(\w+) (\d+) ([0-9A-F]{4}) (\w+) ([0-9A-F]{8}) (\d{1,19})", line, re.ASCII):
                found[row[2]] = _Socket(int(path[1]), row[1], int(row[3], 16), row[4], int(row[5], 16), int(row[6]))
    return found


def _statistic(reading: Reading, protocol: str, key: str) -> int | None:
    """Each protocol has a line of names, and then one of values."""
    rows = [
        row
        for path in ("/proc/net/snmp", "/proc/net/netstat")
        for row in reading.rows(path)
        if row[:1] == [f"{protocol}:"]
    ]
    value = dict(zip(*rows, strict=False)).get(key, "") if len(rows) == 2 else ""
    return int(value) if value.isdecimal() else None


def _growth(counters: KernelCounters, protocol: str, key: str) -> int:
    return counters.growth(partial(_statistic, protocol=protocol, key=key))


def _of_socket(evidence: Evidence, text: str, socket: _Socket | None, which: str) -> Finding:
    if socket is None:
        return Finding(NETWORK, text, 1.3)
    name = evidence.subjects.name_of_process(socket.pid)
    return Finding(NETWORK, f"{text}, {which} port {socket.port} of {name}", 1.3, name, (socket.pid,), preset="wall")


def _interfaces(reading: Reading) -> dict[str, list[int]]:
    rows = (line.replace(":", " ").split() for line in reading.files.get("/proc/net/dev", ()))
    return {row[0]: list(map(int, row[1:])) for row in rows if len(row) > 16 and all(map(str.isdecimal, row[1:]))}


def _drops(evidence: Evidence) -> Measured:
    counters, findings = evidence.counters("/proc/net/snmp"), []
    before, after, during = _sockets(counters.start), _sockets(counters.end), f"in {duration(counters.duration)}"
    datagrams, connections = _growth(counters, "Udp", "RcvbufErrors"), _growth(counters, "TcpExt", "ListenOverflows")
    if datagrams >= _LEAST:
        dropped = {
            socket: socket.drops - (before[inode].drops if inode in before else 0) for inode, socket in after.items()
        }
        worst = max(
            (socket for socket, count in dropped.items() if 2 * count > datagrams),
            key=dropped.__getitem__,
            default=None,
        )
        findings.append(
            _of_socket(
                evidence, f"{datagrams:,} UDP datagrams were dropped {during} for a full receive buffer", worst, "at"
            )
        )
    if connections >= _LEAST:
        worst = max(
            (each for each in after.values() if each.state == _LISTENING and each.queue),
            key=lambda each: each.queue,
            default=None,
        )
        findings.append(
            _of_socket(evidence, f"{connections:,} TCP connections found the backlog full {during}", worst, "at")
        )
    damaged, earlier = 0, _interfaces(counters.start)
    for name, columns in _interfaces(counters.end).items():
        packets, faults = (
            sum(columns[n] - earlier.get(name, columns)[n] for n in places) for places in (_PACKETS, _FAULTS)
        )
        damaged += faults
        if faults >= max(_LEAST, _DAMAGED * packets):
            findings.append(Finding(NETWORK, f"{name} had {faults:,} errors or drops in {packets:,} packets", 1.3))
    return Measured(str(datagrams + connections + damaged), findings)


def _retransmissions(evidence: Evidence) -> Measured:
    counters = evidence.counters("/proc/net/snmp")
    again, sent, findings = _growth(counters, "Tcp", "RetransSegs"), _growth(counters, "Tcp", "OutSegs"), []
    if again >= max(_LEAST, _RETRANSMITTED * sent):
        ports = Counter(evidence.trace.matching("tcp_retransmit_skb").numbers("sport").tolist())
        sockets = [
            each
            for reading in (counters.start, counters.end)
            for each in _sockets(reading).values()
            if each.protocol == "tcp" and ports[each.port]
        ]
        worst = max(sockets, key=lambda each: ports[each.port], default=None)
        text = f"{again:,} TCP segments were sent again, beside {sent:,} new ones"
        findings.append(_of_socket(evidence, text, worst, "the most from")._replace(harm=1.25, preset=""))
    return Measured(f"{again} beside {sent}", findings)


CHECKS = [
    Check(NETWORK, "drops", f"{_LEAST} at sockets, or {percent(_DAMAGED)} of an interface's packets", _drops),
    Check(NETWORK, "retransmissions", f"{_LEAST}, and {percent(_RETRANSMITTED)} of the segments", _retransmissions),
]
