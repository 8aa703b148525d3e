"""The tutorial's commands print what it says that they do."""

import re
import shlex
import subprocess

from support.commands import OETRACE
from testbed import CHECKOUT


def test_each_command(tmp_path):
    (tmp_path / "tools").symlink_to(CHECKOUT / "tools")
    steps = re.findall(r"^    \$ (.*)\n((?:    .*\n)*)", (CHECKOUT / "docs/tutorial.md").read_text(), re.MULTILINE)
    assert len(steps) == 6
    for command, shown in steps:
        program, *arguments = shlex.split(command)
        words = [*(OETRACE if program == "oetrace" else [program]), *arguments]
        result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True)
        expected = {line.removeprefix("    ") for line in shown.splitlines()} - {"…"}
        assert expected <= set((result.stdout + result.stderr).splitlines())
    assert "app::hold_db" in (tmp_path / "worst.html").read_text()
