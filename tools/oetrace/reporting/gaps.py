"""Say when the CPUs went unseen."""

from collections.abc import Iterator

from oetrace.base.wording import counted
from oetrace.model.gaps import ALL_CPUS, Gaps, Silence
from oetrace.model.grouping import group
from oetrace.results.cells import Moment, about, duration, seconds
from oetrace.session import Part

_WHAT_HAPPENED = {
    Silence.LOST: "Events of {cpus} were lost for {extent}, {when}",
    Silence.OVERWRITTEN: "The first {extent} of {cpus} were overwritten",
    Silence.UNRECORDED: "Nothing was recorded of {cpus} for {extent}, {when}",
    Silence.UNPLUGGED: "After going offline, {cpus} was not recorded for {extent}, {when}",
    Silence.OFFLINE: "For {extent}, {when}, {cpus} was offline",
    Silence.SUSPENDED: "The device was suspended for {extent}, {when}",
}
# From these shares of the time, a gap comes before the answer. Events are mostly lost just when the fault strikes.
_OUTWEIGHS = {Silence.LOST: 0.1}
_WORTH_TELLING = 0.05  # Of the time, for a gap that is no loss.


def gap_sentences(part: Part) -> Iterator[tuple[str, bool]]:
    """Each comes with whether it outweighs the answer, since it hides much of the selected time."""
    gaps, (start, end) = part.trace.gaps, part.bounds
    length = min(end, part.whole.extent()[1]) - start if len(gaps) else 0
    for rows in group(gaps.reason).members():
        own, reason = gaps[rows], Silence(gaps.reason[rows[0]])
        if reason != Silence.LOST:  # Each CPU starts and stops a moment after the other.
            own = own[own.duration >= _WORTH_TELLING * own.duration.max()]
        covered, at = own.covered(), int(own.time[0]) - part.origin
        if reason != Silence.LOST and covered < _WORTH_TELLING * length:
            continue
        when = f"from {seconds(at)} s" if len(own) == 1 else f"in {counted(len(own), 'gap')} from {seconds(at)} s on"
        text = _WHAT_HAPPENED[reason].format(cpus=_cpus(own), extent=duration(covered), when=when)
        hides = reason not in (Silence.OFFLINE, Silence.SUSPENDED)
        effect = "so the figures leave out what may have happened then" if hides else "which is in no figure"
        yield (
            about(Moment(at, int(own.duration[0])), f"{text}, {effect}."),
            hides and covered > _OUTWEIGHS.get(reason, 0.5) * length,
        )


def _cpus(gaps: Gaps) -> str:
    cpus = sorted(set(gaps.cpu.tolist()))
    return "some CPU" if ALL_CPUS in cpus else f"CPU{'s' if cpus[1:] else ''} {', '.join(map(str, cpus))}"
