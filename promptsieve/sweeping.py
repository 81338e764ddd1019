"""Runs every combination in a small config, and gives one table."""

import logging
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import torch
from joblib import cpu_count, delayed

from .cache.classes import distinct
from .cache.files import read_json, write_bytes, write_json
from .cache.messages import check_least, log, progress_log
from .cache.options import PathLike
from .cache.store import Cache
from .encoder.spread import run_tasks, workers
from .search import adapting, evaluation, fitting
from .search.options import Reading
from .search.runs import SUMMARY
from .search.task import Task
from .sweep_config import GROUPS, Method, read_config
from .tables import as_csv, as_markdown

WORTH_A_WORKER = 30_000_000  # bytes of cache, summed over the tasks: about as long as starting one takes


@lru_cache(maxsize=1)
def _task(cache: str, reading: Reading, state: str) -> Task:
    return Task(cache, reading)


@contextmanager
def _as_a_worker() -> Iterator[list[str]]:
    """One thread whatever --jobs is, since the number of threads changes rounding, and so a search's path.

    Notes are held in the list for the sweep to give once, and the sweep has a progress bar of its own.
    """
    notes: list[str] = []

    def hold(record: logging.LogRecord) -> bool:
        notes.append(record.getMessage())
        return False

    threads, was_quiet = torch.get_num_threads(), progress_log.disabled
    torch.set_num_threads(1)
    log.addFilter(hold)
    progress_log.disabled = True
    try:
        yield notes
    finally:
        torch.set_num_threads(threads)
        log.removeFilter(hold)
        progress_log.disabled = was_quiet


def _run_cells(cache: str, state: str, axes: dict[str, Any], split: str, cells: dict[Path, Method]) -> list[str]:
    """Runs the methods for one cache, draw of shots and score, and gives their notes. Like searches run once."""
    search_once = lru_cache(fitting.search)
    with _as_a_worker() as notes:
        for file, method in cells.items():
            shots, search, scoring, head, reading = (method.build(kind, axes) for kind in GROUPS)
            task = _task(cache, reading, state)
            if method.prompts in fitting.METHODS:
                run = search_once(task, shots, search, scoring)
            else:
                run = fitting.baseline_run(task, method.prompts)
            if head.name != "none" or head.unlabelled:
                run = adapting.adapt(task, run, shots, head)
            metrics, _ = evaluation.score(task, run, evaluation.unseen(task, run, split))
            about = {"cache": cache, "method": method.name, **axes, "oracle": run.oracle}
            write_json(file, about | {key: metrics[key] for key in SUMMARY})
    return [f"{Path(cache).name}: {note}" for note in notes]


def _spread(values: list[float]) -> tuple[float, float]:
    return 100 * statistics.fmean(values), 100 * statistics.stdev(values) if len(values) > 1 else 0.0


def _tables(
    names: list[str], rows: dict[tuple[Any, ...], list[list[dict[str, Any]]]]
) -> tuple[list[dict[str, Any]], str]:
    """`rows` has, for each method, shots and score, each cache's results by seed."""
    records, lines = [], []
    for (method, shots, score), by_cache in rows.items():
        label = method + " (oracle)" * by_cache[0][0]["oracle"]
        accuracies = [[result["acc1"] for result in results] for results in by_cache]
        if len(names) > 1:
            accuracies.append([statistics.fmean(seed) for seed in zip(*accuracies, strict=True)])
        cells = []
        for name, values in zip([*names, "mean"], accuracies, strict=False):
            mean, deviation = _spread(values)
            about = {"method": label, "shots": shots, "score": score, "cache": name, "seeds": len(values)}
            records.append(about | {"mean": round(mean, 3), "std": round(deviation, 3)})
            cells.append(f"{mean:.1f}" + f" ± {deviation:.1f}" * (deviation > 0))
        lines.append([label, "all" if shots is None else shots, score, *cells])
    lines.insert(0, ["method", "shots", "score", *names, "mean"][: len(lines[0])])
    if len({key[2] for key in rows}) == 1:
        lines = [line[:2] + line[3:] for line in lines]
    return records, as_markdown(lines)


def sweep(
    config: PathLike, out: PathLike | None = None, jobs: int | None = None, scheduler: str | None = None
) -> dict[str, Any]:
    """Top-1 accuracy for caches × methods × shots × seeds × scores, with its mean and deviation over the seeds.

    Each result is saved as it arrives, under a hash of its options and its cache's contents. So a sweep goes on
    where it stopped, and repeats only what has changed. `out` gets table.csv and table.md.
    """
    check_least("jobs", jobs, 1)
    plan, folder = read_config(Path(config)), Path(out or f"{Path(config).stem}-results").absolute()
    split = plan.get("split", "test")
    rows: dict[tuple[Any, ...], list[list[Path]]] = {
        (method.name, shots, score): [[] for _ in plan["caches"]]
        for shots, method, score in product(plan["shots"], plan["methods"], plan["scores"])
    }
    tasks, planned, work = [], set[Path](), 0
    for place, cache in enumerate(plan["caches"]):
        store = Cache(cache)
        state, size = " ".join(path.name for path in store.records.current()), store.size()
        for shots, seed, score in product(plan["shots"], plan["seeds"], plan["scores"]):
            axes, cells = {"shots": shots, "seed": seed, "score": score}, {}
            for method in plan["methods"]:
                file = folder / "cells" / f"{method.fingerprint(axes, state, split)}.json"
                rows[method.name, shots, score][place].append(file)
                if not file.exists() and file not in planned:
                    cells[file] = method
                    planned.add(file)
            if cells:
                tasks.append(delayed(_run_cells)(str(cache), state, axes, split, cells))
                work += size
    if tasks:
        with workers(jobs or min(cpu_count(), len(tasks), 1 + work // WORTH_A_WORKER), scheduler):
            notes = {note for found in run_tasks("Sweeping", tasks) for note in found}
        _task.cache_clear()
        for note in sorted(notes):
            log.warning("%s", note)

    results = {row: [[read_json(file) for file in files] for files in by_cache] for row, by_cache in rows.items()}
    records, markdown = _tables(distinct(cache.name.removesuffix(".cache") for cache in plan["caches"]), results)
    write_bytes(
        folder / "table.csv", (as_csv([list(records[0]), *(list(r.values()) for r in records)]) + "\n").encode()
    )
    write_bytes(folder / "table.md", f"{markdown}\n".encode())
    return {"out": str(folder), "computed": len(planned), "rows": records, "markdown": markdown}
