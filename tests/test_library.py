"""Library files, and the sentences that they become."""

import json

import pytest

import promptsieve as ps
from promptsieve.cache.classes import Classes
from promptsieve.cache.library import Library, as_sentence, domain_variants
from promptsieve.cache.store import Cache
from promptsieve.encoder.library_files import read_sentences, read_templates

from . import toy
from .conftest import TOY

CLASSES = Classes(["Crème_brûlée", "no", "n03"], ["crème brûlée", "no", "sea/lake"])


def test_the_four_domain_variants():
    assert domain_variants("a photo of a {}.", "pet") == [
        "a photo of a {}, a type of pet.",
        "a photo of a pet: {}.",
        "a pet of a {}.",
        "a pet photo of a {}.",
    ]
    assert domain_variants("a photocopy of {}", "\\1") == [
        "a photocopy of {}, a type of \\1.",
        "a photocopy of \\1: {}",
    ]


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("green leaves", "forest, which has green leaves"),
        ("a large area of trees", "forest, which is a large area of trees"),
        ("often has paths", "forest, which often has paths"),
        ("dense Forests", "dense Forests"),
        ("It is full of trees.", "It is full of trees."),
    ],
)
def test_fragments_are_joined_to_the_class_name(text, sentence):
    assert as_sentence(text, "forest") == sentence


def test_the_sentences_of_a_library():
    library = Library(Classes.named(["oak"]), {"mine": ["{x} {}"]}, [], {"a": {"oak": ["bark"]}}, {"oak": ["tree"]})
    assert library.prompts() == [["a photo of a oak.", "{x} oak", "oak, which has bark", "a photo of a tree."]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", "\ufeffa {c} {x}.\r\n\r\n  the {class}. Nice  \r\na {} {x}."),
        ("t.json", '["a {} {x}.", "", "the {}. Nice"]'),
        ("t.csv", "Template\na {} {x}.\nthe {}. Nice"),
        ("t.yaml", "prefix: ['a {} {x}.', 'the {}. Nice']"),
    ],
)
def test_templates_in_each_form(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    assert read_templates(tmp_path / name) == ["a {} {x}.", "the {}. Nice"]


@pytest.mark.parametrize("row", ["a {}, a pet; small", '"a {}, a pet; small"'])
def test_a_table_of_one_column_keeps_its_commas(row, tmp_path):
    (tmp_path / "t.csv").write_text(f"template\n{row}\n")
    assert read_templates(tmp_path / "t.csv") == ["a {}, a pet; small"]


def test_an_empty_file_of_domain_words_is_refused(cache, tmp_path):
    (tmp_path / "domains.txt").write_text("\n")
    with pytest.raises(ps.InputError, match="domains.txt holds no domain words"):
        ps.encode(None, cache, ps.Sources(domains=tmp_path / "domains.txt"))


def test_prefixes_and_suffixes_multiply_and_a_template_needs_a_slot(tmp_path):
    (file := tmp_path / "t.json").write_text('{"prefix": ["a {}.", "the {}."], "suffix": ["", "Yes."]}')
    assert read_templates(file) == ["a {}.", "a {}. Yes.", "the {}.", "the {}. Yes."]
    file.write_text('["a {}.", "a {name}."]')
    with pytest.raises(ps.InputError, match="t.json.*'a {name}.' has no"):
        read_templates(file)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "d.json",
            '{"CRE\u0300ME BRU\u0302LE\u0301E": ["Sweet.", "", "Sweet."], '
            '"No": "Never.", "x": ["y"], "crème_brûlée": ["Burnt."]}',
        ),
        ("d.json", '{"crème brûlée": ["Sweet."], "no": ["Never.", null], "x": [], "crème brûlée": ["Burnt."]}'),
        ("d.yaml", "crème brûlée:\n- Sweet.\n- Burnt.\nno: Never.\nx: y\n"),
        ("d.csv", "Class;Description\ncrème brûlée;Sweet.\nno;Never.\nx;y\nCrème Brûlée;Burnt.\n"),
    ],
)
def test_descriptions_in_each_form(name, text, tmp_path, caplog):
    (tmp_path / name).write_text(text)
    assert read_sentences(tmp_path / name, CLASSES) == {"Crème_brûlée": ["Sweet.", "Burnt."], "no": ["Never."]}
    assert "match no class: x" in caplog.text and "nothing for these classes: sea/lake" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"cat": ["a"]}', "none of the classes"),
        (b'{"no": [1]}', "list of strings"),
        (b"[]", "maps each class"),
        ('{"кошка": ["собака спит"]}'.encode("cp1251"), "UTF-8|none of"),
    ],
)
def test_bad_descriptions_are_refused(content, cause, tmp_path):
    (tmp_path / "d.json").write_bytes(content)
    with pytest.raises(ps.InputError, match=f"d.json.*({cause})"):
        read_sentences(tmp_path / "d.json", CLASSES)


def test_long_prompts_are_counted_and_a_cut_class_name_is_named(tiny, tmp_path, caplog):
    (file := tmp_path / "d.json").write_text(json.dumps({"red": ["Red " + "x " * 90], "blue": ["x " * 90 + "blue."]}))
    result = ps.encode(toy.folder(tmp_path / "data", 1), tmp_path / "cache", ps.Sources(descriptions=file), model=tiny)
    assert result.prompts_cut == 2 and "In 1 prompts the cut took the class name: blue" in caplog.text


def test_encoding_a_source_again_replaces_it_and_keeps_the_others(cache, tmp_path):
    for name in ("looks", "more"):
        (tmp_path / f"{name}.json").write_text(json.dumps({"red": [f"Red {name}."]}))
    result = ps.encode(None, cache, ps.Sources(descriptions=sorted(tmp_path.glob("*.json"))), model=TOY)
    library = Cache(cache).library()
    assert result.prompts_encoded == 2 and library.described() == [[], [], ["Red looks.", "Red more."], []]
    assert library.described(["more"])[2] == ["Red more."] and library.domains == ["paint"]
