"""What a sweep is asked to run."""

from dataclasses import dataclass, fields
from hashlib import sha256
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from .cache.library import unique
from .cache.messages import InputError, check_choice
from .cache.options import flag_of, typed
from .encoder.textfiles import read_structured
from .search import fitting
from .search.options import BASELINES, Head, Reading, Scoring, Search, Shots
from .search.scoring import Score

AXES: dict[str, Any] = {
    "caches": None,
    "methods": ["sieve"],
    "shots": [None],
    "seeds": [Shots.seed],
    "scores": [Scoring.score],
}
VERSION = version("promptsieve")
GROUPS = (Shots, Search, Scoring, Head, Reading)


@dataclass(frozen=True)
class Method:
    """A row's options: any of `search` and `adapt`, by their names on the command line."""

    name: str
    prompts: str  # a search method or a baseline
    options: dict[str, Any]

    @classmethod
    def parse(cls, name: str, given: Any) -> "Method":
        """ "proapo + tipx" is short for {prompts: proapo, head: tipx}."""
        if isinstance(given, str):
            prompts, _, head = (part.strip() for part in given.partition(" + "))
            given = {"prompts": prompts, "head": head or "none"}
        if not isinstance(given, dict):
            raise InputError(f"The method {name} should be a name or a map of options, not {given!r}.")
        options = {str(key).replace("_", "-"): value for key, value in given.items()}
        prompts = options.pop("prompts", options.pop("method", Search.method))
        check_choice("search method or baseline", prompts, [*fitting.METHODS, *BASELINES])
        flags = [flag_of(field) for kind in GROUPS for field in fields(kind)]
        for key in options:
            check_choice("option", key, flags)
        return cls(
            name, prompts, {"head": "none"} | options | ({"method": prompts} if prompts in fitting.METHODS else {})
        )

    def build(self, kind: type, axes: dict[str, Any]) -> Any:
        options = axes | self.options
        return kind(**{field.name: options[flag_of(field)] for field in fields(kind) if flag_of(field) in options})

    def fingerprint(self, axes: dict[str, Any], state: str, split: str) -> str:
        """A hash of all that a result depends on. `state` stands for the cache's contents."""
        shots, search, scoring, head, reading = (self.build(kind, axes) for kind in GROUPS)
        depends: list[Any] = [VERSION, state, split, self.prompts, reading]
        if self.prompts in fitting.METHODS:
            depends += [shots, search, Score(scoring).record()]
        if head != Head("none"):
            depends += [shots, head]
        return sha256(repr(depends).encode()).hexdigest()[:24]


def _axes(config: dict[str, Any]) -> dict[str, Any]:
    methods = config["methods"]
    named = methods.items() if isinstance(methods, dict) else ((str(name), name) for name in methods)
    parsed = [Method.parse(name, typed(given)) for name, given in named]
    for method, kind in product(parsed, GROUPS):
        method.build(kind, {})
    return {
        "methods": parsed,
        "shots": unique(Shots(None if count == "all" else count).count for count in typed(config["shots"])),
        "seeds": unique(Shots(seed=seed).seed for seed in typed(config["seeds"])),
        "scores": unique(map(str, config["scores"])),
    }


def read_config(file: Path) -> dict[str, Any]:
    config = read_structured(file)
    if not isinstance(config, dict) or not config.get("caches") or any(v in ([], {}) for v in config.values()):
        raise InputError(f"{file} should map 'caches', and any of methods, shots, seeds and scores, to lists.")
    for key in config:
        check_choice(f"setting in {file} named", key, [*AXES, "split"])
    config = AXES | config
    config |= {key: [config[key]] for key in AXES if not isinstance(config[key], list | dict)}
    # Paths start from the config's folder, or else from the current one.
    paths = [Path(str(path)) for path in config["caches"]]
    caches = [file.parent / path if (file.parent / path).exists() else path for path in paths]
    try:
        return config | _axes(config) | {"caches": [path.resolve() for path in caches]}
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
