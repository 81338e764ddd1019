"""`encode`: finds what a cache lacks, embeds that, and then records the task."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import fsencode
from typing import Any

import numpy as np

from ..cache.classes import Classes
from ..cache.keys import digest, key_array, key_bytes, text_keys, view_key, view_keys
from ..cache.library import OPENAI, Library, unique
from ..cache.messages import InputError, log, progress, some
from ..cache.options import PathLike
from ..cache.stamps import Stamps, StampWriter
from ..cache.store import Cache, Modality
from .class_names import merge, name_classes, note_oddities
from .datasets import Dataset, read_dataset
from .datasets.entries import Entry, ImageSource
from .library_files import builtin_templates, read_sources
from .loading import LazyEncoder
from .options import Compute, Layout, Model, Sources, Spread
from .spread import spread
from .stream import Wanted, load
from .tasks import encode_images, encode_texts

MAX_PROMPTS = 20_000_000


@dataclass
class Encoded:
    """What a call added to a cache."""

    cache: str
    encoder: str
    classes: int = 0
    splits: dict[str, int] = field(default_factory=dict)  # images in each split that was written
    images_encoded: int = 0  # new vectors, views included
    prompts: int = 0
    prompts_encoded: int = 0
    prompts_cut: int = 0  # of those encoded, how many were longer than the model's context
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by path


def _content_key(wanted: Wanted) -> bytes:
    try:
        return digest(wanted.image.read())
    except OSError:
        return b""


class Encoding:
    """One command's work on one cache with one encoder."""

    def __init__(self, cache: Cache, encoder: LazyEncoder, sharing: Spread = Spread()) -> None:
        self.cache, self.encoder, self.sharing = cache, encoder, sharing
        self.part, self.parts = sharing.part
        self.donors = [Cache(path) for path in sharing.reuse]
        for donor in self.donors:
            if encoder.info.id not in [info.id for info in donor.encoders()]:
                raise InputError(
                    f"{donor.path} has no vectors from {encoder.info}: it holds {some(donor.encoders())}."
                )
        self.result = Encoded(str(cache.path), str(encoder.info))

    def present(self, modality: Modality, keys: np.ndarray) -> np.ndarray:
        """Which keys the cache has, after it has taken what it can from the caches to reuse."""
        vectors = self.cache.vectors(self.encoder.info, modality)
        for donor in self.donors:
            offered = donor.vectors(self.encoder.info, modality)
            for shard, _, rows in offered.locate(np.unique(keys[~vectors.has(keys)])):
                self.cache.register(self.encoder.info)
                vectors.write(shard.read(rows), shard.origin)
            vectors.refresh()
        return vectors.has(keys)

    def add_texts(self, texts: Sequence[str]) -> list[str]:
        """Embed the texts that are missing, and return those of them that the model had to cut."""
        self.cache.vectors(self.encoder.info, "text").repair()
        texts = sorted(set(texts))
        mine = texts[len(texts) * self.part // self.parts : len(texts) * (self.part + 1) // self.parts]
        missing = [mine[i] for i in np.flatnonzero(~self.present("text", text_keys(mine))).tolist()]
        self.cache.register(self.encoder.info)
        done = spread(encode_texts, missing, self.cache.path, self.encoder, self.sharing.scheduler)
        cut = list(filter(self.encoder.load().overflows, missing)) if missing else []
        if cut:
            log.warning("%d prompts are longer than the model's context, and were cut at the end.", len(cut))
        self.cache.vectors(self.encoder.info, "text").refresh()
        self.result.prompts += len(texts)
        self.result.prompts_encoded += done
        self.result.prompts_cut += len(cut)
        return cut

    def add_library(self, new: Library) -> None:
        """Embed the cache's library as it will be with these sources, then record them."""
        old = self.cache.library()
        if OPENAI not in old.templates:
            new = replace(new, templates=builtin_templates() | new.templates)
        whole = old.updated(new)
        if (count := len(whole.all_templates()) * len(whole.classes)) > MAX_PROMPTS:
            raise InputError(
                f"The templates and domain words make {count:,} prompts, and the limit is {MAX_PROMPTS:,}."
            )
        by_class = whole.prompts()
        if cut := set(self.add_texts([text for texts in by_class for text in texts])):
            nameless = [
                name
                for name, texts in zip(whole.classes.names, by_class, strict=True)
                for text in cut.intersection(texts)
                if self.encoder.load().overflows(text[: text.lower().find(name.lower()) + len(name)])
            ]
            if nameless:
                log.warning(
                    "In %d prompts the cut took the class name: %s.", len(nameless), some(unique(nameless))
                )
        self.cache.put_library(new)

    def _known_keys(self, wanted: Sequence[Wanted], stamps: np.ndarray, memo: StampWriter) -> np.ndarray:
        """The content keys that stamps give. To reuse another cache, the remaining files are read too."""
        keys = Stamps(self.cache.stamps_folder).keys(stamps)
        unknown = np.flatnonzero(keys == b"") if self.donors else np.empty(0, int)
        for done, (row, stamp) in enumerate(
            zip(unknown.tolist(), key_bytes(stamps[unknown]), strict=True), 1
        ):
            keys[row] = key = _content_key(wanted[row])
            if any(key in donor.vectors(self.encoder.info, "image") for donor in self.donors):
                memo.note(stamp, key)
            progress("Reading files", done, len(unknown))
        return keys

    def _missing_images(
        self, wanted: Sequence[Wanted], stamps: np.ndarray, memo: StampWriter
    ) -> list[tuple[bytes, Wanted]]:
        keys = self._known_keys(wanted, stamps, memo)
        counts = np.array([len(item.views) for item in wanted], int)
        lacks = np.zeros((len(wanted), counts.max(initial=1)), bool)
        for view in range(lacks.shape[1]):
            asked = counts > view
            lacks[asked, view] = ~self.present("image", view_keys(keys[asked], view) if view else keys[asked])
        rows = np.flatnonzero(lacks.any(1))
        return [
            (
                stamp,
                wanted[row]
                if not keys[row]
                else Wanted(wanted[row].image, np.flatnonzero(lacks[row]).tolist()),
            )
            for row, stamp in zip(rows.tolist(), key_bytes(stamps[rows]), strict=True)
        ]

    def _without_model(
        self, work: list[tuple[bytes, Wanted]], memo: StampWriter
    ) -> list[tuple[bytes, Wanted]]:
        """Skip files that are unreadable or only moved. What remains starts with one that needs the model."""
        vectors = self.cache.vectors(self.encoder.info, "image")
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

    def add_images(self, dataset: Dataset, views: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Embed what is missing. Returns each finished split's readable rows and their keys."""
        self.cache.vectors(self.encoder.info, "image").repair()
        wanted = [
            Wanted(entry.image, shown)
            for name, entries in dataset.splits.items()
            for shown in [range(1 + views * (name not in ("test", "val", "unlabelled")))]
            for entry in entries
        ]
        stamps = key_array(item.image.stamp() for item in wanted)
        mine = np.arange(len(wanted))
        if self.parts > 1:
            mine = np.flatnonzero(
                [zlib.crc32(fsencode(w.image.path)) % self.parts == self.part for w in wanted]
            )
        memo = StampWriter(self.cache.stamps_folder)
        missing = self._missing_images([wanted[i] for i in mine], stamps[mine], memo)
        work = self._without_model(missing, memo)
        if len(memo.problems) == len(set(key_bytes(stamps))):
            raise InputError(
                f"None of the images in {dataset.origin} is readable. "
                f"The first, {wanted[0].image.path}: {next(iter(memo.problems.values()))}."
            )
        self.cache.register(self.encoder.info)
        memo.save()
        for name in dataset.splits:
            self.cache.begin_split(name)
        done = spread(encode_images, work, self.cache.path, self.encoder, self.sharing.scheduler)
        self.result.images_encoded += done
        self.cache.vectors(self.encoder.info, "image").refresh()
        return self._members(dataset, stamps)

    def _members(self, dataset: Dataset, stamps: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        memo = Stamps(self.cache.stamps_folder)
        members, start = {}, 0
        for name, entries in dataset.splits.items():
            own = stamps[start : (start := start + len(entries))]
            keys = memo.keys(own)
            unread = np.flatnonzero(keys == b"")
            problems = [memo.problems.get(stamp.hex(), "") for stamp in key_bytes(own[unread])]
            self.result.skipped |= {
                entries[i].image.path: p for i, p in zip(unread, problems, strict=True) if p
            }
            if all(problems):
                rows = np.flatnonzero(keys != b"")
                members[name] = rows, keys[rows]
            else:
                log.warning("The split '%s' waits for its other --shard parts.", name)
        if skipped := [f"{path} ({reason})" for path, reason in self.result.skipped.items()]:
            log.warning("Skipped %d unreadable images: %s.", len(skipped), some(skipped, 20))
        return members

    def put_split(
        self,
        name: str,
        keys: np.ndarray,
        labels: Sequence[str | None],
        paths: Sequence[str],
        about: dict[str, Any],
    ) -> None:
        ids = sorted({label for label in labels if label})
        place: dict[str | None, int] = {class_id: at for at, class_id in enumerate(ids)}
        self.cache.put_split(
            name, keys, np.array([place.get(label, -1) for label in labels]), ids, paths, about
        )
        self.result.splits[name] = len(keys)

    def add_files(self, name: str, images: Sequence[ImageSource]) -> tuple[np.ndarray, np.ndarray]:
        """Embed images that are to become a split. Gives the places and keys of the readable ones."""
        dataset = Dataset(name, Classes(), {name: [Entry(image, None) for image in images]})
        return self.add_images(dataset, views=0)[name]

    def add_classes(self, library: Library, embed: bool) -> None:
        if embed and len(library.classes):
            self.add_library(library)
        self.cache.register(self.encoder.info)
        self.cache.put_classes(library.classes)
        self.result.classes = len(library.classes)


def join_task(
    cache: Cache, new: Classes, replaced: Sequence[str], rename: bool
) -> tuple[Classes, dict[str, str]]:
    """The cache's classes with the new data's, which replaces some splits."""
    cache.records.repair()
    old = cache.classes()
    staying = [
        cache.split(name) for name in cache.split_names() if name not in replaced and cache.is_finished(name)
    ]
    in_use = {old.ids[label] for split in staying for label in np.unique(split.labels) if label >= 0}
    # Only a new training split says which classes there are. Any other may lack some.
    classes, ids = merge(old, new, in_use if "train" in replaced else set(old.ids), rename)
    note_oddities(classes)
    return classes, ids


def encode(
    data: PathLike | None,
    path: PathLike,
    model: Model,
    layout: Layout,
    sources: Sources,
    compute: Compute,
    sharing: Spread,
) -> Encoded:
    cache = Cache(path, create=data is not None or layout.classes is not None)
    if data is None:
        cache.records.repair()
        dataset = Dataset(
            "", name_classes(cache.classes(), layout.classes) if layout.classes else Classes(), {}
        )
    else:
        dataset = read_dataset(data, layout)
    classes, ids = join_task(cache, dataset.classes, list(dataset.splits), rename=layout.classes is not None)
    if data is None and not len(classes):
        raise InputError(f"{path} has no classes to write prompts for. Give their names with --classes.")
    library = read_sources(sources, classes)

    work = Encoding(cache, LazyEncoder.for_cache(cache, model, compute), sharing)
    members = work.add_images(dataset, layout.views) if dataset.splits else {}
    work.add_classes(library, not sources.images_only)
    for name, (rows, keys) in members.items():
        entries = [dataset.splits[name][row] for row in rows.tolist()]
        labels = [entry.label and ids[entry.label] for entry in entries]
        work.put_split(
            name, keys, labels, [entry.image.path for entry in entries], {"origin": dataset.origin}
        )
    return work.result
