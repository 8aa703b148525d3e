"""Run the manual's commands."""

import re
import shlex
import subprocess

from testbed import CHECKOUT


def steps_in(page):
    """Each command with the lines that are shown after it."""
    return re.findall(r"^    \$ (.*)\n((?:    (?!\$).*\n)*)", (CHECKOUT / page).read_text(), re.MULTILINE)


def follow_the_tutorial(folder, oetrace):
    (folder / "tools").symlink_to(CHECKOUT / "tools")
    steps = steps_in("docs/tutorial.md")
    assert len(steps) == 6
    for command, shown in steps:
        program, *arguments = shlex.split(command)
        words = [*(oetrace if program == "oetrace" else [program]), *arguments]
        result = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True)
        expected = {line.removeprefix("    ") for line in shown.splitlines()} - {"…"}
        assert expected <= set((result.stdout + result.stderr).splitlines())
    assert "app::hold_db" in (folder / "worst.html").read_text()
