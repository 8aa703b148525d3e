"""What systemd told of its services when a recording ended."""

import re

from oetrace.model.device import Device, Service

_PROPERTY = re.compile(r"^(\w+)=(.*)$", re.MULTILINE)
_NUMBERS = ("ExecMainPID", "ExecMainStartTimestampMonotonic", "ActiveEnterTimestampMonotonic")


def add(device: Device, side_files: dict[str, bytes]) -> None:
    for block in side_files.get("services", b"").decode(errors="replace").split("\n\n"):
        unit = dict(_PROPERTY.findall(block))
        numbers = [unit.get(name, "") for name in _NUMBERS]
        if "Id" in unit and all(re.fullmatch(r"[0-9]{1,15}", number) for number in numbers):
            pid, started, active = map(int, numbers)
            has_notified = unit.get("Type", "").startswith("notify") and active > started
            time_to_ready = 1000 * (active - started) if has_notified else None
            device.services.append(Service(unit["Id"], pid, time_to_ready, unit.get("ActiveState") == "failed"))
