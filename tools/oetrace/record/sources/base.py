"""What every data source provides."""

from dataclasses import dataclass

from oetrace.codecs.probes import Placement
from oetrace.record.job import Job
from oetrace.record.options import Options
from oetrace.record.shell import Variables


@dataclass(frozen=True)
class Source:
    script: str = ""  # sources/NAME.sh, which checks the device and may work beside the engine.
    engines: tuple[str, ...] = ()  # Those that record it. Empty for all.
    tracepoints: tuple[str, ...] = ()  # As GROUP/NAME. Those that a kernel lacks are left out.
    stacks_at: tuple[str, ...] = ()  # The tracepoints that need a stack.
    stacks_if: tuple[tuple[str, str], ...] = ()  # Those that need one only where a filter of the kernel's holds.
    only_if: tuple[tuple[str, str], ...] = ()  # Those that are recorded only where one holds.
    counters: tuple[str, ...] = ()  # As perf names them.
    has_stacks: bool = False
    is_busy: bool = False  # It has many or large events, and so gets a larger buffer.
    names_mapped_files: bool = False  # Also those that are mapped as data.
    ends_at_once: bool = False
    seconds: float | None = None  # For how long it records, where there is no command and no -d.
    flags: str = ""  # Its options, and the presets that they are for.

    def is_asked_for(self, options: Options) -> bool:
        """Whether any of its flags was given."""
        return False

    def is_wanted(self, options: Options) -> bool:
        """For one that a preset has, but does not always need."""
        return True

    def needs_every_process(self, options: Options) -> bool:
        """Whether it must record the whole system, whatever was asked for."""
        return False

    def check(self, options: Options) -> None:
        """Raises an OetraceError if its options make no sense."""

    def preferred_engines(self, options: Options) -> tuple[str, ...]:
        """Where its options narrow the preset's."""
        return ()

    def better_engine(self, job: Job) -> tuple[str, str] | None:
        """Returns one that sees what the device's first choice would miss, and a clause that says what that is."""
        return None

    def variables(self, options: Options) -> Variables:
        """For its script, and for the engines'."""
        return {}

    def place_probes(self, job: Job) -> Placement:
        """This reads the device's files, and so needs Python on the host or the device."""
        return Placement([], [])
