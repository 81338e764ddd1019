"""Streams images through an encoder: workers read and decode while the model runs."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from ..cache.keys import digest
from .datasets.entries import ImageSource
from .interface import Encoder
from .pictures import Geometry, Unreadable, augment, decode

T = TypeVar("T")
PLUGIN_SIDE = 1024  # a plugged-in encoder does its own resizing, from at most this size
PROCESSES_FROM = 2000  # images; fewer do not repay starting processes


class Wanted(NamedTuple):
    image: ImageSource
    views: Sequence[int] = (0,)


class Loaded(NamedTuple):
    key: bytes  # empty if the image is unreadable
    pictures: list[np.ndarray]  # one for each wanted view
    problem: str = ""


def load(wanted: Wanted, geometry: Geometry | None) -> Loaded:
    try:
        data = wanted.image.read()
        image = decode(data, geometry.side if geometry else PLUGIN_SIDE)
    except (OSError, Unreadable) as error:
        return Loaded(b"", [], getattr(error, "strerror", None) or str(error))
    if geometry is None:
        image.thumbnail((PLUGIN_SIDE, PLUGIN_SIDE))
    key = digest(data)
    views = (augment(image, key + b"%d" % view) if view else image for view in wanted.views)
    return Loaded(key, [geometry(view) if geometry else np.asarray(view) for view in views])


def _load_chunk(chunk: list[Wanted], geometry: Geometry | None) -> list[Loaded]:
    return [load(wanted, geometry) for wanted in chunk]


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    return iter(lambda: list(islice(iterator, size)), [])


@contextmanager
def _workers(jobs: int, processes: bool) -> Iterator[Executor]:
    # Threads keep up with a CPU model. A GPU outruns them, as they share the interpreter's lock.
    # A Dask worker is a daemon, which may start no processes.
    daemon = multiprocessing.current_process().daemon
    pool = ProcessPoolExecutor(jobs) if processes and not daemon else ThreadPoolExecutor(jobs)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False)


def load_all(work: Sequence[Wanted], encoder: Encoder, jobs: int | None) -> Iterator[Loaded]:
    """In order, and only a few chunks ahead, so that memory stays flat."""
    jobs = jobs or cpu_count()
    size = 32 if encoder.on_gpu else 4
    with _workers(jobs, encoder.on_gpu and len(work) >= PROCESSES_FROM) as pool:
        ahead: deque[Future[list[Loaded]]] = deque()
        for chunk in batched(work, size):
            ahead.append(pool.submit(_load_chunk, chunk, encoder.geometry))
            if len(ahead) > 2 * jobs:
                yield from ahead.popleft().result()
        for future in ahead:
            yield from future.result()


def embed(
    items: Iterable[T], picture: Callable[[T], np.ndarray], encoder: Encoder
) -> Iterator[tuple[list[T], np.ndarray]]:
    """Each batch of items, with its raw vectors."""
    waiting: deque[list[T]] = deque()

    def batches() -> Iterator[list[np.ndarray]]:
        for batch in batched(items, encoder.batch_size):
            waiting.append(batch)
            yield [picture(item) for item in batch]

    for vectors in encoder.embed_images(batches()):
        yield waiting.popleft(), vectors
