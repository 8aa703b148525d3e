"""The crash view."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from textwrap import shorten

from oetrace.analysis.blame import own_culprit_in
from oetrace.analysis.places import source
from oetrace.base.errors import CheckFailedError
from oetrace.base.wording import counted
from oetrace.model.crash_copies import without_copies
from oetrace.model.crashes import Crash
from oetrace.results.cells import Listing, TextTable, table_of, thread_label
from oetrace.results.profile import Profile
from oetrace.results.view import Page, View
from oetrace.results.weights import CRASHES, Stack, Weights
from oetrace.session import Part
from oetrace.symbolize.demangle import without_clone_suffix
from oetrace.symbolize.frames import Frame, Symbolizer
from oetrace.views.crash import logged
from oetrace.views.crash.result import Crashes, CrashGroup, ThreadStack, crashes_and_other_cores, grouped, runs_in
from oetrace.views.crash.signatures import signature_of

_INPUTS_NAMED, _CAUSE_WIDTH = 3, 56


def _weigh(part: Part) -> Weights:
    trace = part.whole
    chosen = [crash for crash in trace.crashes if any(part.is_chosen[stack.thread] for stack in crash.stacks)]
    if not chosen:
        raise CheckFailedError(f"{trace.name} has no crash of those processes")
    groups = [_named(part, crash) for crash in chosen]
    crashed = [Stack(group.stacks[0].thread, shortened(group.stacks[0].frames), 1) for group in groups]
    every_stack = [trace.stacks.add(stack.sites) for crash in chosen for stack in crash.stacks]
    found = Crashes(crashes=grouped(groups))
    return Weights("crashes", CRASHES, Counter(), found, other_stacks=every_stack, named_stacks=crashed)


def _named(part: Part, crash: Crash) -> CrashGroup:
    stacks = [
        ThreadStack(
            part.whole.threads[stack.thread], stack.caption, part.symbolizer.frames_of(stack.sites), stack.shortfall
        )
        for stack in crash.stacks
    ]
    of_log = crash.kind, crash.severity, crash.subject, crash.doubt, crash.facts or {}
    group = CrashGroup(1, [part.whole.name], crash.signal, crash.cause, crash.address, crash.command, stacks, *of_log)
    at_fault = () if crash.kind else part.symbolizer.frames_of(crash.stacks[0].sites[crash.reporting_sites :])
    group = group._replace(
        signature=signature_of(crash, part.symbolizer),
        message=crash.message,
        blamed=own_culprit_in(at_fault),
        arguments=crash.arguments,
    )
    return logged.with_blame(group, crash) if crash.kind else group


def shortened(frames: tuple[Frame, ...], *, tells_rounds: bool = False) -> tuple[Frame, ...]:
    """With one round of each deep recursion."""
    kept: list[Frame] = []
    for run, rounds in runs_in(frames):
        if rounds > 1:
            what = "that frame" if len(run) == 1 else f"those {len(run)} frames"
            label = f"[{what} {rounds - 1:,} more times]" if tells_rounds else "[recursion]"
            kept.append(Frame.of_label(label))
        kept += run
    return tuple(kept)


def place_of(group: CrashGroup) -> str:
    if group.kind:
        return logged.place(group)
    frame = group.blamed or group.stacks[0].frames[-1]
    return f"{without_clone_suffix(frame.label)} {source(frame)}".strip()


def sentence_of(group: CrashGroup) -> str:
    if group.kind:
        return logged.sentence(group)
    thread, _, _, shortfall = group.stacks[0]
    what = f"crashed with {group.signal}" if group.signal else "was"
    sentence = f"{thread_label(thread)} {what} in {place_of(group)}: {group.cause}."
    if group.blamed:
        return sentence
    return f"{sentence} Which of its own code led there is not known, since {shortfall or 'the stack has none'}."


def _answer(found: Crashes, profile: Profile) -> Iterator[str]:
    groups = found.crashes
    if profile.total > 1 and not all(group.is_a_crash for group in groups):
        lead = f"{groups[0].crashes} of them: " if groups[0].crashes > 1 else ""
        yield f"{crashes_and_other_cores(groups)}. {lead}{sentence_of(groups[0])}"
    elif profile.total > 1 and not groups[0].kind:
        count = f"{profile.total} crashes in {counted(len(groups), 'group')}"
        yield f"{count}. {groups[0].crashes} of them: {sentence_of(groups[0])}"
    elif groups[0].crashes > 1:
        # A log's reports may be grouped by their victim or their headline.
        likeness = "have one stack" if groups[0].stacks[0].frames and not groups[0].subject else "are alike"
        yield f"{groups[0].crashes} of {profile.total} crashes {likeness}. {sentence_of(groups[0])}"
    elif profile.total > 2:
        yield f"{sentence_of(groups[0])} The other {profile.total - 1} are below."
    elif profile.total == 2:
        yield f"{sentence_of(groups[0])} The other one is below."
    else:
        yield sentence_of(groups[0])


def _inputs(group: CrashGroup) -> str:
    rest = len(group.inputs) - _INPUTS_NAMED
    return ", ".join(group.inputs[:_INPUTS_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _cause(group: CrashGroup) -> str:
    return shorten(f"{group.signal}: {group.cause}", _CAUSE_WIDTH, placeholder=" …") if group.signal else group.cause


def _arguments_table(group: CrashGroup, is_one_of_several: bool) -> TextTable:
    return table_of(
        "Arguments, leaf first" + (f", in {group.inputs[0]}" if is_one_of_several else ""),
        group.arguments,
        len(group.arguments),
        numbers={"frame": lambda argument: argument.frame},
        texts={
            "function": lambda argument: argument.function,
            "name": lambda argument: argument.name,
            "value": lambda argument: argument.value,
        },
    )


def _tables(found: Crashes, profile: Profile, limit: int) -> list[TextTable]:
    table = table_of(
        "Crashes by signature",
        found.crashes if profile.total > 1 else [],
        limit,
        numbers={"crashes": lambda group: group.crashes},
        texts={
            "signature": lambda group: group.signature or "none",
            "at": place_of,
            "thread": lambda group: group.stacks[0].thread.name,
            "cause": _cause,
            "in": _inputs,
        },
    )
    stacks = [_listing(sentence_of(group), group.stacks[0]) for group in found.crashes[: len(table.rows)]]
    return [
        table._replace(listings=stacks),
        *(_arguments_table(group, profile.total > 1) for group in found.crashes[:limit]),
    ]


def _listing(title: str, stack: ThreadStack) -> Listing:
    remark = f"The stack ends here, since {stack.shortfall}." if stack.shortfall else ""
    return Listing(title, shortened(stack.frames, tells_rounds=True), remark)


def listings_of(found: Crashes, profile: Profile, _: int) -> list[Listing]:
    """Each group's crashed stack. Then the most frequent one's other threads, with those that are alike together."""
    groups, listings = found.crashes, []
    for group in groups:
        crashed = group.stacks[0]
        title = f"Thread {thread_label(crashed.thread)}" if crashed.thread.name else "The stack"
        count = f", in {group.crashes} of {profile.total}" if profile.total > 1 else ""
        listings.append(_listing(title + (f", which got {group.signal}" if group.signal else "") + count, crashed))
    alike: dict[tuple[str, tuple[Frame, ...]], list[ThreadStack]] = {}
    for stack in groups[0].stacks[1:]:
        alike.setdefault((stack.caption, stack.frames), []).append(stack)
    for (caption, _frames), stacks in alike.items():
        tids = ", ".join(str(stack.thread.tid) for stack in stacks)
        title = caption or (f"Thread {tids}" if len(stacks) == 1 else f"{counted(len(stacks), 'thread')}: {tids}")
        listings.append(_listing(title + (f", in {groups[0].inputs[0]}" if profile.total > 1 else ""), stacks[0]))
    return [listing for listing in listings if listing.frames]


def _headline(found: Crashes, profile: Profile) -> str:
    if not all(group.is_a_crash for group in found.crashes):
        return crashes_and_other_cores(found.crashes)
    return "1 crash" if profile.total == 1 else f"{profile.total:,} crashes"


def _without_copies(traces: Sequence[Symbolizer]) -> list[Symbolizer]:
    distinct = []
    for names, crashes in zip(traces, without_copies([names.trace.crashes for names in traces]), strict=True):
        if len(crashes) == len(names.trace.crashes):
            distinct.append(names)
        elif crashes:
            distinct.append(copy(names))
            distinct[-1].trace = replace(names.trace, crashes=crashes)
    return distinct


VIEW = View(
    "crash",
    Crashes,
    lambda trace: bool(trace.crashes),
    _weigh,
    _answer,
    _tables,
    listings_of,
    headline=_headline,
    distinct=_without_copies,
    page=Page(leads_with_stacks=True),
)
