"""What the option dataclasses of every stage share."""

import json
from contextlib import suppress
from dataclasses import field, fields
from pathlib import Path
from typing import Any

from .messages import check_choice, check_least

PathLike = str | Path


def option(default: Any, help: str, **spec: Any) -> Any:
    """A dataclass field that is also a command-line option.

    `flag` renames it, `metavar` names its value, and `least` and `choices` bound it.
    """
    return field(default=default, metadata={"help": help, **spec})


def typed(value: Any) -> Any:
    """Gives numbers, booleans and nulls that were read as text their types, at any depth."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    with suppress(ValueError, TypeError):
        return json.loads(value)
    return value


class Options:
    """Checks a frozen dataclass of options when it is made."""

    def __post_init__(self: Any) -> None:
        for spec in fields(self):
            value, flag = getattr(self, spec.name), spec.metadata.get("flag", spec.name)
            if isinstance(spec.default, tuple):  # one value stands for a list of one
                value = (value,) if isinstance(value, str | Path) else tuple(value)
                object.__setattr__(self, spec.name, value)
            if "least" in spec.metadata:
                check_least(flag, value, spec.metadata["least"])
            if "choices" in spec.metadata:
                for item in value if isinstance(value, tuple) else (value,):
                    check_choice(f"--{flag.replace('_', '-')}", item, spec.metadata["choices"])
