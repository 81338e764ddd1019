"""Folders: flat, `class/img`, and `split/class/img`."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...cache.classes import fold
from .entries import SPLITS, Entry, ImageFile, Listing, is_image, is_junk, split_name


def _children(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        return sorted((child for child in found if not is_junk(child.name)), key=lambda child: child.name)


def images_under(folder: str, above: frozenset[str] = frozenset()) -> Iterator[ImageFile]:
    """Every image at any depth. Links are followed, but not round in circles."""
    real = os.path.realpath(folder)
    if real not in above:
        for child in _children(folder):
            if child.is_dir():
                yield from images_under(child.path, above | {real})
            elif is_image(child.name):
                yield ImageFile(child.path)


def _read_classes(folder: str, split: str | None) -> Listing:
    entries, empty = [], []
    for child in _children(folder):
        if child.is_dir():
            above = frozenset([os.path.realpath(folder)])
            entries += [Entry(image, child.name, split) for image in images_under(child.path, above)]
            if not _children(child.path):
                empty.append(child.name)
        elif is_image(child.name):
            entries.append(Entry(ImageFile(child.path), None, split))
    return Listing(entries, class_ids=empty if any(entry.label for entry in entries) else ())


def _holds_splits(folders: list[os.DirEntry[str]]) -> bool:
    """`train` can be a class too, beside `bus` and `car`. As a split it has classes, or only splits beside it."""
    named = [folder for folder in folders if fold(folder.name) in SPLITS]
    nested = [folder for folder in named if any(child.is_dir() for child in _children(folder.path))]
    return bool(named) and (len(named) == len(folders) or (bool(nested) and len(named) > 1))


def read_folder(root: Path) -> Listing:
    children = _children(str(root))
    folders = [child for child in children if child.is_dir() and any(images_under(child.path))]
    if not _holds_splits(folders):
        return _read_classes(str(root), None)
    parts = [_read_classes(folder.path, split_name(folder.name)) for folder in folders]
    loose = [Entry(ImageFile(child.path), None) for child in children if is_image(child.name) and child.is_file()]
    # A class may be spelt differently from one split to the next: Apple_pie and apple pie.
    spelling: dict[str, str] = {}
    entries, empty = [], []
    for part in parts:
        ids = {entry.label for entry in part.entries if entry.label} | set(part.class_ids)
        known = {
            class_id: spelling[fold(class_id)] for class_id in ids if spelling.get(fold(class_id), class_id) not in ids
        }
        spelling |= {fold(class_id): known.get(class_id, class_id) for class_id in sorted(ids)}
        entries += [e._replace(label=known[e.label]) if e.label in known else e for e in part.entries]
        empty += [known.get(class_id, class_id) for class_id in part.class_ids]
    return Listing(entries + loose, class_ids=empty)
