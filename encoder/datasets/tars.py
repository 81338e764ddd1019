"""WebDataset tars, alone or in CLIP_benchmark's layout (`split/0.tar` beside `classnames.txt`).

Members are listed with their offsets, so that one image can be read without the rest of its tar.
"""

import tarfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from natsort import natsorted

from ...cache.classes import Classes
from ...cache.keys import digest
from ...cache.messages import InputError, log
from ..textfiles import read_lines
from .entries import Entry, Listing, file_stamp, is_image, is_junk, split_name


class TarMember(NamedTuple):
    tar: str
    tar_stamp: bytes
    name: str
    offset: int
    size: int

    @property
    def path(self) -> str:
        return f"{self.tar}/{self.name}"

    def stamp(self) -> bytes:
        return digest(self.tar_stamp + b"%d" % self.offset)

    def read(self) -> bytes:
        with open(self.tar, "rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


def _sample(name: str) -> str:
    """WebDataset groups the files whose names are equal up to the first dot."""
    folder, _, file = name.rpartition("/")
    return f"{folder}/{file.partition('.')[0]}"


def _read_tar(file: Path, split: str | None) -> list[Entry]:
    images, labels, stamp = [], {}, file_stamp(str(file))
    try:
        with tarfile.open(file, "r:") as tar:
            for member in tar:
                if not member.isfile() or any(map(is_junk, PurePosixPath(member.name).parts)):
                    continue
                if is_image(member.name):
                    images.append(TarMember(str(file), stamp, member.name, member.offset_data, member.size))
                elif member.name.endswith(".cls") and (content := tar.extractfile(member)):
                    labels[_sample(member.name)] = content.read(1000).decode(errors="replace").strip()
    except tarfile.TarError as error:
        if not images:
            raise InputError(f"{file} is not a plain tar ({error}). Unpack it if it is compressed.") from error
        log.warning("%s is cut short (%s). Its first %d images are used.", file, error, len(images))
    return [Entry(image, labels.get(_sample(image.name)) or None, split) for image in images]


def tar_files(folder: Path) -> list[Path]:
    return natsorted([*folder.glob("[!.]*.tar"), *folder.glob("[!.]*/[!.]*.tar")], key=str)


def read_tars(path: Path) -> Listing:
    if path.is_file():
        return Listing(_read_tar(path, None))
    entries = []
    for file in tar_files(path):
        entries += _read_tar(file, None if file.parent == path else split_name(file.parent.name))
    if not (path / "classnames.txt").is_file():
        return Listing(entries)
    names = read_lines(path / "classnames.txt")
    return Listing(entries, Classes([str(label) for label in range(len(names))], names))
