"""Datasets that a library loads: Hugging Face `datasets`, and torchvision's by name."""

import inspect
import io
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ...cache.classes import Classes
from ...cache.keys import digest
from ...cache.messages import InputError, check_choice, log, require
from ..textfiles import find_columns
from .entries import Entry, ImageFile, ImageSource, Listing, file_stamp, split_name
from .tables import COLUMNS

TORCHVISION_ROOT = Path.home() / ".cache" / "torchvision"


@lru_cache(maxsize=1)
def _hugging_face(name: str, version: bytes) -> Any:
    datasets, path = require("datasets", "datasets"), Path(name)
    try:
        if is_saved_dataset(path):
            loaded = datasets.load_from_disk(name)
        elif path.is_file():
            loaded = datasets.load_dataset("parquet", data_files=name)["train"]
        else:
            loaded = datasets.load_dataset(name)
    except Exception as error:  # the hub, each builder and Arrow have errors of their own
        raise InputError(f"Cannot load the dataset {name}: {error}") from error
    parts = {}
    for split, part in (loaded if isinstance(loaded, dict) else {"": loaded}).items():
        columns = [column for column, kind in part.features.items() if isinstance(kind, datasets.Image)]
        if not columns:
            raise InputError(f"{name} has no image column. Its columns are: {', '.join(part.features)}.")
        parts[split] = part.cast_column(columns[0], datasets.Image(decode=False)), columns[0]
    return parts


class HuggingFaceImage(NamedTuple):
    name: str
    version: bytes
    split: str
    row: int
    fingerprint: str

    @property
    def path(self) -> str:
        return f"{self.name}/{self.split or 'rows'}/{self.row}"

    def stamp(self) -> bytes:
        return digest(f"{self.path} {self.fingerprint}".encode())

    def read(self) -> bytes:
        part, column = _hugging_face(self.name, self.version)[self.split]
        cell = part[self.row][column] or {"bytes": b""}
        return cell["bytes"] if cell["bytes"] is not None else ImageFile(cell["path"]).read()


def is_saved_dataset(path: Path) -> bool:
    return (path / "dataset_dict.json").is_file() or (
        (path / "state.json").is_file() and (path / "dataset_info.json").is_file()
    )


def holds_image_bytes(file: Path) -> bool:
    import pyarrow.parquet

    try:
        return any("bytes: binary" in str(column.type) for column in pyarrow.parquet.read_schema(file))
    except (ValueError, OSError) as error:
        raise InputError(f"{file} cannot be read: {error}") from error


def read_hugging_face(name: str) -> Listing:
    files = sorted(Path(name).rglob("*")) if Path(name).is_dir() else [Path(name)]
    version = digest(b"".join(file_stamp(str(file)) for file in files))
    entries, classes = [], None
    for split, (part, _) in _hugging_face(name, version).items():
        labels: list[str | None] = [None] * len(part)
        if found := find_columns(part.column_names, {"label": (*COLUMNS["label"], "fine label")}):
            column = part.column_names[found["label"]]
            labels = [None if value in (None, -1) else str(value) for value in part[column]]
            if names := getattr(part.features[column], "names", None):
                classes = Classes([str(label) for label in range(len(names))], names)
        for row, label in enumerate(labels):
            image = HuggingFaceImage(name, version, split, row, part._fingerprint)
            entries.append(Entry(image, label, split_name(split) or None))
    return Listing(entries, classes)


@lru_cache(maxsize=3)
def _torchvision(name: str, root: str, split: str) -> Any:
    import torchvision

    check_choice("torchvision dataset", name, torchvision.datasets.__all__)
    kind = getattr(torchvision.datasets, name)
    takes = inspect.signature(kind).parameters
    download = {"download": True} if "download" in takes else {}
    if "split" in takes:
        return kind(root, split=split, **download)
    if split == "train" or (split == "test" and "train" in takes):
        return kind(root, **({"train": split == "train"} if "train" in takes else {}), **download)
    raise ValueError(f"no split {split}")


class TorchvisionImage(NamedTuple):
    name: str
    root: str
    split: str
    row: int

    @property
    def path(self) -> str:
        return f"torchvision:{self.name}/{self.split}/{self.row}"

    def stamp(self) -> bytes:
        return digest(f"{self.root} {self.path}".encode())

    def read(self) -> bytes:
        file = io.BytesIO()
        _torchvision(self.name, self.root, self.split)[self.row][0].save(file, "TIFF")
        return file.getvalue()


def read_torchvision(name: str, root: Path | None) -> Listing:
    folder = str(root or TORCHVISION_ROOT)
    entries: list[Entry] = []
    classes = None
    for split in ("train", "trainval", "val", "test"):
        if split == "trainval" and entries:
            continue
        try:
            data = _torchvision(name, folder, split)
        except InputError:
            raise
        except ValueError as error:  # how torchvision says that a set has no such split
            log.debug("%s: %s", name, error)
            continue
        except (RuntimeError, OSError, TypeError) as error:
            raise InputError(f"Cannot load torchvision's {name} in {folder}: {error}") from error
        stored = (getattr(data, field, None) for field in ("targets", "_labels", "labels", "y"))
        labels = next((found for found in stored if found is not None), None)
        for row, label in enumerate((item[1] for item in data) if labels is None else labels):
            image: ImageSource = TorchvisionImage(name, folder, split, row)
            entries.append(Entry(image, str(int(label)), split.replace("trainval", "train")))
        if names := getattr(data, "classes", None) or getattr(data, "categories", None):
            names = [item if isinstance(item, str) else item[0] for item in names]
            classes = Classes([str(label) for label in range(len(names))], names)
    return Listing(entries, classes)
