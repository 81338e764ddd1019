"""Checks a cache, and merges its small files."""

import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from .files import DamagedFile
from .keys import text_keys
from .messages import progress
from .shards import Rows, Shard
from .stamps import Stamps
from .store import MODALITIES, Cache, Modality
from .vectors import SHARD_ROWS, Vectors

ABANDONED_AFTER = 86_400  # seconds; a younger temporary file may have a live writer


def _shard_problems(vectors: Vectors) -> Iterator[str]:
    yield from map(str, vectors.damaged)
    yield from (f"{path} is gone." for path in vectors.lost())
    for done, shard in enumerate(vectors.shards, 1):
        with suppress(FileNotFoundError):  # compacted meanwhile
            if bad := int((~shard.sound_rows()).sum()):
                yield str(DamagedFile(shard.path, f"{bad} of its vectors fail their checksum"))
        progress("Checking shards", done, len(vectors.shards))


def problems(cache: Cache) -> Iterator[str]:
    """Reads every byte that a search could. An encoder need not have every split, but some encoder must."""
    if damaged := cache.records.damaged():
        yield from map(str, damaged)
        return
    encoders = cache.encoders()
    for info in encoders:
        for modality in MODALITIES:
            yield from _shard_problems(cache.vectors(info, modality))

    def least_missing(keys: np.ndarray, modality: Modality) -> int:
        return min((int((~cache.vectors(info, modality).has(keys)).sum()) for info in encoders), default=len(keys))

    for name in cache.split_names():
        if not cache.is_finished(name):
            yield f"The split '{name}' is unfinished."
        elif missing := least_missing(cache.split(name).keys, "image"):
            yield f"The split '{name}' lacks {missing:,} vectors."
    library = cache.library()
    if library.templates and (missing := least_missing(text_keys(t for own in library.prompts() for t in own), "text")):
        yield f"The library lacks {missing:,} vectors."


def _compact(vectors: Vectors) -> None:
    """New shards are in place before old ones go, and a reader that misses an old one looks again."""
    if vectors.damaged:
        raise vectors.damaged[0]
    # Only the rows that win their key are kept, and the new shards sort first, so every key keeps its vector.
    winners = {shard.path: np.unique(rows) for shard, _, rows in vectors.locate(vectors.all_keys())}

    def has_losers(shard: Shard) -> bool:
        return len(winners.get(shard.path, ())) < len(shard.keys)

    by_origin: dict[str, list[list[Shard]]] = {}
    for shard in vectors.shards:
        if len(shard.keys) < SHARD_ROWS // 2 or has_losers(shard):
            runs = by_origin.setdefault(str(shard.origin), [[]])
            if sum(len(member.keys) for member in runs[-1]) + len(shard.keys) > SHARD_ROWS:
                runs.append([])
            runs[-1].append(shard)
    merges = [run for runs in by_origin.values() for run in runs if len(run) > 1 or any(map(has_losers, run))]
    for done, run in enumerate(merges, 1):
        parts = [shard.read(winners[shard.path]) for shard in run if shard.path in winners]
        if parts:
            vectors.write(Rows.join(parts), run[0].origin, born="0" * 20)
        for shard in run:
            shard.path.with_suffix(".receipt").unlink(missing_ok=True)
            shard.path.unlink(missing_ok=True)
        progress("Merging shards", done, len(merges))
    vectors.refresh()


def compact(cache: Cache) -> tuple[int, int]:
    """The number of shards before and after."""
    stores = [cache.vectors(info, modality) for info in cache.encoders() for modality in MODALITIES]
    before = sum(len(vectors.shards) for vectors in stores)
    for vectors in stores:
        _compact(vectors)
    Stamps(cache.stamps_folder).compact()
    for leftover in cache.path.rglob(".*.tmp"):
        with suppress(FileNotFoundError):
            if time.time() - leftover.stat().st_mtime > ABANDONED_AFTER:
                leftover.unlink()
    return before, sum(len(vectors.shards) for vectors in stores)
