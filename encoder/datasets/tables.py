"""Tables of path, label and split: CSV, TSV, JSON Lines and Parquet."""

import json
import re
from pathlib import Path
from typing import Any

from ...cache.classes import fold
from ...cache.messages import InputError, log, some
from ..textfiles import find_columns, read_table, read_text, tidy, whole_number
from .entries import Entry, Listing, split_name
from .roots import locate

COLUMNS = {
    "path": ("path", "file name", "filename", "filepath", "file path", "image path", "image", "file", "img"),
    "label": ("class name", "classname", "label name", "label", "class", "category", "target", "labels"),
    "split": ("split", "set", "subset"),
}
METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # Hugging Face's names


def _records(file: Path) -> list[dict[str, Any]]:
    import pyarrow.parquet

    try:
        if file.suffix.lower() == ".parquet":
            names = pyarrow.parquet.read_schema(file).names
            wanted = [names[at] for at in find_columns(names, COLUMNS).values()]
            return pyarrow.parquet.read_table(file, columns=wanted or names[:1]).to_pylist()
        return [dict(json.loads(line)) for line in re.split("[\r\n]", read_text(file)) if line.strip()]
    except (ValueError, TypeError, OSError) as error:
        raise InputError(f"{file} cannot be read: {error}") from error


def _rows(file: Path) -> list[dict[str, str]]:
    if file.suffix.lower() not in (".parquet", ".jsonl"):
        return read_table(file, COLUMNS, needed=1)
    records = _records(file)
    names = list(dict.fromkeys(name for record in records for name in record))
    roles = {role: names[at] for role, at in find_columns(names, COLUMNS).items()}
    if "path" not in roles:
        raise InputError(f"{file} has no column of paths. Name it one of: {some(COLUMNS['path'])}.")
    return [
        {role: "" if record.get(name) is None else str(record[name]) for role, name in roles.items()}
        for record in records
    ]


def read_manifest(file: Path, root: Path | None, split: str | None = None) -> Listing:
    rows = _rows(file)
    if rows and "label" not in rows[0] and file.name not in METADATA:
        log.warning("%s has no column of labels. One would be named: %s.", file, some(COLUMNS["label"]))
    if pathless := [row for row in rows if not row["path"]]:
        log.warning("%s: left out %d rows with no path.", file, len(pathless))
    rows = [row for row in rows if row["path"]]
    spelling: dict[str, str] = {}  # "Cat" and "cat " are one class
    entries = []
    for row, image in zip(rows, locate(file, [row["path"] for row in rows], root), strict=True):
        label = whole_number(tidy(row.get("label", "")))
        known = None if label in ("", "-1", "nan") else spelling.setdefault(fold(label), label)
        entries.append(Entry(image, known, split_name(fold(row.get("split", ""))) or split))
    return Listing(entries)


def metadata_files(folder: Path) -> list[Path]:
    top = [folder / name for name in METADATA if (folder / name).is_file()]
    return top[:1] or sorted(file for name in METADATA for file in folder.glob(f"[!.]*/{name}"))


def read_metadata(folder: Path) -> Listing:
    """A Hugging Face image folder, with one metadata file at its top or one in each split."""
    entries: list[Entry] = []
    for file in metadata_files(folder):
        split = None if file.parent == folder else split_name(file.parent.name)
        entries += read_manifest(file, file.parent, split).entries
    return Listing(entries)
