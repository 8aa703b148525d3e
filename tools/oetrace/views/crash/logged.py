"""The blamed frame and the first sentence of a report that was found in a log."""

from oetrace.analysis.blame import culprit_in
from oetrace.analysis.kernel_blame import frames_at_fault
from oetrace.analysis.places import source
from oetrace.model.crashes import FATAL, Crash
from oetrace.results.cells import thread_label
from oetrace.views.crash.result import CrashGroup


def with_blame(group: CrashGroup, crash: Crash) -> CrashGroup:
    """With the frame that is blamed, or else with why none is."""
    frames = group.stacks[0].frames
    if crash.doubt or not frames:
        return group._replace(remark=crash.remark)
    at_fault = frames_at_fault(frames, crash.reporting) if frames[-1].is_kernel else [culprit_in(frames)]
    if not at_fault:
        return group._replace(doubt="its stack ends within the kernel's helpers")
    frame = at_fault[-1]
    # An offset in a program's file is worth telling, and an address alone is not.
    if not frame.function and (frame.is_kernel or frame.module == "[unknown]"):
        return group._replace(doubt="the one at fault has no name in the log")
    return group._replace(blamed=frame, remark=crash.remark)


def place(group: CrashGroup) -> str:
    """The blamed function with its line. Empty if none is blamed."""
    return f"{group.blamed.label} {source(group.blamed)}".strip() if group.blamed else ""


def sentence(group: CrashGroup, lead: str = "In") -> str:
    """`lead` stands before the blamed function."""
    thread = group.stacks[0].thread
    cause, who = group.cause.rstrip(".!:"), thread_label(thread) if thread.name else ""
    has_panicked = group.severity == FATAL and not cause.startswith("Kernel panic")
    panic = f"The kernel then panicked: {str(group.facts.get('panic')).rstrip('. ')}." if has_panicked else ""
    if group.blamed:
        sentences = [f"{lead} {place(group)}{who and ', for '}{who}: {cause}.", panic, group.remark]
    elif group.remark:
        sentences = [f"{cause}.", group.remark, panic]
    else:
        sentences = [f"{who and f'For {who}: '}{cause}.", panic, f"No function is blamed, since {group.doubt}."]
    return " ".join(filter(None, sentences))
