"""`describe`, with a mock server for the faults and a real model behind a real one."""

import json
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

import promptsieve as ps
from promptsieve.cache.store import Cache
from promptsieve.encoder.describe import replies
from promptsieve.encoder.describe.replies import Reply

from . import toy
from .conftest import TOY
from .mock_server import Mock

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "sk-secret-0123456789"


@pytest.mark.parametrize(
    ("text", "cut"),
    [
        ("A red hat.\nIt is tall.", False),
        ("Sure! Here are two:\n\n1. A red hat.\n2) **It is tall.**\n\nThese should do nicely.", False),
        ('Here you go:\n```json\n{"hat": ["A red hat.", "It is tall."]}\n```\nAnything else?', False),
        ('["A red hat.", "It is tall.", "It has a', True),
        ("- A red hat.\n- It is tall.\n- It has a", True),
        ("<think>Hats...\n1. hm\n2. hm</think>## Hats\n* A red hat.\n* It is tall.\n* A red hat.", False),
        ("A red hat. It is tall. And it", True),
        ("Two ideas: 1. A red hat. 2. It is tall.", False),
    ],
)
def test_items_are_found_in_any_wrapping(text, cut):
    assert replies.items(Reply(text, cut)) == ["A red hat.", "It is tall."]


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "I'm sorry, but I can’t help. Try a search engine.",
        "As an AI, I see nothing.",
        "```\n```",
        "<think>Well",
    ],
)
def test_refusals_and_empty_replies_give_nothing(text):
    assert replies.items(Reply(text)) == []


def test_names_and_templates():
    assert replies.names(
        Reply("1. Woodland (British)\n2. woods, and jungle\n3. Forest\n4. It is a place with trees"), "forest"
    ) == ["woodland", "woods", "jungle"]
    assert replies.templates(Reply("'a photo of a {name}.'\nno slot here\na [class] at night")) == [
        "a photo of a {}.",
        "a {} at night",
    ]


@pytest.fixture
def mock():
    with Mock() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_requests_are_counted_concurrent_retried_and_never_repeated(mock, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    writer = ps.Writer("any", mock.url, timeout=1)
    planned = ps.describe(["red", "blue"], tmp_path, writer, dry_run=True).requests
    assert not mock.keys and not list(tmp_path.iterdir())
    mock.fault = {1: 429, 3: 429, 4: "slow", 5: 500}.get
    assert ps.describe(["red", "blue"], tmp_path, writer).requests == planned == len(mock.answered) == 20
    assert ps.describe(["red", "blue", "green"], tmp_path, writer, ["paint one"]).requests == 9
    assert set(mock.answered.values()) == {1} and mock.most_busy > 1
    assert KEY not in str(mock.keys)  # OpenAI's key goes to OpenAI alone
    assert json.loads((tmp_path / "descriptions/dclip.json").read_text())["green"] == ["green one", "green two"]


@pytest.mark.slow
def test_a_failure_keeps_what_was_paid_for_and_the_key_reaches_nothing(mock, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    (tmp_path / "names.txt").write_text("red\nblue\n")
    args = ("describe", tmp_path / "names.txt", "--out", tmp_path / "library", "--endpoint", mock.url, "--llm", "any")
    mock.fault = lambda number: 401 if number > 7 else None
    message = cli(*args, "--api-key-env", "MY_KEY", fails=True)
    assert "401" in message and KEY not in message and mock.keys[0] == f"Bearer {KEY}"
    mock.fault = lambda number: None
    assert cli(*args, "--api-key-env", "MY_KEY", "--json")["requests"] == 13 and set(mock.answered.values()) == {1}
    assert not any(KEY in file.read_text() for file in tmp_path.rglob("*.*"))

    (edited := tmp_path / "library/synonyms.json").write_text('{"red": ["crimson"]}')
    assert "has been edited" in cli(*args, "--json")["notes"][0] and "crimson" in edited.read_text()


@pytest.mark.slow
def test_run_goes_from_names_and_a_pool_to_a_classifier(mock, cli, colours, tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(toy.COLOURS))
    options = ("--pool", colours / "images/train", "--endpoint", mock.url, "--llm", "any", "--model", toy.REFERENCE)
    result = cli(
        "run",
        "--classes",
        tmp_path / "names.txt",
        "--cache",
        tmp_path / "c",
        "--out",
        tmp_path / "run",
        *options,
        "--json",
    )
    assert (result["name"], result["labelled_images"], result["metrics"]) == ("sieve + auto", 0, None)
    assert len(Cache(tmp_path / "c").library().descriptions) == 5
    assert ps.evaluate(colours / "cache", tmp_path / "run")["metrics"]["acc1"] > 0.9


def test_a_paid_service_is_called_only_when_named(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(ps.InputError, match="Cannot load the language model.*--endpoint"):
        ps.describe(["red"], tmp_path, ps.Writer(str(tmp_path)))
    with pytest.raises(ps.InputError, match=r"pip install 'promptsieve\[describe\]'"):
        ps.describe(["red"], tmp_path, ps.Writer("any", "http://127.0.0.1:9/v1"))


@pytest.fixture
def real_server(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    program = Path(sys.executable).with_name("transformers")
    options = "--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"
    with (tmp_path / "server.log").open("w") as log:
        server = subprocess.Popen([program, "serve", SMALL_MODEL, *options], stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert server.poll() is None, (tmp_path / "server.log").read_text()
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


@pytest.mark.slow
@pytest.mark.parametrize("served", [True, False])
def test_a_real_model_writes_a_library_that_encodes(served, request, tmp_path):
    endpoint = request.getfixturevalue("real_server") if served else None
    writer = ps.Writer(SMALL_MODEL, endpoint, styles=["cupl-base"], per_query=2, max_tokens=50, timeout=300)
    written = ps.describe(["red", "green"], tmp_path / "library", writer, ["colour"])
    assert written.requests == 7 and written.files["descriptions/cupl-base.json"] > 0
    ps.encode(
        toy.folder(tmp_path / "data", 2, ["red", "green"]),
        tmp_path / "c",
        ps.Sources(library=tmp_path / "library"),
        model=TOY,
    )
    assert any(Cache(tmp_path / "c").library().described())
