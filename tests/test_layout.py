"""The rules of the layout."""

import ast
import configparser
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def imports(folder):
    """The top-level packages, and the sibling stages, that a stage imports."""
    found = set()
    for file in (ROOT / folder).rglob("*.py"):
        depth = len(file.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level in (0, depth):
                found |= {node.module.split(".")[0]} if node.module else {alias.name for alias in node.names}
    return found - sys.stdlib_module_names


def test_the_cache_needs_only_numpy_and_h5py():
    assert imports("cache") == {"numpy", "h5py"}


@pytest.mark.parametrize(("stage", "barred"), [("encoder", {"search"}), ("search", {"encoder", "open_clip"})])
def test_the_stages_meet_only_in_the_cache(stage, barred):
    assert "cache" in imports(stage) and not imports(stage) & {"promptsieve", *barred}


def test_every_subpackage_is_listed_for_the_wheel():
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    folders = (
        f.parent.relative_to(ROOT)
        for top in ("cache", "encoder", "search", "promptsieve")
        for f in (ROOT / top).rglob("__init__.py")
    )
    names = {
        ".".join(("promptsieve", *folder.parts)).replace("promptsieve.promptsieve", "promptsieve") for folder in folders
    }
    assert set(setup["options"]["packages"].split()) == names
