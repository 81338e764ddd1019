"""The forms that images come in."""

import io
import os
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import promptsieve as ps
from promptsieve.cache.store import Cache
from promptsieve.encoder import pictures, stream
from promptsieve.encoder.datasets import find_images
from promptsieve.encoder.geometry import Geometry
from promptsieve.encoder.pictures import decode

from . import toy
from .conftest import TOY

COLOUR = Image.fromarray(np.random.default_rng(0).integers(0, 255, (2, 3, 3), np.uint8)).resize((96, 64))
GREY = COLOUR.convert("L")
DEEP = np.asarray(GREY).astype(np.uint16) * 257


def saved(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def gap(data, expected):
    return np.abs(np.asarray(decode(data), int) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize(
    ("image", "form", "expected", "lossy"),
    [
        (GREY, "PNG", GREY, False),
        (COLOUR.convert("CMYK"), "TIFF", COLOUR, False),
        (COLOUR.convert("CMYK"), "JPEG", COLOUR, True),
        (COLOUR.quantize(), "GIF", COLOUR.quantize(), False),
        (Image.fromarray(DEEP), "PNG", GREY, False),
        (Image.fromarray(DEEP), "TIFF", GREY, False),
        (Image.fromarray(DEEP.astype(np.float32) / 65535), "TIFF", GREY, False),
        (COLOUR, "BMP", COLOUR, False),
        (COLOUR, "WEBP", COLOUR, True),
        (COLOUR, "AVIF", COLOUR, True),
        (COLOUR, "HEIF", COLOUR, True),
    ],
)
def test_every_form_decodes_to_the_same_rgb(image, form, expected, lossy):
    assert gap(saved(image, form, **({"quality": 95} if lossy else {})), expected) <= 3 * lossy


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_laid_on_white(mode):
    clear = Image.new(mode, (4, 4))
    assert gap(saved(clear, "PNG", **({"transparency": 0} if mode == "P" else {})), Image.new("L", (4, 4), 255)) == 0


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_exif_rotation_is_applied_once(form):
    (exif := Image.Exif())[274] = 6
    assert gap(saved(COLOUR.rotate(90, expand=True), form, exif=exif.tobytes()), COLOUR) < 5


def test_a_huge_jpeg_is_decoded_small_with_the_same_result():
    data, geometry = saved(COLOUR.resize((3000, 2000)), "JPEG"), Geometry(64, 64, "shortest", "bicubic")
    assert decode(data, 64).size == (375, 250)
    assert np.abs(geometry(decode(data, 64)).astype(int) - geometry(decode(data))).mean() < 0.5


def test_processes_load_what_threads_do(tmp_path, monkeypatch):
    for number in range(300):  # more chunks than the ring has slots
        toy.picture(tmp_path / f"{number}.png", "red", number, (10 + number % 30, 12))
    (tmp_path / "7.png").write_text("no")
    work = [stream.Wanted(image, range(at % 3)) for at, image in enumerate(find_images([tmp_path]))]
    gpu = SimpleNamespace(on_gpu=True, geometry=Geometry(16, 16, "shortest", "bicubic", 0, True, True))
    threads = list(stream.load_all(work, gpu, 2))
    monkeypatch.setattr(stream, "PROCESSES_FROM", 1)
    np.testing.assert_equal(list(stream.load_all(work, gpu, 2)), threads)
    assert [image.problem for image in threads if image.problem] == ["not an image"]


def test_bad_files_are_skipped_and_listed_and_labels_stay_aligned(tmp_path, monkeypatch):
    data = toy.folder(tmp_path / "data", 2)
    monkeypatch.setattr(pictures, "MAX_PIXELS", 7000)
    bad = {
        "0a.jpg": saved(COLOUR, "JPEG")[:900],
        "0b.png": b"",
        "0c.jpg": b"<html>",
        "0d.png": saved(COLOUR.resize((99, 99)), "PNG"),
    }
    for name, content in bad.items():
        (data / "green" / name).write_bytes(content)
    os.mkfifo(data / "green/0e.png")
    skipped = ps.encode(data, tmp_path / "cache", model=TOY).skipped
    assert [os.path.basename(path) for path in skipped] == [*bad, "0e.png"]
    assert all(map(str.__contains__, skipped.values(), ("truncated", "empty", "not an image", "7,000 pixels")))
    cache = Cache(tmp_path / "cache")
    split = cache.split("train")
    assert [cache.classes().ids[label] for label in split.labels] == [path.split("/")[-2] for path in split.paths]
    assert len(split.keys) == 6 and ps.encode(data, tmp_path / "cache").skipped == skipped


def test_a_folder_with_nothing_readable_is_refused(tmp_path):
    (tmp_path / "a.jpg").write_text("no")
    with pytest.raises(ps.InputError, match="None of the images.*a.jpg: not an image"):
        ps.encode(tmp_path, tmp_path / "cache", model=TOY)
    assert not (tmp_path / "cache").exists()
