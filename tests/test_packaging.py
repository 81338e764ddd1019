"""The wheel, installed away from the checkout, runs the demo with the real weights."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_wheel_runs_the_demo(tmp_path):
    def run(*args, **options):
        done = subprocess.run(
            [sys.executable, *map(str, args)], cwd=tmp_path, capture_output=True, text=True, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    litter = shutil.ignore_patterns(".*", "build", "dist", "work", "*.egg-info", "*.cache", "__pycache__")
    shutil.copytree(Path(__file__).parent.parent, tmp_path / "source", symlinks=True, ignore=litter)
    run("-m", "build", "--outdir", "dist", "source")  # the wheel is built from the sdist
    run("-m", "pip", "install", "--no-deps", "--target", "site", *(tmp_path / "dist").glob("*.whl"))
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    assert run("-c", "import promptsieve.search as s; print(s.__file__)", env=environment).startswith(
        str(tmp_path / "site")
    )
    result = json.loads(run("-m", "promptsieve", "demo", "--out", "run", "--json", env=environment))
    assert result["metrics"]["images"] == 440 and (tmp_path / "run/report.html").exists()
    assert result["metrics"]["acc1"] > result["compared"]["photo"]["acc1"] + 0.1
