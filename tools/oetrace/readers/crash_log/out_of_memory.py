"""What the OOM killer's report tells: the victim, the limit that was hit, and where the memory was."""

import re

from oetrace.model.cgroups import service_in
from oetrace.readers.crash_log.kind import Facts, Summary
from oetrace.readers.crash_log.mentions import WORD_START

KILLED = r"\bKilled process (?P<victim_pid>\d{1,9}) \((?P<victim>.{1,32})\)(?:, UID \d+)?,? total-vm:"
# The kernel limits the rate of the long report, but not that of the lines at its end.
LAST_LINES = rf"oom-kill:constraint=|(?:Memory cgroup out|Out) of memory.{{0,30}}: Kill(?:ed)? process |{KILLED}"
_COUNTERS = (
    r"(?:in)?active_(?:anon|file)|slab_(?:un)?reclaimable|shmem|pagetables|unevictable|free"
    r"|anon|file|kernel_stack|percpu|sock|vmalloc|cache|rss"
)
DETAILS = (
    rf"{KILLED}\d+kB, anon-rss:(?P<_anon>\d{{1,15}})kB, file-rss:(?P<_file>\d{{1,15}})kB"
    r"(?:, shmem-rss:(?P<_shmem>\d{1,15})kB)?",
    # The kernel may then kill a child in its place.
    r"\bKill(?:ed)? process (?P<_chosen_pid>\d{1,9}) \((?P<_chosen>.{1,32}?)\)(?![^ ,])",
    r"oom-kill:.*,task=(?P<_chosen>.{1,32}),pid=(?P<_chosen_pid>\d{1,9})",
    r"oom-kill:.*,task_memcg=(?P<_victim_cgroup>[^,]+),",
    r"^\[ *(?P<_task_pid>\d{1,9})\](?: +\d+){3} +(?P<_task_pages>\d{1,15})(?: +-?\d+){3,} (?P<_task>.{1,32})$",
    r"invoked oom-killer: .*order=(?P<order>-?\d{1,2})",
    r"oom-kill:constraint=CONSTRAINT_(?P<_constraint>\w+)(?:.*,oom_memcg=(?P<cgroup>[^,]+))?",
    r"killed as a result of limit of (?P<cgroup>\S+)",
    r"(?P<_in_cgroup>Memory cgroup out of memory)|(?P<_global>Out of memory)",
    r"\bmemory: usage \d+kB, limit (?P<_limit>\d{1,18})kB",
    # A cgroup has a line for each counter in bytes, or with version 1 all on one line in kB. Mem-Info has pages.
    rf"{WORD_START}(?P<_counter>{_COUNTERS})(?: (?P<_bytes>\d{{1,18}})$|:(?P<_kilobytes>\d{{1,15}})KB"
    r"|:(?P<_pages>\d{1,15})(?!\S))",
    r": \d+\*(?P<_page_size>\d{1,3})kB ",
    r"\b(?P<_ram>\d{1,15}) pages RAM|\b(?P<_reserved>\d{1,15}) pages reserved",
)
_USES = {
    "anonymous_bytes": "anonymous memory",
    "shmem_bytes": "shmem and tmpfs",
    "page_cache_bytes": "page cache",
    "kernel_bytes": "slab and other memory of the kernel's",
    "free_bytes": "free",
}
_KERNELS = ("slab_reclaimable", "slab_unreclaimable", "pagetables", "kernel_stack", "percpu", "sock", "vmalloc")
_SMALLEST_SHARE, _MUCH_LARGER = 0.05, 1.5


def summary(_: str, found: Facts, details: list[re.Match[str]]) -> Summary:
    facts = {key: value for key, value in found.items() if not key.startswith("_")}
    page_size = 1024 * int(found.get("_page_size", 0))
    if "_anon" in found:
        facts["victim_bytes"] = 1024 * sum(int(found.get(key, 0)) for key in ("_anon", "_file", "_shmem"))
    unit = service_in(str(found.get("_victim_cgroup", "")))
    if unit and unit.endswith(".service"):  # A scope has another name each time, which would split a signature.
        facts["service"] = unit
    constraint = str(found.get("_constraint", "NONE")).lower()
    if constraint == "memcg" or found.keys() & {"cgroup", "_in_cgroup", "_limit"}:
        facts["limit"] = "cgroup"
        if "_limit" in found:
            facts["limit_bytes"] = 1024 * int(found["_limit"])
    elif constraint != "none":
        facts["limit"] = constraint.replace("_", " ")
    elif found.keys() & {"_constraint", "_global", "_ram"}:
        facts["limit"] = "system"
        if page_size and found.keys() >= {"_ram", "_reserved"}:
            facts["limit_bytes"] = page_size * (int(found["_ram"]) - int(found["_reserved"]))
    facts |= _uses(_counters(details, page_size))
    cause = ". ".join(filter(None, (_kill(facts, found) + _larger_task(facts, details), _whereabouts(facts))))
    return Summary(cause, facts, str(facts.get("victim", found.get("_chosen", "?"))))


def _counters(details: list[re.Match[str]], page_size: int) -> dict[str, int]:
    """In bytes. The first of each name counts, since the cgroups below the one at its limit follow it."""
    counters: dict[str, int] = {}
    for detail in (detail for detail in details if "_counter" in detail.re.groupindex):
        for group, unit in (("_bytes", 1), ("_kilobytes", 1024), ("_pages", page_size)):
            if detail[group] and unit:
                counters.setdefault(detail["_counter"], unit * int(detail[group]))
    return counters


def _uses(counters: dict[str, int]) -> Facts:
    if not counters.keys() >= {"active_file", "inactive_file", "active_anon", "inactive_anon"}:
        return {}
    shmem = counters.get("shmem", 0)
    # The lists of anonymous pages hold shmem too.
    anonymous = counters["active_anon"] + counters["inactive_anon"] - shmem
    return {
        "anonymous_bytes": max(0, counters.get("anon", counters.get("rss", anonymous))),
        "shmem_bytes": shmem,
        "page_cache_bytes": counters["active_file"] + counters["inactive_file"],
        "kernel_bytes": sum(counters.get(name, 0) for name in _KERNELS),
        **({"free_bytes": counters["free"]} if "free" in counters else {}),
    }


def _kill(facts: Facts, found: Facts) -> str:
    limit = facts.get("limit")
    size = f" of {_mebibytes(int(facts['limit_bytes']))}" if "limit_bytes" in facts else ""
    if limit == "cgroup":
        where = f" at the limit{size} of " + (f"the cgroup {facts['cgroup']}" if "cgroup" in facts else "a cgroup")
    elif limit == "system":
        where = f" in the whole system{size}"
    else:
        where = f" within a {limit}" if limit else ""
    start = "The OOM killer was called by SysRq" if facts.get("order") == -1 else f"Out of memory{where}"
    if "victim" not in facts and "_chosen" in found:
        return f"{start}: {found['_chosen']} ({found['_chosen_pid']}) was chosen to be killed"
    if "victim" not in facts and "panic" in facts:
        return f"{start}, so the kernel panicked"
    if "victim" not in facts:
        return f"{start}, and oetrace finds no victim in the log"
    held = f", with an RSS of {_mebibytes(int(facts['victim_bytes']))}" if "victim_bytes" in facts else ""
    return f"{start}: {facts['victim']} ({facts['victim_pid']}) was killed{held}"


def _larger_task(facts: Facts, details: list[re.Match[str]]) -> str:
    """The kernel may have chosen a smaller one for its oom_score_adj."""
    tasks = {int(detail["_task_pid"]): detail for detail in details if "_task" in detail.re.groupindex}
    victim = tasks.get(int(facts.get("victim_pid", -1)))
    if not (victim and int(victim["_task_pages"]) and "victim_bytes" in facts):
        return ""
    largest = max(tasks.values(), key=lambda task: int(task["_task_pages"]))
    ratio = int(largest["_task_pages"]) / int(victim["_task_pages"])  # The table does not say how large a page is.
    if ratio < _MUCH_LARGER:
        return ""
    held = _mebibytes(round(ratio * int(facts["victim_bytes"])))
    return f", though {largest['_task']} ({largest['_task_pid']}) held more, about {held}"


def _whereabouts(facts: Facts) -> str:
    sizes = {words: int(facts[key]) for key, words in _USES.items() if key in facts}
    # Drivers' own pages are in no counter.
    rest = int(facts.get("limit_bytes", 0)) - sum(sizes.values())
    if sizes and facts.get("limit") == "system" and rest > 0:
        sizes["in no counter of the report"] = rest
    total = sum(sizes.values())
    largest = sorted((words for words in sizes if sizes[words] > _SMALLEST_SHARE * total), key=lambda w: -sizes[w])
    parts = [f"{_mebibytes(sizes[words])} ({100 * sizes[words] / total:.0f} %) {words}" for words in largest]
    return f"The memory was: {', '.join(parts)}" if parts else ""


def _mebibytes(size: int) -> str:
    return f"{size / (1 << 20):,.1f} MiB"
