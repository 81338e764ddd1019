"""Every command on small, large and odd inputs, beside its bare cost: `python -m benchmarks.corners [PART...]`.

The bare cost is what no implementation avoids: starting Python with the libraries, and the plain script or
the matrix products that the job consists of. Each part says which.
"""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import promptsieve as ps
from tests.synthetic import make_cache

from .common import WORK, command, process, run_parts, show, timed

PLAIN_SCRIPT = """
import glob, json, sys, open_clip, torch
from PIL import Image
torch.set_grad_enabled(False)
model, _, transform = open_clip.create_model_and_transforms("ViT-B-32-quickgelu", "openai")
files, texts = glob.glob(sys.argv[1], recursive=True), json.load(open(sys.argv[2]))
for at in range(0, len(files), 32):
    model.eval().encode_image(torch.stack([transform(Image.open(file)) for file in files[at : at + 32]]))
for at in range(0, len(texts), 32):
    model.encode_text(open_clip.tokenize(texts[at : at + 32]))
"""
# classes, shots, descriptions a class
TASKS = {
    "2 classes, 1 shot": (2, 1, 5),
    "10 classes, 500 shots": (10, 500, 30),
    "100 classes, 16 shots": (100, 16, 30),
    "5,000 classes, 1 shot": (5000, 1, 10),
}


def row(case: str, name: str, seconds: float, gigabytes: float, bare: float) -> None:
    show(case, name, f"{seconds:.2f} s", f"{gigabytes:.2f} GB", f"bare {bare:.2f} s", f"{seconds / bare:.1f}x")


def start_up(scratch: Path) -> None:
    show("--help", f"{min(command('--help')[0] for _ in range(3)):.2f} s")


def model_commands(scratch: Path) -> None:
    """Bare: a plain open_clip script on the same inputs."""
    photo = Image.open(next((WORK / "flowers").rglob("*.jpg")))
    (none := scratch / "none.json").write_text("[]")
    for case, size, count in (("32-pixel images", (32, 32), 200), ("24-megapixel images", (6000, 4000), 20)):
        for number in range(count):
            (folder := scratch / case / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            photo.rotate(number).resize(size).save(folder / f"{number}.jpg")
        cost = command("encode", scratch / case, "--cache", scratch / f"{case}.cache", "--images-only")
        row(case, "encode", *cost, process("-c", PLAIN_SCRIPT, scratch / case / "*/*.jpg", none)[0])

    rng, words = (
        np.random.default_rng(0),
        ["red", "petal", "long", "thin", "leaf", "stem", "round", "dark", "bright", "with", "and"],
    )
    long = {name: [f"{name} {' '.join(rng.choice(words, 120))}." for _ in range(100)] for name in "ab"}
    (scratch / "long.json").write_text(json.dumps(long))
    (texts := scratch / "texts.json").write_text(json.dumps(long["a"] + long["b"]))
    cost = command(
        "encode", "--cache", cache := scratch / "32-pixel images.cache", "--descriptions", scratch / "long.json"
    )
    row("120-word descriptions", "encode", *cost, process("-c", PLAIN_SCRIPT, "", texts)[0])

    ps.adapt(cache, scratch / "run")
    texts.write_text(json.dumps(["a photo of a.", "a photo of b."]))
    row(
        "one image",
        "predict",
        *command("predict", scratch / "run", photo.filename),
        process("-c", PLAIN_SCRIPT, photo.filename, texts)[0],
    )


def cache_commands(scratch: Path) -> None:
    """Bare: importing torch, and the products that the method needs, at the speed of a large one.

    A search must compare every prompt with every shot, and take one exponential for each candidate and image
    and each class that the candidate changes. Its refinement, and the head's fit, take two products a step.
    """
    idle, plain = process("-c", "import torch")[0], process("-c", "import h5py")[0]
    x = torch.randn(2000, 2000)
    flop, exponential = timed(lambda: x @ x, 3)[0] / 16e9, timed(lambda: torch.logaddexp(x, x[0]), 3)[0] / 4e6
    for case, (classes, shots, texts) in TASKS.items():
        folder = scratch / str(classes)
        cache = make_cache(folder / "cache", classes, 512, 80, texts, {"train": shots, "test": 5}, noise=5)
        images, pass_over = classes * shots, 2 * 512 * classes * flop
        searched = command("search", cache, "--out", folder / "a")
        steps = ps.load_run(folder / "a").journal().steps
        scoring = idle + images * (pass_over * (80 + texts) + exponential * sum(len(s) * len(s.classes) for s in steps))
        row(case, "search", *searched, scoring + 2 * 20 * images * pass_over)
        row(case, "rescore", *command("rescore", folder / "a", "--score", "margin", "--out", folder / "r"), scoring)
        keys, fits = min(images, 2048), 1 + 2 * (shots > 1)
        fitting = fits * flop * images * keys * (2 * 512 + 2 * keys + 30 * 4 * classes)
        testing = 5 * classes * (pass_over * (2 + texts * (shots < 5)) + 2 * keys * (512 + classes) * flop)
        row(
            case,
            "adapt",
            *command("adapt", cache, "--prompts", folder / "a", "--out", folder / "b"),
            idle + fitting + testing,
        )
        row(case, "evaluate", *command("evaluate", cache, folder / "b"), idle + testing)
        row(case, "predict --cache", *command("predict", folder / "b", "--cache", cache), idle + testing)
        for name in ("report", "export"):
            row(case, name, *command(name, folder / "b"), idle)
        row(case, "cache info", *command("cache", "info", cache), plain)


if __name__ == "__main__":
    run_parts(start_up, model_commands, cache_commands)
