"""Immutable records. The newest record of a kind and name is the one in force."""

from hashlib import sha256
from pathlib import Path
from typing import Any

from .files import DamagedFile, as_array, read_fields, set_aside, write_fields
from .keys import text_keys
from .messages import log


class Records:
    """Files named `kind.slot.serial.content.h5`.

    The slot is a hash of the name. The highest serial wins, and the content's hash settles a tie between
    concurrent writers, so precedence depends on no clock.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _slot(self, kind: str, name: str) -> str:
        return f"{kind}.{text_keys([name]).tobytes()[:8].hex()}"

    def find(self, kind: str, name: str) -> Path | None:
        return max(self.folder.glob(f"{self._slot(kind, name)}.*.h5"), default=None)

    def current(self, kind: str = "*") -> list[Path]:
        paths = sorted(self.folder.glob(f"{kind}.*.h5"))
        return list({path.name.rsplit(".", 3)[0]: path for path in paths}.values())

    def names(self, kind: str) -> list[str]:
        return sorted(read_fields(path, "name")["name"] for path in self.current(kind))

    def get(self, kind: str, name: str) -> dict[str, Any] | None:
        path = self.find(kind, name)
        return read_fields(path) if path else None

    def put(self, kind: str, name: str, fields: dict[str, Any], placeholder: bool = False) -> None:
        """Replace the record, unless it already says this. A placeholder loses to every other record."""
        content = sha256()
        for value in fields.values():
            content.update(sha256(as_array(value).data).digest())
        tag = content.hexdigest()[:16]
        newest = self.find(kind, name)
        _, _, serial, old_tag, _ = newest.name.split(".") if newest else ("", "", "0", "", "")
        if old_tag != tag and not (placeholder and newest):
            number = 0 if placeholder else int(serial) + 1
            path = self.folder / f"{self._slot(kind, name)}.{number:08d}.{tag}.h5"
            write_fields(path, {"name": name, **fields})

    def damaged(self) -> list[DamagedFile]:
        errors = []
        for path in self.current():
            try:
                read_fields(path)
            except DamagedFile as error:
                errors.append(error)
        return errors

    def repair(self) -> None:
        for error in self.damaged():
            log.warning("%s was damaged and is set aside. Encode its split or source again.", error.path)
            # Its forerunners go too: an outdated record must not come back into force.
            for path in sorted(self.folder.glob(f"{error.path.name.rsplit('.', 3)[0]}.*.h5")):
                set_aside(path)
