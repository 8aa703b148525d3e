"""From directories and buckets to a fleet's groups, each with its story."""

from collections.abc import Callable
from functools import cache

from oetrace.base.console import Progress
from oetrace.base.errors import CheckFailedError
from oetrace.base.wording import counted
from oetrace.fleet import workers as pools
from oetrace.fleet.grouping import Fleet, grouped
from oetrace.fleet.inputs import inputs_in, resolved
from oetrace.fleet.reading import Need, Symbols, library_of
from oetrace.fleet.remembering import Summaries
from oetrace.symbolize.library import Library


def examine(sources: list[str], symbols: Symbols, *, by_directory: bool = False, scheduler: str | None = None) -> Fleet:
    sources, unlisted = list(dict.fromkeys(map(resolved, sources))), list[str]()
    summaries = Summaries(sources, symbols)
    with Progress("Listing the files"):
        files = [file for source in sources for file in inputs_in(source, unlisted)]
        summaries.recall(files)
    new = [file for file in files if file not in summaries.by_input]
    with pools.on_a_cluster(symbols, scheduler) if scheduler else pools.on_all_cores(symbols) as workers:
        try:
            with Progress(f"Reading {counted(len(new), 'file')}", len(new)) as progress:
                for number, (file, summary) in enumerate(zip(new, workers.summaries(new), strict=True)):
                    summaries.add(file, summary)
                    progress.update(number)
            fleet = grouped(summaries.by_input, _release_finder(library_of(symbols)), by_directory=by_directory)
            _add_stories(fleet, summaries, workers)
        finally:
            summaries.save()
    fleet.unreadable, fleet.files_read = sorted(unlisted + fleet.unreadable), len(new)
    if not fleet.groups:
        why = "".join(f"; {error}" for error in fleet.unreadable[:1])
        raise CheckFailedError(f"no incident, core or crash is in the {counted(len(files), 'file')} there{why}")
    return fleet


def _release_finder(library: Library) -> Callable[[tuple[Need, ...]], str]:
    """A core or a log is of a release if no other has all the files on its stack that any release has."""
    releases_by_build_id = cache(library.releases_by_build_id)

    @cache
    def release_of(needs: tuple[Need, ...]) -> str:
        if library.image and needs and {need.build_id for need in needs} <= library.image.build_ids():
            return library.image.release
        known = [releases for need in needs if (releases := releases_by_build_id().get(need.build_id))]
        is_of_none = any(need.build_id not in releases_by_build_id() and need.name != "[vdso]" for need in needs)
        common = set.intersection(*known) if known and not is_of_none else set()
        return common.pop() if len(common) == 1 else ""

    return release_of


def _add_stories(fleet: Fleet, summaries: Summaries, workers: pools.Workers) -> None:
    examples = [(group, example) for group in fleet.groups if (example := group.example)]
    untold = sorted({example.file for _, example in examples if not summaries.by_input[example.file].stories})
    with Progress(f"Working out the story of {counted(len(untold), 'group')}"):
        for file, summary in zip(untold, workers.summaries(untold, wants_stories=True), strict=True):
            if summary.error:
                fleet.unreadable.append(summary.error)
            else:
                summaries.add(file, summary)
    for group, example in examples:
        group.story = next(iter(summaries.by_input[example.file].stories[example.place :]), None)
