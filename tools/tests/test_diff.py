"""`report --diff`, between recordings of two different builds."""

import json

from support.commands import STACK_A, oetrace
from support.samples import recording

BOTH = recording("fp"), recording("thumb-dwarf")


def test_functions_match_by_name(store):
    report = json.loads(oetrace("report", "--diff", *BOTH, "--store", store, "--format", "json").stdout)
    rows = {row["function"]: row for row in report["functions"]}
    assert (report["before"]["total"], report["after"]["total"]) == (1016, 504)
    assert (rows["mix_inner"]["self_before"], rows["mix_inner"]["self_after"]) == (596, 285)
    assert not [name for name in rows if "+0x" in name]
    moves = [abs(row["self_after"] * 1016 - row["self_before"] * 504) for row in rows.values()]
    assert moves == sorted(moves, reverse=True)


def test_the_table(store):
    result = oetrace("report", "--diff", *BOTH, "--store", store)
    assert "-2.1 58.7 % (596) 56.5 % (285) 58.8 % 56.5 % mix_inner" in " ".join(result.stdout.split())
    assert "before: " in result.stderr
    assert "after: " in result.stderr


def test_folded_has_both_weights(store):
    lines = oetrace(
        "report", "--diff", recording("fp"), recording("fp-buildid-mmap"), "--store", store, "--format=folded"
    )
    assert f"{STACK_A} 596 739\n" in lines.stdout
