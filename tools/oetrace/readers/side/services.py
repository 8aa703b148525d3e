"""What systemd told of its services when a recording ended."""

import re

from oetrace.model.device import Device, Service

_PROPERTY = re.compile(r"^(\w+)=(.*)$", re.MULTILINE)
_NUMBERS = (
    "ExecMainPID",
    "ExecMainStartTimestampMonotonic",
    "ActiveEnterTimestampMonotonic",
    "InactiveExitTimestampMonotonic",
)


def add(device: Device, side_files: dict[str, bytes]) -> None:
    for block in side_files.get("services", b"").decode(errors="replace").split("\n\n"):
        unit = dict(_PROPERTY.findall(block))
        numbers = [unit.get(name, "0") for name in _NUMBERS]
        if "Id" in unit and all(re.fullmatch(r"[0-9]{1,15}", number) for number in numbers):
            pid, started, active, begun = map(int, numbers)
            has_notified = unit.get("Type", "").startswith("notify") and active > started
            preparation = 1000 * (started - begun) if 0 < begun < started else 0
            time_to_ready = 1000 * (active - started) if has_notified else None
            device.services.append(
                Service(unit["Id"], pid, preparation, time_to_ready, unit.get("ActiveState") == "failed")
            )
