"""`record boot` in guests that were started with the documented command line."""

import pytest

from oetrace.record.sources.boot import COMMAND_LINE
from support.commands import by_name, oetrace, refusal

# A program that sleeps before the system's own init starts.
HELD_UP = {
    "arm64": 'rdinit=/usr/bin/busybox -- sh -c "/usr/bin/busybox sleep 15; exec /init"',
    "tracing-test-image-minimal": 'init=/bin/sh -- -c "/bin/sleep 15; exec /sbin/init"',
}
SETTINGS = (
    "cd /sys/kernel/tracing; cat set_event options/overwrite options/record-tgid tracing_on; grep -cv '^#' trace; :"
)


def live(device):
    return device.record(recipe="boot"), refusal(
        "record", "boot", *device.guest.record_options, "-o", device.new_path()
    )


def by_script(device):
    (folder := device.new_path("")).mkdir()
    oetrace("record", "boot", "--script", folder / "record.sh", "-o", "/tmp/boot.oetrace")
    device.guest.put(folder, "/tmp/stick")
    device.guest.run("sh /tmp/stick/record.sh")
    return device.guest.get("/tmp/boot.oetrace", device.new_path()), device.guest.run("sh /tmp/stick/record.sh 2>&1; :")


@pytest.mark.parametrize("record_twice", [live, by_script])
@pytest.mark.parametrize("name", HELD_UP)
def test_the_boot_waited_for_the_planted_sleep(boot, name, record_twice):
    with boot(name, command_line=f"{COMMAND_LINE} {HELD_UP[name]}") as device:
        log = device.new_path(".txt")
        log.write_text(device.guest.run("dmesg"))
        recording, again = record_twice(device)
        found, logged = device.report(recording), device.report(log)
        assert device.guest.run(SETTINGS).split() == ["1", "0", "1", "0"]

    longest = max(found["boots"][0]["chain"], key=lambda link: link["duration"])
    assert longest["name"].startswith(("busybox", "sleep")), longest
    assert longest["duration"] >= 15e9, longest
    assert longest["name"].split()[0] in found["answer"][0]
    assert "this boot is not being traced" in again
    traced, printed = (by_name(report["boots"][0]["steps"]) for report in (found, logged))
    slowest = next(step for step in printed.values() if step["kind"] == "initcall")
    assert slowest["name"] in logged["answer"][0]
    # The kernel prints its two lines of the log inside the traced time, or around it.
    assert traced[slowest["name"]]["duration"] == pytest.approx(slowest["duration"], rel=0.1, abs=20e6)
