"""The manual's commands print what it says that they do."""

import re
import shlex

import pytest

from support.commands import OETRACE, oetrace
from support.manual import follow_the_tutorial, steps_in

# Those of questions.tar.xz. The page's other outputs are of recordings that the project does not hold.
ON_OUR_RECORDINGS = re.compile(r"oetrace (report|annotate) (sched|wall|calls|io)\.oetrace")


@pytest.mark.parametrize(("page", "count"), [("README.md", 1), ("docs/questions.md", 7)])
def test_the_answers_to_questions(questions, page, count):
    steps = [(command, shown) for command, shown in steps_in(page) if ON_OUR_RECORDINGS.match(command)]
    assert len(steps) == count
    for command, shown in steps:
        printed = oetrace(*shlex.split(command)[1:], "--store", "store", cwd=questions).stdout
        for piece in shown.split("…"):
            assert " ".join(piece.split()) in " ".join(printed.split())


def test_the_tutorial(tmp_path):
    follow_the_tutorial(tmp_path, OETRACE)
