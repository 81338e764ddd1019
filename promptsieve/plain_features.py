"""A cache's image features as plain files or arrays. Nothing here imports torch."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from .cache.classes import distinct
from .cache.files import check_free, staged, write_json
from .cache.keys import key_bytes
from .cache.messages import progress
from .cache.options import PathLike
from .cache.shards import Rows
from .cache.store import Cache, Split
from .cache.vectors import SHARD_ROWS, Vectors


def _pieces(vectors: Vectors, split: Split) -> Iterator[tuple[slice, Rows]]:
    for start in range(0, len(split.keys), SHARD_ROWS):
        rows = slice(start, start + SHARD_ROWS)
        yield rows, vectors.read(split.keys[rows], f"images of the split '{split.name}'")
        progress(f"Exporting {split.name}", min(rows.stop, len(split.keys)), len(split.keys))


def _paths(split: Split) -> list[str]:
    return [path.encode(errors="backslashreplace").decode() for path in split.paths]


def _to_hdf5(out: Path, vectors: Vectors, splits: dict[str, Split], about: dict[str, Any]) -> None:
    with staged(out) as temporary, temporary.open("w+b") as stream, h5py.File(stream, "w") as file:
        file["encoder"] = json.dumps(about["encoder"])
        file.create_dataset("classes", data=about["classes"], dtype=h5py.string_dtype())
        for name, split in splits.items():
            group = file.create_group(f"splits/{name}")
            features = group.create_dataset("features", (len(split.keys), about["encoder"]["width"]), np.float16)
            norms = group.create_dataset("norms", len(split.keys), np.float32)
            for rows, found in _pieces(vectors, split):
                features[rows], norms[rows] = found.vectors, found.norms
            group["labels"] = split.labels
            group.create_dataset("paths", data=_paths(split), dtype=h5py.string_dtype())


def _to_numpy(out: Path, vectors: Vectors, splits: dict[str, Split], about: dict[str, Any]) -> None:
    import pyarrow
    import pyarrow.parquet

    for name, split in splits.items():
        norms, names = np.empty(len(split.keys), np.float32), [*about["classes"], None]
        with staged(out / f"{name}.npy") as temporary, temporary.open("wb") as file:
            shape = len(split.keys), about["encoder"]["width"]
            np.lib.format.write_array_header_1_0(file, {"descr": "<f2", "fortran_order": False, "shape": shape})
            for rows, found in _pieces(vectors, split):
                file.write(found.vectors.data)
                norms[rows] = found.norms
        columns = {
            "path": _paths(split),
            "label": split.labels,
            "class": [names[label] for label in split.labels.tolist()],
            "norm": norms,
            "key": [key.hex() for key in key_bytes(split.keys)],
        }
        with staged(out / f"{name}.parquet") as temporary:
            pyarrow.parquet.write_table(pyarrow.table(columns), temporary)
    write_json(out / "about.json", about)


def export_cache(
    cache: PathLike, out: PathLike, splits: Sequence[str] = (), model: str | None = None, overwrite: bool = False
) -> dict[str, int]:
    """Write image features as one HDF5 file if `out` ends in .h5, or else as a folder of .npy and Parquet."""
    store, out = Cache(cache), Path(out)
    check_free(out, overwrite)
    info, names = store.encoder(model), splits or store.split_names()
    safe = distinct(re.sub(r"[^\w.-]|^\.", "_", name) for name in names)
    chosen = dict(zip(safe, map(store.split, names), strict=True))
    write = _to_hdf5 if out.suffix.lower() in (".h5", ".hdf5") else _to_numpy
    write(out, store.vectors(info, "image"), chosen, {"encoder": asdict(info), "classes": list(store.classes().names)})
    return {name: len(split.keys) for name, split in chosen.items()}


def load_features(cache: PathLike, split: str = "train", model: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A whole split's raw features (n, D) in float32, and its labels: places in the class list, or -1."""
    store = Cache(cache)
    members = store.split(split)
    rows = store.vectors(store.encoder(model), "image").read(members.keys, f"images of the split '{split}'")
    return rows.vectors * rows.norms[:, None], members.labels
