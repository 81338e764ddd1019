"""The command line: a thin layer over the Python API."""

from . import caches, encoding, learning, names_only, results  # noqa: F401  (each adds its commands)
from .commands import cli


def main() -> None:
    cli(prog_name="promptsieve")
