"""One file with a flame graph and tables. It loads nothing, and its own policy forbids it to."""

import base64
import hashlib
from importlib import resources

import jinja2

from oetrace.analysis.diff import Comparison
from oetrace.analysis.profile import Profile
from oetrace.console import printable
from oetrace.output import tables
from oetrace.output.flame_tree import flame_tree

_ROWS = 50


def render(profile: Profile) -> str:
    return _page({"": profile}, tables.profile_tables(profile, _ROWS))


def render_comparison(comparison: Comparison) -> str:
    sides = {"Before": comparison.before, "After": comparison.after}
    return _page(sides, [tables.comparison_table(comparison, _ROWS)])


def _template_file(name: str) -> str:
    return resources.files("oetrace.output").joinpath("templates").joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _page(profiles: dict[str, Profile], shown: list[tables.Table]) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(printable=printable, headline=tables.headline, digest=_digest)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(_template_file("report.html")).render(
        profiles=profiles,
        tables=shown,
        tree=flame_tree(list(profiles.values())),
        style=_template_file("report.css"),
        script=_template_file("flame.js"),
    )
