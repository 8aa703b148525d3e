"""Take an event's printed form apart again, as the kernel writes it and as trace-cmd's plugins do."""

import re
from collections.abc import Iterable
from functools import lru_cache

from oetrace.model.fields import Value

_N = r"-?\d{1,18}"
_SWITCH = (
    rf"prev_comm=(?P<prev_comm>.{{0,64}}) prev_pid=(?P<prev_pid>{_N}) prev_prio=(?P<prev_prio>{_N}) "
    rf"prev_state=(?P<prev_state>\S+) (?:==> )?"
    rf"next_comm=(?P<next_comm>.{{0,64}}) next_pid=(?P<next_pid>{_N}) next_prio=(?P<next_prio>{_N}).*",
    rf"(?P<prev_comm>.{{0,64}}):(?P<prev_pid>{_N}) \[(?P<prev_prio>{_N})\] (?P<prev_state>\S+) ==> "
    rf"(?P<next_comm>.{{0,64}}):(?P<next_pid>{_N}) \[(?P<next_prio>{_N})\]",
)
_WAKE = (
    rf"comm=(?P<comm>.{{0,64}}) pid=(?P<pid>{_N}) prio=(?P<prio>{_N}) (?:success=\d )?target_cpu=(?P<target_cpu>{_N})",
    rf"(?P<comm>.{{0,64}}):(?P<pid>{_N}) \[(?P<prio>{_N})\].{{0,64}} CPU:(?P<target_cpu>{_N})",
)
# These have threads' names too, which may look like further fields.
_FORK = (
    rf"comm=(?P<comm>.{{0,64}}) pid=(?P<pid>{_N}) child_comm=(?P<child_comm>.{{0,64}}) child_pid=(?P<child_pid>{_N})"
)
_SCORE = rf" oom_score_adj=(?P<oom_score_adj>{_N})"
_NEW_TASK = rf"pid=(?P<pid>{_N}) comm=(?P<comm>.{{0,64}}) clone_flags=(?P<clone_flags>\w+){_SCORE}"
_RENAME = rf"oldcomm=(?P<oldcomm>.{{0,64}}) newcomm=(?P<newcomm>.{{0,64}}){_SCORE}"
_DISK = r"(?P<dev>\d{1,4},\d{1,7}) (?P<rwbs>\w+)"
_SECTORS = rf"\((?P<cmd>.*)\) (?P<sector>\d{{1,20}}) \+ (?P<nr_sector>{_N})"
# Each group is a field, so none may be optional: a form without it is a pattern of its own.
_FORMS = {
    name: [re.compile(pattern) for pattern in patterns]
    for name, patterns in {
        "sched_switch": _SWITCH,
        **dict.fromkeys(("sched_waking", "sched_wakeup", "sched_wakeup_new"), _WAKE),
        "sched_process_fork": [_FORK],
        "task_newtask": [_NEW_TASK],
        "task_rename": [rf"pid=(?P<pid>{_N}) {_RENAME}", _RENAME],
        "sched_process_exec": [rf"filename=(?P<filename>.*) pid=(?P<pid>{_N}) old_pid=(?P<old_pid>{_N})"],
        "cpuhp_enter": [rf"cpu: (?P<cpu>{_N}) target: +(?P<target>{_N}) step: +(?P<idx>{_N}) \((?P<fun>.*)\)"],
        "module_load": [r"(?P<name>[\w-]+) ?(?P<taints>[A-Z]*)"],
        "block_rq_issue": [rf"{_DISK} (?P<bytes>{_N}) {_SECTORS} (?P<text>.*)"],
        "block_rq_complete": [rf"{_DISK} {_SECTORS} (?P<text>(?:\S+ )?\[(?P<error>{_N})\])"],
        "sys_enter": [rf"NR (?P<id>{_N}) (?P<args>\(.*\))"],
        "sys_exit": [r"NR (?P<id>-?\d{1,18}) = (?P<ret>-?\d{1,20})"],
        **dict.fromkeys(("softirq_entry", "softirq_exit"), (rf"vec=(?P<vec>{_N}) \[action=(?P<action>\w+)\]",)),
    }.items()
}
_KEY = re.compile(r"(?:^| )([A-Za-z_]\w{0,63})=")
_INTEGER = re.compile(r"-?\d{1,20}")
_CALL = re.compile(r"sys_(\w+)(?:\((.*)\)| -> 0x([0-9a-f]{1,16}))")
_FUNCTION = re.compile(r"([^\s(]+)(?: \[\w+\])?(?:\(.*\))? <-(\S+).*")
_EVENT = re.compile(r"([\w.+/-]+):\s*(.*)")
# What the options sym-offset and sym-addr add to a function's name, and how the option fields gives a number.
_OFFSET_OR_ADDRESS = re.compile(r"\+0x[0-9a-f]+/0x[0-9a-f]+| <[0-9a-f]{8,16}>")
_NUMBER_TWICE = re.compile(r"(\w+)=0x([0-9a-f]+) \((-?\d+)\)")
# The kernel names the function that wrote it, with those additions, or 0 where it has no symbols.
_MARKER = re.compile(r"(?:tracing_mark_write|0)(?:\+0x\S+)?(?: <[0-9a-f]+>)?: ?(.*)")


def event_in(text: str) -> tuple[str, dict[str, Value]]:
    """`text` is what follows the time on an event's line."""
    if text.startswith("sys_") and (call := _CALL.fullmatch(text)):
        if call[3] is None:
            return f"sys_enter_{call[1]}", {"args": call[2]}
        return f"sys_exit_{call[1]}", {"ret": _signed(call[3])}
    if marker := _MARKER.fullmatch(text):
        text = f"tracing_mark_write: {marker[1]}"
    if not (event := _EVENT.fullmatch(text)):
        function = _FUNCTION.fullmatch(_OFFSET_OR_ADDRESS.sub("", text))
        return ("function", {"name": function[1], "caller": function[2]}) if function else ("print", {"text": text})
    name, details = event.groups()
    if "=0x" in details:
        details = _NUMBER_TWICE.sub(_number_once, details)
    if name.startswith("sys_exit_") and re.fullmatch(r"0x[0-9a-f]{1,16}", details):
        return name, {"ret": _signed(details[2:])}
    for form in _FORMS.get(name, ()):
        if match := form.fullmatch(details):
            return name, _fields(form.groupindex, match.groups())
    lead, *parts = _KEY.split(details)
    if lead or len(set(parts[::2])) < len(parts) // 2:
        return name, {"text": details}
    return name, _fields(parts[::2], parts[1::2])


def _fields(keys: Iterable[str], texts: Iterable[str]) -> dict[str, Value]:
    return dict(zip(keys, map(_value, keys, texts), strict=True))


def _number_once(field: re.Match[str]) -> str:
    name, in_hex, in_decimal = field.groups()
    return f"{name}={in_hex if name == 'clone_flags' else in_decimal}"


def _signed(digits: str) -> int:
    """A long, of either size: errors are the only values this close to the top."""
    value = int(digits, 16)
    return value - (1 << 4 * len(digits)) if len(digits) in (8, 16) and digits.startswith("fffff") else value


@lru_cache(maxsize=1 << 16)
def _value(key: str, text: str) -> Value:
    if key == "clone_flags" and re.fullmatch(r"[0-9a-f]{1,16}", text):
        return int(text, 16)
    return int(text) if _INTEGER.fullmatch(text) and not key.endswith("comm") else text
