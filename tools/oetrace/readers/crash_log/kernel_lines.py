"""The kernel's own stacks, whose frames read func+0x160/0x378 [module]."""

import re

from oetrace.model.code import Base, KernelBuild, Logged, Mapping, MappingKind
from oetrace.readers.crash_log.mentions import HEX, Mention, Role

_FRAME = re.compile(
    rf"(?<![^\s:(\];>])(?P<doubt>\? )?(?P<function>[A-Za-z_][\w.$]*)\+0x(?P<offset>{HEX})/0x(?P<size>{HEX})"
    r"(?: \[(?P<module>[\w-]+)(?: (?P<build_id>[0-9a-f]{40}))?\])?(?P<mark> \([PLK]{1,2}\))?\)?$"
)
_PROGRAM_COUNTER = re.compile(r"(?:\b(?:pc|epc) : |\bRIP: \w{4}:|\bPC is at )$")
_COUNTER_IN_NO_FUNCTION = re.compile(rf"\bPC is at 0x{HEX}$")
_LINK_REGISTER = re.compile(r"(?:\b(?:lr|ra) : |\b(?P<arm>LR is at ))$")
_ASIDE = re.compile(r"\bat:? (?:\(\d+\): \[<\w+>\] )?$")
# The frame after one of these was interrupted, and has made no call.
_EXCEPTION_ENTRY = re.compile(
    r"\b(?:el1h?_(?:64_)?(?:irq|fiq|sync|error)|__(?:irq|fiq|dabt|pabt|und)_svc\w*|(?:handle|ret_from)_exception)\b"
)
_RELEASE = r"(?P<release>\d+\.\d+\.\d+\S*)"
_VERSIONS = (
    re.compile(rf"(?:Not tainted|Tainted: [A-Z ]{{1,40}}) {_RELEASE} (?P<number>#\S+)"),
    re.compile(rf"(?<![^\s\];>]){_RELEASE} (?P<number>#\S+) (?:Not tainted|Tainted:)"),
)
_BOOT = re.compile(rf"\bLinux version {_RELEASE} .* (?P<number>#\d\S*)")
_BUILD_ID = re.compile(r" ([0-9a-f]{40})$")
_CONTEXT_CHARACTERS = 48


class KernelLines:
    """Takes a log's lines in order, since those before a frame tell which kernel it is of."""

    def __init__(self) -> None:
        self._build = KernelBuild()
        self._module_build_ids: dict[str, str] = {}
        self._program_counter: tuple[str, str] | None = None
        self._previous_function = ""
        self._has_left_the_code = False  # Whether the last fault was a jump to where no function is.

    def mention_in(self, line: str) -> Mention | None:
        if "#" in line:
            self._note_version(line)
        if _COUNTER_IN_NO_FUNCTION.search(line):
            self._has_left_the_code = True
        frame = _FRAME.search(line) if "/0x" in line else None
        if frame is None:
            return None
        before = line[max(0, frame.start() - _CONTEXT_CHARACTERS) : frame.start()]
        role, place = self._role_of(frame, before), (frame["function"], frame["offset"])
        if role == Role.PROGRAM_COUNTER:
            self._program_counter, self._has_left_the_code = place, False
        # 32-bit ARM has the function that was called on the same line.
        was_interrupted = _EXCEPTION_ENTRY.search(before if " from " in before else self._previous_function)
        is_exact = place == self._program_counter or "P" in (frame["mark"] or "") or bool(was_interrupted)
        if role == Role.FRAME:
            self._previous_function = frame["function"]
        offset, size = int(frame["offset"], 16), int(frame["size"], 16)
        # A call that ends its function has the start of the next for a return address, as the one in panic() does.
        is_return_address = not is_exact and (offset > 0 or role == Role.FRAME)
        logged = Logged(Base.FUNCTION, is_return_address, frame["function"], size, kernel=self._build)
        return Mention(frame.start(), role, self._mapping(frame), offset, logged, frame["function"])

    def _role_of(self, frame: re.Match[str], before: str) -> Role:
        if _PROGRAM_COUNTER.search(before):
            return Role.PROGRAM_COUNTER
        if register := _LINK_REGISTER.search(before):
            # 32-bit ARM returns without restoring the register, and its trace skips only the caller of a wild jump.
            may_be_skipped = not register["arm"] or self._has_left_the_code
            # No call returns to the start of a function, but a tracer's trampoline is entered there.
            return Role.LINK_REGISTER if may_be_skipped and int(frame["offset"], 16) else Role.ASIDE
        return Role.ASIDE if frame["doubt"] or _ASIDE.search(before) else Role.FRAME

    def _mapping(self, frame: re.Match[str]) -> Mapping:
        module = frame["module"]
        if module is None:
            return Mapping(MappingKind.KERNEL, "[kernel]", self._build.build_id)
        if frame["build_id"] and frame["build_id"].strip("0"):
            self._module_build_ids[module] = frame["build_id"]
        return Mapping(MappingKind.KERNEL_MODULE, f"[{module}]", self._module_build_ids.get(module))

    def _note_version(self, line: str) -> None:
        if boot := _BOOT.search(line):
            self._build, self._module_build_ids = KernelBuild(boot["release"], boot["number"]), {}
        for version in filter(None, (pattern.search(line) for pattern in _VERSIONS)):
            build = KernelBuild(version["release"], version["number"])
            # A module may have been replaced since the last report.
            self._module_build_ids = {}
            if build_id := _BUILD_ID.search(line):
                self._build = build._replace(build_id=build_id[1])
            elif build != self._build._replace(build_id=None):
                self._build = build
