"""`import`: stores features that were made elsewhere as a split."""

import os
from pathlib import Path

import numpy as np

from ..cache.classes import Classes
from ..cache.keys import vector_keys
from ..cache.messages import InputError, some
from ..cache.options import PathLike
from ..cache.shards import Rows
from ..cache.store import Cache
from .class_names import name_classes
from .datasets.entries import split_name
from .feature_files import check_features, label_numbers, read_features
from .job import Encoded, Encoding
from .library_files import read_sources
from .loading import LazyEncoder
from .options import Compute, Model, Sources
from .pipeline import join_task


def store_declared(work: Encoding, raw: np.ndarray) -> np.ndarray:
    """Store float32 vectors under their own content, and give their keys."""
    vectors = work.cache.vectors(work.encoder.info, "image")
    rows = Rows.from_raw(vector_keys(raw), raw)
    new = rows[~vectors.has(rows.keys)]
    vectors.write(new, {"declared": True})
    work.result.images_encoded += len(new)
    return rows.keys


def import_features(
    file: PathLike,
    path: PathLike,
    split: str,
    classes_file: PathLike | None,
    labels_file: PathLike | None,
    model: Model,
    sources: Sources,
    compute: Compute,
) -> Encoded:
    file, split, cache = Path(file), split_name(split), Cache(path, create=True)
    features = read_features(file, Path(labels_file) if labels_file else None)
    check_features(file, features)
    given = name_classes(Classes(), classes_file) if classes_file else Classes()
    classes, ids = join_task(cache, given, [split], rename=True)
    labels: list[str | None] = [None] * len(features)
    if features.labels is not None:
        class_ids = [ids[class_id] for class_id in given.ids] or classes.ids
        labels = [class_ids[n] for n in label_numbers(file, features.labels, len(features), given or classes)]
    library = read_sources(sources, classes)

    work = Encoding(cache, LazyEncoder.for_cache(cache, model, compute))
    info = work.encoder.info
    if widths := {part.shape[1] for part in features.parts} - {info.width}:
        raise InputError(
            f"{file} has vectors of width {some(widths)}, and {info} makes width {info.width}. "
            "Name the model that made them with --model."
        )
    cache.register(info)
    cache.begin_split(split)
    cache.vectors(info, "image").repair()
    keys = [store_declared(work, chunk) for chunk in features.chunks()]
    work.add_classes(library, not sources.images_only)
    paths = features.paths or [f"{file.name}#{row}" for row in range(len(features))]
    work.put_split(split, np.concatenate(keys), labels, paths, {"origin": os.path.abspath(file), "declared": True})
    return work.result
