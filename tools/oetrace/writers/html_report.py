"""One file with everything that the data allows. It loads nothing, and its own policy forbids it to."""

import base64
import hashlib
from dataclasses import replace
from importlib import resources
from typing import Any

import jinja2

from oetrace.base.console import printable
from oetrace.views import cells
from oetrace.views.diff import Comparison
from oetrace.views.result import Profile
from oetrace.views.table import VIEWS
from oetrace.writers import heap_curve, tables
from oetrace.writers.flame_tree import flame_tree
from oetrace.writers.timeline import timeline_of

_ROWS, _LISTINGS, _CURVES = 50, 10, 8
_HEAP_SIDES = {"peak": "live at the peak", "leaks": "live at the end", "allocated": "allocated in all"}


def render(profile: Profile) -> str:
    view, sides, heaps = VIEWS[profile.view], {profile.selection.measure: profile}, profile.findings.heaps
    for measure in _HEAP_SIDES if heaps else ():
        sides.setdefault(measure, replace(profile, stacks=[stack for use in heaps for stack in use.stacks_of(measure)]))
    return _page(
        {"": profile},
        {_HEAP_SIDES.get(measure, measure): side for measure, side in sides.items()},
        tables=tables.profile_tables(profile, _ROWS),
        answer=tables.answer(profile),
        highlights=list(view.highlights(profile)),
        timeline=timeline_of(profile),
        listings=view.listings(profile, _LISTINGS) if view.listings else [],
        curves=[heap_curve.curve_of(use) for use in heaps[:_CURVES]],
    )


def render_comparison(comparison: Comparison) -> str:
    profiles = {"Before": comparison.before, "After": comparison.after}
    sides = {name.lower(): profile for name, profile in profiles.items()}
    table, answer = tables.comparison_table(comparison, _ROWS), tables.comparison_answer(comparison)
    return _page(profiles, sides, comparison.is_absolute, tables=[table], answer=answer)


def _template_file(name: str) -> str:
    return resources.files("oetrace.writers").joinpath("templates").joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _page(profiles: dict[str, Profile], sides: dict[str, Profile], is_absolute: bool = False, **parts: Any) -> str:
    """`sides` are the weights that the flame graph can be drawn by."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(printable=printable, headline=tables.headline, digest=_digest, source=cells.source)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    is_comparison = len(profiles) > 1
    has_flame = is_comparison or any(stack.frames for side in sides.values() for stack in side.stacks)
    kind = {"isComparison": is_comparison, "isAbsolute": is_absolute}
    is_needed = {"common.js": True, "flame.js": has_flame, "timeline.js": parts.get("timeline")}
    scripts = [name for name in is_needed if is_needed[name]]
    return environment.from_string(_template_file("report.html")).render(
        profiles=profiles,
        sides=list(sides),
        tree={**flame_tree(list(sides.values())), **kind} if has_flame else None,
        plot=(heap_curve.WIDTH, heap_curve.HEIGHT),
        style=_template_file("report.css"),
        script="".join(map(_template_file, scripts)),
        **parts,
    )
