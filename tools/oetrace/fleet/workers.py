"""Spread files over this machine's cores, or over a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from multiprocessing import get_context

from oetrace.base.errors import OetraceError
from oetrace.fleet.inputs import Input
from oetrace.fleet.reading import Summary, Symbols, summarize

_Map = Callable[[Callable[[list[Input]], list[Summary]], list[list[Input]]], Iterable[list[Summary]]]
_LARGEST_BATCH, _FEWEST_BATCHES, _CONNECT_SECONDS = 50, 64, 10


class Workers:
    def __init__(self, symbols: Symbols, map_batches: _Map) -> None:
        self._symbols, self._map = symbols, map_batches

    def summaries(self, files: list[Input], *, wants_stories: bool = False) -> Iterator[Summary]:
        """In the order of the files."""
        size = min(_LARGEST_BATCH, 1 + len(files) // _FEWEST_BATCHES)
        batches = [files[start : start + size] for start in range(0, len(files), size)]
        work = partial(summarize, symbols=self._symbols, wants_stories=wants_stories)
        return chain.from_iterable(self._map(work, batches) if batches else ())


@contextmanager
def on_all_cores(symbols: Symbols) -> Iterator[Workers]:
    """They are spawned, since a store may have threads and connections by now."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = ProcessPoolExecutor(cores, get_context("spawn"))
    try:
        # A worker takes as long to start as a few files take to read.
        yield Workers(symbols, lambda work, batches: (pool.map if len(batches) > 8 else map)(work, batches))
    except BrokenExecutor:
        raise OetraceError(
            "a worker was killed, most likely for want of memory; a second run goes on from here"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def on_a_cluster(symbols: Symbols, scheduler: str) -> Iterator[Workers]:
    try:
        import distributed
    except ModuleNotFoundError:
        raise OetraceError("--scheduler needs Dask: pip install 'oetrace[dask]'") from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OetraceError(f"cannot reach the Dask scheduler at {scheduler}: {error}") from None

    def map_batches(
        work: Callable[[list[Input]], list[Summary]], batches: list[list[Input]]
    ) -> Iterator[list[Summary]]:
        # Dask would look into each list and tuple for tasks of its own, so the batch is bound to the function.
        futures = [client.submit(partial(work, batch), pure=False) for batch in reversed(batches)]
        while futures:
            yield futures.pop().result()

    with client:
        threads = client.nthreads().values()
        if not threads or max(threads) > 1:  # A store's indexes are not for two threads.
            raise OetraceError(
                f"{scheduler} needs workers of one thread each: dask worker --nthreads 1 --nworkers auto"
            )
        try:
            yield Workers(symbols, map_batches)
        except (distributed.KilledWorker, ModuleNotFoundError) as error:
            raise OetraceError(f"each Dask worker needs this release of oetrace, and its memory: {error}") from None
