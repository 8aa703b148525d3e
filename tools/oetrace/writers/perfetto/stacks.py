"""Call stacks in Perfetto's packets."""

from functools import cache
from itertools import count

from oetrace.base.console import printable
from oetrace.messages.perfetto import FrameKey, protos
from oetrace.symbolize.frames import Symbolizer

_STATE_CLEARED, _NEEDS_STATE = 1, 2
_ADDRESS_MASK = (1 << 64) - 1


class Sequence:
    """Interns each mapping, frame and call stack in the packet that first uses it."""

    def __init__(self, names: Symbolizer, number: int, frame_sites: dict[FrameKey, int]) -> None:
        self._names, self._number, self._frame_sites = names, number, frame_sites
        self._packet = protos.TracePacket()
        self._new_id = count(1).__next__
        self._string = cache(self._intern_string)
        self._mapping = cache(self._intern_mapping)
        self._frames = cache(self._intern_frames)
        self.callstack = cache(self._intern_callstack)

    def first_packet(self) -> protos.TracePacket:
        return protos.TracePacket(trusted_packet_sequence_id=self._number, sequence_flags=_STATE_CLEARED)

    def next_packet(self, time: int | None) -> protos.TracePacket:
        self._packet = protos.TracePacket(
            timestamp=time, trusted_packet_sequence_id=self._number, sequence_flags=_NEEDS_STATE
        )
        return self._packet

    def _intern_string(self, table: str, value: bytes) -> int:
        return int(getattr(self._packet.interned_data, table).add(iid=self._new_id(), str=value).iid)

    def _intern_mapping(self, path: str, build_id: bytes) -> int:
        parts = [self._string("mapping_paths", part.encode()) for part in path.split("/")[1:]]
        mapping = protos.Mapping(
            iid=self._new_id(), path_string_ids=parts, build_id=self._string("build_ids", build_id)
        )
        self._packet.interned_data.mappings.append(mapping)
        return mapping.iid

    def _intern_frames(self, site: int) -> list[int]:
        """Root first. Names from a store go into the bundle's symbols, which have room for lines."""
        frames, _, binary, _ = self._names.site(site)
        outer = frames[-1]
        mapping = self._names.trace.mappings[self._names.trace.sites[site].mapping]
        path = "/" + "/".join(filter(None, printable(outer.module if outer.is_kernel else mapping.path).split("/")))
        build_id, address = bytes.fromhex(outer.build_id or ""), outer.offset & _ADDRESS_MASK
        if binary:
            self._frame_sites[path, build_id, address] = site
        iids = []
        for frame in [outer] if binary else reversed(frames):
            name = self._string("function_names", printable(frame.label).encode())
            iids.append(self._new_id())
            entry = protos.Frame(
                iid=iids[-1], function_name_id=name, mapping_id=self._mapping(path, build_id), rel_pc=address
            )
            self._packet.interned_data.frames.append(entry)
        return iids

    def _intern_callstack(self, stack: int) -> int:
        frames = [iid for site in reversed(self._names.trace.stacks[stack]) for iid in self._frames(site)]
        return int(self._packet.interned_data.callstacks.add(iid=self._new_id(), frame_ids=frames).iid)
