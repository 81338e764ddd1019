"""JSON split files: CoOp's lists of [path, label, name], and ProAPO's maps of path to name."""

from pathlib import Path
from typing import Any

from ...cache.classes import Classes
from ...cache.messages import InputError
from ..textfiles import read_structured
from .entries import Entry, Listing, split_name
from .roots import locate


def _items(members: Any) -> list[tuple[str, int | None, str]]:
    if isinstance(members, dict):
        return [(path, None, str(name)) for path, name in members.items()]
    return [(str(path), int(label), str(name)) for path, label, name in members]


def read_split_file(file: Path, root: Path | None) -> Listing:
    content = read_structured(file)
    try:
        items = [(split, *item) for split, members in content.items() for item in _items(members)]
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f'{file} is not a split file. It should read {{"train": [[path, label, name], ...], "test": ...}} '
            'or {"train": {path: name, ...}, ...}.'
        ) from error

    numbers: dict[str, int] = {}
    names: dict[int, str] = {}
    labels = []
    for _, _, label, name in items:
        labels.append(numbers.setdefault(name, len(numbers)) if label is None else label)
        if names.setdefault(labels[-1], name) != name:
            raise InputError(f"{file} calls label {labels[-1]} both {names[labels[-1]]!r} and {name!r}.")
    classes = Classes.named([names[label] for label in sorted(names)])
    ids = dict(zip(sorted(names), classes.ids, strict=True))
    images = locate(file, [item[1] for item in items], root)
    rows = zip(images, labels, items, strict=True)
    return Listing([Entry(image, ids[label], split_name(item[0])) for image, label, item in rows], classes)
