"""The manual's commands print what it says that they do."""

import re
import shlex

import pytest

from support.commands import OETRACE, oetrace
from support.manual import follow_the_tutorial, steps_in

REPORT = re.compile(r"oetrace (?:report|annotate) ([\w-]+\.oetrace)")


def assert_shown(command, shown, folder):
    printed = oetrace(*shlex.split(command)[1:], "--store", "store", cwd=folder, program=list(OETRACE)).stdout
    for piece in shown.split("…"):
        assert " ".join(piece.split()) in " ".join(printed.split())


@pytest.mark.parametrize(
    ("page", "archive", "count"),
    [("docs/questions.md", "questions", 7), ("docs/questions.md", "symptoms", 6), ("docs/why.md", "symptoms", 1)],
)
def test_the_answers_to_questions(request, page, archive, count):
    folder = request.getfixturevalue(archive)
    reports = [(command, shown, REPORT.match(command)) for command, shown in steps_in(page)]
    steps = [(command, shown) for command, shown, found in reports if found and (folder / found[1]).exists()]
    assert len(steps) == count
    for command, shown in steps:
        assert_shown(command, shown, folder)


def test_the_readmes_answer_is_that_of_the_kept_recording(symptoms):
    ((_, shown),) = steps_in("README.md")
    assert_shown("oetrace report why.oetrace", shown, symptoms)


def test_the_tutorial(tmp_path):
    follow_the_tutorial(tmp_path, OETRACE)
