"""Add to a symbol store, and look into one."""

import argparse
import json
from pathlib import Path

from oetrace import console
from oetrace.errors import CheckFailedError, OetraceError
from oetrace.store import harvest, ingest
from oetrace.store.layout import Store
from oetrace.store.manifest import Manifest
from oetrace.store.writer import StoreWriter


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(has_subcommands=True)
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    add = actions.add_parser("add", help="add ELF files, folders, deb, ipk or rpm packages, tarballs or other stores")
    add.add_argument("store", metavar="STORE", type=Path, help="made if it does not exist")
    add.add_argument("paths", metavar="PATH", type=Path, nargs="+")
    add.add_argument("--name", help="the first PATH is a root file system: write a manifest of it, and print its path")
    add.set_defaults(action=_add)

    find = actions.add_parser("find", help="print the path of the best file for a Build ID")
    find.add_argument("store", metavar="STORE")
    find.add_argument("build_id", metavar="BUILD_ID")
    find.set_defaults(action=_find)

    listing = actions.add_parser("list", help="list the images in a store, with their coverage")
    listing.add_argument("store", metavar="STORE")
    listing.add_argument("--files", action="store_true", help="list each Build ID with its quality and paths instead")
    listing.set_defaults(action=_list)

    assemble = actions.add_parser("harvest", help="assemble an image's store; the symbol-store class runs this")
    assemble.add_argument("store", metavar="STORE", type=Path)
    assemble.add_argument("plan", metavar="PLAN", type=Path)
    assemble.set_defaults(action=_harvest)


def run(arguments: argparse.Namespace) -> None:
    arguments.action(arguments)


def _add(arguments: argparse.Namespace) -> None:
    paths = arguments.paths
    for path in paths:
        if not path.exists():
            raise OetraceError(f"{path} does not exist")
    if arguments.name == "":
        raise OetraceError("--name must not be empty")
    writer, tally = StoreWriter(arguments.store), ingest.Tally()
    files = ingest.add_root(writer, paths[0], tally) if arguments.name else []
    for path in paths[bool(arguments.name) :]:
        ingest.add_path(writer, path, tally)
    if files:
        ingest.grade(writer.store, files)
        print(writer.add_manifest(Manifest(arguments.name, files=files)))
    for reason in tally.skipped:
        console.warn(f"not stored: {reason}")
    if not (tally.added or tally.known or files):
        raise CheckFailedError(f"found no ELF file with a Build ID in {', '.join(map(str, paths))}")
    console.note(f"{tally.added} files added, {tally.known} already there")


def _find(arguments: argparse.Namespace) -> None:
    path = Store.open(arguments.store).find(arguments.build_id)
    if path is None:
        raise CheckFailedError(f"{arguments.store} has no file with Build ID {arguments.build_id}")
    print(path)


def _list(arguments: argparse.Namespace) -> None:
    store = Store.open(arguments.store)
    manifests = {path: Manifest.load(path) for path in store.manifest_paths()}
    if arguments.files:
        names: dict[str | None, list[str]] = {}
        for manifest in manifests.values():
            names.update((file.build_id, file.paths) for file in manifest.files)
            if manifest.kernel:
                names[manifest.kernel.build_id] = ["[kernel]"]
                names.update((vdso.build_id, ["[vdso]"]) for vdso in manifest.kernel.vdsos)
        for build_id in store.build_ids():
            quality = ingest.stored_quality(store, build_id).label
            print(console.printable(" ".join([build_id, quality, *names.get(build_id, [])])))
        return
    for path, manifest in manifests.items():
        print(console.printable(" ".join(filter(None, [manifest.image, manifest.machine, manifest.release]))))
        print(f"  {console.printable(str(path))}\n  {manifest.coverage()}")
    stored = set(store.build_ids())
    loose = stored.difference(*(manifest.build_ids() for manifest in manifests.values()))
    print(f"{len(stored)} Build IDs, {len(loose)} of them in no manifest")


def _harvest(arguments: argparse.Namespace) -> None:
    plan = harvest.Plan.load(arguments.plan)
    manifest = harvest.harvest(StoreWriter(arguments.store), plan)
    lacking = [f"{file.paths[0]}: {file.reason}" for file in harvest.lacking_symbols(manifest, plan.allowed)]
    print(json.dumps({"coverage": manifest.coverage(), "lacking": lacking}))
