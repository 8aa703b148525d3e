"""The two ways to record in a guest, with one interface: live, and by a script that was copied there."""

import signal
import subprocess
import tarfile
import zipfile
from contextlib import contextmanager

from support.commands import OETRACE, oetrace, wait_until


class Live:
    def __init__(self, device):
        self.device, self.guest = device, device.guest

    def command(self, preset, arguments, output):
        return ["record", preset, *self.guest.record_options, "-o", output, *arguments]

    def record(self, preset, *arguments):
        """The recording, and what the user was told."""
        said = oetrace(*self.command(preset, arguments, output := self.device.new_path())).stderr
        assert output.stat().st_mode & 0o777 == 0o600
        return output, said

    def failure(self, preset, *arguments, status=2):
        return oetrace(*self.command(preset, arguments, self.device.new_path()), status=status).stderr

    @contextmanager
    def started(self, preset, *arguments):
        self.output = self.device.new_path()
        with subprocess.Popen([*OETRACE, *map(str, self.command(preset, arguments, self.output))]) as self.process:
            try:
                yield
            finally:
                self.process.kill()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait() == 0
        return self.output

    def kill(self):
        self.process.kill()

    def recover(self):
        oetrace("record", "--recover", *self.guest.record_options, "-o", output := self.device.new_path())
        return output

    def members(self, recording):
        with zipfile.ZipFile(recording) as archive:
            assert {entry.external_attr >> 16 & 0o77 for entry in archive.infolist()} == {0}
            return {name: archive.read(name) for name in archive.namelist()}


class Script(Live):
    def put(self, preset, arguments):
        (folder := self.device.new_path("")).mkdir()
        oetrace("record", preset, "--script", folder / "record.sh", *arguments)
        self.folder = f"/root/{folder.name}"
        self.guest.put(folder, self.folder)

    def run(self, preset, arguments):
        self.put(preset, arguments)
        said, _, status = self.guest.run(f"cd {self.folder}; sh record.sh 2>&1; printf '~%s' $?").rpartition("~")
        return said, int(status)

    def fetch(self, pattern="*.oetrace"):
        mode, path = self.guest.run(f"stat -c '%a %n' {self.folder}/{pattern}").split()
        assert mode == "600"
        return self.guest.get(path, self.device.new_path())

    def record(self, preset, *arguments):
        said, status = self.run(preset, arguments)
        assert status == 0, said
        return self.fetch(), said

    def failure(self, preset, *arguments, status=2):
        said, its_status = self.run(preset, arguments)
        assert its_status == status, said
        return said

    def start(self):
        self.pid = self.guest.run(f"cd {self.folder}; sh record.sh >said 2>&1 & echo $!").strip()

    @contextmanager
    def started(self, preset, *arguments):
        self.put(preset, arguments)
        self.start()
        yield

    def end(self):
        self.guest.run(f"kill {self.pid}; while kill -0 {self.pid}; do sleep 1; done")

    def stop(self):
        self.end()
        return self.fetch()

    def kill(self):
        self.guest.run(f"kill -KILL {self.pid}")

    def recover(self):
        """Its next start saves what is left."""
        self.guest.run(f"rm -f {self.folder}/said")
        self.start()
        wait_until(lambda: "Ctrl-C" in self.guest.run(f"cat {self.folder}/said; :"))
        self.end()
        return self.fetch("*-earlier.oetrace")

    def members(self, recording):
        with tarfile.open(recording) as archive:
            assert {entry.mode & 0o77 for entry in archive} == {0}
            return {entry.name: archive.extractfile(entry).read() for entry in archive if entry.isfile()}
