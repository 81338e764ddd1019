"""What the benchmarks share."""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

WORK = Path("work").absolute()  # where `benchmarks.prepare` puts its caches
FIVE_SETS = ("caltech101", "dtd", "eurosat", "flowers102", "pets")


def quiet() -> None:
    logging.disable(logging.WARNING)


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least time of the repeats, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def process(*args: object) -> tuple[float, float]:
    """Seconds and peak gigabytes of a Python process with these arguments."""
    # A child starts with its parent's peak, so a small process in between does the measuring.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)"
    )
    done = subprocess.run(
        [sys.executable, "-c", measure, sys.executable, *map(str, args)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, gigabytes = map(float, done.stdout.split())
    return seconds, gigabytes


def command(*args: object) -> tuple[float, float]:
    return process("-m", "promptsieve", *args)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def show(*cells: object) -> None:
    print(" | ".join(map(str, cells)), flush=True)


def run_parts(*parts: Callable[[Path], None]) -> None:
    """Run the parts that the command line names, or all, each with a scratch folder."""
    quiet()
    named = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or named:
        with tempfile.TemporaryDirectory() as folder:
            named[name](Path(folder))
            os.chdir(WORK.parent)
