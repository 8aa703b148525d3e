"""Which stored file each mapping of a trace is."""

from functools import cached_property

from oetrace.codecs.elf import EM_X86_64
from oetrace.codecs.perf_mmap import DELETED
from oetrace.model.code import Mapping, MappingKind, Site, module_name
from oetrace.model.trace import Trace
from oetrace.symbolize.binary import Binary
from oetrace.symbolize.library import Library
from oetrace.symbolize.missing import MissingError, looked_up_once

_NO_BUILD_ID = (
    "the recording has no Build ID for it: record with oetrace or 'perf record --buildid-mmap', "
    "or say which image ran with --image MANIFEST"
)
_NOT_IN_THE_CORE = "the core lacks its first page, which has its Build ID: say which image ran with --image MANIFEST"
_OTHER_BUILD = "the manifest is not of the image that ran: its file at this path has another size in memory"
_SEVERAL_FILES = (
    "its path held several files during the recording, which does not say which one ran: "
    "record with 'perf record --buildid-mmap', on Linux 5.12 or later"
)
_NO_VDSO = (
    "the recording has no Build ID for it, and no manifest has this kernel's: "
    'give --store with the store of the image that ran, built with INHERIT += "tracing"'
)


class Locator:
    def __init__(self, trace: Trace, library: Library) -> None:
        self.trace = trace
        self.library = library
        self.binary = looked_up_once(self._binary)

    def place(self, site: Site) -> tuple[Binary, int]:
        """The file of a site in a process, and its address there. Raises MissingError if that is not known."""
        mapping = self.trace.mappings[site.mapping]
        binary = self.binary(mapping)
        if mapping.is_virtual:
            if not mapping.build_id and binary.end != mapping.size:
                raise MissingError(_OTHER_BUILD)
            return binary, site.address
        address = binary.address_at(site.address, mapping)
        if address is not None:
            return binary, address
        if binary.code_path:
            raise MissingError(f"these addresses are outside the code of {binary.build_id}")
        raise MissingError(
            f"the store has only the debug half of {binary.build_id}: add the file that ran with 'oetrace store add'"
        )

    def build_id(self, mapping: Mapping) -> str | None:
        """A path counts only if the user said which image ran."""
        return mapping.build_id or (None if mapping.is_ambiguous else self._in_image(mapping))

    def _binary(self, mapping: Mapping) -> Binary:
        if mapping.kind == MappingKind.VDSO:
            return self._vdso(mapping)
        build_id = self.build_id(mapping)
        if build_id is None or mapping.kind in (MappingKind.UNMAPPED, MappingKind.NO_FILE):
            raise MissingError(self._why_unidentified(mapping))
        return self.library.find(build_id)

    def _why_unidentified(self, mapping: Mapping) -> str:
        if mapping.kind == MappingKind.UNMAPPED:
            return "nothing was mapped at these addresses: the stack walk went astray, or the kernel dropped records"
        if mapping.kind == MappingKind.NO_FILE:
            is_text = mapping.path.startswith(("/", "[kernel", "[vdso"))
            return "the trace has no name for it, and no Build ID" if is_text else "this code is not from a file"
        if mapping.is_ambiguous:
            return _SEVERAL_FILES
        if self.library.image is None:
            return _NOT_IN_THE_CORE if self.trace.crashes else _NO_BUILD_ID
        if mapping.path.endswith(DELETED):
            return "it was replaced while it ran, so its path does not say which build it was"
        return "neither the recording nor the manifest has a Build ID for it"

    def _vdso(self, mapping: Mapping) -> Binary:
        if mapping.build_id:
            return self.library.find(mapping.build_id)
        kernel = self.build_id(Mapping(MappingKind.KERNEL, "[kernel]", self.trace.kernel.build_id))
        vdsos = self.library.vdsos_of(kernel) if kernel else []
        # x32 has a 32-bit vDSO too, but next to no programs.
        fitting = {v.build_id for v in vdsos if v.bits == mapping.bits and (v.bits, v.machine) != (32, EM_X86_64)}
        if len(fitting) != 1:
            raise MissingError(_NO_VDSO)
        return self.library.find(fitting.pop())

    def _in_image(self, mapping: Mapping) -> str | None:
        if mapping.kind == MappingKind.KERNEL:
            return self.library.image.kernel.build_id if self.library.image and self.library.image.kernel else None
        if mapping.is_virtual and mapping.path not in self._image_paths:
            return self._behind_link(mapping.path)
        return self._image_paths.get(mapping.path)

    def _behind_link(self, path: str) -> str | None:
        """The loader knows a library by a link: as libz.so.1 for libz.so.1.3, and in /lib for /usr/lib."""
        starts = (f"{path}.", f"/usr{path}.")
        found = {build_id for known, build_id in self._image_paths.items() if f"{known}.".startswith(starts)}
        return found.pop() if len(found) == 1 else None

    @cached_property
    def _image_paths(self) -> dict[str, str | None]:
        """Modules are also under [name], unless two have the same."""
        build_ids: dict[str, str | None] = {}
        for file in self.library.image.files if self.library.image else []:
            for path in file.paths:
                build_ids[path] = file.build_id
                if "/modules/" in path and ".ko" in path:
                    name = f"[{module_name(path)}]"
                    build_ids[name] = file.build_id if build_ids.get(name, file.build_id) == file.build_id else None
        return build_ids

    def contradictions(self) -> list[str]:
        """The files whose recorded Build ID is not the manifest's."""
        differing = set()
        for mapping in self.trace.mappings:
            listed = self._in_image(mapping)
            # perf pads or cuts an ID to 20 bytes.
            if listed and mapping.build_id and listed[:40].ljust(40, "0") != mapping.build_id[:40].ljust(40, "0"):
                differing.add(mapping.path)
        return sorted(differing)
