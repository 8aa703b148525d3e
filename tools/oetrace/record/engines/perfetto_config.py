"""Perfetto's configs, in its text format: ours from templates, or the user's own."""

import os
import re
from pathlib import Path

from oetrace.errors import OetraceError
from oetrace.record import tracefs
from oetrace.record.probe import Device
from oetrace.record.request import Request

DEFAULT_BUFFER_BYTES = 64 << 20
_PAGE_FAULTS = "exceptions/page_fault_user"
_FIRST_VERSION_WITH_KPROBES = 49
_VERSION_WITH_GRAPH_DEPTH = 51  # 31 lacks it. Those between are taken to lack it too, which works either way.
_GRAPH_DEPTH = re.compile(r"[ \t]*\bfunction_graph_max_depth\s*:\s*(\d{1,9})[,;]?\n?")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|#.*')


def _quoted(text: object) -> str:
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in os.fsencode(str(text))
    )
    return f'"{"".join(plain)}"'


def _without_comments(config: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda match: match[1] or "", config)


def data_sources(config: str) -> list[str]:
    """The names that `config` asks for. Other fields called `name`, such as a tracepoint's, lie deeper."""
    names, path, word = [], [], ""
    for token in re.findall(r'"(?:\\.|[^"\\\n])*"|\w+|[{}]', _without_comments(config)):
        if token == "{":
            path.append(word)
        elif token == "}":
            del path[-1:]
        elif token.startswith('"') and [*path, word] == ["data_sources", "config", "name"]:
            names.append(token[1:-1])
        word = token
    return list(dict.fromkeys(names))


def _version(device: Device | None) -> int | None:
    found = re.search(r"v(\d+)\.", device.answers.get("perfetto version", "")) if device else None
    return int(found[1]) if found else None


def without_unknown_depth(config: str, device: Device) -> tuple[str, int | None]:
    """An older Perfetto refuses a config that limits the function graph. Returns one that it takes, and that limit."""
    version, bare = _version(device), _without_comments(config)
    depth = _GRAPH_DEPTH.search(bare)
    if depth is None or version is None or version >= _VERSION_WITH_GRAPH_DEPTH:
        return config, None
    return _GRAPH_DEPTH.sub("", bare), int(depth[1])


def config_for(request: Request, device: Device | None, buffer_bytes: int, pids: list[int]) -> str:
    """Without a device, it is one for any."""
    if request.config is not None:
        return _with_kernel_symbols(request.config)
    try:
        import jinja2  # Only the image feature tracing-perfetto brings it to a device.
    except ImportError:
        raise OetraceError(
            'Perfetto\'s configs need Jinja2: add IMAGE_FEATURES += "tracing-perfetto", or give one with --config'
        ) from None
    loader = jinja2.FileSystemLoader(Path(__file__).parents[1] / "templates")
    environment = jinja2.Environment(
        loader=loader,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = _quoted
    can_probe = device and device.has_kprobes and (_version(device) or 0) >= _FIRST_VERSION_WITH_KPROBES
    names = [name for name in request.processes if not name.isdigit()] + request.command[:1]
    return environment.get_template(f"{request.recipe}.cfg").render(
        request=request,
        buffer_kb=buffer_bytes >> 10,
        events=tracefs.events_for(request.recipe, device),
        probe_page_faults=can_probe and device and _PAGE_FAULTS not in device.events,
        pids=pids or [int(name) for name in request.processes if name.isdigit()],
        programs=[name.rpartition("/")[2] for name in names],
    )


def _with_kernel_symbols(config: str) -> str:
    """Without them Perfetto records no function graph at all, and does not say so."""
    bare = _without_comments(config)
    graph, symbols = r"\benable_function_graph\s*:\s*true", r"\bsymbolize_ksyms\s*:\s*"
    if not re.search(graph, bare) or re.search(symbols + "true", bare):
        return config
    return re.sub(graph, r"\g<0> symbolize_ksyms: true", re.sub(symbols + "false", "", bare))
