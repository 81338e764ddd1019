"""A cache folder: one task, and the vectors of any number of encoders."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .classes import Classes
from .encoders import EncoderInfo
from .files import FORMAT_VERSION, check_version, read_fields, read_json, write_json
from .library import Library
from .messages import InputError, check_choice, some
from .records import Records
from .vectors import Vectors

Modality = Literal["image", "text"]
MODALITIES: tuple[Modality, ...] = ("image", "text")
MARKER = "cache.json"


def is_cache(path: str | Path) -> bool:
    return (Path(path) / MARKER).is_file()


@dataclass(frozen=True)
class Split:
    name: str
    keys: np.ndarray  # (n,)
    labels: np.ndarray  # (n,) places in the task's classes; -1 for none
    about: dict[str, Any]  # where the images came from
    record: Path

    @cached_property
    def paths(self) -> list[str]:
        return read_fields(self.record, "paths")["paths"]


class Cache:
    def __init__(self, path: str | Path, create: bool = False) -> None:
        """With `create`, a new or empty folder is accepted. It is not touched until something is written."""
        self.path = Path(path)
        self.records = Records(self.path / "records")
        self.stamps_folder = self.path / "stamps"
        self._marker = self.path / MARKER
        self._vectors: dict[tuple[str, str], Vectors] = {}
        # Looked at before the marker, which a concurrent creator writes before anything else.
        empty = not self.path.exists() or (self.path.is_dir() and not any(self.path.glob("[!.]*")))
        if is_cache(self.path):
            check_version(self.path, read_json(self._marker).get("version"), FORMAT_VERSION)
        elif not create:
            raise InputError(f"{self.path} is not a promptsieve cache. Make one with `promptsieve encode`.")
        elif not empty:
            raise InputError(f"{self.path} holds other files, and is not a cache. Name a new folder.")

    def register(self, encoder: EncoderInfo) -> None:
        if not self._marker.exists():
            write_json(self._marker, {"format": "promptsieve-cache", "version": FORMAT_VERSION})
        if self.records.find("encoder", encoder.id) is None:
            self.records.put("encoder", encoder.id, {"info": asdict(encoder)})

    def size(self) -> int:
        """In bytes."""
        total = 0
        for path in self.path.rglob("[!.]*.h5"):
            with suppress(FileNotFoundError):  # compacted since it was listed
                total += path.stat().st_size
        return total

    def encoders(self) -> list[EncoderInfo]:
        return [EncoderInfo(**read_fields(path)["info"]) for path in self.records.current("encoder")]

    def encoder(self, model: str | None = None, pretrained: str | None = None) -> EncoderInfo:
        """The one encoder that answers to these names."""
        encoders = self.encoders()
        matches = [encoder for encoder in encoders if encoder.answers_to(model, pretrained)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{self.path} holds {some(matches)}. Pick one with --model NAME or --model ID.")
        raise InputError(f"{self.path} has no vectors from {model or 'any encoder'}. It holds: {some(encoders)}.")

    def vectors(self, encoder: EncoderInfo, modality: Modality) -> Vectors:
        slot = (encoder.id, modality)
        if slot not in self._vectors:
            self._vectors[slot] = Vectors(self.path / "vectors" / encoder.id / modality, encoder.id)
        return self._vectors[slot]

    def classes(self) -> Classes:
        record = self.records.get("classes", "classes")
        return Classes(record["ids"], record["names"]) if record else Classes()

    def put_classes(self, classes: Classes) -> None:
        if len(classes):
            self.records.put("classes", "classes", {"ids": list(classes.ids), "names": list(classes.names)})

    def split_names(self) -> list[str]:
        return self.records.names("split")

    def is_finished(self, name: str) -> bool:
        path = self.records.find("split", name)
        return path is not None and read_fields(path, "finished")["finished"]

    def split(self, name: str) -> Split:
        path = self.records.find("split", name)
        if path is None:
            check_choice(f"split in {self.path} named", name, self.split_names())
        if path is None or not self.is_finished(name):
            raise InputError(
                f"The split '{name}' of {self.path} is unfinished. Run the same `promptsieve encode` again, "
                "or wait until it and all its --shard parts have ended."
            )
        record = read_fields(path, "keys", "labels", "classes", "about")
        # A split names its classes by id, so its labels hold when the task gains or loses a class.
        place = {class_id: label for label, class_id in enumerate(self.classes().ids)}
        relabel = np.array([*(place.get(class_id, -1) for class_id in record["classes"]), -1])
        return Split(name, record["keys"], relabel[record["labels"]], record["about"], path)

    def begin_split(self, name: str) -> None:
        """Mark a new split as unfinished. An older version of it stays in force until it is replaced."""
        self.records.put("split", name, {"finished": False}, placeholder=True)

    def put_split(
        self,
        name: str,
        keys: np.ndarray,
        labels: np.ndarray,
        class_ids: Sequence[str],
        paths: Sequence[str],
        about: dict[str, Any],
    ) -> None:
        """`labels` are places in `class_ids`."""
        members = {"keys": keys, "labels": labels.astype(np.int32), "paths": list(paths)}
        self.records.put("split", name, {"finished": True, "classes": list(class_ids), "about": about, **members})

    def library(self) -> Library:
        def sources(kind: str) -> dict[str, Any]:
            return {r["name"]: r["content"] for r in map(read_fields, self.records.current(kind))}

        return Library(
            self.classes(),
            templates=sources("templates"),
            domains=sources("domains").get("domains", []),
            descriptions=sources("descriptions"),
            synonyms=sources("synonyms").get("synonyms", {}),
        )

    def put_library(self, library: Library) -> None:
        """Add these sources, replacing those of the same names."""
        kinds: dict[str, dict[str, Any]] = {
            "templates": library.templates,
            "descriptions": library.descriptions,
            "domains": {"domains": list(library.domains)} if library.domains else {},
            "synonyms": {"synonyms": library.synonyms} if library.synonyms else {},
        }
        for kind, sources in kinds.items():
            for name, content in sources.items():
                self.records.put(kind, name, {"content": content})
