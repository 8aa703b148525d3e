"""What /proc tells of each thread of -p. A thread that never switches leaves no other trace."""

from oetrace.record import shell
from oetrace.record.engines.base import Aide, Job

_SCRIPT = "snapshot.sh"


def _is_wanted(job: Job) -> bool:
    return job.request.preset.lists_threads and bool(job.pids)


def files(job: Job) -> dict[str, str]:
    return {_SCRIPT: shell.script(f"aides/{_SCRIPT}")} if _is_wanted(job) else {}


def aides(job: Job) -> list[Aide]:
    variables: shell.Variables = {
        "listed_pids": " ".join(map(str, job.pids)),
        "stops_threads": job.request.preset.stops_threads,
    }
    return [Aide("threads", variables)] if _is_wanted(job) else []


def stopping_command(job: Job) -> list[str]:
    """For perf to start once it records."""
    return ["sh", f"{job.folder}/{_SCRIPT}", job.folder, "stop", *map(str, job.pids)]
