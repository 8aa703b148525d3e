"""Add to a symbol store, look into one, and hand it on."""

import argparse
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from oetrace.base import console
from oetrace.base.errors import CheckFailedError, OetraceError
from oetrace.base.wording import counted
from oetrace.store import listing, prune
from oetrace.store.backends.directory import DirectoryStore
from oetrace.store.ingest import adding, harvest
from oetrace.store.ingest.source_files import add_sources
from oetrace.store.interface import Store
from oetrace.store.layout import FORMAT_FILE
from oetrace.store.manifest import Manifest
from oetrace.store.opening import open_source, open_store
from oetrace.store.publish import archive, trees
from oetrace.store.releases import Choice
from oetrace.store.writer import StoreWriter

_Adder = Callable[..., object]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(has_subcommands=True)
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(function: Callable[[argparse.Namespace], None], summary: str, *, is_listed: bool = True) -> _Adder:
        name = function.__name__.strip("_")
        subparser = actions.add_parser(name, help=summary) if is_listed else actions.add_parser(name)
        subparser.description = summary
        subparser.set_defaults(action=function)
        subparser.add_argument("store", metavar="STORE")
        return subparser.add_argument

    add = action(_add, "add ELF files, folders, deb, ipk or rpm packages, tarballs, exports or other stores")
    add("paths", metavar="PATH", type=Path, nargs="+")
    add("--name", help="the first PATH is a root file system: write a manifest of it, and print its path")
    add("--release", default="", help="the release that this manifest names")
    add(
        "--sources",
        metavar="ROOT",
        type=Path,
        action="append",
        default=[],
        help="these files' sources: the directory that they were built in, or one that is laid out from /",
    )

    action(_find, "print the path of the best file for a Build ID")("build_id", metavar="BUILD_ID")
    add = action(_list, "list the images in a store, with their releases and coverage")
    add("--files", action="store_true", help="list each Build ID with its quality and paths instead")
    action(_verify, "find every byte of a store, an export or a bucket that has changed or is missing")

    add = action(_export, "write one archive of a store, publish it to a bucket, or lay it out for another tool")
    add("-o", "--output", metavar="FILE|FOLDER|s3://BUCKET", required=True)
    add("--layout", choices=["archive", *trees.LAYOUTS], default="archive", help="default: archive, a .tar.zst")
    add("--sources", action="store_true", help="with the source files that the store has")
    _add_choice(add, "only")

    add = action(_prune, "drop manifests, and the files that no other needs")
    _add_choice(add, "drop")
    add("--keep-last", metavar="N", type=int, help="of those, or of all, keep each image's N last added builds")
    add("--dry-run", action="store_true", help="only say what would go")

    add = action(_serve, "serve a store, an export or a bucket to debuggers, by the debuginfod protocol")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=8002, help="default: %(default)s")
    add("--allow-host", metavar="NAME", action="append", default=[], help="a reverse proxy's host name; may repeat")

    # Only the symbol-store class runs these.
    action(_scan, "take in a root file system", is_listed=False)("root", metavar="ROOT", type=Path)
    action(_harvest, "assemble an image's store", is_listed=False)("plan", metavar="PLAN", type=Path)


def _add_choice(add: _Adder, verb: str) -> None:
    add("--image", metavar="NAME|MANIFEST", action="append", default=[], help=f"{verb} this image; may repeat")
    add("--release", action="append", default=[], help=f"{verb} this release; may repeat")


def _choice(arguments: argparse.Namespace) -> Choice:
    return Choice(tuple(arguments.image), tuple(arguments.release))


def run(arguments: argparse.Namespace) -> None:
    arguments.action(arguments)


def _add(arguments: argparse.Namespace) -> None:
    paths = arguments.paths
    for path in [*paths, *arguments.sources]:
        if not path.exists():
            raise OetraceError(f"{path} does not exist")
    if any(path.resolve() == Path("/") for path in arguments.sources):
        raise OetraceError(
            "--sources / would store every file of this machine: name the directory that has the sources"
        )
    if arguments.name == "" or (arguments.release and not arguments.name):
        raise OetraceError("--name must not be empty, and --release needs it")
    if "://" in arguments.store:
        raise OetraceError(
            "a server cannot be added to: name a directory, which 'store export' can publish to a bucket"
        )
    writer, tally = StoreWriter(Path(arguments.store)), adding.Tally()
    with writer.adding():
        files = adding.add_root(writer, paths[0], tally) if arguments.name else []
        shipped = set(tally.build_ids)
        for path in paths[bool(arguments.name) :]:
            adding.add_path(writer, path, tally, in_manifest=shipped)
        source_count = add_sources(writer, arguments.sources, sorted(tally.build_ids))
        if files:
            adding.grade(writer.store, files)
            print(writer.add_manifest(Manifest(arguments.name, release=arguments.release, files=files)))
    for reason in tally.skipped:
        console.warn(f"not stored: {reason}")
    if not (tally.added or tally.known or files or any((path / FORMAT_FILE).exists() for path in paths)):
        raise CheckFailedError(f"found no ELF file with a Build ID in {', '.join(map(str, paths))}")
    if arguments.sources and not source_count:
        console.warn(f"no sources were stored: there is no file in {', '.join(map(str, arguments.sources))}")
    console.note(f"{counted(tally.added, 'file')} added, {tally.known} already there")


def _find(arguments: argparse.Namespace) -> None:
    store = open_source(arguments.store)
    path = store.find(arguments.build_id)
    if path is None:
        raise CheckFailedError(f"{store.name} has no file with Build ID {arguments.build_id}")
    print(path)


def _list(arguments: argparse.Namespace) -> None:
    for line in (listing.files if arguments.files else listing.releases)(open_store(arguments.store)):
        print(console.printable(line))


def _verify(arguments: argparse.Namespace) -> None:
    path, count = Path(arguments.store), 0
    try:
        for fault in open_store(arguments.store).faults():
            print(console.printable(fault))
            count += 1
    except OetraceError as error:
        # Damage may keep it from being opened at all.
        if path.is_file() or (path / "checksums").is_dir():
            raise CheckFailedError(str(error)) from None
        raise
    sys.stdout.flush()
    if count:
        raise CheckFailedError(
            f"{arguments.store} has {count} faults: delete what has changed, and add it again from a sound copy"
        )
    console.note(f"{arguments.store} is sound")


def _export(arguments: argparse.Namespace) -> None:
    store, output = open_store(arguments.store), Path(arguments.output)
    if "://" in arguments.output:
        _publish(store, arguments)
        return
    if arguments.layout != "archive":
        count = trees.write_tree(store, _choice(arguments), arguments.layout, output, with_sources=arguments.sources)
    else:
        count = archive.write_export(store, _choice(arguments), output, with_sources=arguments.sources)
    console.note(f"Wrote {count} Build IDs to {output}")


def _publish(store: Store, arguments: argparse.Namespace) -> None:
    if not arguments.output.startswith("s3://") or arguments.layout != "archive":
        raise OetraceError("-o takes a file, a directory with --layout, or s3://BUCKET[/PREFIX] without --layout")
    from oetrace.store.publish.bucket import publish  # It needs an extra.

    sent, known = publish(store, _choice(arguments), arguments.output, with_sources=arguments.sources)
    console.note(f"Sent {sent} files to {arguments.output}, which had {known} already")


def _prune(arguments: argparse.Namespace) -> None:
    if arguments.keep_last is not None and arguments.keep_last < 1:
        raise OetraceError("--keep-last must be at least 1")
    store = open_source(arguments.store)
    if not isinstance(store, DirectoryStore):
        raise OetraceError(f"{store.name} is not a store's directory, which 'oetrace store add' can make")
    done = prune.prune(store, _choice(arguments), arguments.keep_last, dry_run=arguments.dry_run)
    for path in done.manifests:
        print(console.printable(str(path)))
    console.note(
        f"{'Would drop' if arguments.dry_run else 'Dropped'} {len(done.manifests)} manifests, "
        f"{len(done.build_ids)} Build IDs and {len(done.sources)} source files: {done.size / 2**20:.1f} MiB"
    )


def _serve(arguments: argparse.Namespace) -> None:
    from oetrace.store.publish.server import Server  # Its HTTP modules take long to import.

    if not 0 <= arguments.port <= 0xFFFF:
        raise OetraceError("--port must be from 0 to 65535")
    server = Server(open_store(arguments.store), arguments.host, arguments.port, arguments.allow_host)
    with server, suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        if not server.is_private:
            console.warn("anyone who can reach this address can read the store, with any sources in it")
        console.note(f"Serving until Ctrl-C. For debuggers: export DEBUGINFOD_URLS={server.url}")
        server.serve_forever()


def _scan(arguments: argparse.Namespace) -> None:
    writer = StoreWriter(Path(arguments.store))
    with writer.adding():
        skipped = harvest.scan_root(writer, arguments.root)
    for reason in skipped:
        console.warn(f"not stored: {reason}")


def _harvest(arguments: argparse.Namespace) -> None:
    plan, writer = harvest.Plan.load(arguments.plan), StoreWriter(Path(arguments.store))
    with writer.adding():
        manifest = harvest.harvest(writer, plan)
    lacking = [f"{file.paths[0]}: {file.reason}" for file in harvest.lacking_symbols(manifest, plan.allowed)]
    with_dwarf = harvest.kernel_files_with_dwarf(plan)
    print(json.dumps({"coverage": manifest.coverage(), "lacking": lacking, "kernel_files_with_dwarf": with_dwarf}))
