"""Finds the folder that the paths in a table or split file start from."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...cache.messages import InputError, some
from .entries import ImageFile, is_junk


def _below(folder: Path) -> list[Path]:
    with os.scandir(folder) as found:
        return sorted(Path(child) for child in found if child.is_dir() and not is_junk(child.name))


def locate(file: Path, paths: Sequence[str], root: Path | None) -> list[ImageFile]:
    """Without `root`, looks beside the file, then in the folders below it, then in those above."""
    paths = [path.replace("\\", "/") for path in paths]
    sample = paths[:: max(1, len(paths) // 20)]

    def best_of(folders: Sequence[Path]) -> Path | None:
        hits = {folder: sum(os.path.isfile(folder / path) for path in sample) for folder in folders}
        best = {folder.resolve(): folder for folder in folders if hits[folder] == max(hits.values()) > 0}
        if len(best) > 1:
            raise InputError(f"The images of {file} could be under any of {some(best)}. Pick one with --root.")
        return next(iter(best.values()), None)

    here = file.parent
    found = best_of([root or here])
    if root is None:
        found = found or best_of(_below(here))
        found = found or best_of([deeper for folder in _below(here) for deeper in _below(folder)[:50]])
        found = found or best_of([here.parent]) or best_of([here.parent.parent])
    if paths and found is None:
        raise InputError(
            f"{file} lists images such as {paths[0]}, which are not under {root or here}. "
            "Give their folder with --root."
        )
    return [ImageFile(os.path.normpath(os.path.join(found or here, path))) for path in paths]
