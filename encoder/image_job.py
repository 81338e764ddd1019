"""Finds which of a dataset's images a cache lacks, reading as little as it can, and embeds those."""

import zlib
from collections.abc import Sequence
from os import fsencode

import numpy as np

from ..cache.classes import Classes
from ..cache.keys import digest, key_array, key_bytes, view_key, view_keys
from ..cache.messages import InputError, log, progress
from ..cache.stamps import Stamps, StampWriter
from .datasets import Dataset
from .datasets.entries import Entry, ImageSource
from .job import Encoding
from .spread import spread
from .stream import Wanted, load, note_skipped
from .tasks import encode_images


def _content_key(wanted: Wanted) -> bytes:
    try:
        return digest(wanted.image.read())
    except OSError:
        return b""


def _known_keys(job: Encoding, wanted: Sequence[Wanted], stamps: np.ndarray, memo: StampWriter) -> np.ndarray:
    """The content keys that stamps give. To reuse another cache, the remaining files are read too."""
    keys = Stamps(job.cache.stamps_folder).keys(stamps)
    unknown = np.flatnonzero(keys == b"") if job.donors else np.empty(0, int)
    for done, (row, stamp) in enumerate(zip(unknown.tolist(), key_bytes(stamps[unknown]), strict=True), 1):
        keys[row] = key = _content_key(wanted[row])
        if any(key in cache.vectors(job.encoder.info, "image") for cache in (job.cache, *job.donors)):
            memo.note(stamp, key)
        progress("Reading files", done, len(unknown))
    return keys


def _missing_images(
    job: Encoding, wanted: Sequence[Wanted], stamps: np.ndarray, memo: StampWriter
) -> list[tuple[bytes, Wanted]]:
    keys = _known_keys(job, wanted, stamps, memo)
    counts = np.array([len(item.views) for item in wanted], int)
    lacks = np.zeros((len(wanted), counts.max(initial=1)), bool)
    for view in range(lacks.shape[1]):
        asked = counts > view
        lacks[asked, view] = ~job.present("image", view_keys(keys[asked], view) if view else keys[asked])
    rows = np.flatnonzero(lacks.any(1))
    return [
        (stamp, wanted[row] if not keys[row] else Wanted(wanted[row].image, np.flatnonzero(lacks[row]).tolist()))
        for row, stamp in zip(rows.tolist(), key_bytes(stamps[rows]), strict=True)
    ]


def _without_model(job: Encoding, work: list[tuple[bytes, Wanted]], memo: StampWriter) -> list[tuple[bytes, Wanted]]:
    """Skip files that are unreadable or only moved. What remains starts with one that needs the model."""
    vectors = job.cache.vectors(job.encoder.info, "image")
    for at, (stamp, wanted) in enumerate(work):
        progress("Checking files", at, len(work))
        key = _content_key(wanted)
        if all(view_key(key, view) in vectors for view in wanted.views):
            memo.note(stamp, key)
        elif problem := load(Wanted(wanted.image, ()), None).problem:
            memo.note(stamp, b"", problem)
        else:
            return work[at:]
    return []


def add_images(job: Encoding, dataset: Dataset, views: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Embed what is missing. Returns each finished split's readable rows and their keys."""
    job.cache.vectors(job.encoder.info, "image").repair()
    wanted = [
        Wanted(entry.image, shown)
        for name, entries in dataset.splits.items()
        for shown in [range(1 + views * (name not in ("test", "val", "unlabelled")))]
        for entry in entries
    ]
    stamps = key_array(item.image.stamp() for item in wanted)
    mine = np.arange(len(wanted))
    if job.parts > 1:
        mine = np.flatnonzero([zlib.crc32(fsencode(w.image.path)) % job.parts == job.part for w in wanted])
    memo = StampWriter(job.cache.stamps_folder)
    missing = _missing_images(job, [wanted[i] for i in mine], stamps[mine], memo)
    work = _without_model(job, missing, memo)
    if len(memo.problems) == len(set(key_bytes(stamps))):
        raise InputError(
            f"None of the images in {dataset.origin} is readable. "
            f"The first, {wanted[0].image.path}: {next(iter(memo.problems.values()))}."
        )
    job.cache.register(job.encoder.info)
    memo.save()
    for name in dataset.splits:
        job.cache.begin_split(name)
    done = spread(encode_images, work, job.cache.path, job.encoder, job.sharing.scheduler)
    job.result.images_encoded += done
    job.cache.vectors(job.encoder.info, "image").refresh()
    return _members(job, dataset, stamps)


def _members(job: Encoding, dataset: Dataset, stamps: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    memo = Stamps(job.cache.stamps_folder)
    members, start = {}, 0
    for name, entries in dataset.splits.items():
        own = stamps[start : (start := start + len(entries))]
        keys = memo.keys(own)
        unread = np.flatnonzero(keys == b"")
        problems = [memo.problems.get(stamp.hex(), "") for stamp in key_bytes(own[unread])]
        job.result.skipped |= {entries[i].image.path: p for i, p in zip(unread, problems, strict=True) if p}
        if all(problems):
            rows = np.flatnonzero(keys != b"")
            members[name] = rows, keys[rows]
        else:
            log.warning("The split '%s' waits for its other --shard parts.", name)
    note_skipped(job.result.skipped)
    return members


def add_files(job: Encoding, name: str, images: Sequence[ImageSource]) -> tuple[np.ndarray, np.ndarray]:
    """Embed images that are to become a split. Gives the places and keys of the readable ones."""
    dataset = Dataset(name, Classes(), {name: [Entry(image, None) for image in images]})
    return add_images(job, dataset, views=0)[name]
